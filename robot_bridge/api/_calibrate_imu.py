"""`calibrate_imu`: a Duck's IMU offsets, and how far from level it is mounted."""

import math
from pathlib import Path

from pydantic import BaseModel, Field

from robot_bridge.api._ports import PortLike, connect
from robot_bridge.calibration.lookup import find_calibration
from robot_bridge.errors import BridgeError, InputError
from robot_bridge.maintenance.guide import Guide
from robot_bridge.maintenance.imu_calibration import find_level, find_offsets
from robot_bridge.outputs import results_file, write_result
from robot_bridge.robot import bno055
from robot_bridge.robot.bno055 import ImuCalibration
from robot_bridge.robot.connection import Connection
from robot_bridge.robot.description import Robot
from robot_bridge.types import StrPath


class CalibrateImuResult(BaseModel):
    """What `calibrate_imu` found, and where it is saved."""

    calibration: ImuCalibration
    pitch_deg: float = Field(description="How far the board is mounted nose down")
    roll_deg: float = Field(description="How far it is mounted right side down")
    file: Path


def calibrate_imu(
    port: PortLike = None,
    robot: StrPath | Robot | None = None,
    *,
    calibration: StrPath | None = None,
    level_only: bool = False,
    out: StrPath | None = None,
    overwrite: bool = False,
    guide: Guide | None = None,
) -> CalibrateImuResult:
    """Calibrate and level a robot's BNO055, by hand. Nothing is written to the servos.

    Args:
        port: A serial port or a sim:// URL. The default is the one attached adapter.
        robot: A built-in robot's name or a TOML file. The default is the robot whose IDs answer.
        calibration: The duck_config.json, for `imu_upside_down`. By default, the one in the home folder.
        level_only: Whether to keep the offsets that `out` holds, and only level.
        out: The file. By default imu_calib_data.pkl in the working folder, where `run` looks for it, or for an
            emulated robot a new file under ./out.
        overwrite: Whether it may replace a file.
        guide: Asks for the steps that need hands. An emulated robot needs none.
    """
    with connect(port, robot) as connection:
        if not connection.robot.imu_site:
            raise InputError(f"the {connection.robot.title} has no IMU.\nThis is for a robot such as the Open Duck.")
        if guide is None and not connection.virtual:
            raise InputError("on a real robot this needs someone to turn it over.\nPass a `guide` that asks them.")
        if out is None and connection.emulation is None:
            out = bno055.CALIBRATION_FILE
        if level_only and not (out and Path(out).is_file()):
            raise InputError("there are no offsets to keep.\nLeave out `level_only`, or give their file as `out`.")
        kept = bno055.load_imu_calibration(out) if level_only and out else None
        with results_file(out, "imu", ".pkl", overwrite) as path:
            found = _measure(connection, calibration, kept, guide or (lambda step, status: True))
            write_result(path, bno055.imu_calibration_bytes(found), overwrite or out is None)
    x, y, z = found.level or (0.0, 0.0, -1.0)
    pitch, roll = math.degrees(math.asin(x)), math.degrees(math.atan2(-y, -z))
    return CalibrateImuResult(calibration=found, pitch_deg=pitch, roll_deg=roll, file=path)


def _measure(
    connection: Connection, duck_config: StrPath | None, kept: ImuCalibration | None, guide: Guide
) -> ImuCalibration:
    duck = find_calibration(connection.driver, connection.robot, duck_config, connection.joint_offsets).duck
    unlevelled = kept.model_copy(update={"level": None}) if kept else None
    imu = connection.open_bno055((duck or connection).imu_upside_down, unlevelled)
    try:
        offsets = kept or find_offsets(imu, guide, connection.transport)
    except OSError as error:
        raise BridgeError(f"the IMU stopped answering: {error.strerror}.\n{bno055.ADVICE}") from None
    return offsets.model_copy(update={"level": find_level(imu, guide, connection.transport)})
