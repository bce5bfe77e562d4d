"""A comparison's findings, as the result that users read."""

import numpy as np

from robot_bridge.compare.by_fit import SHORTEST_RUN, is_narrow
from robot_bridge.compare.by_policy import MAX_SECONDS
from robot_bridge.compare.result import Comparison, Suspect
from robot_bridge.compare.search import Explanation
from robot_bridge.compare.verdict import Diagnosis, Trial
from robot_bridge.profile.parameters import PARAMETERS
from robot_bridge.profile.robot_params import RobotParams

STILL = np.radians(1.0)


def comparison_of(trial: Trial, diagnosis: Diagnosis | None) -> Comparison:
    metrics = trial.metrics
    suspects, alternatives = _suspects(diagnosis, trial.centre) if diagnosis else ([], [])
    return Comparison(
        verdict="outside" if diagnosis else "inside",
        summary=_outside(suspects, diagnosis) if diagnosis else _inside(trial),
        suspects=suspects,
        alternatives=alternatives,
        mechanism_missing=bool(diagnosis and diagnosis.after.failed_check()),
        metrics=sorted(metrics, key=lambda metric: (metric.inside, -metric.excess)),
        plants=len(trial.plants),
        notes=_notes(trial),
    )


def describe(suspect: Suspect) -> str:
    """Such as: friction of elbow_flex is about 0.24 N m, against 0.08 N m in the profile."""

    def amount(value: float) -> str:
        if suspect.parameter == "acceleration_limit" and not value:
            return "off"
        return f"{1000 * value:.0f} ms" if suspect.unit == "s" else f"{value:.3g} {suspect.unit}".strip()

    whose = f" of {suspect.joint}" if suspect.joint else ""
    found = f"about {amount(suspect.value)}".replace("about off", "off")
    return f"{suspect.parameter}{whose} is {found}, against {amount(suspect.expected)} in the profile"


def _suspects(diagnosis: Diagnosis, centre: RobotParams) -> tuple[list[Suspect], list[Suspect]]:
    """A second cause may only correct the amount of the first, and is then not named again."""
    named: dict[tuple[str | None, str], Suspect] = {}
    for cause in diagnosis.causes:
        suspect = _suspect(cause, centre, diagnosis.after.centre)
        named.setdefault((suspect.joint, suspect.parameter), suspect)
    others = [_suspect(other, centre, other.change.applied(centre)) for other in diagnosis.alternatives]
    return list(named.values()), others


def _suspect(explanation: Explanation, centre: RobotParams, changed: RobotParams) -> Suspect:
    change, cause = explanation.change, explanation.change.cause
    expected, value = (unit.value(cause.parameter, change.joint) for unit in (centre, changed))
    higher = (value or np.inf) > (expected or np.inf) if cause.operation == "invert" else value > expected
    lone = centre.robot.joint_names[0] if cause.per_joint and len(centre.robot.joints) == 1 else None
    return Suspect(
        joint=change.joint or lone,
        parameter=cause.parameter,
        value=value,
        expected=expected,
        unit=PARAMETERS[cause.parameter].unit,
        explains=explanation.share,
        hint=cause.if_higher if higher else cause.if_lower,
    )


def _inside(trial: Trial) -> str:
    return f"The run is one that simulation predicted: all {len(trial.metrics)} metrics are within the plants' limits."


def _outside(suspects: list[Suspect], diagnosis: Diagnosis) -> str:
    causes = "; and ".join(map(describe, suspects))
    check = diagnosis.after.failed_check()
    if check is None:
        return f"The run lies outside what simulation produced. It is explained if {causes}."
    worst = max((metric for metric in check.metrics if not metric.inside), key=lambda metric: metric.excess)
    where = f"most of all at {worst.joint}" if worst.joint else f"most of all in {worst.name}"
    if suspects:
        return (
            f"The run lies outside what simulation produced, largely because {causes}. "
            f"No parameter explains the rest, {where}, so a mechanism is missing too."
        )
    examples = (
        "a collision, a cable or a slipping horn"
        if check is diagnosis.after.replay
        else "a sensor's error, a safety limit that held the goals back, or another policy than the one that ran"
    )
    return (
        f"The run lies outside what simulation produced, {where}. "
        f"No parameter explains that, so a mechanism is missing from the model, such as {examples}."
    )


def _notes(trial: Trial) -> list[str]:
    run, robot = trial.run, trial.centre.robot
    notes = list(dict.fromkeys(note for log in run.logs for note in log.notes))
    if robot.kind == "legged" and not run.on_feet:
        notes.append("This is no walking run with IMU readings, so the robot is taken to hang on a stand.")
    if run.on_feet and not trial.strides:
        notes.append(f"Only large faults show here. For small ones, end a run with {SHORTEST_RUN:g} s of walking.")
    elif run.on_feet and not is_narrow(trial.population):
        notes.append("Only large faults show against ranges as wide as these.")
    if list(trial.windows) != list(run.wholes):
        seconds, spans = sum(log.t[-1] for log in run.logs), "; ".join(window.title for window in trial.windows)
        notes.append(f"The central plant replayed all {seconds:.0f} s, and every plant its worst stretches: {spans}.")
    if run.policy and not run.policy.kept_its_rate:
        notes.append(f"The loop ran slower than the policy's {run.policy.rate:g} Hz, so only its goals are replayed.")
    elif run.policy and not run.policy.whole:
        notes.append(f"The policy's own metrics cover its first {MAX_SECONDS:g} s.")
    travel = np.ptp(trial.replay.goal, axis=1)
    if still := [name for name, moved in zip(robot.joint_names, travel, strict=True) if moved < STILL]:
        notes.append(f"The run says little about joints that hardly moved: {', '.join(still)}.")
    return notes
