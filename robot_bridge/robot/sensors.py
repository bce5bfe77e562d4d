"""A robot's sensors off the servo bus: an IMU, foot switches and the user's own."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from robot_bridge.robot.feet import FootSwitches
from robot_bridge.robot.state import State
from robot_bridge.types import Array

Sensor: TypeAlias = Callable[[], ArrayLike | None]
"""A user's own sensor. Called once a tick, it returns at once with its newest values, or None if it has none."""


class ImuSample(NamedTuple):
    """One reading of an IMU, in the body frame: x forward, y left, z up.

    Attributes:
        gyro: In rad/s.
        accelerometer: In m/s², about +9.8 on z when upright and still.
        gravity: The unit vector that points down: (0, 0, -1) when upright.
    """

    gyro: tuple[float, ...]
    accelerometer: tuple[float, ...]
    gravity: tuple[float, ...]


class Imu(Protocol):
    """All that another IMU has to offer."""

    def read(self) -> ImuSample | None:
        """The newest sample, or None if the sensor gave none. Never raises."""


class Outage(NamedTuple):
    """A user's sensor that gives no values: for how many seconds, which is infinite if it never gave any, and why."""

    seconds: float
    cause: str


class SensorReading(NamedTuple):
    """The fields of `State` that do not come from servos, and how old they are.

    Attributes:
        imu_age: Seconds since the IMU last gave a live sample.
        outages: By name, the user's sensors that gave nothing this time. `extra` keeps their last values.
    """

    gyro: Array | None
    accelerometer: Array | None
    gravity: Array | None
    contacts: Array | None
    imu_age: float
    extra: Mapping[str, Array] = MappingProxyType({})
    outages: Mapping[str, Outage] = MappingProxyType({})

    def state(self, t: float, position: Array, speed: Array) -> State:
        """These readings together with the joints'."""
        extra = {name: values.copy() for name, values in self.extra.items()} if self.extra else {}
        return State(t, position, speed, self.gyro, self.accelerometer, self.gravity, self.contacts, extra)


class Sensors:
    """Reads every sensor once a tick. One that gives nothing keeps its last values, which age.

    A live IMU's noise always changes some digit, so its repeated sample ages just as a missing one does.
    """

    def __init__(self, imu: Imu | None, feet: FootSwitches | None, extra: Mapping[str, Sensor] | None = None) -> None:
        self.imu, self.feet, self.extra = imu, feet, dict(extra or {})
        self._sample = ImuSample((0.0, 0.0, 0.0), (0.0, 0.0, 0.0), (0.0, 0.0, 0.0))
        self._imu_live_at = -np.inf
        self._extra_values: dict[str, Array] = {}
        self._extra_live_at = dict.fromkeys(self.extra, -np.inf)

    def read(self, now: float) -> SensorReading:
        """Every sensor's newest values at the time `now`, in s."""
        contacts = self.feet.read() if self.feet else None
        outages = {name: outage for name in self.extra if (outage := self._read_extra(name, now))} if self.extra else {}
        extra = dict(self._extra_values)
        if self.imu is None:
            return SensorReading(None, None, None, contacts, 0.0, extra, outages)
        sample = self.imu.read()
        if sample is not None and sample != self._sample:
            self._sample, self._imu_live_at = sample, now
        values = np.array([*self._sample.gyro, *self._sample.accelerometer, *self._sample.gravity])
        return SensorReading(values[:3], values[3:6], values[6:], contacts, now - self._imu_live_at, extra, outages)

    def _read_extra(self, name: str, now: float) -> Outage | None:
        age = now - self._extra_live_at[name]
        try:
            given = self.extra[name]()
            values = np.array(np.nan if given is None else given, dtype=float).ravel()
        except Exception as error:  # The user's code must not be able to break off a stop that is under way.
            return Outage(age, f"it raised {type(error).__name__}: {error}")
        if not values.size or not np.isfinite(values).all():
            return Outage(age, "it gives no finite values")
        if values.size != (width := self._extra_values.get(name, values).size):
            return Outage(age, f"it gives {values.size} values where it gave {width}")
        self._extra_values[name], self._extra_live_at[name] = values, now
        return None
