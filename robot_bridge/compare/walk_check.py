"""Looks for a small fault in a walking robot, by fitting all its joints and its trunk together.

On the floor, every joint's load depends on every other joint. So the robots differ by up to a degree in each, which
hides a fault from any one joint's trace. Yet no robot leaves the fault's pattern over the whole robot.
"""

from collections.abc import Iterator, Sequence
from itertools import compress, product
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from robot_bridge.compare.cause_search import Explanation
from robot_bridge.compare.causes import Adjustment, Cause, causes_for
from robot_bridge.compare.linear_replay import SCOUTS, LinearReplay
from robot_bridge.compare.predictors import Predictors
from robot_bridge.compare.result import Metric
from robot_bridge.compare.thresholds import (
    ERROR_SHAPES,
    FALSE_ALARMS,
    IMU_LAG,
    LEAST_FAULT,
    LEAST_SWING,
    MOVING_JOINTS,
    NEARLY_AS_GOOD,
    SHORTEST_WALK,
    UNDERESTIMATE,
    UNUSUAL,
    WALK_LEAD_IN,
    WALK_SECONDS,
    WIDEST_RANGE,
)
from robot_bridge.compare.windows import Window
from robot_bridge.physics.guided import TILTS, replay_on_feet, resampled
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array

LOOKALIKES = 64  # Robots that match the run, simulated to learn how far the slopes can be trusted.


class _WalkGaussian:
    """Traces as a sum of `shapes`, each of unit variance, and of unit noise in every value."""

    def __init__(self, shapes: Array) -> None:
        self._shapes = shapes
        self._gains = np.linalg.solve(shapes @ shapes.T + np.eye(len(shapes)), shapes).T

    def amounts(self, differences: Array) -> Array:
        """The likeliest amount of each shape in `differences` from the mean."""
        return differences @ self._gains

    def left(self, differences: Array) -> Array:
        """What those amounts leave, which is also `differences` times the inverse covariance."""
        return differences - self.amounts(differences) @ self._shapes


class _FaultEvidence(NamedTuple):
    """How far the run lies towards one change, in standard deviations. `adjustment` has the amount that matches it."""

    adjustment: Adjustment
    furthest: float  # The largest amount that would match too.
    effect: Array  # On the traces, for each standard deviation.
    value: float
    limit: float

    @property
    def rank(self) -> float:
        """The fit is only linear, so a rare cause yields to a common one that is nearly as good."""
        handicap = self.adjustment.cause.handicap
        return self.value**2 * (NEARLY_AS_GOOD if handicap == UNUSUAL else 1) - self.limit**2 - handicap


def last_strides(windows: Sequence[Window]) -> Window | None:
    """The end of the latest window in which the robot was stepping."""
    for window in reversed(windows):
        t = window.log.t
        if t[-1] >= SHORTEST_WALK:
            end = window.part(int(np.searchsorted(t, t[-1] - WALK_SECONDS)), len(t), WALK_LEAD_IN)
            if _moving(end).mean() >= MOVING_JOINTS:
                return end
    return None


def is_narrow(population: Sequence[RobotParams]) -> bool:
    """Whether the motors vary little enough for their effect to be near linear."""
    values = np.array([[params.servos[name] for name in ("stiffness", "acceleration_limit")] for params in population])
    return bool((values.max(axis=0) <= WIDEST_RANGE * values.min(axis=0)).all())


def _moving(window: Window) -> Array:
    """For each joint. Friction holds a still one wherever it was left, which no replay knows."""
    return np.asarray(np.nanstd(window.measured, axis=0) > LEAST_SWING)


class WalkCheck:
    """Judges all the joints and the trunk together, over the strides in `window`."""

    def __init__(self, window: Window, predictors: Predictors) -> None:
        centre, population, errors = predictors.centre, predictors.population, predictors.errors
        measured = np.pad(window.measured, ((0, 0), (0, TILTS)))
        scale = np.append(errors, [errors.mean()] * TILTS) * np.sqrt(len(measured) / ERROR_SHAPES)
        self._window, self._centre, moving = window, centre, _moving(window)
        self._joints = list(compress(centre.robot.joint_names, moving))
        self._weights = np.isfinite(measured) * np.append(moving, [True] * TILTS) / scale
        measured = np.nan_to_num(measured) * self._weights
        self._model = LinearReplay(self._simulate, measured.ravel(), centre, population)
        offsets = self._model.offsets(population)
        self._mean = offsets.mean(axis=0)
        self._condition(measured, offsets)
        linear = [cause for cause in causes_for(centre) if cause.operation != "invert"]
        self._signs = [sign for cause in linear for sign in self._signs_of(cause)]
        self._probed = [sign for sign in self._signs if sign.adjustment.cause.probe]
        self.metrics = [_metric(sign) for sign in self._probed]

    def explanations(self) -> list[Explanation]:
        """The likeliest cause, and then any that are nearly as likely. Empty if the run is inside."""
        failed = [sign for sign in self._probed if sign.value > sign.limit]
        if not failed:
            return []
        effects, values = np.array([sign.effect for sign in failed]), np.array([sign.value for sign in failed])
        ranked = sorted((sign for sign in self._signs if sign.value > sign.limit), key=lambda sign: -sign.rank)
        found: dict[tuple[str, str | None], Explanation] = {}
        for sign in (sign for sign in ranked if sign.value**2 > NEARLY_AS_GOOD * ranked[0].value ** 2):
            left = values - sign.value * effects @ self._gaussian.left(sign.effect)
            share = max(float(1 - left @ left / (values @ values)), 0.0)
            key = sign.adjustment.cause.parameter, sign.adjustment.joint
            found.setdefault(key, Explanation(sign.adjustment, share, sign.furthest))
        return list(found.values())

    def _simulate(self, robots: Sequence[RobotParams], imu_lag: float = 0.0) -> Array:
        """Shape (robots, values), in units of the model's error. The robots' IMUs lag by up to ±`imu_lag`."""
        window, count = self._window, len(robots)
        assert window.gravity is not None and window.gyro is not None
        t = window.log.t
        gravity = [resampled(window.gravity, t, t + lag) for lag in np.linspace(-imu_lag, imu_lag, count)]
        traces = replay_on_feet(robots, [window.log] * count, gravity, [window.gyro] * count)
        return (np.array(traces)[:, window.judged] * self._weights).reshape(count, -1)

    def _condition(self, measured: Array, offsets: Array) -> None:
        """The run's difference from the mean robot, and the Gaussian that such differences follow."""
        model, mean = self._model, self._mean
        causes = np.linalg.qr(offsets - mean, mode="r") / np.sqrt(len(offsets))
        shapes, difference = causes @ model.slopes, measured.ravel() - model.trace - mean @ model.slopes

        drawn = offsets[SCOUTS : SCOUTS + LOOKALIKES]
        lookalikes = drawn + _WalkGaussian(shapes).amounts(difference - (drawn - mean) @ model.slopes) @ causes
        robots = model.robots_at(lookalikes)
        errors = self._simulate(robots, IMU_LAG) - model.trace - model.offsets(robots) @ model.slopes
        shapes = np.vstack([shapes, (errors - errors.mean(axis=0)) / np.sqrt(len(errors))])
        difference = difference - errors.mean(axis=0)

        # A trace that no robot fits to the profile's error, as on a soft floor, counts for that much less.
        # Neighbouring rows share the model's error, but not the encoder's noise.
        left = _WalkGaussian(shapes).left(difference).reshape(measured.shape)
        trust = np.tile(np.maximum((left[1:] * left[:-1]).sum(axis=0) / ERROR_SHAPES, 1) ** -0.5, len(measured))
        self._gaussian, self._slopes = _WalkGaussian(shapes * trust), model.slopes * trust
        self._left = self._gaussian.left(difference * trust)

    def _signs_of(self, cause: Cause) -> Iterator[_FaultEvidence]:
        joints = [None, *(self._joints if cause.per_joint else ())]
        limit = NormalDist().inv_cdf(1 - FALSE_ALARMS / len(joints))
        neutral = 1.0 if cause.operation == "scale" else 0.0  # The amount that changes nothing.
        ends = cause.steps[0], cause.steps[-1]
        (centre,) = self._model.offsets([self._centre])
        for amount, joint in product([cause.probe] if cause.probe else ends, joints):
            (move,) = self._model.offsets([Adjustment(cause, amount, joint).applied(self._centre)]) - centre
            effect = move @ self._slopes
            if size := float(np.sqrt(effect @ self._gaussian.left(effect))):
                value = float(self._left @ effect) / size
                # The run is held against the mean robot, while a change starts from the central one.
                moves = (self._mean - centre) @ move / (move @ move) + value * np.array([1, UNDERESTIMATE]) / size
                amounts = neutral + (amount - neutral) * moves
                if cause.parameter == "stiffness":  # Each loss of stiffness adds more lag than the last.
                    amounts = np.exp(np.minimum(amounts, ends[1]) - 1)
                likeliest, furthest = amounts.clip(*ends).tolist()
                least = LEAST_FAULT * size if cause.probe else 0.0
                yield _FaultEvidence(
                    Adjustment(cause, likeliest, joint), furthest, effect / size, value, max(limit, least)
                )


def _metric(sign: _FaultEvidence) -> Metric:
    """One-sided: a stronger motor or a lighter load is left to the other checks."""
    return Metric(
        name=f"{sign.adjustment.cause.parameter}_sign",
        source="fit",
        joint=sign.adjustment.joint,
        unit="σ",
        value=max(sign.value, 0.0),
        median=0.0,
        low=0.0,
        high=sign.limit,
        percentile=100 * NormalDist().cdf(sign.value),
        inside=sign.value <= sign.limit,
    )
