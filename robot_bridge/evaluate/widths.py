"""Tunes any small controller under randomisation of one width, and tests it on unseen simulated robots."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from pydantic import BaseModel

from robot_bridge.evaluate.search import Budget, cross_entropy
from robot_bridge.profile.sampling import Range, covered, sample
from robot_bridge.types import Array, Progress, no_progress

UNSEEN_ROBOTS = 32


class Task(Protocol):
    """A controller to tune, and the simulated robots that it may meet, each as one value for each of the `ranges`."""

    @property
    def parameters(self) -> Sequence[str]:
        """What can be randomised by itself."""

    @property
    def success(self) -> float:
        """The RMS error in radians that a run must stay under."""

    @property
    def start(self) -> Array:
        """The candidate that the search starts from, shape (parameters,) or (groups, parameters)."""

    @property
    def spread(self) -> Array:
        """The standard deviations that it starts with."""

    def ranges(self, width: float, only: str | None = None) -> Sequence[Range]:
        """Width 0 is the nominal robot. With `only`, every other parameter stays nominal."""

    def unseen(self, count: int, seed: int) -> Array:
        """Robots to test on, shape (count, ranges)."""

    def errors(self, candidates: Array, robots: Array, seed: int = 0) -> Array:
        """RMS radians, shape (candidates, robots), with a last axis of groups if `start` has groups."""

    def gains(self, candidate: Array) -> dict[str, float]:
        """A candidate's values by name, for people."""


class WidthRow(BaseModel):
    """One tuning, and how it did on the nominal robot and on the unseen ones.

    Attributes:
        width: The factor on the ranges that it was tuned under.
        only: The one parameter that was randomised, or None for all.
        seed: None for a median over several.
        nominal_error_deg, unseen_error_deg: The RMS error on the nominal robot, and its mean over the unseen ones.
        successes: How many unseen robots stay under the task's error.
        covered: How many lie inside the ranges in everything that was varied.
        plants: How many unseen robots there are.
    """

    width: float
    only: str | None
    seed: int | None
    nominal_error_deg: float
    unseen_error_deg: float
    successes: int
    covered: int
    plants: int
    gains: dict[str, float]


def tune_task(
    task: Task,
    ranges: Sequence[Range],
    budget: Budget | None = None,
    *,
    plants: int = 10,
    seed: int = 0,
    progress: Progress = no_progress,
) -> Array:
    """The candidate with the least mean error. Each round draws `plants` robots anew, and all its candidates meet them.

    A range that is drawn per environment keeps its first round's values.
    """
    environments = sample(ranges, plants, 2**32 + seed)
    kept = [entry.resample == "environment" for entry in ranges]

    def cost(candidates: Array, draw_seed: int) -> Array:
        return task.errors(candidates, np.where(kept, environments, sample(ranges, plants, draw_seed)), draw_seed)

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
    """How a candidate that was tuned at `width` does. Every candidate is tested on the same unseen robots."""
    ranges, unseen = task.ranges(width, only), task.unseen(UNSEEN_ROBOTS, 0)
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
