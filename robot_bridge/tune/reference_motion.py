"""The motion that a tuned arm follows."""

from itertools import product

import numpy as np

from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.motion.guard import Guard
from robot_bridge.policy.motion import Motion, Wave
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array

SLOW_PERIOD, FAST_PERIOD = 2.5, 0.9  # s
SLOW_AMPLITUDE, FAST_AMPLITUDE = 0.35, 0.1  # rad
TOP_SPEED = 2 * np.pi * (SLOW_AMPLITUDE / SLOW_PERIOD + FAST_AMPLITUDE / FAST_PERIOD)
COMMON_PERIOD, CHECKED_EVERY = 22.5, 0.05  # s
SIZES = (1.0, 0.7, 0.5, 0.3, 0.15)
RAISE = 0.6  # rad
ROOM = 1.5
"""Tuned targets overshoot the reference, so one this many times as large must still be within every limit."""


def sweeping_motion(
    params: RobotParams, calibration: Calibration | None = None, safety: SafetyConfig | None = None
) -> Motion:
    """Two cosines on every joint about the home pose, as large as `run` lets pass unchanged.

    Args:
        params: The robot, whose supply and payload say how far it sags.
        calibration: The one that `run` will use. By default a typical one.
        safety: The limits that `run` will have.
    """
    robot, index = params.robot, np.arange(len(params.robot.joints))
    calibration, safety = calibration or Calibration.typical(robot), safety or SafetyConfig()
    guard = Guard(calibration, safety, voltage=params.world["voltage"], settings=params.settings)
    low, high = calibration.limits.T
    largest = min(safety.max_speed / (ROOM * TOP_SPEED), 1.0)
    for pose, size in product((robot.home, _raised(robot.home, guard)), largest * np.array(SIZES)):
        # Neighbours swing against each other, which keeps the hand level.
        slow, fast = size * SLOW_AMPLITUDE * (-1.0) ** index, size * FAST_AMPLITUDE * (-1.0) ** (index // 2)
        reach = ROOM * (np.abs(slow) + np.abs(fast))
        centre = pose.clip(low + reach, high - reach).round(3)
        waves = Wave(period=SLOW_PERIOD, amplitude=slow), Wave(period=FAST_PERIOD, amplitude=fast)
        motion = Motion(centre=centre, waves=waves)
        overshot = centre + ROOM * (motion.angles(np.arange(0, COMMON_PERIOD, CHECKED_EVERY)) - centre)
        if (2 * reach < high - low).all() and guard.is_clear(overshot).all():
            return motion
    raise InputError(
        f"the {robot.title} has no room to move about its home pose.\n"
        "Check `table_height` and the calibration, or change the home pose in the robot's description."
    )


def _raised(pose: Array, guard: Guard) -> Array:
    """`pose` with that one joint moved which takes the arm furthest from the table."""
    poses = pose + RAISE * np.vstack([np.eye(len(pose)), -np.eye(len(pose))])
    from_table, _ = guard.clearance(poses).T
    return np.asarray(poses[from_table.argmax()])
