"""Summaries with 90 % intervals, and the order of merit. Policies met the same plants, so comparisons are paired."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np
from pydantic import BaseModel
from scipy.special import ndtri, stdtrit

from robot_bridge.evaluate.scoring import HIGHER_IS_BETTER, Row
from robot_bridge.types import Array

CONFIDENCE = 0.9
KeyT = TypeVar("KeyT", bound=Hashable)


class Interval(BaseModel):
    """`low` and `high` are null where one plant gives no spread, and `value` too where every run faults."""

    value: float | None
    low: float | None = None
    high: float | None = None


class Summary(BaseModel):
    """One policy in one world, or in all of them together."""

    policy: str
    world: str | None
    runs: int
    passes: int
    falls: int
    faults: int
    walks: int
    pass_rate: Interval
    score: Interval


class Rank(Summary):
    rank: int
    tied_with_best: bool | None  # The plants cannot tell it from the first. Null with only one plant.


def grouped(rows: Iterable[Row], key: Callable[[Row], KeyT]) -> dict[KeyT, list[Row]]:
    groups: dict[KeyT, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def summarise(rows: Sequence[Row], score: str, world: str | None) -> Summary:
    return Summary(
        policy=rows[0].policy,
        world=world,
        runs=len(rows),
        passes=sum(row.passed for row in rows),
        falls=sum(row.fell for row in rows),
        faults=sum(row.faulted for row in rows),
        walks=sum(row.walks for row in rows),
        pass_rate=_share(_passes(rows)),
        score=_mean(_scores(rows, score)),
    )


def rank(rows: Sequence[Row], score: str) -> list[Rank]:
    """By the share of runs that fault, then by the share passed, and among equals by the score."""
    policies = grouped(rows, lambda row: row.policy)
    sign = -1 if score in HIGHER_IS_BETTER else 1
    summaries = [summarise(own, score, None) for own in policies.values()]
    summaries.sort(key=lambda s: (s.faults / s.runs, -s.passes / s.runs, sign * (s.score.value or 0)))
    best = policies[summaries[0].policy]
    return [
        Rank(**dict(summary), rank=place, tied_with_best=_tied(policies[summary.policy], best, score, sign))
        for place, summary in enumerate(summaries, 1)
    ]


def _tied(rows: Sequence[Row], best: Sequence[Row], score: str, sign: int) -> bool | None:
    if sum(row.faulted for row in rows) > sum(row.faulted for row in best):
        return False
    fewer_passes = _mean(_passes(best) - _passes(rows)).low
    worse_score = _mean(sign * (_scores(rows, score) - _scores(best, score))).low
    return None if fewer_passes is None or worse_score is None else fewer_passes <= 0 and worse_score <= 0


def _passes(rows: Sequence[Row]) -> Array:
    return _by_plant(rows, lambda row: row.passed)


def _scores(rows: Sequence[Row], score: str) -> Array:
    return _by_plant(rows, lambda row: row.scored(score))


def _by_plant(rows: Sequence[Row], figure: Callable[[Row], float | None]) -> Array:
    """One plant's runs in several worlds are not independent, so they count as one. NaN if none has the figure."""
    plants = grouped(rows, lambda row: row.plant).values()
    figures = ([value for value in map(figure, own) if value is not None] for own in plants)
    return np.array([sum(own) / len(own) if own else np.nan for own in figures])


def _mean(values: Array) -> Interval:
    """Student's interval, of the values that are not NaN."""
    values = values[~np.isnan(values)]
    if not values.size:
        return Interval(value=None)
    mean, count = values.mean(), len(values)
    if count == 1:
        return Interval(value=mean)
    margin = stdtrit(count - 1, (1 + CONFIDENCE) / 2) * values.std(ddof=1) / math.sqrt(count)
    return Interval(value=mean, low=mean - margin, high=mean + margin)


def _share(values: Array) -> Interval:
    """Wilson's interval, which stays honest when every plant passes."""
    share, count = values.mean(), len(values)
    if count == 1:
        return Interval(value=share)
    weight = ndtri((1 + CONFIDENCE) / 2) ** 2 / count
    centre = (share + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return Interval(value=share, low=max(centre - margin, 0), high=min(centre + margin, 1))
