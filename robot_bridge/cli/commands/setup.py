"""The `setup` command."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from robot_bridge.cli.next_step import NextStep
from robot_bridge.cli.options import Json, Port, RobotName
from robot_bridge.cli.terminal import emit, notify

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._setup import SetupResult


def setup(
    port: Port = None,
    robot: RobotName = None,
    joint: Annotated[str | None, Option(help="Number only this joint's servo, whatever its ID is now.")] = None,
    restart: Annotated[bool, Option("--restart", help="Forget an unfinished setup.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Number the servo that is attached now, and stop.")] = False,
    as_json: Json = False,
) -> None:
    """Give each servo its ID and baud rate, one at a time. It resumes if interrupted."""
    from robot_bridge import api
    from robot_bridge.cli.terminal_guide import guide_for

    guide = None if yes else guide_for(port)
    result = api.setup(port, robot, joint=joint, restart=restart, guide=guide, progress=_say_once)
    purpose = "attach the next servo and number it" if result.remaining else "attach every servo and check the robot"
    emit(result, as_json, _show, NextStep(purpose, result.next_command))


def _say_once(stage: str, done: float) -> None:
    """A live bar would draw over the prompts."""
    if not done:
        notify(f"{stage}...")


def _show(out: "Console", result: "SetupResult") -> None:
    if result.remaining:
        out.print(f"Still to number: {', '.join(result.remaining)}.")
    else:
        out.print("Done.")
