"""The `calibrate-imu` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from robot_bridge.cli.next_step import next_step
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
    emit(
        result,
        as_json,
        _show,
        next_step("check the rest of the robot", "doctor", port=port, robot=robot, calibration=calibration),
    )


def _show(out: "Console", result: "CalibrateImuResult") -> None:
    pitch = f"{abs(result.pitch_deg):.1f}° nose {'up' if result.pitch_deg < 0 else 'down'}"
    roll = f"{abs(result.roll_deg):.1f}° {'left' if result.roll_deg < 0 else 'right'} side down"
    out.print(f"The IMU is mounted {pitch} and {roll}.")
    out.print(f"Wrote {result.file}. Give it to run with --imu-calibration, unless it is ./imu_calib_data.pkl.")
