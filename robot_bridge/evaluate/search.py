"""The cross-entropy method, on the mean cost over plants that all candidates of a round share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.types import Array, Progress, no_progress

Cost = Callable[[Array, int], Array]
"""Takes a round's candidates and the seed from which to draw its plants; returns costs, shape (candidates, plants)."""


@dataclass(frozen=True)
class Budget:
    """`elite` of the `candidates` are kept each round, and `extra_spread` stops the search from freezing."""

    rounds: int = 12
    candidates: int = 24
    elite: int = 6
    extra_spread: float = 0.02

    def __post_init__(self) -> None:
        if self.rounds < 1 or not 2 <= self.elite <= self.candidates:
            raise InputError(f"cannot search with {self}.\nUse a round or more, and keep from 2 to all candidates.")


@dataclass(frozen=True)
class Search:
    """Where the search ended, and the elite's mean cost in each round."""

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
) -> Search:
    """Minimise `cost`, starting from independent normal distributions.

    `mean` has shape (parameters,), or (groups, parameters) for groups that barely affect each other, such as an arm's
    joints. `cost` then returns shape (candidates, plants, groups), and each group keeps its own elite.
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
        # Seeds from 2^32 up cannot meet the plants that users hold out with seeds of their own.
        scores = np.mean(cost(candidates, int(rng.integers(2**32, 2**63))), axis=1)
        best = np.argsort(scores, axis=0, kind="stable")[: budget.elite]
        elite = np.take_along_axis(candidates, best[..., None], axis=0)
        mean, deviation = elite.mean(axis=0), elite.std(axis=0) + budget.extra_spread
        costs.append(float(np.take_along_axis(scores, best, axis=0).mean()))
    progress("Tuning", 1.0)
    return Search(mean, deviation, tuple(costs))
