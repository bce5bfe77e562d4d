"""What a policy is asked to do, and one row of figures for each run."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from robot_bridge.errors import InputError
from robot_bridge.evaluate import metrics
from robot_bridge.evaluate.trace import Trace
from robot_bridge.policy.commands import Commands
from robot_bridge.policy.contract import Contract
from robot_bridge.policy.motion import Motion
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

Kind = Literal["walk", "turn", "stand", "track", "reach", "move"]
SCORES: dict[Kind, str] = {
    "walk": "distance_m",
    "turn": "yaw_rate_error_rad_s",
    "stand": "seconds",
    "track": "tracking_error_deg",
    "reach": "reaching_error_m",
    "move": "tracking_error_deg",
}
HIGHER_IS_BETTER = ("distance_m", "seconds")
LEGGED_RULES = {"walk": "stays up and walks", "turn": "stays up and turns", "stand": "stays up"}
TOLERANCES = {"track": 2.0, "reach": 0.02}
LEAST_TURN = 0.25  # Of the commanded turn.
TIP_GOAL = ("goal_x", "goal_y", "goal_z")


class JointUse(BaseModel):
    """Shares of the time. Motor torque is before damping and friction; shaft torque is what is left for the link."""

    above_rated: float
    shaft_above_rated: float
    at_limit: float


class Row(BaseModel):
    """One run. A figure that does not apply to the robot or the task is null."""

    policy: str
    world: str
    plant: int | None  # Null for the nominal robot.
    passed: bool
    seconds: float  # Until the end, a fall or a fault.
    fell: bool
    faulted: bool  # The policy gave a target that is not finite, or the simulation diverged.
    walks: bool = False
    distance_m: float | None = None
    forward_m: float | None = None
    left_m: float | None = None
    turned_rad: float | None = None
    velocity_error_m_s: float | None = None
    yaw_rate_error_rad_s: float | None = None
    foot_oscillations: int | None = None  # Of the foot that makes fewest, like the lift.
    foot_lift_m: float | None = None
    foot_correlation: float | None = None
    tracking_error_deg: float | None = None
    reaching_error_m: float | None = None
    guarded: float = 0.0  # The share of ticks on which the collision guard changed the goal.
    joints: dict[str, JointUse]

    def scored(self, figure: str) -> float | None:
        """A run that faults earns no score."""
        return None if self.faulted else getattr(self, figure)


@dataclass(frozen=True)
class Aim:
    """`move` is an arm policy that states no goal: it is scored on how its joints follow its own targets."""

    kind: Kind
    rated_torque: float
    tolerance: float | None = None  # Degrees, or metres for a reach.
    reference: Motion | None = None

    @property
    def score(self) -> str:
        return SCORES[self.kind]

    @property
    def rule(self) -> str:
        """What passing means."""
        if self.kind in LEGGED_RULES:
            return LEGGED_RULES[self.kind]
        if self.tolerance is None:
            return "keeps clear of the table and itself"
        return f"ends within {self.tolerance:g} m" if self.kind == "reach" else f"tracks within {self.tolerance:g}°"


def find_aim(contract: Contract, robot: Robot, commands: Commands, rated_torque: float, tolerance: float | None) -> Aim:
    given = {name for name, value in zip(commands.names, commands.values, strict=True) if value}
    if contract.reference and len(contract.reference.centre) != len(robot.joints):
        raise InputError(f"the contract's reference does not have {len(robot.joints)} joints.\nGive one angle a joint.")
    kind: Kind
    if robot.kind == "legged":
        kind = "walk" if given & {"vx", "vy"} else "turn" if "wz" in given else "stand"
    elif robot.tip_site and set(TIP_GOAL) <= set(commands.names):
        kind = "reach"
    else:
        kind = "track" if contract.reference or _joint_goals(robot, commands.names) else "move"
    return Aim(kind, rated_torque, tolerance or TOLERANCES.get(kind), contract.reference)


def figures(trace: Trace, aim: Aim) -> list[dict[str, Any]]:
    """For each robot, the fields of a Row that come from its run."""
    fell, faulted = np.isfinite(trace.fell_at), np.isfinite(trace.faulted_at)
    columns = _legged(trace, aim) if trace.robot.kind == "legged" else _fixed(trace, aim)
    columns |= {"seconds": trace.stopped_at, "fell": fell, "faulted": faulted, "guarded": trace.guarded}
    columns["passed"] = columns["passed"] & ~fell & ~faulted
    use = np.stack(metrics.torque_use(trace, aim.rated_torque), axis=-1).tolist()
    # An error over the few ticks before a fault would look like a fine one.
    columns |= {
        name: np.where(faulted, np.array(None), values) for name, values in columns.items() if "_error_" in name
    }
    return [
        {name: values.item(index) for name, values in columns.items()} | {"joints": _by_joint(trace.robot, shares)}
        for index, shares in enumerate(use)
    ]


def _by_joint(robot: Robot, shares: list[list[float]]) -> dict[str, dict[str, float]]:
    named = [dict(zip(metrics.TorqueUse._fields, joint, strict=True)) for joint in shares]
    return dict(zip(robot.joint_names, named, strict=True))


def _legged(trace: Trace, aim: Aim) -> dict[str, Array]:
    gait, displacement, turned = metrics.gait(trace), metrics.displacement(trace), metrics.turned(trace)
    velocity_error, yaw_rate_error = metrics.command_errors(trace)
    turn = metrics.command(trace, "wz").mean(axis=1) * trace.t[-1]
    return {
        "passed": (gait.walks | (aim.kind != "walk")) & (turned * turn >= LEAST_TURN * turn**2),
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


def _fixed(trace: Trace, aim: Aim) -> dict[str, Array]:
    joints: slice | list[int] = slice(None)
    wanted = trace.goal.copy()
    if aim.reference:
        wanted = aim.reference.angles(trace.t)
    elif goals := _joint_goals(trace.robot, trace.command_names):
        joints = list(goals)
        wanted[..., joints] = trace.commands[..., list(goals.values())]
    error = np.sqrt(np.mean(metrics.tracking_error(trace, wanted)[:, joints] ** 2, axis=1))
    columns = {"tracking_error_deg": np.degrees(error)}
    if aim.kind == "reach":
        goal = np.stack([metrics.command(trace, name) for name in TIP_GOAL], axis=-1)
        columns["reaching_error_m"] = metrics.reaching_error(trace, goal)
    return columns | {"passed": columns[aim.score] < aim.tolerance if aim.tolerance else trace.guarded == 0}


def _joint_goals(robot: Robot, names: tuple[str, ...]) -> dict[int, int]:
    """For each joint that has a command named after it, as `elbow_flex` or `goal_elbow_flex`, that command's place."""
    joints = [robot.find_joint(name.removeprefix("goal_")) for name in names]
    return {joint: place for place, joint in enumerate(joints) if joint is not None}
