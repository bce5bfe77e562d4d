"""What a walker's log says of its trunk and feet, made whole where a sensor is missing or stuck."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from robot_bridge.identify.walk.loads import BodySignals, Soles, Walker, resampled
from robot_bridge.logs.log import Log
from robot_bridge.robot.bno055 import MOST_ACCELERATION, MOST_GYRO
from robot_bridge.types import Array

LEVELLING_SECONDS = 1.0  # σ of the bell over which a walker's own accelerations cancel, and leave gravity.
WORKING_SWITCH = 0.05, 0.95  # The shares of a walk for which a switch that works is closed.
LIFTED = 0.005  # m above the other foot, from which a foot is surely in the air.


def supply_of(log: Log, otherwise: float) -> Array:
    """The volts at the servos on each row. Their median outvotes one's wild reading."""
    if log.voltage is None or not np.isfinite(log.voltage).any(axis=0).all():
        return np.full(len(log.t), log.supply_voltage or otherwise)
    return np.asarray(np.median(resampled(log.voltage, log.t, log.t), axis=1))


def has_imu(log: Log) -> bool:
    """Whether it has a gyro and an accelerometer that gave changing readings on every axis."""
    return log.gyro is not None and log.accelerometer is not None and all(map(_is_live, imu_readings(log)))


def imu_readings(log: Log) -> tuple[Array, Array]:
    """The gyro's and the accelerometer's, with NaN for any beyond the chip's range. A Pi's I²C flips top bits."""
    assert log.gyro is not None
    assert log.accelerometer is not None
    return (
        np.where(np.abs(log.gyro) < MOST_GYRO, log.gyro, np.nan),
        np.where(np.abs(log.accelerometer) < MOST_ACCELERATION, log.accelerometer, np.nan),
    )


def _is_live(signal: Array) -> bool:
    return all(len(np.unique(axis[np.isfinite(axis)])) > 1 for axis in signal.T)


def body_signals(log: Log) -> BodySignals:
    """Of a log with a gyro and an accelerometer. A foot whose switch never closes may be down at any time."""
    gyro, accelerometer = (resampled(signal, log.t, log.t) for signal in imu_readings(log))
    contacts = np.ones((len(log.t), len(log.robot.foot_geoms)))
    if log.contacts is not None:
        closed = log.contacts != 0
        contacts[:] = closed | ~closed.any(axis=0)
    gravity = _way_down(log.t, gyro, accelerometer) if log.gravity is None else resampled(log.gravity, log.t, log.t)
    return BodySignals(gyro, accelerometer, gravity, contacts)


def sensed_with_soles(log: Log, walker: Walker) -> tuple[BodySignals, Soles]:
    """`body_signals`, and where the encoders put the feet."""
    return body_signals(log), walker.soles(log.t, resampled(log.position, log.t, log.t))


def _way_down(t: Array, gyro: Array, accelerometer: Array) -> Array:
    """The accelerometer's mean over a few steps, in a frame that the gyro holds still."""
    steps = Rotation.from_rotvec((gyro[1:] + gyro[:-1]) / 2 * np.diff(t)[:, None]).as_matrix()
    turns = np.tile(np.eye(3), (len(t), 1, 1))
    for row, step in enumerate(steps):
        turns[row + 1] = turns[row] @ step
    up = gaussian_filter1d(turns @ accelerometer[..., None], LEVELLING_SECONDS / np.median(np.diff(t)), axis=0)
    down = -(turns.swapaxes(1, 2) @ up)[..., 0]
    return np.asarray(down / np.linalg.norm(down, axis=1, keepdims=True).clip(min=1e-9))


def feet_down(contacts: Array, soles: Soles, down: Array) -> Array:
    """`contacts`, or for a switch that is stuck or miswired, whether its foot is near the lowest one."""
    reach = np.einsum("rfci,ri->rfc", soles.corners, down).max(axis=-1)
    reach -= np.median(reach - reach.mean(axis=1, keepdims=True), axis=0)  # A gait is level, and an IMU may not be.
    lift, closed = reach.max(axis=1, keepdims=True) - reach, contacts.mean(axis=0)
    changes = (closed > WORKING_SWITCH[0]) & (closed < WORKING_SWITCH[1])
    opens_in_the_air = (lift * (contacts - closed)).sum(axis=0) < 0
    return np.where(changes & opens_in_the_air, contacts, lift < LIFTED)
