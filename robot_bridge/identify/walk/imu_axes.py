"""Whether a walker's IMU has the axes that we take it to have.

Over a planted foot, the encoders and the gyro give the trunk's velocity. So does the accelerometer, summed over time.
Whatever the gait, the two agree best under the true axes.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from robot_bridge.identify.walk.loads import BodySignals, Soles
from robot_bridge.identify.walk.signals import feet_down
from robot_bridge.motion.kinematics import GRAVITY
from robot_bridge.types import Array

AS_GIVEN = np.eye(3)
QUARTER_TURN = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])
SWAPPED = np.array([[0, 1, 0], [1, 0, 0], [0, 0, 1]])
# For the gyro, the accelerometer and gravity: a chip that faces another way, or one sensor's columns in another order.
OTHER_AXES = (
    *((turn, turn, turn) for turn in (QUARTER_TURN, QUARTER_TURN @ QUARTER_TURN, QUARTER_TURN.T)),
    (SWAPPED, AS_GIVEN, AS_GIVEN),
    (SWAPPED, AS_GIVEN, SWAPPED),  # Gravity may have been worked out from the gyro.
    (AS_GIVEN, SWAPPED, AS_GIVEN),
)
CLEARLY_BETTER = 0.75  # Of the mismatch. On 45 emulated walks, the true axes left at most 0.55 of any other's.
DELAYS = (0.0, 0.02, 0.04, 0.06)  # s by which the IMU may be late
DRIFT_SECONDS = 0.15  # σ of the bell that takes out what is slower than a step, where the sum drifts.
EDGE = 0.2  # s at either end, where that bell has only one side.


def has_turned_axes(body: BodySignals, soles: Soles, interval: float) -> bool:
    """Whether other axes would fit the legs' motion clearly better. Rows are `interval` seconds apart."""
    best_other = min(_mismatch(_turned(body, *axes), soles, interval) for axes in OTHER_AXES)
    return best_other < CLEARLY_BETTER * _mismatch(body, soles, interval)


def _turned(body: BodySignals, gyro: Array, accelerometer: Array, gravity: Array) -> BodySignals:
    return BodySignals(body.gyro @ gyro, body.accelerometer @ accelerometer, body.gravity @ gravity, body.contacts)


def _mismatch(body: BodySignals, soles: Soles, interval: float) -> float:
    """The mean gap between the two level velocities in m/s, at the delay that suits best."""
    planted = feet_down(body.contacts, soles, body.gravity)[..., None]
    shares, feet = planted / planted.sum(axis=1, keepdims=True).clip(min=1), soles.corners.mean(axis=2)
    feet_velocity, edge = np.gradient(feet, interval, axis=0), round(EDGE / interval)
    acceleration = body.accelerometer + GRAVITY * body.gravity
    summed = np.cumsum(acceleration - acceleration.mean(axis=0), axis=0) * interval

    def at(delay: float) -> float:
        spin, by_the_imu = (np.roll(rows, -round(delay / interval), axis=0) for rows in (body.gyro, summed))
        by_the_legs = -(shares * (np.cross(spin[:, None], feet) + feet_velocity)).sum(axis=1)
        gap = (by_the_legs - by_the_imu)[:, :2]
        gap -= gaussian_filter1d(gap, DRIFT_SECONDS / interval, axis=0)
        return float(np.abs(gap[edge : len(gap) - edge]).mean())

    return min(map(at, DELAYS))
