"""Which parameter a policy leans on most, and where it breaks: the nominal robot, made worse in one way at a time."""

from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import BaseModel

from robot_bridge.evaluate.scoring import HIGHER_IS_BETTER, Aim, Row
from robot_bridge.evaluate.trials import Trial
from robot_bridge.evaluate.world_checks import Vetter
from robot_bridge.evaluate.worlds import REGISTERS, Settings, World, parse_sweep

LADDERS = (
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
"""Each runs from a change that an owner may well meet to a gross one, so that ladders can be compared."""


class Rung(BaseModel):
    world: str
    value: float  # The parameter there, averaged over the joints.
    score: float | None  # Null for a run that faults.
    passed: bool


class Sensitivity(BaseModel):
    policy: str
    parameter: str
    nominal: float
    nominal_score: float
    loss: float  # The share of the nominal score that is lost, averaged over the rungs. A failed rung loses all.
    holds_to: float  # The last value before the first failure.
    breaks_at: float | None  # The first value at which it fails, if it does.
    rungs: list[Rung]


def ladders_for(vetter: Vetter, settings: Settings) -> list[list[World]]:
    tightest = min(joint.acceleration or np.inf for joint in settings)
    ladders = [
        [world for world in parse_sweep(text) if vetter.accepts(world, settings) and _is_worse(world, tightest)]
        for text in LADDERS
    ]
    return [ladder for ladder in ladders if ladder]


def sensitivities(
    ladders: Sequence[Sequence[World]], runs: Mapping[str, tuple[Trial, Row]], nominal: tuple[Trial, Row], aim: Aim
) -> list[Sensitivity]:
    """The most sensitive first. `runs` are by world. A policy that fails on the nominal robot has no entries."""
    if not nominal[1].passed:
        return []
    found = [_climb(ladder[0].changes[0].parameter, [runs[w.name] for w in ladder], nominal, aim) for ladder in ladders]
    return sorted(found, key=lambda entry: -entry.loss)


def _climb(parameter: str, runs: Sequence[tuple[Trial, Row]], nominal: tuple[Trial, Row], aim: Aim) -> Sensitivity:
    rungs = [
        Rung(world=trial.world, value=_value(trial, parameter), score=row.scored(aim.score), passed=row.passed)
        for trial, row in runs
    ]
    start, best = _value(nominal[0], parameter), getattr(nominal[1], aim.score)
    broken = next((index for index, rung in enumerate(rungs) if not rung.passed), len(rungs))

    def loss(rung: Rung) -> float:
        if not rung.passed or rung.score is None:
            return 1.0
        kept, whole = (rung.score, best) if aim.score in HIGHER_IS_BETTER else (best, rung.score)
        return 1 - kept / whole if whole > kept else 0.0

    return Sensitivity(
        policy=nominal[1].policy,
        parameter=parameter,
        nominal=start,
        nominal_score=best,
        loss=np.mean([loss(rung) for rung in rungs]),
        holds_to=rungs[broken - 1].value if broken else start,
        breaks_at=rungs[broken].value if broken < len(rungs) else None,
        rungs=rungs,
    )


def _is_worse(world: World, acceleration: float) -> bool:
    change = world.changes[0]
    return change.parameter != "acceleration" or change.low < acceleration


def _value(trial: Trial, parameter: str) -> float:
    if parameter in REGISTERS:
        return float(np.mean([getattr(joint, parameter) for joint in trial.settings]))
    return trial.unit.value(parameter)
