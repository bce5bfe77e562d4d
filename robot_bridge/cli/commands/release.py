"""The `release` command."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from robot_bridge.cli.next_step import next_step
from robot_bridge.cli.options import Json, Port, RobotName
from robot_bridge.cli.terminal import confirmation, emit, progress_bar

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._release import ReleaseResult


def release(
    port: Port = None,
    robot: RobotName = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Let the robot go limp without asking first.")] = False,
    as_json: Json = False,
) -> None:
    """Turn every servo's torque off, even when some are faulty. Support the robot first."""
    from robot_bridge import api

    with progress_bar() as progress:
        result = api.release(port, robot, confirm=confirmation(yes), progress=progress)
    purpose = "check the robot without moving it" if result.limp and not result.unconfirmed else "find out why"
    emit(result, as_json, _show, next_step(purpose, "doctor", port=result.port, robot=robot))
    if result.unconfirmed or not result.limp:
        raise Exit(1)


def _show(out: "Console", result: "ReleaseResult") -> None:
    out.print(f"Limp: IDs {', '.join(map(str, result.limp))}." if result.limp else "No servo answers.")
    if result.unconfirmed:
        out.print(f"Told, but not confirmed: IDs {', '.join(map(str, result.unconfirmed))}.")
    if result.unconfirmed or not result.limp:
        out.print("If a joint is still stiff, switch the supply off.")
