"""The faults that a comparison found, with their values in the profile's units and in words."""

import math
from collections.abc import Sequence

from robot_bridge.compare.causes import LOOP_LATENCY, NO_LIMIT, VOLTAGE, Cause
from robot_bridge.compare.comparison import Comparison
from robot_bridge.compare.diagnosis import Finding
from robot_bridge.compare.metrics import stated_metrics
from robot_bridge.compare.result import Metric, Suspect
from robot_bridge.profile.parameters import PARAMETERS, SERVO_PARAMETERS

INTERVAL = 2.6  # σ to each end of a 90 % interval. The usual 1.645 is too few, since the model's errors are shared.
WALKING_INTERVAL = 4.2  # The same on the floor, where an error in the loads comes again at every step.
EVERYDAY_UNITS = {"s": (1000, " ms"), "kg": (1000, " g"), "rad": (math.degrees(1), "°"), "": (1, " times the model's")}
Change = tuple[Cause, Suspect]


def describe(suspect: Suspect) -> str:
    """Such as: the friction of elbow_flex is about 0.24 N m, against 0.08 N m in the profile."""
    found, expected = (_amount(suspect, value) for value in (suspect.value, suspect.expected))
    whose = f" of {suspect.joint or 'every joint'}" if suspect.parameter in SERVO_PARAMETERS else ""
    about = "" if found == "off" else "about "
    return f"the {suspect.parameter.replace('_', ' ')}{whose} is {about}{found}, against {expected} in the profile"


def _amount(suspect: Suspect, value: float) -> str:
    if suspect.parameter == "acceleration_limit" and not value:
        return "off"
    factor, unit = EVERYDAY_UNITS.get(suspect.unit, (1, f" {suspect.unit}"))
    return f"{factor * value:.0f}{unit}" if factor == 1000 else f"{factor * value:.3g}{unit}"


def stated_changes(comparison: Comparison) -> tuple[list[Metric], list[Change]]:
    """The supply and the loop's latency, each in the log where it is furthest off."""
    metrics, changes = [], []
    found = [(metric, run) for run in comparison.runs for metric in stated_metrics(run, comparison.expected)]
    for cause in (VOLTAGE, LOOP_LATENCY):
        if own := [pair for pair in found if pair[0].name == cause.parameter]:
            metric, run = max(own, key=lambda pair: pair[0].excess)
            metrics.append(metric)
            if not metric.inside:
                suspect = _suspect(cause, None, [metric.value] * 3, comparison.expected.centre.value(metric.name), 1.0)
                suspect.since = run.supply[1] if cause == VOLTAGE else None
                suspect.log = run.log.name if suspect.since or any(other.inside for other, _ in own) else None
                changes.append((cause, suspect))
    return metrics, changes


def fitted_suspect(comparison: Comparison, finding: Finding) -> Suspect:
    """One of the diagnosis's faults or alternatives."""
    predictor, diagnosis, (cause, joint, _) = comparison.predictor, comparison.diagnosis, finding.fault
    assert predictor and diagnosis
    unknowns = predictor.unknowns
    sigmas = WALKING_INTERVAL if predictor.on_feet else INTERVAL
    reach = sigmas * finding.error * unknowns.direction(cause, joint)
    centre = unknowns.vector_of(comparison.expected.centre)
    vectors = finding.vector, finding.vector - reach, finding.vector + reach, centre
    *values, expected = (max(unknowns.mean(vector, cause.parameter, joint), 0.0) for vector in vectors)
    suspect = _suspect(cause, joint, values, expected, finding.share)
    if diagnosis.since is not None:
        stretch, suspect.since = predictor.moment(diagnosis.since)
        suspect.log = stretch.log.name
    return suspect


def _suspect(cause: Cause, joint: str | None, values: Sequence[float], expected: float, explains: float) -> Suspect:
    value, low, high = values
    hint = cause.if_higher if value > expected else cause.if_lower
    if cause.parameter == "acceleration_limit":
        value, expected = (0.0 if limit > NO_LIMIT / 4 else limit for limit in (value, expected))
        low, high = (low, high) if value else (0.0, 0.0)
    return Suspect(
        joint=joint,
        parameter=cause.parameter,
        value=value,
        low=low,
        high=high,
        expected=expected,
        unit=PARAMETERS[cause.parameter].unit,
        explains=explains,
        hint=hint,
    )
