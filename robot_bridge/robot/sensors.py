"""A robot's sensors off the servo bus: an IMU and foot switches."""

from typing import NamedTuple, Protocol

import numpy as np

from robot_bridge.robot.feet import FootSwitches
from robot_bridge.types import Array


class ImuSample(NamedTuple):
    """In the body frame: x forward, y left, z up."""

    gyro: tuple[float, ...]  # rad/s
    accelerometer: tuple[float, ...]  # m/s^2, about +9.8 on z when upright and still
    gravity: tuple[float, ...]  # RobotParams vector: (0, 0, -1) when upright.


class Imu(Protocol):
    """All that another IMU has to offer."""

    def read(self) -> ImuSample | None:
        """The newest sample, or None if the sensor gave none. Never raises."""


class SensorReading(NamedTuple):
    """The fields of `State` that do not come from servos. A sensor that the robot lacks is None."""

    gyro: Array | None
    accelerometer: Array | None
    gravity: Array | None
    contacts: Array | None
    imu_age: float  # Seconds since the IMU last gave a live sample.


class Sensors:
    """A live IMU's noise always changes some digit, so a repeated sample ages just as a missing one does."""

    def __init__(self, imu: Imu | None, feet: FootSwitches | None) -> None:
        self.imu, self.feet = imu, feet
        self._sample = ImuSample((0.0, 0.0, 0.0), (0.0, 0.0, 0.0), (0.0, 0.0, 0.0))
        self._live_at: float | None = None

    def read(self, now: float) -> SensorReading:
        contacts = self.feet.read() if self.feet else None
        if self.imu is None:
            return SensorReading(None, None, None, contacts, 0.0)
        sample = self.imu.read()
        if sample is not None and sample != self._sample:
            self._sample, self._live_at = sample, now
        gyro, accelerometer, gravity = np.array(self._sample)
        age = np.inf if self._live_at is None else now - self._live_at
        return SensorReading(gyro, accelerometer, gravity, contacts, age)
