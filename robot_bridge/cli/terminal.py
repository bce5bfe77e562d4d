"""Results, errors, questions and progress on the terminal. Rich loads late, to keep start-up quick."""

import functools
import io
import json
import logging
import os
import re
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

import typer

from robot_bridge.errors import BridgeError, InputError, Interrupted
from robot_bridge.report.flags import with_flags

if TYPE_CHECKING:
    from pydantic import BaseModel
    from rich.console import Console, RenderableType

    from robot_bridge.cli.next_step import NextStep
    from robot_bridge.report.table import ResultTable
    from robot_bridge.types import Confirm, Progress

INTERRUPTED = Interrupted.exit_status
PAGE_WIDTH = 100  # Columns. Every table fits in them.
CLEAR_LINE = "\r\x1b[K"
ResultT = TypeVar("ResultT", bound="BaseModel")


def console(*, stderr: bool = False, file: TextIO | None = None) -> "Console":
    """A console that prints users' text as it is, never as markup. `file` takes what would be printed."""
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr,
        file=file,
        force_terminal=is_terminal or None,
        width=None if is_terminal else PAGE_WIDTH,
        markup=False,
        emoji=False,
        highlight=False,
        soft_wrap=True,
    )


def table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> "RenderableType":
    """A table in the style of all our output, and an empty line."""
    from robot_bridge.cli.fitted_table import FittedTable

    return FittedTable(columns, [list(map(str, row)) for row in rows], title)


def print_tables(out: "Console", tables: Iterable["ResultTable"]) -> None:
    """Each under its title and its caption."""
    for title, columns, rows, caption in tables:
        out.print(title, style="bold")
        for paragraph in caption.splitlines():
            out.print(textwrap.fill(paragraph, out.width))
        out.print(table(columns, rows))


def emit(
    result: ResultT, as_json: bool, show: Callable[["Console", ResultT], None], then: "NextStep | None" = None
) -> None:
    """Show `result`, and `then` what to type next. With `--json` those go to stderr, and the object to stdout."""
    show(console(stderr=as_json, file=(text := io.StringIO())), result)
    shown = re.sub(r" +$", "", text.getvalue(), flags=re.MULTILINE)  # Rich pads a table's lines.
    if then:
        shown = f"{shown.rstrip()}\n\n{then}\n"
    if as_json:
        notify(shown.removesuffix("\n"))
        _print_result(result.model_dump_json() + "\n")
    else:
        _print_result(with_flags(shown))


def _print_result(text: str) -> None:
    try:
        print(text, end="", flush=True)
    except OSError as error:
        _discard(sys.stdout)
        raise BridgeError(f"cannot print the result: {error.strerror}.\nSend the output somewhere else.") from None


def notify(message: str) -> None:
    """One message on stderr. A terminal that has gone is no reason to stop."""
    try:
        print(with_flags(message), file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Python would try the stream again as it exits, and change the exit status when that fails."""
    with suppress(OSError), Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


class _ToTerminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        over_status_line = CLEAR_LINE if sys.stderr.isatty() else ""
        notify(over_status_line + record.getMessage())


@contextmanager
def _showing_the_log() -> Iterator[None]:
    """What the library logs at INFO and above goes to stderr."""
    library, handler = logging.getLogger("robot_bridge"), _ToTerminal()
    level = library.level
    library.setLevel(logging.INFO)
    library.addHandler(handler)
    try:
        yield
    finally:
        library.removeHandler(handler)
        library.setLevel(level)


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
            with _showing_the_log():
                return command(**options)
        except BridgeError as error:
            message, status = str(error), error.exit_status
        except OSError as error:  # Such as a full disk, or a folder that has gone.
            message, status = f"{error}.\nFix that, and try again.", BridgeError.exit_status
        except KeyboardInterrupt:
            message, status = "interrupted.", INTERRUPTED
        notify(f"error: {message}")
        if options.get("as_json"):
            with suppress(BridgeError):
                _print_result(json.dumps({"error": with_flags(message)}) + "\n")
        raise typer.Exit(status)

    return wrapped
