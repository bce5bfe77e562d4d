"""What `compare` finds."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from robot_bridge.profile.profile import Profile
from robot_bridge.profile.ranges import Ranges

Verdict = Literal["inside", "outside", "cannot_tell"]
"""Whether the run is one that the profile predicts, or shows too little to say."""

Source = Literal["recording", "replay", "fit", "policy"]
"""Which check a metric comes from."""

# For people. `evaluate` keeps the words "tracking error" for the distance from where a task wants a joint.
LABELS = {
    "tracking_error": "lag behind the target",
    "distance": "mismatch",
    "mean_pitch": "mean lean forward",
    "mean_roll": "mean lean sideways",
    "foot_contact": "time with a foot down",
    "landings": "rate of steps",
}


class Metric(BaseModel):
    """One figure of the real run, against the same figure on every simulated robot.

    Attributes:
        name: What was measured; docs/compare-method.md lists them.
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
    def label(self) -> str:
        """`name` in plain words."""
        words = self.name.replace("_", " ")
        return (
            f"evidence on the {words.removesuffix(' sign')}" if self.source == "fit" else LABELS.get(self.name, words)
        )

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
        low: The bottom of its 90 % interval, and `high` the top.
        expected: The one at the centre of the ranges.
        explains: The share of the misfit that the change removes, from 0 to 1.
        hint: What to look for on the robot.
        since: When it began, in s of `log`. None if it was there throughout.
        log: The log in which it began, or was stated. None if it concerns them all.
    """

    joint: str | None
    parameter: str
    value: float
    low: float
    high: float
    expected: float
    unit: str
    explains: float
    hint: str
    since: float | None = None
    log: str | None = None


class Event(BaseModel):
    """Something that happened to the robot, for which no servo is blamed.

    Attributes:
        kind: A collision is anything that held a joint back. A stop is one of `run`'s safety stops.
        time: In s on the log's own clock, which in a recording starts before the easing.
        log: The name of that log.
        joint: The one that a collision held back.
        reason: A stop's, as in `run`'s result, with the `message` that was recorded.
    """

    kind: Literal["push", "fall", "collision", "stop"]
    time: float
    log: str
    joint: str | None = None
    reason: str | None = None
    message: str = ""


class CompareResult(BaseModel):
    """Whether a real run is one that simulation predicted, and if not, why not.

    Attributes:
        verdict: `outside` if any metric is, or the robot met something.
        summary: What happened and what differs, by how much and when.
        events: Pushes, falls, collisions and stops. Only what came before them is judged.
        suspects: Changes that explain the run together.
        alternatives: Changes that explain it less well, or as well but are less usual.
        mechanism_missing: Whether the run stays outside even with the suspects applied.
        metrics: Furthest out first.
        plants: How many simulated robots the run was held against.
        notes: What was assumed or left out.
        proposed_ranges: The ranges, widened to cover the suspects. None without suspects. It is not part of the JSON.
        updated_profile: The profile with the suspects' values. None without suspects. It is not part of the JSON.
        profile: The file that holds it, if one was written.
        report: The HTML report, unless nothing was written.
        ranges: The file that holds `proposed_ranges`, if one was written.
    """

    verdict: Verdict
    summary: str
    events: list[Event]
    suspects: list[Suspect]
    alternatives: list[Suspect]
    mechanism_missing: bool
    metrics: list[Metric]
    plants: int
    notes: list[str]
    proposed_ranges: Ranges | None = Field(None, exclude=True)
    updated_profile: Profile | None = Field(None, exclude=True)
    profile: Path | None = None
    report: Path | None = None
    ranges: Path | None = None
