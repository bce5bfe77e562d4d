"""What `compare` finds."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from robot_bridge.types import Array

# A few dozen plants do not reach the edges of what the ranges can produce. So a limit lies beyond the furthest plant,
# by this factor, and at least this many standard deviations out.
MARGIN, DEVIATIONS = 1.5, 3.0

Source = Literal["recording", "replay", "fit", "policy"]


class Metric(BaseModel):
    """One figure of the real run, against the same figure on every plant."""

    name: str
    source: Source
    joint: str | None
    unit: str
    value: float
    median: float
    low: float
    high: float
    percentile: float
    inside: bool

    @property
    def excess(self) -> float:
        """The distance from the median, where 1 is the limit on that side."""
        if self.low == 0 <= self.value < self.median:
            return 0.0
        reach = self.high - self.median if self.value > self.median else self.median - self.low
        return abs(self.value - self.median) / max(reach, 1e-12)


class Suspect(BaseModel):
    """`joint` is None for every joint or the whole robot. `value` is the one that best explains the run."""

    joint: str | None
    parameter: str
    value: float
    expected: float
    unit: str
    explains: float
    hint: str


class Comparison(BaseModel):
    """`suspects` together explain the run. `alternatives` explain it less well, or as well but are less usual."""

    verdict: Literal["inside", "outside"]
    summary: str
    suspects: list[Suspect]
    alternatives: list[Suspect]
    mechanism_missing: bool
    metrics: list[Metric]
    plants: int
    notes: list[str]
    report: Path | None = None
    ranges: Path | None = None


def held_against(
    plants: Array,
    value: float,
    allowance: float,
    name: str,
    source: Source,
    joint: str | None = None,
    unit: str = "",
    *,
    lowest: float = -np.inf,
    slack: float = 1.0,
) -> Metric:
    """`allowance` widens the plants' limits, for what no plant models. `slack` is a factor on the result."""
    median = float(np.median(plants))
    reach = np.maximum(MARGIN * np.array([median - plants.min(), plants.max() - median]), DEVIATIONS * plants.std())
    below, above = (slack * np.hypot(reach, allowance)).tolist()
    low, high = max(median - below, lowest), median + above
    return Metric(
        name=name,
        source=source,
        joint=joint,
        unit=unit,
        value=value,
        median=median,
        low=low,
        high=high,
        percentile=50 * float(np.mean(plants < value) + np.mean(plants <= value)),
        inside=low <= value <= high,
    )
