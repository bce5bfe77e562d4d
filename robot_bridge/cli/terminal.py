"""Results, errors, questions and progress on the terminal. Rich loads late, to keep start-up quick."""

import functools
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import typer

from robot_bridge.errors import BridgeError, InputError

if TYPE_CHECKING:
    from pydantic import BaseModel
    from rich.console import Console
    from rich.table import Table

    from robot_bridge.types import Confirm, Progress

INTERRUPTED = 130
ResultT = TypeVar("ResultT", bound="BaseModel")


def console(*, stderr: bool = False) -> "Console":
    """A console that prints users' text as it is, never as markup."""
    from rich.console import Console

    plain = not (sys.stderr if stderr else sys.stdout).isatty()
    width = 160 if plain else None
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True, width=width)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> "Table":
    from rich import box
    from rich.table import Table

    result = Table(*columns, title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for column in result.columns:
        column.overflow = "fold"
    for row in rows:
        result.add_row(*map(str, row))
    return result


def emit(result: ResultT, as_json: bool, show: Callable[["Console", ResultT], None]) -> None:
    """Show `result` to a person; with `--json` that goes to stderr and the object to stdout."""
    show(console(stderr=as_json), result)
    if as_json:
        print(result.model_dump_json())


def notify(message: str) -> None:
    print(message, file=sys.stderr)


def confirmation(yes: bool) -> "Confirm":
    """Says what will happen to a real robot, and asks unless `--yes` was given."""

    def confirm(what: str) -> bool:
        notify(what)
        if yes:
            return True
        print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline()
        if not answer:
            notify("")
            raise InputError("nobody answered, so nothing was done.\nRun this in a terminal, or add --yes.")
        return answer.strip().casefold() in ("y", "yes")

    return confirm


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    """A bar on a terminal; elsewhere one line a stage."""
    from rich import progress

    stages: dict[str, progress.TaskID] = {}
    live = sys.stderr.isatty()
    columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
    bar = progress.Progress(
        *columns, progress.TaskProgressColumn(), console=console(stderr=True), transient=True, disable=not live
    )

    def update(stage: str, done: float) -> None:
        if stage not in stages:
            stages[stage] = bar.add_task(stage, total=1.0)
            if live:
                bar.start()
            else:
                notify(f"{stage}...")
        bar.update(stages[stage], completed=done)

    try:
        yield update
    finally:
        if live:
            bar.stop()


def reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's failures into a message and an exit status."""

    @functools.wraps(command)
    def wrapped(**options: Any) -> None:
        try:
            return command(**options)
        except BridgeError as error:
            message, status = str(error), error.exit_status
        except KeyboardInterrupt:
            message, status = "interrupted.", INTERRUPTED
        notify(f"error: {message}")
        if options.get("as_json"):
            print(json.dumps({"error": message}))
        raise typer.Exit(status)

    return wrapped
