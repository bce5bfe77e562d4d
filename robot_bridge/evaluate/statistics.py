"""Counts and 90 % intervals over the runs of one policy."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np
from pydantic import BaseModel
from scipy.special import ndtri, stdtrit

from robot_bridge.evaluate.objectives import Objective
from robot_bridge.evaluate.scored_runs import ScoredRun
from robot_bridge.types import Array

CONFIDENCE = 0.9
UPPER_QUANTILE = (1 + CONFIDENCE) / 2
KeyT = TypeVar("KeyT", bound=Hashable)


class Interval(BaseModel):
    """A figure with its 90 % interval. One robot gives no `low` and `high`, and runs with no figure give no `value`."""

    value: float | None
    low: float | None = None
    high: float | None = None


class RunStatistics(BaseModel):
    """One policy's runs in one world, or in all worlds together if `world` is None.

    Attributes:
        runs: How many there were. The fields up to `walks` count those of them that did each thing.
        blocked: Were stopped because a joint pushed without moving.
        guarded: Had a target or their start pose changed by the collision guard.
        collisions: Touched the table, where that was not allowed, or themselves.
        pass_rate, score: Without a value if the policy's task is not known.
    """

    policy: str
    world: str | None
    runs: int
    passes: int
    falls: int
    faults: int
    blocked: int
    guarded: int
    collisions: int
    walks: int
    pass_rate: Interval
    score: Interval


def grouped(rows: Iterable[ScoredRun], key: Callable[[ScoredRun], KeyT]) -> dict[KeyT, list[ScoredRun]]:
    """The rows under each value of `key`, in their order."""
    groups: dict[KeyT, list[ScoredRun]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def summarise(policy: str, world: str | None, rows: Sequence[ScoredRun], objective: Objective | None) -> RunStatistics:
    """The statistics of `rows`, which are that policy's in that world."""
    return RunStatistics(
        policy=policy,
        world=world,
        runs=len(rows),
        passes=sum(bool(row.passed) for row in rows),
        falls=sum(row.fell for row in rows),
        faults=sum(row.faulted for row in rows),
        blocked=sum(row.blocked_joint is not None for row in rows),
        guarded=sum(row.guarded > 0 or row.start_moved for row in rows),
        collisions=sum(row.hit_table or row.hit_self for row in rows),
        walks=sum(row.walks for row in rows),
        pass_rate=_wilson_interval(by_robot(rows, lambda row: row.passed if objective else None)),
        score=mean_interval(by_robot(rows, lambda row: row.score(objective))),
    )


def by_robot(rows: Sequence[ScoredRun], figure: Callable[[ScoredRun], float | None]) -> Array:
    """Each simulated robot's mean of a figure, or NaN. Its runs in several worlds are related, so count as one."""
    robots = grouped(rows, lambda row: row.plant).values()
    figures = ([value for value in map(figure, own) if value is not None] for own in robots)
    return np.array([sum(own) / len(own) if own else np.nan for own in figures])


def mean_interval(values: Array) -> Interval:
    """Student's interval for the mean of the values that are not NaN."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return Interval(value=next(iter(values), None))
    mean, count = values.mean(), len(values)
    margin = stdtrit(count - 1, UPPER_QUANTILE) * values.std(ddof=1) / math.sqrt(count)
    return Interval(value=mean, low=mean - margin, high=mean + margin)


def _wilson_interval(shares: Array) -> Interval:
    """An interval for a share, which stays honest when every robot passes."""
    shares = shares[~np.isnan(shares)]
    if len(shares) < 2:
        return Interval(value=next(iter(shares), None))
    share, weight = shares.mean(), ndtri(UPPER_QUANTILE) ** 2 / len(shares)
    centre = (share + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return Interval(value=share, low=max(centre - margin, 0), high=min(centre + margin, 1))
