"""What a real IMU makes of the true motion: it sits askew, has a bias, and reports late."""

from collections.abc import Mapping, Sequence

import numpy as np

from robot_bridge.physics.bodies import world_values
from robot_bridge.physics.ground import floor_tilt
from robot_bridge.physics.rotations import product, rotated, tilt
from robot_bridge.profile.parameters import ACCELEROMETER_BIAS, GYRO_BIAS, IMU_PARAMETERS, SLOPES
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array

SIGNALS = ("gyro", "accelerometer", "orientation")
GYRO, ACCELEROMETER, ORIENTATION = slice(0, 3), slice(3, 6), slice(6, 10)


class SimulatedImu:
    """The IMU of each robot in a batch.

    Args:
        sensordata: The batch's, of shape (robots, width).
        columns: Where each of SIGNALS lies in it.
        timestep: The physics step, in s.

    Attributes:
        exact: Whether every robot's IMU reports just what MuJoCo's sensors do, so that there is nothing to work out.
        late: Whether any has a delay, so that `record` must be given every physics step.
    """

    def __init__(self, sensordata: Array, columns: Mapping[str, Array], timestep: float) -> None:
        count = len(sensordata)
        self._sensordata, self._timestep = sensordata, timestep
        self._columns = np.concatenate([columns[name] for name in SIGNALS])
        self._flawed = np.zeros(count, bool)
        self._mounting, self._floor = np.zeros((2, count, 4))
        self._axes = np.zeros((count, 3, 3))  # Each row is one of the chip's axes, in the model's IMU frame.
        self._gyro_bias, self._accelerometer_bias = np.zeros((2, count, 3))
        self._lag = np.zeros(count)  # In steps.
        self._past: Array = np.zeros((1, count, len(self._columns)))  # A ring of the last steps' true signals.
        self._newest = 0
        self.exact, self.late = True, False

    def set_params(self, robots: Array, params: Sequence[RobotParams]) -> None:
        """Give each of `robots` the IMU of new parameters."""
        self._flawed[robots] = world_values(params, (*IMU_PARAMETERS, *SLOPES)).any(axis=1)
        self.exact = not self._flawed.any()
        roll, pitch, delay = world_values(params, ("imu_roll", "imu_pitch", "imu_delay")).T
        self._mounting[robots], self._floor[robots] = tilt(roll, pitch), floor_tilt(world_values(params, SLOPES))
        self._axes[robots] = rotated(self._mounting[robots, None], np.eye(3))
        self._gyro_bias[robots] = world_values(params, GYRO_BIAS)
        self._accelerometer_bias[robots] = world_values(params, ACCELEROMETER_BIAS)
        self._lag[robots] = delay / self._timestep
        if not self.late:
            self.reset(slice(None))
        self.late = bool(self._lag.any())
        lacking = int(self._lag.max()) + 2 - len(self._past)
        if lacking > 0:  # The oldest entry stands in for those that the ring never held.
            oldest_first = np.roll(self._past, -self._newest - 1, axis=0)
            self._past = np.pad(oldest_first, ((lacking, 0), (0, 0), (0, 0)), "edge")
            self._newest = len(self._past) - 1

    def reset(self, robots: Array | slice) -> None:
        """Forget what `robots` felt before now."""
        self._past[:, robots] = self._sensordata[robots][:, self._columns]

    def record(self, sensordata: Array) -> None:
        """Remember the physics steps that were just taken, from their `sensordata`: (steps, robots, width)."""
        latest = sensordata[-len(self._past) :, :, self._columns]
        places = (self._newest + 1 + np.arange(len(latest))) % len(self._past)
        self._past[places], self._newest = latest, int(places[-1])

    def signals(self) -> dict[str, Array]:
        """SIGNALS as the chips report them. `orientation` is against the true vertical, whatever the floor's slope."""
        felt = self._delayed() if self.late else self._sensordata[:, self._columns]
        orientation = product(self._floor, product(felt[:, ORIENTATION], self._mounting))
        return {
            "gyro": (self._axes * felt[:, None, GYRO]).sum(axis=-1) + self._gyro_bias,
            "accelerometer": (self._axes * felt[:, None, ACCELEROMETER]).sum(axis=-1) + self._accelerometer_bias,
            "orientation": orientation,
        }

    def _delayed(self) -> Array:
        """Blended between two steps, which lie so close that a quaternion keeps its length."""
        robots, steps = np.arange(len(self._lag)), self._lag.astype(int)
        newer, older = (self._past[(self._newest - age) % len(self._past), robots] for age in (steps, steps + 1))
        return np.asarray(newer + (self._lag - steps)[:, None] * (older - newer))
