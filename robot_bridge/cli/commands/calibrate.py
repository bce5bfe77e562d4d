"""The `calibrate` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from robot_bridge.cli.next_step import next_step
from robot_bridge.cli.options import Json, Overwrite, Port, RobotName, Yes
from robot_bridge.cli.terminal import confirmation, emit, table

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._calibrate import CalibrateResult


def calibrate(
    port: Port = None,
    robot: RobotName = None,
    joints: Annotated[
        list[str] | None,
        Option("--joint", help="Calibrate only this joint. Repeatable. Default: those at fault, or else all."),
    ] = None,
    all_joints: Annotated[bool, Option("--all", help="Calibrate every joint, even if only some are at fault.")] = False,
    out: Annotated[Path | None, Option(help="The LeRobot file or duck_config.json to write.")] = None,
    overwrite: Overwrite = False,
    restore: Annotated[Path | None, Option(help="Load this LeRobot file or EEPROM backup into the servos.")] = None,
    force: Annotated[bool, Option("--force", help="Restore a file that seems to be another arm's.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Zero and range the joints by hand, or restore a calibration to the servos."""
    from robot_bridge import api
    from robot_bridge.cli.terminal_guide import guide_for

    result = api.calibrate(
        port,
        robot,
        joints=joints,
        all_joints=all_joints,
        out=out,
        overwrite=overwrite,
        restore=restore,
        force=force,
        guide=guide_for(port),
        confirm=confirmation(yes),
    )
    kept_in = result.file if _is_of_offsets(result) else None  # An arm's servos hold its calibration themselves.
    emit(result, as_json, _show, next_step("check the result", "doctor", port=port, robot=robot, calibration=kept_in))


def _is_of_offsets(result: "CalibrateResult") -> bool:
    """As a Duck's is."""
    return any("offset" in values for values in result.joints.values())


def _show(out: "Console", result: "CalibrateResult") -> None:
    columns = next(iter(result.joints.values()))
    unit = "rad" if _is_of_offsets(result) else "counts"
    rows = [(name, *values.values()) for name, values in result.joints.items()]
    out.print(table(("joint", *(f"{column}, {unit}" for column in columns)), rows))
    for warning in result.warnings:
        out.print(f"warning: {warning}")
    if result.backup:
        out.print(f"Saved to servo ID {', '.join(map(str, result.changed))}. To undo: {result.undo_command}")
    elif not result.file:
        out.print("The servos already hold that calibration.")
    if result.file and _is_of_offsets(result):
        out.print(f"Wrote {result.file}. Pass it with --calibration, or on a Duck copy it to ~/duck_config.json.")
    elif result.file:
        out.print(f"Wrote {result.file}. For LeRobot, copy it over this arm's file in its calibration folder.")
