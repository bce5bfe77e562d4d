"""What a fit may change: every parameter that moves the joints, and how the ranges tie them together."""

import math
from collections.abc import Sequence

import numpy as np

from robot_bridge.compare.causes import NO_LIMIT, Cause
from robot_bridge.identify.fit.priors import Key
from robot_bridge.identify.walk.loads import IMU_LAG
from robot_bridge.profile.parameters import MASS, PARAMETERS, SERVO_PARAMETERS
from robot_bridge.profile.robot_params import EVERY_LINK, RobotParams, operated
from robot_bridge.profile.sampling import Range
from robot_bridge.types import Array

EDGE = math.sqrt(3)  # Standard deviations from the middle of an even range to its ends.
ADDED = ("delay", "torque_bias", "zero_offset", "backlash")  # The other servo parameters and the masses are scaled.
LOG_FLOOR = 0.05  # Of the profile's value: where a range that reaches zero is taken to end.
TIMING = 0.002  # s by which a run's time stamps may be early or late, for every joint alike.
IMU_LAG_LEFT = 0.006  # s by which the IMU's delay, as the legs show it, may be off.
RIDGE = 1e-3  # Keeps the correlations invertible where two ranges move as one.


class Unknowns:
    """A robot as a vector: `middle + spread @ place`, where `place` says where it lies in each range.

    The vector holds a parameter's logarithm if that is scaled, and otherwise the parameter itself.

    Attributes:
        keys: Each element's parameter, and its joint or link, or "".
        middle: The robot in the middle of every range.
        spread: Shape (keys, ranges): what one standard deviation of each range does.
        precision: The inverse of the ranges' correlations.
    """

    def __init__(self, keys: Sequence[Key], params: RobotParams, ranges: Sequence[Range]) -> None:
        self.keys, self.index = list(keys), {key: index for index, key in enumerate(keys)}
        self.names, self._targets = (np.array(column) for column in zip(*keys, strict=True))
        self._stated = np.array([_value_in(params, *key) for key in keys])
        scalable = np.isin(self.names, [*SERVO_PARAMETERS, MASS]) & ~np.isin(self.names, ADDED)
        self.scaled = scalable & (self._stated > 0)
        self._lowest, self._highest = np.array([_bounds(name) for name in self.names]).T
        self.middle = self._encoded(self._stated)
        lag = Range(parameter=IMU_LAG, centre=0, low=-IMU_LAG_LEFT, high=IMU_LAG_LEFT)
        timing = Range(parameter="delay", operation="add", centre=0, low=-TIMING, high=TIMING)
        ranges = [entry for entry in (*ranges, lag, timing) if self._concerned(entry.parameter, entry.target).any()]
        self.spread = np.zeros((len(keys), len(ranges)))
        for column, entry in enumerate(ranges):
            rows, before = self._concerned(entry.parameter, entry.target), self.values(self.middle)
            low, high = (self._encoded(operated(before, end, entry.operation))[rows] for end in (entry.low, entry.high))
            if entry.operation == "replace":
                self.spread[rows] = 0
            self.middle[rows], self.spread[rows, column] = (low + high) / 2, (high - low) / (2 * EDGE)
        causes = sorted({cause for entry in ranges for cause in entry.loadings})
        loadings = np.array([[entry.loadings.get(cause, 0.0) for entry in ranges] for cause in causes])
        loadings = loadings.reshape(len(causes), len(ranges)).T
        correlations = loadings @ loadings.T
        np.fill_diagonal(correlations, 1 + RIDGE)
        self.precision = np.linalg.inv(correlations)

    def values(self, vectors: Array) -> Array:
        """The parameters in their own units, for vectors of shape (..., keys)."""
        plain = np.where(self.scaled, np.exp(np.minimum(vectors, 20)), vectors)
        return np.asarray(plain.clip(self._lowest, self._highest))

    def vector_of(self, params: RobotParams) -> Array:
        """The vector that stands for a simulated robot."""
        return self._encoded(np.array([_value_in(params, *key) for key in self.keys]))

    def direction(self, cause: Cause, joint: str | None) -> Array:
        """What one unit of a fault adds to the vector."""
        return np.sum([self._concerned(name, joint) for name in (cause.parameter, *cause.also)], axis=0, dtype=float)

    def mean(self, vector: Array, parameter: str, joint: str | None) -> float:
        """A parameter's value on one joint, or its mean over the robot."""
        return float(self.values(vector)[self._concerned(parameter, joint)].mean())

    def is_in_range(self, vector: Array, parameter: str, joint: str | None) -> bool:
        """Whether that value or mean is one that the ranges allow."""
        rows = self._concerned(parameter, joint)
        reach = EDGE * np.abs(self.spread[rows]).sum(axis=1)
        return bool(abs(np.mean(vector[rows] - self.middle[rows])) <= reach.mean())

    def _concerned(self, parameter: str, target: str | None) -> Array:
        """A key for EVERY_LINK is a load that is known, which nothing may change."""
        targets = self._targets != EVERY_LINK if target in (None, EVERY_LINK) else self._targets == target
        return np.asarray((self.names == parameter) & targets)

    def _encoded(self, values: Array) -> Array:
        limits = self.names == "acceleration_limit"
        values = np.where(limits & (values == 0), NO_LIMIT, values)
        floor = np.where(limits, 1e-3, LOG_FLOOR * self._stated)
        return np.where(self.scaled, np.log(np.maximum(values, np.maximum(floor, 1e-12))), values)


def _value_in(params: RobotParams, parameter: str, target: str) -> float:
    if parameter == MASS:
        return 1.0 if target == EVERY_LINK else params.value(MASS, target) * params.value(MASS)
    if parameter == IMU_LAG:
        return 0.0
    value = params.value(parameter, target or None)
    return value or NO_LIMIT if parameter == "acceleration_limit" else value


def _bounds(parameter: str) -> tuple[float, float]:
    """A delay or a payload may be fitted below zero, so that its slope is never lost."""
    if parameter == "acceleration_limit":
        return 0.0, NO_LIMIT
    lowest, highest = PARAMETERS[parameter].bounds if parameter in PARAMETERS else (-np.inf, np.inf)
    return (-0.05 if parameter in ("delay", "payload") else lowest), highest
