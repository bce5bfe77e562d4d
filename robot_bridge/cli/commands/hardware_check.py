"""The `hardware-check` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from robot_bridge.cli.next_step import next_step
from robot_bridge.cli.options import AllowLeader, Json, Overwrite, Port, RobotName, Yes
from robot_bridge.cli.terminal import confirmation, emit, table

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._hardware_check import HardwareCheckResult


def hardware_check(
    port: Port = None,
    robot: RobotName = None,
    joint: Annotated[
        str | None, Option(help="The joint to try, which gravity must not load. Default: wrist_roll or head_yaw.")
    ] = None,
    allow_leader: AllowLeader = False,
    out: Annotated[Path | None, Option(help="The JSON file to write. Default: a new one in ./out.")] = None,
    overwrite: Overwrite = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Check, gently and on one servo, that its firmware behaves as robot-bridge assumes."""
    from robot_bridge import api
    from robot_bridge.cli.terminal_guide import guide_for

    result = api.hardware_check(
        port,
        robot,
        joint=joint,
        allow_leader=allow_leader,
        out=out,
        overwrite=overwrite,
        guide=guide_for(port),
        confirm=confirmation(yes),
    )
    emit(result, as_json, _show, next_step("check the whole robot", "doctor", port=port, robot=robot))


def _show(out: "Console", result: "HardwareCheckResult") -> None:
    rows = [(a.key, a.question, a.answer or "could not tell", a.assumed) for a in result.answers]
    title = f"{result.joint}: firmware {result.firmware} at {result.voltage:.1f} V"
    out.print(table(("key", "question", "answer", "assumed"), rows, title))
    differing = [a.key for a in result.answers if a.answer not in (None, a.assumed)]
    out.print(f"Not as assumed: {', '.join(differing)}." if differing else "Nothing differs from what is assumed.")
    out.print(f"Wrote {result.file}. Please send it to the project, whatever it says.")
