"""One row of figures for each simulated run, and whether it passed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from robot_bridge.evaluate import metrics
from robot_bridge.evaluate.objectives import Objective, joint_goals
from robot_bridge.evaluate.trace import Trace
from robot_bridge.policy.contract import Contract
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

LEAST_TURN = 0.25  # Of the commanded turn.
ERRORS = ("velocity_error_m_s", "yaw_rate_error_rad_s", "tracking_error_deg", "reaching_error_m", "task_error")

Columns = dict[str, Array]
"""Fields of `ScoredRun`, each with one value a robot."""


class JointUse(BaseModel):
    """How hard one joint worked, as shares of the time.

    Attributes:
        above_rated: The motor's torque, before damping and friction, was above the rated torque.
        shaft_above_rated: So was what damping and friction leave for the link.
        at_limit: The motor was at its limit.
    """

    above_rated: float
    shaft_above_rated: float
    at_limit: float


class ScoredRun(BaseModel):
    """One run of one policy. A figure that does not apply to the robot or the task is None.

    Attributes:
        plant: The number of the simulated robot that was drawn, or None for the nominal one.
        commands: Those of the policy's commands and goals that were not 0 at the start.
        passed: It did its task, and nothing below went wrong. None if nothing went wrong but its task is not known.
        seconds: Until the end, or until `run` would have stopped it. Every figure ends there.
        fell: The trunk leaned so far that `run` would stop.
        faulted: The policy gave a target that is not finite, or the simulation diverged.
        blocked_joint: The joint that pushed without moving until `run` would stop, if one did.
        guarded: The share of ticks on which the collision guard changed the target.
        guarded_table, guarded_self: The same, for the table's sake and for the arm's own.
        start_moved: The guard did not allow the policy's start pose, so the run began elsewhere.
        hit_table, hit_self: The arm touched the table, where that was not allowed, or itself.
        distance_m: Made good in the commanded direction.
        foot_oscillations, foot_lift_m: Of the foot that makes least.
        tracking_error_deg: RMS, from the reference or the commanded angles, or else from the policy's own targets.
        reaching_error_m: From the goal, over the last fifth of the run.
        task_error: The error by which a task ranks runs, in that task's unit.
    """

    policy: str
    world: str
    plant: int | None
    commands: dict[str, float] = {}
    passed: bool | None
    seconds: float
    fell: bool
    faulted: bool
    blocked_joint: str | None
    walks: bool = False
    distance_m: float | None = None
    forward_m: float | None = None
    left_m: float | None = None
    turned_rad: float | None = None
    velocity_error_m_s: float | None = None
    yaw_rate_error_rad_s: float | None = None
    foot_oscillations: int | None = None
    foot_lift_m: float | None = None
    foot_correlation: float | None = None
    tracking_error_deg: float | None = None
    reaching_error_m: float | None = None
    task_error: float | None = None
    guarded: float
    guarded_table: float
    guarded_self: float
    start_moved: bool
    hit_table: bool
    hit_self: bool
    joints: dict[str, JointUse]

    def score(self, objective: Objective | None) -> float | None:
        """The figure that `objective` is measured by. A run that faults earns none."""
        return None if self.faulted or objective is None else getattr(self, objective.score)


@dataclass(frozen=True)
class Scorer:
    """Scores the runs of one policy.

    Attributes:
        contract: The policy's.
        objective: Its task, if that is known.
        rated_torque: What the joints' use is counted against, in N m.
        allow_table: Whether the arm may touch the table.
    """

    contract: Contract
    objective: Objective | None
    rated_torque: float
    allow_table: bool

    def figures(self, trace: Trace) -> list[dict[str, Any]]:
        """For each robot, the fields of a `ScoredRun` that come from its run."""
        figures, did_task = self._legged(trace) if trace.robot.kind == "legged" else self._fixed(trace)
        if self.objective and self.objective.task:
            did_task, figures[self.objective.score] = self.objective.task.judge(trace, self.contract)
        mishaps = self._mishaps(trace)
        went_wrong = np.any([values.astype(bool) for values in mishaps.values()], axis=0)
        # An error over the few ticks before such a stop would look like a fine one.
        cut_short = mishaps["faulted"] | mishaps["blocked_joint"].astype(bool)
        for name in figures.keys() & ERRORS:
            figures[name] = np.where(cut_short, np.array(None), figures[name])
        passed = np.where(went_wrong, False, did_task if self.objective else np.array(None))
        columns = figures | mishaps | {"passed": passed, "seconds": trace.stopped_at}
        use = np.stack(metrics.torque_use(trace, self.rated_torque), axis=-1).tolist()
        return [
            {name: values.item(index) for name, values in columns.items()} | {"joints": _by_joint(trace.robot, shares)}
            for index, shares in enumerate(use)
        ]

    def _mishaps(self, trace: Trace) -> Columns:
        """Whatever fails a run of any task. Only the first stop counts, since `run` would have ended there."""
        nothing = np.zeros(len(trace.stopped_at), bool)

        def touched(share: Array | None) -> Array:
            return nothing if share is None else share > 0

        names = np.array(trace.robot.joint_names, object)
        blocked = trace.blocked_at <= trace.stopped_at
        return {
            "fell": trace.fell_at <= trace.stopped_at,
            "faulted": trace.faulted_at <= trace.stopped_at,
            "blocked_joint": np.where(blocked, names[trace.blocked_joint], np.array(None)),
            "guarded": trace.guarded,
            "guarded_table": trace.guarded_table,
            "guarded_self": trace.guarded_self,
            "start_moved": np.full(len(nothing), trace.start_shift > 0),
            "hit_table": nothing if self.allow_table else touched(trace.table_contact),
            "hit_self": touched(trace.self_contact),
        }

    def _legged(self, trace: Trace) -> tuple[Columns, Array]:
        gait, displacement, turned = metrics.gait(trace), metrics.displacement(trace), metrics.turned(trace)
        velocity_error, yaw_rate_error = metrics.command_errors(trace)
        commanded_turn = metrics.command(trace, "wz").mean(axis=1) * trace.t[-1]
        did_task = turned * np.sign(commanded_turn) >= LEAST_TURN * np.abs(commanded_turn)
        if self.objective and self.objective.kind == "walk":
            did_task &= gait.walks
        figures = {
            "walks": gait.walks,
            "distance_m": metrics.distance(trace),
            "forward_m": displacement.real,
            "left_m": displacement.imag,
            "turned_rad": turned,
            "velocity_error_m_s": velocity_error,
            "yaw_rate_error_rad_s": yaw_rate_error,
            "foot_oscillations": gait.oscillations.min(axis=1),
            "foot_lift_m": gait.lift.min(axis=1),
            "foot_correlation": gait.alternation,
        }
        return figures, did_task

    def _fixed(self, trace: Trace) -> tuple[Columns, Array]:
        figures = {"tracking_error_deg": np.degrees(self._tracking_error(trace))}
        if self.objective is None or self.objective.task:
            return figures, np.zeros(len(trace.stopped_at), bool)
        if self.objective.kind == "reach":
            figures["reaching_error_m"] = metrics.reaching_error(trace, self.contract)
        return figures, figures[self.objective.score] < self.objective.tolerance

    def _tracking_error(self, trace: Trace) -> Array:
        """RMS radians over the joints that have something to follow."""
        joints: slice | list[int] = slice(None)
        wanted = trace.goal.copy()
        if self.contract.reference:
            wanted = self.contract.reference.angles(trace.t)
        elif goals := joint_goals(trace.robot, trace.command_names):
            joints = list(goals)
            wanted[..., joints] = trace.commands[..., list(goals.values())]
        return np.sqrt(np.mean(metrics.tracking_error(trace, wanted)[:, joints] ** 2, axis=1))


def _by_joint(robot: Robot, shares: list[list[float]]) -> dict[str, dict[str, float]]:
    named = [dict(zip(metrics.TorqueUse._fields, joint, strict=True)) for joint in shares]
    return dict(zip(robot.joint_names, named, strict=True))
