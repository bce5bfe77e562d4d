"""The `calibrate-imu` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from robot_bridge.cli.options import Calibration, Json, Overwrite, Port, RobotName
from robot_bridge.cli.terminal import emit

if TYPE_CHECKING:
    from rich.console import Console

    from robot_bridge.api._calibrate_imu import CalibrateImuResult


def calibrate_imu(
    port: Port = None,
    robot: RobotName = None,
    calibration: Calibration = None,
    level_only: Annotated[bool, Option("--level-only", help="Keep the file's offsets, and only level.")] = False,
    out: Annotated[Path | None, Option(help="The file to write. Default: ./imu_calib_data.pkl.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Calibrate and level a Duck's IMU by hand."""
    from robot_bridge import api
    from robot_bridge.cli.terminal_guide import guide_for

    result = api.calibrate_imu(
        port, robot, calibration=calibration, level_only=level_only, out=out, overwrite=overwrite, guide=guide_for(port)
    )
    emit(result, as_json, _show)


def _show(out: "Console", result: "CalibrateImuResult") -> None:
    out.print(f"The IMU is mounted {result.pitch_deg:.1f}° nose down and {result.roll_deg:.1f}° right side down.")
    out.print(f"Wrote {result.file}. Pass it with --imu-calibration, unless it is ./imu_calib_data.pkl.")
