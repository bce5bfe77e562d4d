"""Tunes a controller at several widths of randomisation, and recommends one."""

from collections.abc import Sequence
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, InstanceOf
from pydantic.json_schema import SkipJsonSchema

from robot_bridge.errors import InputError
from robot_bridge.evaluate.search import Budget
from robot_bridge.evaluate.widths import WidthRow, assess, try_width
from robot_bridge.evaluate.world_syntax import parameter_name
from robot_bridge.policy.policy import Policy
from robot_bridge.tune.config import TuneConfig
from robot_bridge.tune.torque_joint import TorqueJoint
from robot_bridge.tune.tracker import TrackingTask
from robot_bridge.types import Array, Progress

EACH = "each"
LUCKY_SUCCESSES = 2  # Widths whose successes differ by no more than this cannot be told apart.
MAX_TUNINGS, MAX_RUNS_A_ROUND = 1000, 10_000


class TuneResult(BaseModel):
    """The tunings of one controller, and the one that is recommended.

    Attributes:
        task: What was tuned, in words.
        recommended: The best of `rows`. Where a policy is made, that tuning's own figures and gains.
        rows: For each width and parameter, the medians over the seeds.
        runs: Every tuning.
        baseline: Width 0, where parameters are compared at one other width.
        untuned: An arm that is sent its reference as it is.
        published: The published experiment's own gains, on our unseen joints.
        tuned: An arm's policy, which `run` and `evaluate` take. It is not in the JSON.
        policy: The path of that policy's ONNX file, if one was written.
        report: The path of the HTML page, if one was written.
    """

    format_version: Literal[1] = 1
    task: str
    recommended: WidthRow
    rows: list[WidthRow]
    runs: list[WidthRow]
    baseline: WidthRow | None = None
    untuned: WidthRow | None = None
    published: list[WidthRow] = []
    tuned: SkipJsonSchema[InstanceOf[Policy] | None] = Field(None, exclude=True, repr=False)
    policy: str | None = None
    report: str | None = None


class _Tuned(NamedTuple):
    candidate: Array
    row: WidthRow


def study_widths(
    task: TrackingTask | TorqueJoint, config: TuneConfig, progress: Progress
) -> tuple[TuneResult, bytes | None]:
    """Make every tuning that `config` asks for. Returns the result, and for an arm the policy's ONNX file."""
    widths = sorted(task.usual_widths if config.widths is None else config.widths)
    varied = _varied(task.parameters, config.only)
    robots = task.usual_robots if config.plants is None else config.plants
    if not 1 <= len(varied) * len(widths) * config.seeds <= MAX_TUNINGS:
        raise InputError(f"parameters × range widths × seeds must be from 1 to {MAX_TUNINGS}.\nChange one of them.")
    if not 1 <= config.candidates * robots <= MAX_RUNS_A_ROUND:
        raise InputError(f"candidates × simulated robots must be from 1 to {MAX_RUNS_A_ROUND}.\nChange one of them.")
    budget = Budget(config.rounds, config.candidates, max(config.candidates // 4, 2), task.extra_spread)

    studied = list(product(varied, widths))
    compares_parameters = len(varied) > 1 and len(widths) == 1 and widths[0] > 0
    baseline = [(None, 0.0)] if compares_parameters else []
    cases = list(product([*studied, *baseline], range(config.seed, config.seed + config.seeds)))
    done: list[_Tuned] = []

    def advance(stage: str, share: float) -> None:
        progress(stage, (len(done) + share) / len(cases))

    for (only, width), seed in cases:
        done.append(_Tuned(*try_width(task, width, only, budget, plants=robots, seed=seed, progress=advance)))
    by_case = [done[start : start + config.seeds] for start in range(0, len(done), config.seeds)]
    rows = [_median_row([tuned.row for tuned in tunings]) for tunings in by_case]
    best = _recommended(rows[: len(studied)])
    result = TuneResult(
        task=task.name,
        recommended=rows[best],
        rows=rows[: len(studied)],
        runs=[tuned.row for tunings in by_case[: len(studied)] for tuned in tunings],
        baseline=rows[-1] if baseline else None,
    )
    if isinstance(task, TorqueJoint):
        result.published = [assess(task, candidate, width) for width, candidate in task.published.items()]
        return result, None
    # Of an even number, this is the worse of the middle two.
    median = sorted(by_case[best], key=lambda tuned: tuned.row.unseen_error_deg)[config.seeds // 2]
    result.recommended, result.untuned = median.row, assess(task, task.start, 0.0)
    result.tuned = task.policy(median.candidate[None])
    return result, task.onnx(median.candidate)


def _varied(parameters: Sequence[str], only: str | Sequence[str]) -> Sequence[str | None]:
    """The parameters to randomise in turn. None stands for all of them at once."""
    names = list(dict.fromkeys(map(parameter_name, [only] if isinstance(only, str) else only)))
    if EACH in names:
        return parameters
    if unknown := [name for name in names if name not in parameters]:
        raise InputError(f"{unknown[0]!r} is not randomised here.\nUse {EACH}, or one of {', '.join(parameters)}.")
    return names or [None]


def _median_row(rows: Sequence[WidthRow]) -> WidthRow:
    middle = {
        "seed": rows[0].seed if len(rows) == 1 else None,
        "nominal_error_deg": float(np.median([row.nominal_error_deg for row in rows])),
        "unseen_error_deg": float(np.median([row.unseen_error_deg for row in rows])),
        "successes": int(np.median([row.successes for row in rows])),
        "gains": {name: float(np.median([row.gains[name] for row in rows])) for name in rows[0].gains},
    }
    return rows[0].model_copy(update=middle)


def _recommended(rows: Sequence[WidthRow]) -> int:
    """The row with the least error on unseen robots, among those whose successes are within luck of the most."""
    enough = max(row.successes for row in rows) - LUCKY_SUCCESSES
    eligible = [index for index, row in enumerate(rows) if row.successes >= enough]
    return min(eligible, key=lambda index: rows[index].unseen_error_deg)
