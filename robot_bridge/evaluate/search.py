"""The cross-entropy method, on the mean cost over simulated robots that all candidates of a round share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.types import Array, Progress, no_progress

Cost = Callable[[Array, int], Array]
"""Takes a round's candidates and the seed from which to draw its robots; returns costs, shape (candidates, robots)."""


@dataclass(frozen=True)
class Budget:
    """How hard the cross-entropy method searches.

    Attributes:
        rounds: How often candidates are drawn.
        candidates: How many are drawn in a round.
        elite: How many of the best shape the next round's distribution.
        extra_spread: Is added to its standard deviation, so that the search does not freeze.
    """

    rounds: int = 12
    candidates: int = 24
    elite: int = 6
    extra_spread: float = 0.02

    def __post_init__(self) -> None:
        if self.rounds < 1 or not 2 <= self.elite <= self.candidates:
            raise InputError(f"cannot search with {self}.\nUse a round or more, and keep from 2 to all candidates.")


@dataclass(frozen=True)
class SearchResult:
    """The `mean` and standard deviation (`spread`) at which a search ended, and its elite's mean `costs` by round."""

    mean: Array
    spread: Array
    costs: tuple[float, ...]


def cross_entropy(
    cost: Cost,
    mean: Array,
    spread: Array | float,
    budget: Budget | None = None,
    *,
    seed: int = 0,
    progress: Progress = no_progress,
) -> SearchResult:
    """Minimise `cost`, starting from independent normal distributions.

    `mean` has shape (parameters,), or (groups, parameters) for groups that barely affect each other, such as an arm's
    joints. `cost` then returns shape (candidates, robots, groups), and each group keeps its own elite.
    A cost that is NaN ranks last.
    """
    budget = budget or Budget()
    rng = np.random.default_rng(seed)
    mean = np.asarray(mean, float)
    deviation = np.broadcast_to(spread, mean.shape)
    costs = []
    for done in range(budget.rounds):
        progress("Tuning", done / budget.rounds)
        candidates = rng.normal(mean, deviation, (budget.candidates, *mean.shape))
        # Seeds from 2^32 up cannot meet the robots that users hold out with seeds of their own.
        scores = np.mean(cost(candidates, int(rng.integers(2**32, 2**63))), axis=1)
        best = np.argsort(scores, axis=0, kind="stable")[: budget.elite]
        elite = np.take_along_axis(candidates, best[..., None], axis=0)
        mean, deviation = elite.mean(axis=0), elite.std(axis=0) + budget.extra_spread
        costs.append(float(np.take_along_axis(scores, best, axis=0).mean()))
    progress("Tuning", 1.0)
    return SearchResult(mean, deviation, tuple(costs))
