"""Intervals, correlations, and the spread between logs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robot_bridge.identify.fit.joint_series import Track
from robot_bridge.identify.fit.priors import Key
from robot_bridge.identify.fit.solver import Solution
from robot_bridge.profile.parameters import MASS, PARAMETERS, SERVO_PARAMETERS
from robot_bridge.profile.profile import Estimate, Loadings
from robot_bridge.types import Array

NINETY_PERCENT = 1.645  # Standard deviations either way.
CLUSTER_SECONDS = 4.0
MOST_REPEATS = 6
WEAKEST_LOADING = 0.2
CAUSES_PER_JOINT = 3

# What resampling cannot see: errors that the law makes in the same way all through a log.
# Standard deviations of the logarithm, or in seconds for delay; tools/bench_intervals.py checks them.
MODEL_ERROR = {
    "stiffness": 0.015,
    "damping": 0.02,
    "friction": 0.1,
    "armature": 0.06,
    "delay": 0.0011,
    "torque_limit": 0.015,
    "speed_limit": 0.01,
    "acceleration_limit": 0.01,
}
# Friction that follows the motor's torque looks like a weaker motor, and shifts all its torques together.
ROBOT_SCALE_ERROR, JOINT_SCALE_ERROR = 0.04, 0.03
UNLOADED_SCALE_ERROR, LIGHT_LOAD = 0.055, 0.12  # More for a joint with under about this many N m of gravity on it.
LAG_ERROR = 0.001  # s. On a well-damped joint, a little more lag looks like more inertia.


@dataclass(frozen=True)
class Uncertainty:
    """How well a fit knows its unknowns.

    Attributes:
        solution: The fit.
        covariance: Of its unknowns, with the law's own error.
        determined: Whether the data, rather than the prior, set each unknown.
    """

    solution: Solution
    covariance: Array
    determined: Array

    def spread(self, key: Key) -> float:
        """One unknown's standard deviation: of its logarithm, if it is fitted as one."""
        k = self.solution.prior.keys.index(key)
        return float(np.sqrt(self.covariance[k, k]))

    def draws(self, keys: Sequence[Key]) -> Array:
        """Plausible values of some logarithmic unknowns, shape (keys, 1000)."""
        rows = [self.solution.prior.keys.index(key) for key in keys]
        mean, covariance = self.solution.unknowns[rows], self.covariance[np.ix_(rows, rows)]
        return np.exp(np.random.default_rng(0).multivariate_normal(mean, covariance, 1000, check_valid="ignore")).T

    def estimate(self, key: Key, *, trusted: bool = True) -> Estimate:
        """One unknown's value and interval. If not `trusted`, it is a prior, and at least half as wide as that."""
        prior = self.solution.prior
        k = prior.keys.index(key)
        spread = np.sqrt(self.covariance[k, k] if trusted else max(self.covariance[k, k], prior.spreads[k] ** 2 / 4))
        points = self.solution.unknowns[k] + NINETY_PERCENT * spread * np.array([0, -1, 1])
        lowest, highest = PARAMETERS[key[0]].bounds
        value, low, high = np.clip(np.exp(points) if prior.logarithmic[k] else points, lowest, highest).tolist()
        return Estimate(value=value, low=low, high=high, source="fitted" if self.determined[k] and trusted else "prior")

    def loadings(self, joints: Sequence[str]) -> Loadings:
        """The strong correlations as a few shared causes: the robot's torque scale, then each joint's trade-offs."""
        prior = self.solution.prior
        spread = np.sqrt(np.diag(self.covariance))
        left = self.covariance / np.outer(spread, spread)
        servo = prior.logarithmic & [parameter in SERVO_PARAMETERS for parameter, _ in prior.keys]
        stiffness = np.array([parameter == "stiffness" for parameter, _ in prior.keys])
        causes = {"torque scale": servo * (left @ stiffness) / np.sqrt(stiffness @ left @ stiffness)}
        left = left - np.outer(causes["torque scale"], causes["torque scale"])
        for joint in joints:
            own = np.flatnonzero(servo & [target == joint for _, target in prior.keys])
            sizes, directions = np.linalg.eigh(left[np.ix_(own, own)])
            for rank in range(1, min(CAUSES_PER_JOINT, len(own)) + 1):
                causes[name := f"{joint} trade-off {rank}"] = np.zeros(len(spread))
                causes[name][own] = directions[:, -rank] * np.sqrt(max(sizes[-rank], 0))
        result: Loadings = {joint: {} for joint in joints}
        for cause, loadings in causes.items():
            strong = np.flatnonzero(np.abs(loadings) >= WEAKEST_LOADING)
            for k in strong if len(strong) > 1 else ():
                parameter, joint = prior.keys[k]
                result[joint].setdefault(parameter, {})[cause] = float(np.trunc(1000 * loadings[k]) / 1000)
        return result


def assess(solution: Solution, tracks: Sequence[Track]) -> Uncertainty:
    """A sandwich covariance over blocks of several seconds, since neighbouring residuals are far from independent."""
    precision = np.linalg.inv(solution.prior_covariance) + solution.evidence.information
    bread = np.linalg.inv(solution.information + precision)
    rows = tracks[0].rows
    elapsed = np.cumsum(np.clip(np.diff(rows["t"], prepend=0), 0, 0.2))
    scores = _gradients(solution, np.flatnonzero(np.diff(elapsed // CLUSTER_SECONDS, prepend=-1)))
    scores -= scores.mean(axis=0)
    # Blocks that are few, or that the fit leans on, understate their own scatter; the curvature makes up for it.
    scatter = scores.T @ scores + solution.information * min(20 / len(scores), 1)
    covariance = bread @ (scatter + precision) @ bread + _model_error(solution, tracks)
    if solution.prior.scale_is_free:
        # Rough finite differences can suggest that the motion sets the torque scale. Only beliefs and currents do.
        direction = solution.prior.torque_scale(solution.unknowns)
        claimed = 1 / (direction @ (solution.information + precision) @ direction)
        covariance += (1 / (direction @ precision @ direction) - claimed) * np.outer(direction, direction)

    before = solution.prior.spreads**2
    felt = np.diag(solution.information + solution.evidence.information) * before > 9
    return Uncertainty(solution, covariance, felt & (np.diag(covariance) < 0.5 * before))


def _model_error(solution: Solution, tracks: Sequence[Track]) -> Array:
    prior, values = solution.prior, solution.values
    spreads = np.array([MODEL_ERROR.get(parameter, 0.0) for parameter, _ in prior.keys])
    for k, (parameter, joint) in enumerate(prior.keys):
        if parameter == "armature":
            spreads[k] = np.hypot(spreads[k], LAG_ERROR * values["damping", joint] / values["armature", joint])
    servo = np.array([parameter in SERVO_PARAMETERS for parameter, _ in prior.keys])
    direction = prior.torque_scale(solution.unknowns) * servo
    joints = np.array([joint for _, joint in prior.keys])
    lightness = {
        track.joint: np.exp(-track.gravity(lambda parameter, _: float(parameter == MASS)) / LIGHT_LOAD)
        for track in tracks
    }
    own = JOINT_SCALE_ERROR + UNLOADED_SCALE_ERROR * np.array([lightness.get(joint, 0) for joint in joints])
    shared = ROBOT_SCALE_ERROR**2 + own**2 * (joints[:, None] == joints)
    return np.diag(spreads**2) + shared * np.outer(direction, direction)


def repeat_spread(solution: Solution, tracks: Sequence[Track], parents: Array) -> dict[Key, float]:
    """How far each unknown moves when fitted to one log, or one run of logs, alone: a standard deviation."""
    logs = np.unique(parents)
    if len(logs) < 2:
        return {}
    leaders = [group[0] for group in np.array_split(logs, min(len(logs), MOST_REPEATS))]
    starts = tracks[0].stretches["first"][np.searchsorted(parents, leaders)]
    gradients = _gradients(solution, starts)
    precision = np.linalg.inv(solution.prior_covariance) + solution.evidence.information
    moves = []
    for first, end, gradient in zip(starts, [*starts[1:], None], gradients - gradients.mean(axis=0), strict=True):
        information = solution.normal_equations(slice(first, end))[0]
        # A fifth of the whole keeps a log from wandering along directions that only the others pin down.
        moves.append(np.linalg.solve(information + 0.2 * solution.information + precision, gradient))
    return dict(zip(solution.prior.keys, np.std(moves, axis=0, ddof=1).tolist(), strict=True))


def _gradients(solution: Solution, starts: Array) -> Array:
    """The loss's gradient from each run of rows, shape (runs, unknowns)."""
    gradients = np.zeros((len(starts), len(solution.unknowns)))
    for fit, weights in zip(solution.fits, solution.weights, strict=True):
        gradients[:, fit.columns] += np.add.reduceat(fit.jacobian * (weights * fit.residual)[:, None], starts)
    return gradients
