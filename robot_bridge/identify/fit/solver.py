"""Levenberg-Marquardt on a robust loss, with a prior that pools the joints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numba import njit

from robot_bridge.identify.fit.kernel import LANES
from robot_bridge.identify.fit.priors import Key, Prior
from robot_bridge.identify.fit.problem import JointProblem, Linearisation
from robot_bridge.types import Array

SMALLEST_ERROR = 0.0005  # rad: what encoder steps alone leave.
LAW_ERROR = 0.0012  # rad: a closer fit than this says no more about the parameters.
GOOD_FIT = 0.001  # rad
INDEPENDENT_SECONDS = 0.5  # Residuals closer in time than this say much the same thing.
MOST_INDEPENDENT = 400  # Past this many, the law's own error outweighs noise.
POOLING_FAITH = 3  # Degrees of freedom of a servo's departure from its siblings: few, so that one can stand out.
LONGEST_STEP = 15  # In finite-difference steps.
SMALLEST_FACTOR = 0.25  # To which one step may shrink a parameter.
SETTLED = 0.2  # Gain in log-probability for each joint. Two rounds in a row with less are the last.
ERROR_SPREAD = 0.92  # Typical residuals: the standard deviation at which the loss's curvature is taken.
# A swing that is out of step has large errors that are no outliers. Unless they count in full at first, the fit settles
# on a joint that creeps to the right resting place.
ROUGH_COASTING = 12

# Stick-slip makes the loss rough, so each round tries a lane's worth of steps and keeps the best.
# Under a fast goal the setpoint is chaotic in its acceleration limit, so most of the steps leave that alone.
TRIALS = [(damping, length, False) for damping in (1e-4, 1e-3, 1e-2, 0.1, 1, 10, 100) for length in (0.4, 1, 1.6, 2.6)]
TRIALS += [(damping, 1, True) for damping in (1e-3, 1e-2, 0.1, 1)]
assert len(TRIALS) == LANES


@dataclass(frozen=True)
class Evidence:
    """Gaussian information about the unknowns z from outside the positions: a cost of z'Hz / 2 - pull'z."""

    information: Array
    pull: Array


@dataclass
class Solution:
    """The fitted unknowns, with the prior and the evidence that they came from."""

    prior: Prior
    unknowns: Array
    cause_variance: Array
    evidence: Evidence
    fits: list[Linearisation] = field(default_factory=list)
    weights: list[Array] = field(default_factory=list)
    information: Array = field(default_factory=lambda: np.zeros((0, 0)))  # From the positions alone.

    @property
    def prior_covariance(self) -> Array:
        return (self.prior.loadings * self.cause_variance) @ self.prior.loadings.T

    @property
    def values(self) -> dict[Key, float]:
        return dict(zip(self.prior.keys, self.prior.values(self.unknowns).tolist(), strict=True))

    def normal_equations(self, rows: slice = slice(None)) -> tuple[Array, Array]:
        """The curvature and gradient of the positions' loss."""
        information, gradient = np.zeros((len(self.unknowns),) * 2), np.zeros(len(self.unknowns))
        for fit, weights in zip(self.fits, self.weights, strict=True):
            root = np.sqrt(weights[rows])
            weighted = fit.jacobian[rows] * root[:, None]
            information[np.ix_(fit.columns, fit.columns)] += weighted.T @ weighted
            gradient[fit.columns] += (fit.residual[rows] * root) @ weighted
        return information, gradient


def starting_at(prior: Prior, values: dict[Key, float], evidence: Evidence | None = None) -> Solution:
    """A solution at `values`, and at the prior's centre for the unknowns that it lacks."""
    size = len(prior.keys)
    start = np.array(
        [values.get(key, centre) for key, centre in zip(prior.keys, prior.values(prior.centre), strict=True)]
    )
    start[prior.logarithmic] = np.log(start[prior.logarithmic])
    evidence = evidence or Evidence(np.zeros((size, size)), np.zeros(size))
    return Solution(prior, np.clip(start, prior.low, prior.high), np.ones(len(prior.causes)), evidence)


def typical_error(residual: Array) -> float:
    """The mean size of a residual, with the largest tenth held down."""
    size = np.abs(residual[:: 1 + len(residual) // 4000])
    return max(float(np.minimum(size, np.quantile(size, 0.9)).mean()), SMALLEST_ERROR) if len(size) else SMALLEST_ERROR


class _Loss:
    """One joint's loss: the square of small residuals and the size of large ones (pseudo-Huber).

    It is scaled to the joint's typical residual, and to how many independent samples it has.
    """

    def __init__(self, problem: JointProblem, fit: Linearisation, tolerance: float, rough: bool) -> None:
        usable = problem.track.usable
        self.typical = typical = typical_error(fit.residual[usable])
        independent = min(usable.sum() * problem.track.row_interval / INDEPENDENT_SECONDS, MOST_INDEPENDENT)
        wider = np.where(problem.track.rows["powered"], 1, ROUGH_COASTING if rough else 1)
        self._scale = (tolerance * typical * wider).astype(np.float32)
        each = independent / max(usable.sum(), 1) / (ERROR_SPREAD * np.hypot(typical, LAW_ERROR)) ** 2
        self._precision = (usable * each).astype(np.float32)

    def cost(self, residuals: Array) -> Array:
        """For each column of `residuals`, shape (rows, columns)."""
        return _pseudo_huber(residuals, self._scale, self._precision)

    def weights(self, residual: Array) -> Array:
        return self._precision / np.sqrt(1 + np.square(residual / self._scale))


class _ForgivingLoss(_Loss):
    """Cauchy loss, which gives up on large residuals: for a model that cannot match all of the motion."""

    def cost(self, residuals: Array) -> Array:
        return (0.5 * self._precision * self._scale**2) @ np.log(1 + np.square(residuals / self._scale[:, None]))

    def weights(self, residual: Array) -> Array:
        return self._precision / (1 + np.square(residual / self._scale))


@njit(cache=True, fastmath=True)
def _pseudo_huber(residuals: Array, scale: Array, precision: Array) -> Array:
    total = np.zeros(residuals.shape[1])
    for row in range(len(residuals)):
        bend, weight = scale[row], precision[row] * scale[row]
        for column in range(len(total)):
            total[column] += weight * (np.sqrt(bend * bend + residuals[row, column] ** 2) - bend)
    return total


def solve(
    problems: Sequence[JointProblem],
    solution: Solution,
    rounds: int,
    tolerance: float,
    advance: Callable[[], None] = lambda: None,
    *,
    rough: bool = False,
    forgiving: bool = False,
) -> None:
    """Improve `solution` for at most `rounds` rounds. Residuals over `tolerance` times the typical one count less."""
    prior, evidence = solution.prior, solution.evidence
    loss_of, was_settled = _ForgivingLoss if forgiving else _Loss, False
    for count in range(rounds):
        # Wide differences to one side are biased, and would stop short of the least loss.
        solution.fits = [problem.linearise(solution.unknowns, side=(-1) ** count) for problem in problems]
        losses = [loss_of(problem, fit, tolerance, rough) for problem, fit in zip(problems, solution.fits, strict=True)]
        solution.weights = [loss.weights(fit.residual) for loss, fit in zip(losses, solution.fits, strict=True)]
        solution.information, gradient = solution.normal_equations()
        information = solution.information + evidence.information
        gradient += evidence.information @ solution.unknowns - evidence.pull
        # Where the law itself fits less well, it takes more evidence to single out a servo.
        trust = min(GOOD_FIT / float(np.median([loss.typical for loss in losses])), 1) ** 2
        solution.cause_variance = pooled_variance(solution, trust * information, trust * gradient)
        precision = np.linalg.inv(solution.prior_covariance)

        gradient += precision @ (solution.unknowns - prior.centre)
        trials = _trial_points(solution, information + precision, gradient)
        points = np.column_stack([trials, solution.unknowns])
        away = points - prior.centre[:, None]
        costs = 0.5 * (away * (precision @ away) + points * (evidence.information @ points)).sum(axis=0)
        costs -= evidence.pull @ points
        for problem, loss, fit in zip(problems, losses, solution.fits, strict=True):
            costs += np.r_[loss.cost(problem.residuals(trials)), loss.cost(fit.residual[:, None])]
        best = int(np.nanargmin(costs))
        solution.unknowns = _rescaled(solution, points[:, best], precision)
        advance()
        is_settled = costs[-1] - costs[best] < SETTLED * len(problems)
        if is_settled and was_settled:
            break
        was_settled = is_settled


def _rescaled(solution: Solution, unknowns: Array, precision: Array) -> Array:
    """The likeliest of the points that give the same motion. Damped steps would take for ever to slide there."""
    prior, evidence = solution.prior, solution.evidence
    if not prior.scale_is_free:
        return unknowns
    direction = prior.torque_scale(unknowns)
    slope = direction @ (precision @ (unknowns - prior.centre) + evidence.information @ unknowns - evidence.pull)
    shift = -slope / (direction @ (precision + evidence.information) @ direction)
    return np.clip(unknowns + direction * np.where(prior.logarithmic, shift, np.expm1(shift)), prior.low, prior.high)


def _trial_points(solution: Solution, hessian: Array, gradient: Array) -> Array:
    prior = solution.prior
    at_low, at_high = solution.unknowns <= prior.low, solution.unknowns >= prior.high
    movable = ~(at_low & (gradient > 0) | at_high & (gradient < 0))
    smooth = np.array([parameter != "acceleration_limit" for parameter, _ in prior.keys])

    @cache
    def step(damping: float, everything: bool) -> Array:
        free = np.flatnonzero(movable & (smooth | everything))
        damped = hessian[np.ix_(free, free)] + damping * np.diag(np.diag(solution.information)[free])
        move = np.zeros(len(gradient))
        move[free] = -np.linalg.solve(damped, gradient[free])
        return move / max(np.abs(move / prior.steps).max() / LONGEST_STEP, 1)

    moves = np.array([length * step(damping, everything) for damping, length, everything in TRIALS])
    # Terms trade off by their sums, so a step that is straight in the values stays in the valley.
    points = solution.unknowns + np.where(prior.logarithmic, np.log(np.maximum(1 + moves, SMALLEST_FACTOR)), moves)
    return np.clip(points, prior.low, prior.high).T


def pooled_variance(solution: Solution, information: Array, gradient: Array) -> Array:
    """Let the data widen a servo's departure from its siblings, by expectation-maximisation of a Student prior."""
    prior = solution.prior
    own = prior.may_stand_out
    parameters = np.array([parameter for parameter, _ in prior.causes])
    siblings = (parameters[:, None] == parameters) & own
    seen = prior.loadings.T @ information @ prior.loadings
    pull = prior.loadings.T @ (information @ (solution.unknowns - prior.centre) - gradient)
    variance = solution.cause_variance
    for _ in range(4):
        covariance = np.linalg.inv(seen + np.diag(1 / variance))
        square = (covariance @ pull) ** 2 + np.diag(covariance)
        among = (siblings @ square - square + POOLING_FAITH) / (siblings.sum(axis=1) - 1 + POOLING_FAITH)
        variance = np.where(own, (square + POOLING_FAITH * np.maximum(among, 1)) / (1 + POOLING_FAITH), 1.0)
    return variance
