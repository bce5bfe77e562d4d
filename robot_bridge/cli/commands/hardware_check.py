"""The `hardware-check` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from robot_bridge.cli.next_step import next_step
from robot_bridge.cli.options import AllowLeader, Json, Overwrite, Port, RobotName, Yes
from robot_bridge.cli.terminal import confirmation, emit, table

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._hardware_check import Answer, HardwareCheckResult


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
    rows = [(number, a.question, _in_words(a)) for number, a in enumerate(result.answers, 1)]
    title = f"{result.joint}: firmware {result.firmware} at {result.voltage:.1f} V"
    out.print(table(("", "question", "answer"), rows, title))
    differing = ", ".join(str(number) for number, _, answer in rows if answer == "no")
    found = f"This servo says no to {differing}" if differing else "This servo says no to none"
    out.print(f"robot-bridge assumes a yes to each. {found}.")
    out.print(f"Wrote {result.file}. Please send it to the project, whatever it says.")


def _in_words(found: "Answer") -> str:
    return {None: "could not tell", found.assumed: "yes"}.get(found.answer, "no")
