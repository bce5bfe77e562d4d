"""A comparison's findings, as the result that users read."""

import numpy as np

from robot_bridge.compare.cause_search import Explanation
from robot_bridge.compare.checks import Assessment
from robot_bridge.compare.diagnosis import RunDiagnosis
from robot_bridge.compare.result import CompareResult, Suspect
from robot_bridge.compare.thresholds import POLICY_SECONDS, SHORTEST_WALK, STILL_JOINT
from robot_bridge.compare.walk_check import is_narrow, last_strides
from robot_bridge.logs.log import CUT_OFF
from robot_bridge.profile.parameters import PARAMETERS
from robot_bridge.profile.robot_params import RobotParams

ORDINARY_ENDINGS = (None, "", "finished", "interrupted", CUT_OFF)
MISSING_MECHANISMS = {
    "replay": "a collision, a cable or a slipping horn",
    "policy": "a sensor's error, or another policy than the one that ran",
}


def result_of(assessment: Assessment, diagnosis: RunDiagnosis | None) -> CompareResult:
    """The findings in words and figures. `diagnosis` is None for a run that is inside."""
    predictors, metrics = assessment.predictors, assessment.metrics
    suspects, alternatives = _suspects(diagnosis, predictors.centre) if diagnosis else ([], [])
    summary = _outside(suspects, diagnosis) if diagnosis else _inside(len(metrics))
    if (ending := predictors.run.logs[0].stop_reason) not in ORDINARY_ENDINGS:
        summary = f"A safety stop ({ending}) ended the run, and what came before it is judged. {summary}"
    return CompareResult(
        verdict="outside" if diagnosis else "inside",
        summary=summary,
        suspects=suspects,
        alternatives=alternatives,
        mechanism_missing=bool(diagnosis and diagnosis.after.unexplained),
        metrics=sorted(metrics, key=lambda metric: (metric.inside, -metric.excess)),
        plants=len(predictors.robots),
        notes=_notes(assessment),
    )


def describe(suspect: Suspect) -> str:
    """Such as: friction of elbow_flex is about 0.24 N m, against 0.08 N m in the profile."""

    def amount(value: float) -> str:
        if suspect.parameter == "acceleration_limit" and not value:
            return "off"
        return f"{1000 * value:.0f} ms" if suspect.unit == "s" else f"{value:.3g} {suspect.unit}".strip()

    whose = f" of {suspect.joint}" if suspect.joint else ""
    found = "off" if amount(suspect.value) == "off" else f"about {amount(suspect.value)}"
    return f"{suspect.parameter}{whose} is {found}, against {amount(suspect.expected)} in the profile"


def _suspects(diagnosis: RunDiagnosis, centre: RobotParams) -> tuple[list[Suspect], list[Suspect]]:
    """A second cause may only correct the amount of the first, and is then not named again."""
    named: dict[tuple[str | None, str], Suspect] = {}
    for cause in diagnosis.causes:
        suspect = _suspect(cause, centre, diagnosis.after.predictors.centre)
        named.setdefault((suspect.joint, suspect.parameter), suspect)
    others = [_suspect(other, centre, other.adjustment.applied(centre)) for other in diagnosis.alternatives]
    return list(named.values()), others


def _suspect(explanation: Explanation, centre: RobotParams, changed: RobotParams) -> Suspect:
    change, cause = explanation.adjustment, explanation.adjustment.cause
    expected, value = (params.value(cause.parameter, change.joint) for params in (centre, changed))
    higher = (value or np.inf) > (expected or np.inf) if cause.operation == "invert" else value > expected
    only_joint = centre.robot.joint_names[0] if cause.per_joint and len(centre.robot.joints) == 1 else None
    return Suspect(
        joint=change.joint or only_joint,
        parameter=cause.parameter,
        value=value,
        expected=expected,
        unit=PARAMETERS[cause.parameter].unit,
        explains=explanation.share,
        hint=cause.if_higher if higher else cause.if_lower,
    )


def _inside(metrics: int) -> str:
    return f"The run is one that simulation predicted: all {metrics} metrics are within their limits."


def _outside(suspects: list[Suspect], diagnosis: RunDiagnosis) -> str:
    causes = "; and ".join(map(describe, suspects))
    failing = diagnosis.after.unexplained
    if failing is None:
        return f"The run lies outside what simulation produced. It is explained if {causes}."
    worst = max(
        (metric for metric in diagnosis.after.checks[failing].metrics if not metric.inside),
        key=lambda metric: metric.excess,
    )
    where = f"most of all at {worst.joint}" if worst.joint else f"most of all in {worst.name}"
    if suspects:
        return (
            f"The run lies outside what simulation produced, largely because {causes}. "
            f"No parameter explains the rest, {where}, so a mechanism is missing too."
        )
    return (
        f"The run lies outside what simulation produced, {where}. "
        f"No parameter explains that, so a mechanism is missing from the model, such as {MISSING_MECHANISMS[failing]}."
    )


def _notes(assessment: Assessment) -> list[str]:
    predictors = assessment.predictors
    run, robot, windows = predictors.run, predictors.centre.robot, predictors.windows
    notes = list(dict.fromkeys(note for log in run.logs for note in log.notes))
    if robot.kind == "legged" and not run.on_feet:
        notes.append("This is no walking run with IMU readings, so the robot is taken to hang on a stand.")
    if run.on_feet and not last_strides(windows):
        notes.append(f"Only large faults show here. For small ones, end a run with {SHORTEST_WALK:g} s of walking.")
    elif run.on_feet and not is_narrow(predictors.population):
        notes.append("Only large faults show against ranges as wide as these.")
    if list(windows) != list(run.wholes):
        seconds, spans = sum(log.t[-1] for log in run.logs), "; ".join(window.title for window in windows)
        notes.append(f"The central robot replayed all {seconds:.0f} s. Only its worst stretches are judged: {spans}.")
    if run.policy and not run.policy.kept_its_rate:
        notes.append(f"The loop ran slower than the policy's {run.policy.rate:g} Hz, so only its goals are replayed.")
    elif run.policy and not run.policy.whole:
        notes.append(f"The policy's own metrics cover its first {POLICY_SECONDS:g} s.")
    if any(whole.gripping is not None and whole.gripping.any() for whole in run.wholes):
        notes.append("The gripper closed on something. Replay does not judge it while it holds on.")
    if any(params.world["action_noise"] for params in predictors.robots):
        notes.append("The ranges' noise on the goals (action_noise) does not widen the limits of replay.")
    travel = np.ptp(assessment.replay.goal, axis=1)
    if still := [name for name, moved in zip(robot.joint_names, travel, strict=True) if moved < STILL_JOINT]:
        notes.append(f"The run says little about joints that hardly moved: {', '.join(still)}.")
    return notes
