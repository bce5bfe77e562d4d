"""Calibrating a BNO055 by hand, and finding how far from level it is mounted."""

import math

import numpy as np

from robot_bridge.bus.transport import Transport
from robot_bridge.errors import InputError
from robot_bridge.maintenance.guide import PERIOD, Guide, HandStep, wait_for
from robot_bridge.robot.bno055 import ADVICE, FULLY_CALIBRATED, MOST_TILT, Bno055, ImuCalibration, tilt_of

LEVEL_SAMPLES = 100
STILL = 0.05  # rad/s
TURN_OVER = HandStep(
    "turn_over",
    (),
    "Rest the robot for a few seconds on its feet, its back, its front, each side and upside down, turning it slowly, "
    "until the gyro and the accelerometer both show 3.",
)
LEVEL = HandStep("level", (), "Prop the robot upright with its trunk level both ways, by a spirit level, and let go.")


def find_offsets(imu: Bno055, guide: Guide, transport: Transport) -> ImuCalibration:
    """Have the owner turn the robot over until the chip has calibrated itself, and read what it found."""

    def status_line() -> str:
        return "  ".join(f"{name} {stage}" for name, stage in imu.calibration_status()._asdict().items())

    wait_for(guide, TURN_OVER, transport, status_line)
    status = imu.calibration_status()
    if min(status.gyro, status.accelerometer) < FULLY_CALIBRATED:
        raise InputError(
            f"the IMU is not calibrated yet ({status_line()}), so nothing was saved.\n"
            "Try again, and keep the robot still for longer on each side."
        )
    return imu.found_offsets()


def find_level(imu: Bno055, guide: Guide, transport: Transport) -> tuple[float, float, float]:
    """Have the owner set the trunk level, and return the way that the accelerometer then takes for down."""
    wait_for(guide, LEVEL, transport)
    samples = []
    for _ in range(LEVEL_SAMPLES):
        transport.sleep_until(transport.now() + PERIOD)
        if sample := imu.read():
            samples.append(sample)
    if len(set(samples)) < LEVEL_SAMPLES / 4:
        raise InputError(f"the IMU fell silent or froze, so nothing was saved.\n{ADVICE}")
    if np.median([math.hypot(*sample.gyro) for sample in samples]) > STILL:
        raise InputError("the robot moved, so nothing was saved.\nProp it up so that it is still, and try again.")
    up = np.median([sample.accelerometer for sample in samples], axis=0)
    x, y, z = (-up / np.linalg.norm(up)).tolist()
    if (tilt := tilt_of((x, y, z))) > MOST_TILT:
        raise InputError(
            f"the IMU leans {math.degrees(tilt):.0f}°, too far for a board that is only askew, so nothing was saved.\n"
            "Set the trunk level. If it is, check the board's mounting, and imu_upside_down in duck_config.json."
        )
    return x, y, z
