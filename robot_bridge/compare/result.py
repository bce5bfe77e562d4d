"""What `compare` finds."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from robot_bridge.profile.ranges import Ranges

Source = Literal["recording", "replay", "fit", "policy"]
"""Which check a metric comes from."""


class Metric(BaseModel):
    """One figure of the real run, against the same figure on every simulated robot.

    Attributes:
        name: What was measured; docs/compare.md lists them.
        source: The check that measured it.
        joint: None for the whole robot.
        unit: Of `value`, `median`, `low` and `high`. σ is a standard deviation.
        value: The real run's.
        median: The simulated robots'.
        low: The least that counts as inside, and `high` the most.
        percentile: Of the real run among the simulated robots, from 0 to 100.
        inside: Whether `value` is within the limits.
    """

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
    """A parameter whose change would explain the run.

    Attributes:
        joint: None for every joint, or for the whole robot.
        parameter: Its name in a profile.
        value: The one that best explains the run, in `unit`.
        expected: The one at the centre of the ranges.
        explains: The share of the misfit that the change removes, from 0 to 1.
        hint: What to look for on the robot.
    """

    joint: str | None
    parameter: str
    value: float
    expected: float
    unit: str
    explains: float
    hint: str


class CompareResult(BaseModel):
    """Whether a real run is one that simulation predicted, and if not, why not.

    Attributes:
        verdict: `outside` if any metric is.
        summary: The verdict and its reason, in a sentence or two.
        suspects: Changes that explain the run together.
        alternatives: Changes that explain it less well, or as well but are less usual.
        mechanism_missing: Whether the run stays outside even with the suspects applied.
        metrics: Furthest out first.
        plants: How many simulated robots the run was held against.
        notes: What was assumed or left out.
        proposed_ranges: The ranges, widened to cover the suspects. None without suspects. It is not part of the JSON.
        report: The HTML report, unless nothing was written.
        ranges: The file that holds `proposed_ranges`, if one was written.
    """

    verdict: Literal["inside", "outside"]
    summary: str
    suspects: list[Suspect]
    alternatives: list[Suspect]
    mechanism_missing: bool
    metrics: list[Metric]
    plants: int
    notes: list[str]
    proposed_ranges: Ranges | None = Field(None, exclude=True)
    report: Path | None = None
    ranges: Path | None = None
