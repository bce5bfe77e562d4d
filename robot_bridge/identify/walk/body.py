"""A walker's joint loads as a function of its unknown masses, centre, zeros and IMU."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from robot_bridge.identify.fit.priors import Key
from robot_bridge.identify.walk.loads import IMU_LAG, BodySignals, Walker, resampled
from robot_bridge.identify.walk.signals import body_signals, feet_down
from robot_bridge.logs.log import Log
from robot_bridge.physics.rotations import rotated, tilt
from robot_bridge.profile.parameters import ACCELEROMETER_BIAS, CENTRE_OF_MASS, MASS
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array

Values = Mapping[Key, float]


class BodyLoads(NamedTuple):
    """In N m.

    Attributes:
        loads: Shape (rows, joints).
        slopes: With each unknown that they depend on, or for a mass with its logarithm.
        covariance: Of what nobody measured, shape (rows, joints, joints).
    """

    loads: Array
    slopes: dict[Key, Array]
    covariance: Array


def values_of(params: RobotParams) -> Values:
    """What `Body` needs to know of a robot's joints and IMU."""
    zeros = {("zero_offset", joint): params.value("zero_offset", joint) for joint in params.robot.joint_names}
    return zeros | {(name, ""): value for name, value in params.world.items()}


def on_trunk(vectors: Array, roll: float, pitch: float) -> Array:
    """Vectors in the frame of an IMU that has this tilt, in rad, turned into the trunk's."""
    return rotated(tilt(np.array(roll), np.array(pitch)), vectors)


class Body:
    """One unbroken log of a walk, which has an IMU."""

    def __init__(self, log: Log, walker: Walker) -> None:
        self.log, self.walker = log, walker
        self.readings = resampled(log.position, log.t, log.t)
        self._sensed, self._soles = body_signals(log), walker.soles(log.t, self.readings)

    def angles(self, values: Values) -> Array:
        """The joints' true angles, in rad, shape (rows, joints)."""
        return self.readings - [values["zero_offset", joint] for joint in self.log.robot.joint_names]

    def signals(self, values: Values) -> BodySignals:
        """The IMU's readings in the trunk's frame, which are still late, and which feet are down."""
        gyro, accelerometer, gravity, contacts = self._sensed
        unbiased = accelerometer - [values[name, ""] for name in ACCELEROMETER_BIAS]
        gyro, unbiased, gravity = (
            on_trunk(signal, values["imu_roll", ""], values["imu_pitch", ""]) for signal in (gyro, unbiased, gravity)
        )
        down = resampled(gravity, self.log.t, self.log.t + values["imu_delay", ""])
        return BodySignals(gyro, unbiased, gravity, feet_down(contacts, self._soles, down))

    def loads(self, values: Values, payload: float) -> BodyLoads:
        """Of the robot that has these values, and carries `payload` kg."""
        found = self.walker.loads(self.log.t, self.angles(values), self.signals(values), values["imu_delay", ""])
        slopes = dict(zip(found.causes, np.moveaxis(found.basis, -1, 0), strict=True))
        slopes["imu_delay", ""], carried = slopes.pop((IMU_LAG, "")), payload * slopes.pop(("payload", ""), 0)
        trunk = MASS, self.log.robot.links[0]
        for name in CENTRE_OF_MASS:
            slopes[trunk] = slopes[trunk] + values[name, ""] * slopes[name, ""]
            slopes[name, ""] = values[trunk] * slopes[name, ""]
        by_link = {key: values[key] * slope for key, slope in slopes.items() if key[0] == MASS}
        return BodyLoads(sum(by_link.values()) + carried, slopes | by_link, found.covariance)


def loads_of(bodies: Sequence[Body], values: Values, payload: float) -> BodyLoads:
    """`Body.loads` of each, end to end."""
    parts = [body.loads(values, payload) for body in bodies]
    return BodyLoads(
        np.concatenate([part.loads for part in parts]),
        {key: np.concatenate([part.slopes[key] for part in parts]) for key in parts[0].slopes},
        np.concatenate([part.covariance for part in parts]),
    )
