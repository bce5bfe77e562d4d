"""Which parameter a policy leans on most, and where it breaks: the nominal robot, made worse in one way at a time."""

from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import BaseModel

from robot_bridge.evaluate.batches import PlannedRun
from robot_bridge.evaluate.objectives import HIGHER_IS_BETTER, Objective
from robot_bridge.evaluate.scored_runs import ScoredRun
from robot_bridge.evaluate.world_checks import WorldChecker
from robot_bridge.evaluate.world_syntax import read_sweeps
from robot_bridge.evaluate.worlds import REGISTERS, Settings, World

SWEEPS = (
    "torque_limit=x0.8,x0.6,x0.45,x0.3",
    "stiffness=x0.8,x0.6,x0.45,x0.3",
    "damping=x1.25,x1.6,x2.2,x3",
    "friction=x1.5,x2.5,x4,x6",
    "armature=x1.25,x1.6,x2.2,x3",
    "loop_latency=+10ms,+20ms,+40ms,+80ms",
    "acceleration=254,128,64,32",
    "backlash=+0.01,+0.02,+0.04,+0.08",
    "voltage=x0.9,x0.8,x0.7,x0.55",
    "mass=x1.1,x1.2,x1.4,x1.8",
    "payload=+0.05,+0.1,+0.2,+0.4",
    "floor_friction=x0.75,x0.5,x0.3,x0.15",
    "position_noise=0.005,0.015,0.04,0.1",
    "push=0.1,0.2,0.4,0.8",
)
"""Each runs from a change that an owner may well meet to a gross one, so that parameters can be compared."""

FinishedRun = tuple[PlannedRun, ScoredRun]


class SensitivityStep(BaseModel):
    """One run with one parameter made worse.

    Attributes:
        value: The parameter in that world, averaged over the joints.
        score: None for a run that was cut short.
    """

    world: str
    value: float
    score: float | None
    passed: bool


class Sensitivity(BaseModel):
    """How one policy fares as one parameter gets worse.

    Attributes:
        nominal: The parameter's value on the nominal robot.
        nominal_score: The score there.
        loss: The share of that score which is lost, averaged over the steps. A step that fails loses all.
        holds_to: The last value before the first failure.
        breaks_at: The first value at which it fails, if it does.
        rungs: The steps, from the mildest.
    """

    policy: str
    parameter: str
    nominal: float
    nominal_score: float
    loss: float
    holds_to: float
    breaks_at: float | None
    rungs: list[SensitivityStep]


def worsening_sweeps(checker: WorldChecker, settings: Settings) -> list[list[World]]:
    """For each parameter that matters on this robot, worlds in which it is worse and worse."""
    tightest = min(joint.acceleration or np.inf for joint in settings)
    sweeps = [
        [world for world in read_sweeps(text) if checker.accepts(world, settings) and _is_worse(world, tightest)]
        for text in SWEEPS
    ]
    return [sweep for sweep in sweeps if sweep]


def sensitivities(
    sweeps: Sequence[Sequence[World]], runs: Mapping[str, FinishedRun], nominal: FinishedRun, objective: Objective
) -> list[Sensitivity]:
    """The most sensitive first. `runs` are by world. A policy that fails on the nominal robot has no entries."""
    _, nominal_row = nominal
    if not nominal_row.passed:
        return []
    found = [
        _sensitivity(sweep[0].changes[0].parameter, [runs[world.name] for world in sweep], nominal, objective)
        for sweep in sweeps
    ]
    return sorted(found, key=lambda entry: -entry.loss)


def _sensitivity(
    parameter: str, runs: Sequence[FinishedRun], nominal: FinishedRun, objective: Objective
) -> Sensitivity:
    steps = [
        SensitivityStep(world=run.world, value=_value(run, parameter), score=row.score(objective), passed=row.passed)
        for run, row in runs
    ]
    nominal_run, nominal_row = nominal
    start, best = _value(nominal_run, parameter), getattr(nominal_row, objective.score)
    broken = next((index for index, step in enumerate(steps) if not step.passed), len(steps))

    def loss(step: SensitivityStep) -> float:
        if not step.passed or step.score is None:
            return 1.0
        kept, whole = (step.score, best) if objective.score in HIGHER_IS_BETTER else (best, step.score)
        return 1 - kept / whole if whole > kept else 0.0

    return Sensitivity(
        policy=nominal_row.policy,
        parameter=parameter,
        nominal=start,
        nominal_score=best,
        loss=np.mean([loss(step) for step in steps]),
        holds_to=steps[broken - 1].value if broken else start,
        breaks_at=steps[broken].value if broken < len(steps) else None,
        rungs=steps,
    )


def _is_worse(world: World, acceleration: float) -> bool:
    change = world.changes[0]
    return change.parameter != "acceleration" or change.low < acceleration


def _value(run: PlannedRun, parameter: str) -> float:
    if parameter in REGISTERS:
        return float(np.mean([getattr(joint, parameter) for joint in run.settings]))
    return run.params.value(parameter)
