"""What the safety rules know of a batch of robots' servos without measuring them: their supply and settings."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from robot_bridge.robot.description import Robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT, ServoSettings
from robot_bridge.types import Array

PER_MILLE = 1000
DUTY_PER_RADIAN = 1 / (4 * PER_MILLE * RADIANS_PER_COUNT)  # For each unit of P.
LEAST_DUTY = 0.01


class ServoBatch:
    """The supply and settings of one or more robots of one design.

    Args:
        robot: The design.
        robots: How many there are.
        voltage: The supply of all, or of each. By default the robot's usual one.
        settings: One `ServoSettings` a joint, for all robots or for each. By default the robot's own.
        overload_duty: The duty, from 0 to 1, at which each joint's own protection trips, if that is known.

    Attributes:
        voltage: (robots, 1), in V.
        p: Each servo's P gain, (robots, joints), like the rest.
        duty_cap: From 0 to 1.
        startup_duty: From 0 to 1.
        acceleration: In rad/s², and infinite where there is no limit.
    """

    def __init__(
        self,
        robot: Robot,
        robots: int = 1,
        voltage: ArrayLike | None = None,
        settings: Sequence[ServoSettings] | Sequence[Sequence[ServoSettings]] | None = None,
        overload_duty: ArrayLike = 1.0,
    ) -> None:
        self.robot, self.shape = robot, (robots, len(robot.joints))
        given = settings or robot.settings
        is_shared = isinstance(given[0], ServoSettings)
        self.settings = cast(Sequence[Sequence[ServoSettings]], [given] * robots if is_shared else given)
        self.voltage = np.broadcast_to(robot.supply_voltage if voltage is None else voltage, robots)[:, None] * 1.0
        self.overload_duty = np.asarray(overload_duty)
        self.p = self._each("p")
        self.duty_cap, self.startup_duty = self._each("duty_cap") / PER_MILLE, self._each("startup_duty") / PER_MILLE
        limit = self._each("acceleration_limit")
        self.acceleration = np.where(limit > 0, limit, np.inf)

    def error_for(self, duty: Array) -> Array:
        """The radians between goal and shaft at which each servo gives `duty`."""
        return np.asarray(np.maximum(duty - self.startup_duty, LEAST_DUTY) / (DUTY_PER_RADIAN * self.p))

    def _each(self, name: str) -> Array:
        return np.array([[getattr(joint, name) for joint in own] for own in self.settings], float)
