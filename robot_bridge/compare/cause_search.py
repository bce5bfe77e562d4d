"""Which single change to the robot best explains a run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robot_bridge.compare.causes import Adjustment, Cause, amount_at, causes_for
from robot_bridge.compare.thresholds import ORDINARY
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array

FINALISTS = 8  # Candidates that are simulated again on their own.
SUBDIVISIONS = 8  # Of the distance between two steps, for interpolating.
REFINEMENTS = (-0.7, 0.0, 0.7)  # Of the distance between two steps.

Misfit = Callable[[Sequence[RobotParams]], Array]
"""What each robot leaves unexplained, in standard deviations. Shape (robots, parts, width): a part a joint, or one."""


class Explanation(NamedTuple):
    """A change to the robot, and how much of a run it explains."""

    adjustment: Adjustment
    share: float  # Of the squared misfit, beyond the ordinary, that the change removes.
    furthest: float | None = None  # A larger amount that is plausible too.

    @property
    def to_cover(self) -> Adjustment:
        return self.adjustment if self.furthest is None else replace(self.adjustment, amount=self.furthest)


class _Candidate(NamedTuple):
    cost: float
    cause: Cause
    joint: str | None
    place: float


def search_causes(misfit: Misfit, centre: RobotParams) -> list[Explanation]:
    """The best change for each of the likeliest joints and parameters, best first."""
    causes, joints = causes_for(centre), centre.robot.joint_names
    before = (misfit([centre])[0] ** 2).sum(axis=-1)
    sweeps: list[tuple[Cause, str | None]] = [(cause, None) for cause in causes]
    if centre.robot.kind == "legged" and len(before) == len(joints):
        # The floor ties one leg to the other, so the likeliest joint gets sweeps of its own.
        sweeps += [(cause, joints[before.argmax()]) for cause in causes if cause.per_joint and cause.probe]
    tried = [Adjustment(cause, amount, joint).applied(centre) for cause, joint in sweeps for amount in cause.steps]
    swept = np.split(misfit(tried), np.cumsum([len(cause.steps) for cause, _ in sweeps])[:-1])
    candidates = [
        candidate
        for sweep, residuals in zip(sweeps, swept, strict=True)
        for candidate in _screened(*sweep, residuals, before, joints)
    ]
    finalists = sorted(candidates, key=lambda candidate: candidate.cost)[:FINALISTS]
    changes = [
        Adjustment(cause, amount_at(cause, place + shift), joint)
        for _, cause, joint, place in finalists
        for shift in REFINEMENTS
    ]
    refined = misfit([change.applied(centre) for change in changes])
    best: dict[tuple[str, str | None], Explanation] = {}
    for after, change in sorted(_refined(changes, refined), key=lambda pair: pair[0].sum() + pair[1].cause.handicap):
        ordinary = np.minimum(np.minimum(before, after), ORDINARY).sum()
        share = (before.sum() - after.sum()) / max(before.sum() - ordinary, 1e-9)
        best.setdefault((change.cause.parameter, change.joint), Explanation(change, float(share)))
    return list(best.values())


def _screened(
    cause: Cause, joint: str | None, residuals: Array, before: Array, joints: Sequence[str]
) -> list[_Candidate]:
    """Most joints barely affect each other, so a sweep of every joint at once can also be read for each alone."""
    places, costs = _between(residuals)
    total = costs.sum(axis=1)
    candidates = [_Candidate(total.min() + cause.handicap, cause, joint, places[total.argmin()])]
    if joint is None and cause.per_joint and len(before) == len(joints) > 1:
        alone = before.sum() - before + costs.min(axis=0) + cause.handicap
        candidates += map(_Candidate, alone, [cause] * len(joints), joints, places[costs.argmin(axis=0)])
    return candidates


def _refined(changes: Sequence[Adjustment], residuals: Array) -> list[tuple[Array, Adjustment]]:
    """For each finalist, the squared misfit of each part at its best amount."""
    found = []
    for first in range(0, len(changes), len(REFINEMENTS)):
        group = changes[first : first + len(REFINEMENTS)]
        places, costs = _between(residuals[first : first + len(group)])
        total = costs.sum(axis=1)
        amount = np.interp(places[total.argmin()], range(len(group)), [change.amount for change in group])
        found.append((costs[total.argmin()], Adjustment(group[0].cause, float(amount), group[0].joint)))
    return found


def _between(residuals: Array) -> tuple[Array, Array]:
    """Fractional indices into `residuals`, and each part's squared misfit there, shape (places, parts)."""
    places = np.linspace(0, len(residuals) - 1, SUBDIVISIONS * (len(residuals) - 1) + 1)
    weights = np.maximum(1 - np.abs(places[:, None] - np.arange(len(residuals))), 0)
    products = np.einsum("apw,bpw->pab", residuals, residuals)
    return places, np.einsum("ka,pab,kb->kp", weights, products, weights)
