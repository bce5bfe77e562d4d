"""A comparison's findings, as the result that users read."""

import math
from collections.abc import Sequence

import numpy as np

from robot_bridge.compare import thresholds as limits
from robot_bridge.compare.causes import LOOP_LATENCY, NO_LIMIT, VOLTAGE, Cause
from robot_bridge.compare.comparison import Comparison
from robot_bridge.compare.diagnosis import Finding
from robot_bridge.compare.metrics import fitted_metrics, stated_metrics
from robot_bridge.compare.policy_check import policy_metrics
from robot_bridge.compare.policy_run import PolicyRun
from robot_bridge.compare.result import CompareResult, Event, Metric, Suspect, Verdict
from robot_bridge.profile.parameters import PARAMETERS

INTERVAL = 1.645  # Standard deviations to each end of a 90 % interval.
Change = tuple[Cause, Suspect]


def result_of(comparison: Comparison, policy: PolicyRun | None) -> tuple[CompareResult, list[Change]]:
    """The findings in words and figures, and the changes to the profile that they call for."""
    predictor, diagnosis, events = comparison.predictor, comparison.diagnosis, comparison.events
    metrics, stated = _stated(comparison)
    fitted, alternatives = [], []
    if predictor and diagnosis:
        metrics += fitted_metrics(predictor, comparison.expected, diagnosis)
        fitted = [(one.fault.cause, _suspect(comparison, one)) for one in diagnosis.found]
        alternatives = [_suspect(comparison, one) for one in diagnosis.alternatives]
    if policy and policy.can_be_repeated:
        metrics += policy_metrics(policy, comparison.expected)
    # The supply changes every motor, so it leads. A late loop changes no joint's response, so it comes last.
    changes = sorted([*stated, *fitted], key=lambda change: (change[0] == LOOP_LATENCY) - (change[0] == VOLTAGE))
    suspects = [suspect for _, suspect in changes]
    metrics.sort(key=lambda metric: (metric.inside, -metric.excess))
    blocked = any(event.reason == "blocked" for event in events)
    met_something = blocked or any(event.kind == "collision" for event in events)
    unexplained = _unexplained(comparison, metrics, bool(suspects))
    doubt = _why_nothing_shows(comparison)
    verdict: Verdict = "outside" if suspects or unexplained or met_something else "cannot_tell" if doubt else "inside"
    findings = _findings(comparison, suspects, alternatives, unexplained) or doubt
    result = CompareResult(
        verdict=verdict,
        summary=_summary(events, findings or "the robot moved as its profile predicts.", len(comparison.runs) > 1),
        events=events,
        suspects=suspects,
        alternatives=alternatives,
        mechanism_missing=bool(unexplained) or met_something,
        metrics=metrics,
        plants=len(comparison.expected.robots),
        notes=_notes(comparison, policy),
    )
    return result, [] if blocked else changes


def describe(suspect: Suspect) -> str:
    """Such as: friction of elbow_flex is about 0.24 N m, against 0.08 N m in the profile."""

    def amount(value: float) -> str:
        if suspect.parameter == "acceleration_limit" and not value:
            return "off"
        return f"{1000 * value:.0f} ms" if suspect.unit == "s" else f"{value:.3g} {suspect.unit}".strip()

    whose = f" of {suspect.joint}" if suspect.joint else ""
    found = "off" if amount(suspect.value) == "off" else f"about {amount(suspect.value)}"
    return f"{suspect.parameter}{whose} is {found}, against {amount(suspect.expected)} in the profile"


def _stated(comparison: Comparison) -> tuple[list[Metric], list[Change]]:
    """Each condition in the log where it is furthest off."""
    metrics, changes = [], []
    found = [(metric, run) for run in comparison.runs for metric in stated_metrics(run, comparison.expected)]
    for cause in (VOLTAGE, LOOP_LATENCY):
        if own := [pair for pair in found if pair[0].name == cause.parameter]:
            metric, run = max(own, key=lambda pair: pair[0].excess)
            metrics.append(metric)
            if not metric.inside:
                values = metric.value, metric.value, metric.value, comparison.expected.centre.value(metric.name)
                only_there = any(other.inside for other, _ in own)
                suspect = _suspect_of(cause, None, *values, 1.0)
                changes.append((cause, suspect.model_copy(update={"log": run.log.name if only_there else None})))
    return metrics, changes


def _suspect(comparison: Comparison, finding: Finding) -> Suspect:
    predictor, diagnosis, (cause, joint, _) = comparison.predictor, comparison.diagnosis, finding.fault
    assert predictor and diagnosis
    unknowns, names = predictor.unknowns, predictor.params.robot.joint_names
    central = unknowns.vector_of(comparison.expected.centre)
    reach = INTERVAL * finding.error * unknowns.direction(cause, joint)
    vectors = finding.vector, finding.vector - reach, finding.vector + reach, central
    value, low, high, expected = (max(unknowns.mean(vector, cause.parameter, joint), 0.0) for vector in vectors)
    only_joint = names[0] if cause.per_joint and len(names) == 1 else None
    suspect = _suspect_of(cause, joint or only_joint, value, low, high, expected, finding.share)
    if diagnosis.since is None:
        return suspect
    stretch, since = predictor.moment(diagnosis.since)
    return suspect.model_copy(update={"since": since, "log": stretch.log.name})


def _suspect_of(
    cause: Cause, joint: str | None, value: float, low: float, high: float, expected: float, explains: float
) -> Suspect:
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


def _unexplained(comparison: Comparison, metrics: Sequence[Metric], has_suspects: bool) -> str:
    """What is outside and is accounted for by no suspect, as a sentence."""
    predictor, diagnosis = comparison.predictor, comparison.diagnosis
    if predictor and diagnosis and not diagnosis.explained:
        joint = int(diagnosis.best.distances.argmax())
        errors = (predictor.traces(joint, diagnosis.best.vector[None])[:, 0] - predictor.measured[joint]) ** 2
        row = int((errors * predictor.counted[joint]).argmax())
        stretch, time = predictor.moment(row)
        where = f" in {stretch.log.name}" if len(comparison.runs) > 1 else ""
        return (
            f"{predictor.params.robot.joint_names[joint]} is up to {math.degrees(errors[row] ** 0.5):.1f}° from the "
            f"best fit, at {time:.1f} s{where}. We cannot tell why: look for a cable, a touch or a slipping horn."
        )
    outside = [metric for metric in metrics if not metric.inside]
    if has_suspects or not outside:
        return ""
    worst = next((metric for metric in outside if metric.name == "fell"), outside[0])
    whose = f" of {worst.joint}" if worst.joint else ""
    differs = f"{worst.name}{whose} is {worst.value:.3g}{worst.unit}, against {worst.median:.3g}{worst.unit} simulated"
    if worst.name == "fell":
        differs = "simulated robots stay up" if worst.value else "simulated robots fall"
    advice = "check the policy, the sensors and the floor" if worst.source == "policy" else "see the report's traces"
    return f"no fault of a servo shows, but {differs}. We cannot tell why: {advice}."


def _why_nothing_shows(comparison: Comparison) -> str:
    predictor = comparison.predictor
    if predictor is None or predictor.seconds(predictor.counted) < limits.SHORTEST_JUDGED:
        return "there is too little motion to judge, so we cannot tell whether the robot matches its profile."
    if not predictor.stirred.any():
        return "no joint was asked to move, so we cannot tell whether the robot matches its profile."
    return ""


def _still_joints(comparison: Comparison) -> list[str]:
    if (predictor := comparison.predictor) is None:
        return []
    joints = zip(predictor.params.robot.joint_names, predictor.goals, predictor.counted, strict=True)
    return [name for name, goal, rows in joints if not rows.any() or np.ptp(goal[rows]) < limits.STILL_JOINT]


def _findings(comparison: Comparison, suspects: list[Suspect], alternatives: list[Suspect], unexplained: str) -> str:
    if not suspects:
        return unexplained
    several = len(comparison.runs) > 1
    text = "; and ".join(f"{describe(suspect)}, {_when(suspect, several)}" for suspect in suspects) + "."
    diagnosis = comparison.diagnosis
    if diagnosis and diagnosis.is_in_doubt:
        text += f" We cannot tell that from this, which fits as well: {describe(alternatives[0])}."
    return f"{text} Besides, {unexplained}" if unexplained else text


def _when(suspect: Suspect, several: bool) -> str:
    where = f" in {suspect.log}" if several and suspect.log else ""
    return f"throughout{where}" if suspect.since is None else f"from {suspect.since:.1f} s on{where}"


def _summary(events: Sequence[Event], findings: str, several: bool) -> str:
    """A stop leads, since it is what the owner saw."""
    ordered = sorted(events, key=lambda event: event.kind != "stop")
    told = [_told(event, f" in {event.log}" if several else "") for event in ordered]
    if not told:
        first_word = findings.split()[0]
        return findings if "_" in first_word or first_word in PARAMETERS else findings[0].upper() + findings[1:]
    return f"{' '.join(told)} {'Otherwise' if several else 'Before that'}, {findings}"


def _told(event: Event, where: str) -> str:
    at = f"at {event.time:.1f} s{where}"
    said = f": {event.message.rstrip('.')}" if event.message else ""
    return {
        "stop": f"A safety stop ({event.reason}) ended the run {at}{said}.",
        "push": f"The robot was pushed {at}.",
        "fall": f"The robot fell {at}.",
        "collision": f"Something held {event.joint} back {at}, such as the table or an object.",
    }[event.kind]


def _notes(comparison: Comparison, policy: PolicyRun | None) -> list[str]:
    runs, predictor = comparison.runs, comparison.predictor
    notes = list(dict.fromkeys(note for run in runs for note in run.log.notes))
    hanging = [run.log.name for run in runs if run.log.robot.kind == "legged" and not run.on_feet]
    if len(hanging) == len(runs):
        notes.append("This is no walking run with IMU readings, so the robot is taken to hang on a stand.")
    elif hanging:
        notes.append(f"Only walks are judged here. Compare these by themselves: {', '.join(hanging)}.")
    stretches = [
        stretch for run in runs if run.log.name not in hanging or len(hanging) == len(runs) for stretch in run.stretches
    ]
    seconds = sum(stretch.log.t[-1] for stretch in stretches)
    if predictor and any(chosen.log not in (whole.log for whole in stretches) for chosen in predictor.stretches):
        spans = "; ".join(stretch.title for stretch in predictor.stretches)
        notes.append(f"The central robot replayed all {seconds:.0f} s. Only its worst stretches are judged: {spans}.")
    if policy and policy.sees:
        notes.append("The policy looks through cameras, so only its goals are replayed.")
    elif policy and not policy.kept_its_rate:
        notes.append(f"The loop ran slower than the policy's {policy.rate:g} Hz, so only its goals are replayed.")
    elif policy and policy.can_be_repeated and not policy.whole:
        notes.append(f"The policy's own metrics cover its first {policy.ticks / policy.rate:.3g} s.")
    if any(run.gripped for run in runs):
        notes.append("The gripper closed on something. It is not judged while it holds on.")
    if still := _still_joints(comparison):
        notes.append(f"The run says little about joints that hardly moved: {', '.join(still)}.")
    return notes
