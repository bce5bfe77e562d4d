from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from robot_bridge.cli.options import Json, Port, RobotName, Yes
from robot_bridge.cli.terminal import confirmation, emit, notify, table

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._calibrate import CalibrateResult


def calibrate(
    port: Port = None,
    robot: RobotName = None,
    out: Annotated[Path | None, Option(help="The LeRobot file or duck_config.json to write.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Let --out replace a file.")] = False,
    restore: Annotated[Path | None, Option(help="Load this LeRobot file or EEPROM backup into the servos.")] = None,
    force: Annotated[bool, Option("--force", help="Restore a file that seems to be another arm's.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Zero and range the joints by hand, or restore a calibration to the servos."""
    from robot_bridge import api
    from robot_bridge.cli.keyboard import guide_for

    result = api.calibrate(
        port,
        robot,
        out=out,
        overwrite=overwrite,
        restore=restore,
        force=force,
        guide=guide_for(port),
        confirm=confirmation(yes),
        notify=notify,
    )
    emit(result, as_json, _show)


def _show(out: "Console", result: "CalibrateResult") -> None:
    columns = next(iter(result.joints.values()))
    out.print(table(("joint", *columns), [(name, *values.values()) for name, values in result.joints.items()]))
    for warning in result.warnings:
        out.print(f"warning: {warning}")
    if result.backup:
        out.print(f"Saved to {len(result.changed)} servos. To undo: robot-bridge calibrate --restore {result.backup}")
    elif not result.file:
        out.print("The servos already hold that calibration.")
    if result.file and "offset" in columns:
        out.print(f"Wrote {result.file}. Pass it with --calibration, or on a Duck copy it to ~/duck_config.json.")
    elif result.file:
        out.print(f"Wrote {result.file}. For LeRobot, copy it over this arm's file in its calibration folder.")
