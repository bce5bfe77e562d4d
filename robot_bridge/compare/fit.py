"""Fits a robot to a run: one inside its ranges, or one that also has some faults."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robot_bridge.compare.causes import CAUSES, COMMON, RARE, Cause
from robot_bridge.compare.prediction import Predictor
from robot_bridge.compare.unknowns import EDGE
from robot_bridge.types import Array

WALL = 0.25  # σ of a range past its end that cost as much as one σ within it.
EVERY_JOINT = 4.0  # More evidence for a fault in every joint, so that those which hardly moved are not blamed.
ON_FLOOR = 8.0  # More on a walker, where an error in the floor's push can look like a fault.
ROUNDS = 6
SETTLED = 0.5  # A round that lowers the cost by less is the last.
STRIDES = np.array([0, 0.15, 0.3, 0.5, 0.75, 1, 1.3])  # Shares of a Gauss-Newton step that are tried.
SCAN = np.linspace(-0.21, 0.21, 15)
LOOSE = 1e-2  # The precision that holds a fault's amount where the motion says nothing of it.


class Fault(NamedTuple):
    """A cause on one joint, or else on the whole robot. `amount` is added to the parameter or to its logarithm."""

    cause: Cause
    joint: str | None
    amount: float

    def evidence_needed(self, on_feet: bool) -> float:
        """By how much it must lower the cost."""
        # Any push that the model lacks looks like less friction, and a walker's noisy loads like less weight.
        needed = RARE if self.cause.evidence == COMMON and self.amount < 0 else self.cause.evidence
        return needed + ON_FLOOR * on_feet + EVERY_JOINT * (self.cause.per_joint and self.joint is None)


@dataclass(frozen=True, eq=False)
class RunFit:
    """The robot that matches a run best.

    Attributes:
        place: Where it lies in each range, in standard deviations.
        faults: What it has besides.
        vector: All its parameters, as `Unknowns` holds them.
        misfit: What it leaves unexplained, shape (joints, values).
        cost: Twice the negative logarithm of how likely it is, so a difference of 9 is three standard deviations.
    """

    place: Array
    faults: tuple[Fault, ...]
    vector: Array
    misfit: Array
    cost: float

    @property
    def distances(self) -> Array:
        """Each joint's misfit, as a factor on the model's own error."""
        return np.asarray(np.linalg.norm(self.misfit, axis=1))


class _Problem:
    """The unknowns are the place in each range, followed by each fault's amount."""

    def __init__(self, predictor: Predictor, faults: Sequence[Fault]) -> None:
        unknowns = predictor.unknowns
        self.predictor, self.faults, self.ranges = predictor, faults, unknowns.spread.shape[1]
        self.effects = np.column_stack([unknowns.spread, *(unknowns.direction(f.cause, f.joint) for f in faults)])
        self.precision = LOOSE * np.eye(self.effects.shape[1])
        self.precision[: self.ranges, : self.ranges] = unknowns.precision
        self.edges = np.where(np.arange(len(self.precision)) < self.ranges, EDGE, np.inf)

    def best_of(self, points: Array) -> RunFit:
        vectors = self.predictor.unknowns.middle + points @ self.effects.T
        misfits = self.predictor.misfit(vectors)
        beyond = (points - points.clip(-self.edges, self.edges)) / WALL
        costs = self.predictor.shapes * np.log(self.predictor.closest**2 + np.square(misfits).sum(axis=1)).sum(axis=0)
        costs = costs + (points @ self.precision * points + beyond**2).sum(axis=1)
        best = costs.argmin()
        amounts = points[best, self.ranges :].tolist()
        faults = tuple(fault._replace(amount=amount) for fault, amount in zip(self.faults, amounts, strict=True))
        return RunFit(points[best, : self.ranges], faults, vectors[best], misfits[..., best], float(costs[best]))

    def linearised(self, fit: RunFit) -> tuple[Array, Array, Array]:
        """The weight of each joint, and the weighted misfit with its slopes. A joint that fits badly counts less."""
        variances = self.predictor.closest**2 + fit.distances**2
        weights = np.sqrt(self.predictor.shapes / variances).astype(np.float32)[:, None]
        slopes = self.predictor.slopes(fit.vector, np.asarray(self.effects.any(axis=1))) * weights[..., None]
        return weights, (fit.misfit * weights).ravel(), slopes.reshape(-1, len(fit.vector))

    def curvature(self, slopes: Array) -> Array:
        return np.asarray(self.effects.T @ (slopes.T @ slopes) @ self.effects + self.precision)

    def improved(self, fit: RunFit) -> RunFit:
        point = _point(fit)
        _, misfit, slopes = self.linearised(fit)
        curvature, gradient = self.curvature(slopes), self.effects.T @ (misfit @ slopes) + self.precision @ point
        step, walled = np.zeros(len(point)), np.abs(point) > self.edges
        for _ in range(4):  # Each pass finds more of the ranges whose ends the step would cross.
            walls = walled / WALL**2
            beyond = point - EDGE * np.sign(point + step)
            step = -np.linalg.solve(curvature + np.diag(walls), gradient + walls * beyond)
            if np.array_equal(walled, walled := np.abs(point + step) > self.edges):
                break
        return self.best_of(point + STRIDES[:, None] * step)


def _point(fit: RunFit) -> Array:
    return np.concatenate([fit.place, [fault.amount for fault in fit.faults]])


def fit_run(
    predictor: Predictor, faults: Sequence[Fault] = (), place: Array | None = None, rounds: int = ROUNDS
) -> RunFit:
    """The best robot with these faults. The search starts from their amounts, and from `place` or else the middle."""
    problem = _Problem(predictor, faults)
    amounts = [fault.amount for fault in faults]
    places = [np.zeros(problem.ranges), *([] if place is None else [place])]
    starts = np.array([[*start, *amounts] for start in places])
    if faults:  # A setpoint's braking is too abrupt for slopes to lead far, so the last amount is scanned first.
        starts = np.repeat(starts, len(SCAN), axis=0)
        starts[:, -1] += np.tile(SCAN, len(places)) * (amounts[-1] if faults[-1].cause.operation == "add" else 1)
    fit = problem.best_of(starts)
    for _ in range(rounds):
        before, fit = fit, problem.improved(fit)
        if before.cost - fit.cost < SETTLED:
            break
    return fit


def screen_faults(predictor: Predictor, fit: RunFit) -> list[tuple[float, Fault]]:
    """For each cause and joint, about how much it would lower the cost of `fit`, and at which amount. Best first.

    The fault itself is simulated, since a limit has no slope until it is reached. The slopes stand in for the rest.
    """
    problem, unknowns = _Problem(predictor, fit.faults), predictor.unknowns
    weights, misfit, slopes = problem.linearised(fit)
    inverse = np.linalg.inv(problem.curvature(slopes))
    gradient = problem.effects.T @ (misfit @ slopes) + problem.precision @ _point(fit)
    names, found = predictor.params.robot.joint_names, []
    several_moved = predictor.stirred.any(axis=1).sum() > 1
    for cause in (cause for cause in CAUSES if cause.parameter in unknowns.names):
        amounts = cause.amounts(unknowns.mean(fit.vector, cause.parameter, None))
        others = fit.vector + amounts[:, None] * unknowns.direction(cause, None)
        changes = predictor.changes(fit.vector, others) * weights[..., None, None]
        changes = changes.reshape(len(misfit), len(names), -1)
        whole = [changes.sum(axis=1, keepdims=True)] if several_moved or not cause.per_joint else []
        joints: list[str | None] = [*[None] * len(whole), *(names if cause.per_joint else ())]
        changes = np.hstack([*whole, changes])[:, : len(joints)].reshape(len(misfit), -1)
        pulls = (changes.T @ slopes) @ problem.effects
        absorbed = (pulls @ inverse * (pulls + 2 * gradient)).sum(axis=1)
        gains = (absorbed - 2 * misfit @ changes - np.square(changes).sum(axis=0)).reshape(len(joints), -1)
        for joint, gain in zip(joints, gains, strict=True):
            found.append((float(gain.max()), Fault(cause, joint, float(amounts[gain.argmax()]))))
    return sorted(found, key=lambda pair: pair[1].evidence_needed(predictor.on_feet) - pair[0])


def last_fault_error(predictor: Predictor, fit: RunFit) -> float:
    """The standard deviation of the last fault's parameter, or of its logarithm."""
    problem, (cause, joint, _) = _Problem(predictor, fit.faults), fit.faults[-1]
    rows = predictor.unknowns.direction(cause, joint) * (predictor.unknowns.names == cause.parameter)
    effect = rows @ problem.effects / rows.sum()
    return float(np.sqrt(effect @ np.linalg.solve(problem.curvature(problem.linearised(fit)[2]), effect)))
