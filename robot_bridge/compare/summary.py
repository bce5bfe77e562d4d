"""A comparison's verdict, and the sentences that tell it."""

import math
from collections.abc import Sequence

from robot_bridge.compare.causes import LOOP_LATENCY, VOLTAGE
from robot_bridge.compare.comparison import Comparison
from robot_bridge.compare.metrics import fitted_metrics
from robot_bridge.compare.policy_check import policy_metrics
from robot_bridge.compare.policy_run import PolicyRun
from robot_bridge.compare.result import CompareResult, Event, Metric, Suspect
from robot_bridge.compare.suspects import Change, describe, fitted_suspect, stated_changes

CANNOT_TELL = "so we cannot tell whether the robot matches its profile."


def result_of(comparison: Comparison, policy: PolicyRun | None) -> tuple[CompareResult, list[Change]]:
    """The findings in words and figures, and the changes to the profile that they call for."""
    predictor, diagnosis, events = comparison.predictor, comparison.diagnosis, comparison.events
    metrics, changes = stated_changes(comparison)
    alternatives = []
    if predictor and diagnosis:
        metrics += fitted_metrics(predictor, comparison.expected, diagnosis) if predictor.has_enough_motion else []
        changes += [(one.fault.cause, fitted_suspect(comparison, one)) for one in diagnosis.found]
        alternatives = [fitted_suspect(comparison, one) for one in diagnosis.alternatives]
    if policy and policy.can_be_repeated:
        metrics += policy_metrics(policy, comparison.expected)
    metrics.sort(key=lambda metric: (metric.inside, -metric.excess))
    # The supply changes every motor, so it leads. A late loop changes no joint's response, so it comes last.
    changes.sort(key=lambda change: (change[0] == LOOP_LATENCY) - (change[0] == VOLTAGE))
    suspects = [suspect for _, suspect in changes]
    blocked, collided = any(one.reason == "blocked" for one in events), any(one.kind == "collision" for one in events)
    met_something = collided or (blocked and not suspects)  # A weak or overloaded joint stalls as a blocked one does.
    unexplained, doubt = _unexplained(comparison, metrics, bool(suspects)), _why_nothing_shows(comparison)
    findings = _findings(comparison, suspects, alternatives, unexplained) or doubt
    result = CompareResult(
        verdict="outside" if suspects or unexplained or met_something else "cannot_tell" if doubt else "inside",
        summary=_summary(comparison, findings or "the robot moved as its profile predicts."),
        events=events,
        suspects=suspects,
        alternatives=alternatives,
        mechanism_missing=bool(unexplained) or met_something,
        metrics=metrics,
        plants=len(comparison.expected.robots),
        notes=[*comparison.notes, *(policy.notes if policy else ())],
    )
    return result, [] if blocked and met_something else changes


def _unexplained(comparison: Comparison, metrics: Sequence[Metric], has_suspects: bool) -> str:
    """What is outside and is accounted for by no suspect, as a sentence."""
    predictor, diagnosis = comparison.predictor, comparison.diagnosis
    if predictor and diagnosis and predictor.has_enough_motion and not diagnosis.explained:
        joint = int(diagnosis.best.distances.argmax())
        errors = predictor.traces(joint, diagnosis.best.vector[None])[:, 0] - predictor.measured[joint]
        row = int((abs(errors) * predictor.counted[joint]).argmax())
        stretch, time = predictor.moment(row)
        return (
            f"the angle of {predictor.params.robot.joint_names[joint]} is up to {math.degrees(abs(errors[row])):.1f}° "
            f"from the closest simulated robot's, at {time:.1f} s{_where(comparison, stretch.log.name)}. "
            "We cannot tell why: look for a dragging cable, a touch or a slipping horn."
        )
    outside = [metric for metric in metrics if not metric.inside]
    if has_suspects or not outside:
        return ""
    worst = next((metric for metric in outside if metric.name == "fell"), outside[0])
    whose, unit = f" of {worst.joint}" if worst.joint else "", worst.unit
    differs = f"the {worst.label}{whose} is {worst.value:.3g}{unit}, against {worst.median:.3g}{unit} in simulation"
    if worst.name == "fell":
        differs = "simulated robots stay up" if worst.value else "simulated robots fall"
    suspicious = "the policy, the sensors and the floor" if worst.source == "policy" else "the report's plots"
    return f"no fault of a servo shows, but {differs}. We cannot tell why: check {suspicious}."


def _why_nothing_shows(comparison: Comparison) -> str:
    predictor = comparison.predictor
    if predictor is None or not predictor.has_enough_motion:
        return f"there is too little motion to judge, {CANNOT_TELL}"
    return "" if predictor.stirred.any() else f"no joint was asked to move, {CANNOT_TELL}"


def _findings(comparison: Comparison, suspects: list[Suspect], alternatives: list[Suspect], unexplained: str) -> str:
    if alternatives and not suspects:
        other = describe(alternatives[0])
        return f"the joint stood still. We cannot tell whether it was held or too weak, since this fits too: {other}."
    if not suspects:
        return unexplained
    times = ("throughout" if one.since is None else f"from {one.since:.1f} s on" for one in suspects)
    parts = (f"{describe(one)}, {when}{_where(comparison, one.log)}" for one, when in zip(suspects, times, strict=True))
    text = "; and ".join(parts) + "."
    if comparison.diagnosis and comparison.diagnosis.is_in_doubt:
        text += f" We cannot tell that from this, which fits as well: {describe(alternatives[0])}."
    return f"{text} Besides, {unexplained}" if unexplained else text


def _summary(comparison: Comparison, findings: str) -> str:
    """A stop leads, since it is what the owner saw."""
    if not (events := sorted(comparison.events, key=lambda event: event.kind != "stop")):
        return findings[0].upper() + findings[1:]
    told = " ".join(_told(event, f"at {event.time:.1f} s{_where(comparison, event.log)}") for event in events)
    return f"{told} {'Otherwise' if len(comparison.runs) > 1 else 'Before that'}, {findings}"


def _where(comparison: Comparison, log: str | None) -> str:
    return f" in {log}" if log and len(comparison.runs) > 1 else ""


def _told(event: Event, when: str) -> str:
    said = f": {event.message.rstrip('.')}" if event.message else ""
    return {
        "stop": f"A safety stop ({event.reason}) ended the run {when}{said}.",
        "push": f"The robot was pushed {when}.",
        "fall": f"The robot fell {when}.",
        "collision": f"Something held {event.joint} back {when}, such as the table or an object.",
    }[event.kind]
