"""Which single change to the robot best explains a run."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from robot_bridge.evaluate.comparison.causes import Cause, Change, amount_at, causes_for
from robot_bridge.profile.unit import Unit
from robot_bridge.types import Array

FINALISTS = 8
SUBDIVISIONS = 8
ORDINARY = 9.0  # A part's squared misfit that needs no explanation.
REFINEMENTS = (-0.7, 0.0, 0.7)  # Of the distance between two steps.

Misfit = Callable[[Sequence[Unit]], Array]
"""What each unit leaves unexplained, in standard deviations. Shape (units, parts, width): a part a joint, or one."""


class Explanation(NamedTuple):
    change: Change
    share: float  # Of the squared misfit, beyond the ordinary, that the change removes.


class _Candidate(NamedTuple):
    cost: float
    cause: Cause
    joint: str | None
    place: float


def explanations(misfit: Misfit, centre: Unit) -> list[Explanation]:
    """The best change for each of the likeliest joints and parameters, best first."""
    causes = causes_for(centre)
    tried = [Change(cause, amount).applied(centre) for cause in causes for amount in cause.steps]
    unchanged, *swept = np.split(misfit([centre, *tried]), np.cumsum([1, *(len(c.steps) for c in causes)])[:-1])
    before = (unchanged[0] ** 2).sum(axis=-1)
    candidates = [
        candidate
        for cause, residuals in zip(causes, swept, strict=True)
        for candidate in _screened(cause, residuals, before, centre.robot.joint_names)
    ]
    finalists = sorted(candidates, key=lambda candidate: candidate.cost)[:FINALISTS]
    changes = [
        Change(cause, amount_at(cause, place + shift), joint)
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


def _screened(cause: Cause, residuals: Array, before: Array, joints: Sequence[str]) -> list[_Candidate]:
    """The sweep changed every joint at once. Joints barely affect each other, so each can be read on its own."""
    places, costs = _between(residuals)
    total = costs.sum(axis=1)
    candidates = [_Candidate(total.min() + cause.handicap, cause, None, places[total.argmin()])]
    if cause.per_joint and len(before) == len(joints) > 1:
        alone = before.sum() - before + costs.min(axis=0) + cause.handicap
        candidates += map(_Candidate, alone, [cause] * len(joints), joints, places[costs.argmin(axis=0)])
    return candidates


def _refined(changes: Sequence[Change], residuals: Array) -> list[tuple[Array, Change]]:
    """For each finalist, the squared misfit of each part at its best amount."""
    found = []
    for first in range(0, len(changes), len(REFINEMENTS)):
        group = changes[first : first + len(REFINEMENTS)]
        places, costs = _between(residuals[first : first + len(group)])
        total = costs.sum(axis=1)
        amount = np.interp(places[total.argmin()], range(len(group)), [change.amount for change in group])
        found.append((costs[total.argmin()], Change(group[0].cause, float(amount), group[0].joint)))
    return found


def _between(residuals: Array) -> tuple[Array, Array]:
    """Fractional indices into `residuals`, and each part's squared misfit there, shape (places, parts)."""
    places = np.linspace(0, len(residuals) - 1, SUBDIVISIONS * (len(residuals) - 1) + 1)
    weights = np.maximum(1 - np.abs(places[:, None] - np.arange(len(residuals))), 0)
    products = np.einsum("apw,bpw->pab", residuals, residuals)
    return places, np.einsum("ka,pab,kb->kp", weights, products, weights)
