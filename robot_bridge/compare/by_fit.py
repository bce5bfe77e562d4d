"""Looks for a small fault in a walking robot, by fitting all its joints and its trunk together.

On the floor, every joint's load depends on every other joint. So the plants differ by up to a degree in each, which
hides a fault from any one joint's trace. Yet no plant leaves the fault's pattern over the whole robot.
"""

from collections.abc import Iterator, Sequence
from itertools import compress, product
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from robot_bridge.compare.causes import UNUSUAL, Cause, Change, causes_for
from robot_bridge.compare.result import Metric
from robot_bridge.compare.search import NEARLY_AS_GOOD, Explanation
from robot_bridge.compare.slopes import SCOUTS, Slopes
from robot_bridge.compare.windows import Window
from robot_bridge.physics.guided import TILTS, replay_on_feet, resampled
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array

POPULATION = 2000
LOOKALIKES = 64  # Plants that match the run, simulated to learn how far the slopes can be trusted.
SECONDS = 2.2  # A few strides say as much as many.
LEAD_IN = 3.0, 2.0  # A plant that starts in mid-stride needs a few more to find its footing.
SHORTEST_RUN, LEAST_SWING = 3.0, np.radians(0.25)
WIDEST = 2.5  # A range's top over its bottom.
IMU_LAG = 0.02  # s. No profile measures how the fused tilt is timed against the encoders.
ERROR_SHAPES = 10  # A model's error repeats with the gait, so it spreads over this few shapes in each trace.
FALSE_ALARMS = 0.02  # For each kind of fault, shared among its joints.
REACH = 1.7  # Noise in the slopes makes a fault seem smaller than it is, by up to this factor.
LEAST_FAULT = 0.25  # Of a cause's probe. A smaller one is not worth reporting, however clearly it shows.


class _Gaussian:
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


class _Sign(NamedTuple):
    """How far the run lies towards one change, in standard deviations. `change` has the amount that matches it."""

    change: Change
    furthest: float  # The largest amount that would match too.
    effect: Array  # On the traces, for each standard deviation.
    value: float
    limit: float

    @property
    def evidence(self) -> float:
        """The fit is only linear, so a rare cause yields to a common one that is nearly as good."""
        handicap = self.change.cause.handicap
        return self.value**2 * (NEARLY_AS_GOOD if handicap == UNUSUAL else 1) - self.limit**2 - handicap


def last_strides(window: Window) -> Window | None:
    """The end of `window`, if the robot was stepping."""
    t = window.log.t
    if t[-1] < SHORTEST_RUN:
        return None
    end = window.part(int(np.searchsorted(t, t[-1] - SECONDS)), len(t), LEAD_IN)
    return end if _moving(end).mean() >= 0.5 else None


def is_narrow(population: Sequence[RobotParams]) -> bool:
    """Whether the motors vary little enough for their effect to be near linear."""
    values = np.array([[unit.servos[name] for name in ("stiffness", "acceleration_limit")] for unit in population])
    return bool((values.max(axis=0) <= WIDEST * values.min(axis=0)).all())


def _moving(window: Window) -> Array:
    """For each joint. Friction holds a still one wherever it was left, which no replay knows."""
    return np.asarray(np.nanstd(window.log.position[window.judged], axis=0) > LEAST_SWING)


class FitCheck:
    """`errors` is the model's on each joint, in radians."""

    def __init__(self, window: Window, centre: RobotParams, population: Sequence[RobotParams], errors: Array) -> None:
        measured = np.pad(window.log.position[window.judged], ((0, 0), (0, TILTS)))
        unit = np.append(errors, [errors.mean()] * TILTS) * np.sqrt(len(measured) / ERROR_SHAPES)
        self._window, self._centre, moving = window, centre, _moving(window)
        self._joints = list(compress(centre.robot.joint_names, moving))
        self._weights = np.isfinite(measured) * np.append(moving, [True] * TILTS) / unit
        measured = np.nan_to_num(measured) * self._weights
        self._model = Slopes(self._simulate, measured.ravel(), centre, population)
        plants = self._model.offsets(population)
        self._mean = plants.mean(axis=0)
        self._condition(measured, plants)
        linear = [cause for cause in causes_for(centre) if cause.operation != "invert"]
        self._signs = [sign for cause in linear for sign in self._signs_of(cause)]
        self._probed = [sign for sign in self._signs if sign.change.cause.probe]
        self.metrics = [_metric(sign) for sign in self._probed]

    def explanations(self) -> list[Explanation]:
        """The likeliest cause, and then any that are nearly as likely. None if the run is inside."""
        failed = [sign for sign in self._probed if sign.value > sign.limit]
        if not failed:
            return []
        effects, values = np.array([sign.effect for sign in failed]), np.array([sign.value for sign in failed])
        ranked = sorted((sign for sign in self._signs if sign.value > sign.limit), key=lambda sign: -sign.evidence)
        found: dict[tuple[str, str | None], Explanation] = {}
        for sign in (sign for sign in ranked if sign.value**2 > NEARLY_AS_GOOD * ranked[0].value ** 2):
            left = values - sign.value * effects @ self._gaussian.left(sign.effect)
            share = max(float(1 - left @ left / (values @ values)), 0.0)
            key = sign.change.cause.parameter, sign.change.joint
            found.setdefault(key, Explanation(sign.change, share, sign.furthest))
        return list(found.values())

    def _simulate(self, units: Sequence[RobotParams], imu_lag: float = 0.0) -> Array:
        """Shape (units, values), in units of the model's error. The units' IMUs lag by up to ±`imu_lag`."""
        window, count = self._window, len(units)
        assert window.gravity is not None
        t = window.log.t
        gravity = [resampled(window.gravity, t, t + lag) for lag in np.linspace(-imu_lag, imu_lag, count)]
        traces = replay_on_feet(units, [window.log] * count, gravity, [window.gyro] * count)
        return (np.array(traces)[:, window.judged] * self._weights).reshape(count, -1)

    def _condition(self, measured: Array, plants: Array) -> None:
        """The run's difference from the mean plant, and the Gaussian that such differences follow."""
        model, mean = self._model, self._mean
        causes = np.linalg.qr(plants - mean, mode="r") / np.sqrt(len(plants))
        shapes, difference = causes @ model.slopes, measured.ravel() - model.trace - mean @ model.slopes

        drawn = plants[SCOUTS : SCOUTS + LOOKALIKES]
        lookalikes = drawn + _Gaussian(shapes).amounts(difference - (drawn - mean) @ model.slopes) @ causes
        units = model.units(lookalikes)
        errors = self._simulate(units, IMU_LAG) - model.trace - model.offsets(units) @ model.slopes
        shapes = np.vstack([shapes, (errors - errors.mean(axis=0)) / np.sqrt(len(errors))])
        difference = difference - errors.mean(axis=0)

        # A trace that no plant fits to the profile's error, as on a soft floor, counts for that much less.
        # Neighbouring rows share the model's error, but not the encoder's noise.
        left = _Gaussian(shapes).left(difference).reshape(measured.shape)
        trust = np.tile(np.maximum((left[1:] * left[:-1]).sum(axis=0) / ERROR_SHAPES, 1) ** -0.5, len(measured))
        self._gaussian, self._slopes = _Gaussian(shapes * trust), model.slopes * trust
        self._left = self._gaussian.left(difference * trust)

    def _signs_of(self, cause: Cause) -> Iterator[_Sign]:
        joints = [None, *(self._joints if cause.per_joint else ())]
        limit = NormalDist().inv_cdf(1 - FALSE_ALARMS / len(joints))
        neutral, ends = float(cause.operation == "scale"), (cause.steps[0], cause.steps[-1])
        (centre,) = self._model.offsets([self._centre])
        for amount, joint in product([cause.probe] if cause.probe else ends, joints):
            (move,) = self._model.offsets([Change(cause, amount, joint).applied(self._centre)]) - centre
            effect = move @ self._slopes
            if size := float(np.sqrt(effect @ self._gaussian.left(effect))):
                value = float(self._left @ effect) / size
                # The run is held against the mean plant, while a change starts from the central one.
                moves = (self._mean - centre) @ move / (move @ move) + value * np.array([1, REACH]) / size
                amounts = neutral + (amount - neutral) * moves
                if cause.parameter == "stiffness":  # Each loss of stiffness adds more lag than the last.
                    amounts = np.exp(np.minimum(amounts, ends[1]) - 1)
                likeliest, furthest = amounts.clip(*ends).tolist()
                least = LEAST_FAULT * size if cause.probe else 0.0
                yield _Sign(Change(cause, likeliest, joint), furthest, effect / size, value, max(limit, least))


def _metric(sign: _Sign) -> Metric:
    """One-sided: a stronger motor or a lighter load is left to the other checks."""
    return Metric(
        name=f"{sign.change.cause.parameter}_sign",
        source="fit",
        joint=sign.change.joint,
        unit="σ",
        value=max(sign.value, 0.0),
        median=0.0,
        low=0.0,
        high=sign.limit,
        percentile=100 * NormalDist().cdf(sign.value),
        inside=sign.value <= sign.limit,
    )
