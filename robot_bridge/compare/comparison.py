"""Holds real runs against a profile: the conditions that they state, the fit, and the policy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robot_bridge.compare.diagnosis import RunDiagnosis, diagnose
from robot_bridge.compare.prediction import Predictor
from robot_bridge.compare.result import Event
from robot_bridge.compare.stretches import STILL_JOINT, WINDOW_SECONDS, RealRun, Stretch
from robot_bridge.identify.fit.screening import BLOCKED_MARGIN
from robot_bridge.logs.log import Log
from robot_bridge.profile.profile import Profile
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.sampling import Range, at_centres, draw_units
from robot_bridge.profile.zeros import as_run, under_calibration
from robot_bridge.types import Array, Progress

LEAST_ERROR = math.radians(0.05)  # rad: the model's error is never taken as less than about half an encoder step.
UNSCORED_ERROR = math.radians(0.25)  # rad, for a profile with no held-out score.
WINDOWS, WALKING_WINDOWS = 5, 2  # How many parts of a long run are judged.
BATCH = 64  # Parts of a long run that are predicted at once.


@dataclass(frozen=True, eq=False)
class Expected:
    """What a profile and its ranges expect of the robot.

    Attributes:
        params: The profile's robot, under the run's calibration.
        ranges: How robots may differ from it.
        centre: The robot at the centre of the ranges.
        robots: Some that are drawn from them.
        errors: The model's own error on each joint, in rad.
    """

    params: RobotParams
    ranges: Sequence[Range]
    centre: RobotParams
    robots: Sequence[RobotParams]
    errors: Array


@dataclass(frozen=True, eq=False)
class Comparison:
    """The runs, and the fit of them. `predictor` and `diagnosis` are None if an event left nothing to judge."""

    runs: Sequence[RealRun]
    expected: Expected
    notes: Sequence[str]
    predictor: Predictor | None = None
    diagnosis: RunDiagnosis | None = None

    @property
    def events(self) -> list[Event]:
        """All that happened, log by log. A collision is placed where the joint began to fall short."""
        met = dict(self.diagnosis.collisions) if self.diagnosis else {}
        events = []
        for number, run in enumerate(self.runs):
            own = list(run.events)
            if flaw := met.get(number):
                time = flaw.start + BLOCKED_MARGIN
                own.append(Event(kind="collision", time=time, log=run.log.name, joint=flaw.joint))
            events += sorted(own, key=lambda event: event.time)
        return events


def expected_of(profile: Profile, ranges: Sequence[Range], log: Log, count: int, seed: int) -> Expected:
    """With `count` robots from `ranges`, which are about `as_run(profile)`, as a ranges.json is."""
    params = (under_calibration(profile, log.calibration) if log.calibration else profile).params()
    ranges = _with_zeros_moved(ranges, as_run(profile).params(), params)
    centre = at_centres(params, ranges)
    return Expected(params, ranges, centre, draw_units(params, ranges, count, seed), _model_errors(profile))


def compare_runs(runs: Sequence[RealRun], expected: Expected, progress: Progress) -> Comparison:
    """Fit all the runs together. If some are walks, only those are judged."""
    on_feet = any(run.on_feet for run in runs)
    stretches = [stretch for run in runs if run.on_feet == on_feet for stretch in run.stretches]
    notes = list(dict.fromkeys(note for run in runs for note in run.notes))
    if hanging := [run.log.name for run in runs if run.on_feet != on_feet]:
        notes.append(f"Only walks are judged here. Compare these by themselves: {', '.join(hanging)}.")
    elif expected.params.robot.kind == "legged" and not on_feet:
        notes.append("This is no walking run with IMU readings, so the robot is taken to hang on a stand.")
    if not stretches:
        return Comparison(runs, expected, notes)
    count, seconds = WALKING_WINDOWS if on_feet else WINDOWS, sum(stretch.log.t[-1] for stretch in stretches)
    if seconds > (count + 1) * WINDOW_SECONDS and (parts := [part for one in stretches for part in one.windows()]):
        stretches = _worst_parts(parts, count, expected, progress)
        spans = "; ".join(stretch.title for stretch in stretches)
        notes.append(f"We replayed all {seconds:.0f} s, and looked closely at the worst stretches: {spans}.")
    progress("Fitting", 0.0)
    predictor = Predictor(stretches, expected.params, expected.ranges, expected.errors)
    diagnosis = diagnose(predictor, any(run.log.stop_reason == "blocked" for run in runs))
    progress("Fitting", 1.0)
    joints = zip(expected.params.robot.joint_names, predictor.goals, predictor.counted, strict=True)
    if still := [name for name, goal, rows in joints if not rows.any() or np.ptp(goal[rows]) < STILL_JOINT]:
        notes.append(f"The run says little about joints that hardly moved: {', '.join(still)}.")
    return Comparison(runs, expected, notes, predictor, diagnosis)


def _worst_parts(parts: Sequence[Stretch], count: int, expected: Expected, progress: Progress) -> list[Stretch]:
    """A long run is cut in `count`, and the part of each that is predicted worst stands for it."""
    errors: list[float] = []
    for first in range(0, len(parts), BATCH):
        hanging = [replace(part, on_feet=False) for part in parts[first : first + BATCH]]
        predictor = Predictor(hanging, expected.centre, (), expected.errors)
        squares = (predictor.predict(predictor.unknowns.middle[None])[..., 0] - predictor.measured) ** 2
        errors += [np.mean(squares[:, rows] * predictor.counted[:, rows]) for rows in predictor.slices]
        progress("Finding the worst stretches", len(errors) / len(parts))
    shares = np.array_split(np.arange(len(parts)), min(count, len(parts)))
    return [parts[max(share, key=errors.__getitem__)] for share in shares]


def _with_zeros_moved(ranges: Sequence[Range], assumed: RobotParams, actual: RobotParams) -> list[Range]:
    """The run may have corrected other zeros than the ranges assume, and no zero's error may count twice."""

    def moved(entry: Range) -> Range:
        shift = actual.value(entry.parameter, entry.target) - assumed.value(entry.parameter, entry.target)
        return entry.model_copy(update={end: getattr(entry, end) + shift for end in ("low", "centre", "high")})

    return [moved(one) if (one.parameter, one.operation) == ("zero_offset", "replace") else one for one in ranges]


def _model_errors(profile: Profile) -> Array:
    joints = profile.description().joint_names
    if (score := profile.scores.get("law")) is None:
        return np.full(len(joints), UNSCORED_ERROR)
    errors = [math.radians(max(score.joints_rms_deg.get(name, 0.0), score.rms_deg)) for name in joints]
    return np.maximum(errors, LEAST_ERROR)
