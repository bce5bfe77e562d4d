"""Randomisation ranges, and correlated draws from them."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from robot_bridge.files import Document
from robot_bridge.profile.robot_params import Operation, RobotParams
from robot_bridge.types import Array


def _at_most_one(loadings: dict[str, float]) -> dict[str, float]:
    if math.hypot(*loadings.values()) > 1 + 1e-6:
        raise ValueError("the squares of the loadings add up to more than 1")
    return loadings


Correlations = Annotated[dict[str, float], AfterValidator(_at_most_one)]


class Range(Document):
    """How one parameter varies between simulated robots.

    Attributes:
        parameter: A name from `profile.parameters`.
        centre: The nominal value. Like `low` and `high` it is in the parameter's unit, or a factor if it scales.
        low: The least that is drawn.
        high: The greatest.
        distribution: Whether draws are even in the value or in its logarithm.
        operation: Whether a draw replaces the robot's own value, scales it or is added to it.
        resample: Whether a trainer draws anew for each episode, or once for each environment.
        measured: Whether its centre was measured on this robot. None in files that do not say.
        reason: Why it is this wide.
    """

    parameter: str
    target: str | None = Field(None, description="A joint's or body's name; null for the whole robot or world")
    centre: float
    low: float
    high: float
    distribution: Literal["uniform", "log_uniform"] = "uniform"
    operation: Operation = "replace"
    resample: Literal["episode", "environment"] = "episode"
    loadings: Correlations = Field({}, description="Correlation with each cause that several ranges share")
    measured: bool | None = None
    reason: str = ""

    @model_validator(mode="after")
    def _can_be_drawn(self) -> Self:
        if self.low > self.high:
            raise ValueError("low is above high")
        if self.distribution == "log_uniform" and min(self.low, self.centre) <= 0:
            raise ValueError("a log_uniform range must be above zero")
        return self

    def at(self, quantile: float | Array) -> Array:
        """The value that this share of draws lies below."""
        if self.distribution == "log_uniform":
            return np.asarray(self.low * (self.high / self.low) ** quantile)
        return np.asarray(self.low + (self.high - self.low) * quantile)


def sample(ranges: Sequence[Range], count: int, seed: int | np.random.Generator = 0) -> Array:
    """Draws from `ranges`, of shape (count, ranges).

    A Gaussian copula keeps each range's distribution while `loadings` tie them together.
    A larger `count` extends a smaller one with the same seed.
    """
    causes = sorted({cause for entry in ranges for cause in entry.loadings})
    loadings = np.array([[entry.loadings.get(cause, 0.0) for cause in causes] for entry in ranges], ndmin=2)
    own = np.sqrt(np.maximum(1 - (loadings**2).sum(axis=1), 0))
    normal = np.random.default_rng(seed).standard_normal((count, len(causes) + len(ranges)))
    scores = normal[:, : len(causes)] @ loadings.T + normal[:, len(causes) :] * own
    values = np.vectorize(NormalDist().cdf, otypes=[float])(scores)
    for column, entry in enumerate(ranges):
        values[:, column] = entry.at(values[:, column])
    return values


def covered(ranges: Sequence[Range], values: Array) -> Array:
    """For each row of `values`, shape (count, ranges), whether it lies wholly inside the ranges."""
    low, high = np.array([(entry.low, entry.high) for entry in ranges]).reshape(-1, 2).T
    return np.all((values >= low) & (values <= high), axis=-1)


def apply_draws(params: RobotParams, ranges: Sequence[Range], draws: Array) -> list[RobotParams]:
    """`params` with each row of `sample` applied."""
    return params.varied([(entry.parameter, entry.operation, entry.target) for entry in ranges], draws)


def apply_draw(params: RobotParams, ranges: Sequence[Range], draw: Array) -> RobotParams:
    """`params` with one row of `sample` applied."""
    return apply_draws(params, ranges, np.asarray(draw)[None])[0]


def at_centres(params: RobotParams, ranges: Sequence[Range]) -> RobotParams:
    """`params` with the centre of each range applied."""
    return apply_draw(params, ranges, np.array([entry.centre for entry in ranges]))


def draw_units(
    params: RobotParams, ranges: Sequence[Range], count: int, seed: int | np.random.Generator = 0
) -> list[RobotParams]:
    """`count` simulated robots: `params` with draws from `ranges` applied."""
    return apply_draws(params, ranges, sample(ranges, count, seed))
