"""Tune a controller under randomisation, and study how wide that randomisation should be."""

from collections.abc import Sequence
from typing import Literal, Protocol

import numpy as np
from pydantic import BaseModel

from robot_bridge.evaluate.search import Budget, cross_entropy
from robot_bridge.profile.sampling import Range, covered, sample
from robot_bridge.types import Array, Progress, no_progress

UNSEEN_PLANTS, LUCKY_PLANTS = 32, 2


class Task(Protocol):
    """A controller to tune, and the plants that it may meet. A plant is one value for each of the `ranges`."""

    @property
    def parameters(self) -> Sequence[str]:
        """What can be randomised by itself."""

    @property
    def success(self) -> float:
        """The RMS error in radians that a run must stay under."""

    @property
    def start(self) -> Array: ...

    @property
    def spread(self) -> Array: ...

    def ranges(self, width: float, only: str | None = None) -> Sequence[Range]:
        """Width 0 is the nominal plant. With `only`, every other parameter stays nominal."""

    def unseen(self, count: int, seed: int) -> Array:
        """Plants to test on, shape (count, ranges)."""

    def errors(self, candidates: Array, plants: Array, seed: int = 0) -> Array:
        """RMS radians, shape (candidates, plants), with a last axis of groups if `start` has groups."""

    def gains(self, candidate: Array) -> dict[str, float]: ...


class WidthRow(BaseModel):
    """One tuning, and how it did on the nominal plant and on the unseen ones."""

    width: float
    only: str | None
    seed: int | None
    nominal_error_deg: float
    unseen_error_deg: float
    successes: int
    covered: int  # Unseen plants that lie inside the ranges in everything that was varied.
    plants: int
    gains: dict[str, float]


class Tuning(BaseModel):
    format_version: Literal[1] = 1
    task: str
    recommended: WidthRow  # Where a policy is written, that run's own figures and gains.
    rows: list[WidthRow]  # Medians over the seeds.
    runs: list[WidthRow]
    baseline: WidthRow | None = None  # Width 0, where parameters are compared at one other width.
    untuned: WidthRow | None = None  # An arm that is sent its reference as it is.
    published: list[WidthRow] = []  # The published experiment's own gains, on our plants.
    policy: str | None = None
    report: str = ""


def tune_task(
    task: Task,
    ranges: Sequence[Range],
    budget: Budget | None = None,
    *,
    plants: int = 10,
    seed: int = 0,
    progress: Progress = no_progress,
) -> Array:
    """The candidate with the least mean error. Each round draws `plants` anew, and all its candidates meet them.

    A range that is drawn per environment keeps its first round's values.
    """
    environments = sample(ranges, plants, 2**32 + seed)
    kept = [entry.resample == "environment" for entry in ranges]

    def cost(candidates: Array, plant_seed: int) -> Array:
        return task.errors(candidates, np.where(kept, environments, sample(ranges, plants, plant_seed)), plant_seed)

    return cross_entropy(cost, task.start, task.spread, budget, seed=seed, progress=progress).mean


def try_width(
    task: Task,
    width: float,
    only: str | None = None,
    budget: Budget | None = None,
    *,
    plants: int = 10,
    seed: int = 0,
    progress: Progress = no_progress,
) -> tuple[Array, WidthRow]:
    """The candidate that tuning at this width gives, and its test."""
    best = tune_task(task, task.ranges(width, only), budget, plants=plants, seed=seed, progress=progress)
    return best, assess(task, best, width, only, seed)


def assess(task: Task, candidate: Array, width: float, only: str | None = None, seed: int | None = None) -> WidthRow:
    """Every candidate is tested on the same unseen plants."""
    ranges, unseen = task.ranges(width, only), task.unseen(UNSEEN_PLANTS, 0)
    tested = np.vstack([[entry.centre for entry in ranges], unseen])
    errors = np.sqrt(np.mean(task.errors(candidate[None], tested).reshape(len(tested), -1) ** 2, axis=1))
    varied = [column for column, entry in enumerate(ranges) if only in (None, entry.parameter)]
    return WidthRow(
        width=width,
        only=only,
        seed=seed,
        nominal_error_deg=np.degrees(errors[0]),
        unseen_error_deg=np.degrees(errors[1:].mean()),
        successes=np.sum(errors[1:] < task.success),
        covered=covered([ranges[column] for column in varied], unseen[:, varied]).sum(),
        plants=len(unseen),
        gains=task.gains(candidate),
    )


def medians(rows: Sequence[WidthRow]) -> list[WidthRow]:
    """For each width and parameter, the median of every figure over the seeds."""
    groups: dict[tuple[str | None, float], list[WidthRow]] = {}
    for row in rows:
        groups.setdefault((row.only, row.width), []).append(row)
    return [_median_row(group) for group in groups.values()]


def _median_row(rows: Sequence[WidthRow]) -> WidthRow:
    middle = {
        "seed": rows[0].seed if len(rows) == 1 else None,
        "nominal_error_deg": float(np.median([row.nominal_error_deg for row in rows])),
        "unseen_error_deg": float(np.median([row.unseen_error_deg for row in rows])),
        "successes": int(np.median([row.successes for row in rows])),
        "gains": {name: float(np.median([row.gains[name] for row in rows])) for name in rows[0].gains},
    }
    return rows[0].model_copy(update=middle)


def median_run(runs: Sequence[tuple[Array, WidthRow]], like: WidthRow) -> tuple[Array, WidthRow]:
    """Of the runs at that row's width and parameter, the one of median unseen error; of two, the worse."""
    own = [run for run in runs if (run[1].only, run[1].width) == (like.only, like.width)]
    return sorted(own, key=lambda run: run[1].unseen_error_deg)[len(own) // 2]


def recommended(rows: Sequence[WidthRow]) -> WidthRow:
    """The least error on unseen plants, among the rows whose successes are within luck of the most."""
    enough = max(row.successes for row in rows) - LUCKY_PLANTS
    return min((row for row in rows if row.successes >= enough), key=lambda row: row.unseen_error_deg)
