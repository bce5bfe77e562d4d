"""What to type after `evaluate`. A no-go never leads towards the real robot."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from robot_bridge.cli.next_step import NextStep, emulator_trial, next_step, robot_source

if TYPE_CHECKING:
    from robot_bridge.evaluate.result import EvaluateResult


class EvaluateRequest(NamedTuple):
    """What `evaluate` was given. The other options are grouped by what they describe, under their Python names."""

    profile: Path | None
    robot: str | None
    simulated_robots: Mapping[str, object]
    policy: Mapping[str, object]
    limits: Mapping[str, object]


def step_after_evaluate(result: "EvaluateResult", asked: EvaluateRequest) -> NextStep:
    """For the best policy."""
    best = next((entry for entry in result.readiness if entry.policy == result.best), None)
    if best is None or result.best_file is None:
        return next_step("see how to name a task, a contract or commands", "evaluate", "--help")
    policy, profile, robot = Path(result.best_file), asked.profile, asked.robot or result.robot
    runs = [row for row in result.rows if row.policy == result.best]
    if result.verdict != "no-go":
        return emulator_trial(policy, profile, robot, result.task, runs[0].commands, **asked.policy, **asked.limits)

    same = {"task": result.task, "profile": profile, "robot": asked.robot, **asked.simulated_robots, **asked.limits}
    may_touch_the_table = result.task in ("lift", None)
    if may_touch_the_table and any(row.guarded_table for row in runs) and not asked.limits["allow_table"]:
        again = {**same, **asked.policy, "allow_table": True}
        return next_step("if it is meant to touch the table, test it so", "evaluate", policy, **again)
    if result.task and not best.refused:
        return next_step("train one for this robot", "train", **same | {"robot": None if profile else robot})
    if profile and result.ranking:
        ranges = asked.simulated_robots["ranges"]
        return next_step("get your robot's servos into your training", "export", profile, to="mujoco", ranges=ranges)
    return next_step(
        "check that its contract is right", "inspect", policy, **asked.policy, robot=robot_source(profile, robot)
    )
