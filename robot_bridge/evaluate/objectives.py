"""What a policy is meant to do, as far as its contract and commands say."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.evaluate.scored_task import ScoredTask
from robot_bridge.policy.commands import Commands
from robot_bridge.policy.contract import GOAL, OBJECT, OBJECT_PLACE, Contract
from robot_bridge.policy.goal import goal_point, goal_title
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

TRACKING_TOLERANCE = 2.0  # Degrees
REACHING_TOLERANCE = 0.02  # m
HIGHER_IS_BETTER = ("distance_m", "seconds")


@dataclass(frozen=True)
class Objective:
    """A task that runs can be scored on.

    Attributes:
        kind: The task's name.
        score: The field of a `ScoredRun` that measures it.
        rule: What a policy must do to pass, in words.
        tolerance: The score under which an arm passes, in the score's unit.
        task: Chooses and judges the runs. Without one, the policy's contract and commands say what it is to do.
    """

    kind: str
    score: str
    rule: str
    tolerance: float | None = None
    task: ScoredTask | None = None


def find_objective(contract: Contract, robot: Robot, commands: Commands, tolerance: float | None) -> Objective | None:
    """The policy's task, or None if nothing says what it is. Staying still would then score as well as anything.

    A goal that nobody gave must be NaN in `commands`.
    """
    if contract.reference and len(contract.reference.centre) != len(robot.joints):
        raise InputError(f"the contract's reference does not have {len(robot.joints)} joints.\nGive one angle a joint.")
    if robot.kind == "legged":
        return _legged_objective(commands)
    if _has_goal(contract):
        if goal_point(contract, robot, robot.home) is None or not _is_known(commands, GOAL).all():
            return None
        metres = tolerance or REACHING_TOLERANCE
        rule = f"ends with {goal_title(contract)} within {metres:g} m of its goal"
        return Objective("reach", "reaching_error_m", rule, metres)
    if contract.reference or _is_known(commands, _joint_goal_names(robot, commands.names)).any():
        degrees = tolerance or TRACKING_TOLERANCE
        return Objective("track", "tracking_error_deg", f"tracks within {degrees:g}°", degrees)
    return None


def how_to_score(contract: Contract, robot: Robot) -> str:
    """Why a policy has no objective, and its owner's next step."""
    trial = "try it on the emulator with robot-bridge run and judge it by eye"
    if robot.kind == "legged":
        return f"It takes no walking command. To score it, name its commands vx, vy or wz in its contract; or {trial}."
    if contract.goal.body == OBJECT or set(OBJECT_PLACE) <= set(contract.command_names):
        return 'It handles an object, and this scene has none. To score it at picking one up, add `task="lift"`.'
    if _has_goal(contract) and goal_point(contract, robot, robot.home) is None:
        return (
            f"Its goal is for {goal_title(contract)}, and the simulation cannot place that in the goal's coordinates. "
            f"If the goal is for a part of the robot, state the goal's body and the frame in its contract; or {trial}."
        )
    if names := goal_names(contract, robot):
        return f"Its goal has no value, and no range in its contract. Give {', '.join(names)} with `commands`."
    return (
        "Its contract states no task. To score it, give the contract a reference motion, a goal (goal_x, goal_y and "
        f"goal_z) or commands named after the joints; or {trial}."
    )


def joint_goals(robot: Robot, command_names: Sequence[str]) -> dict[int, int]:
    """For each joint that has a command named after it, as `elbow_flex` or `goal_elbow_flex`, that command's place."""
    joints = [robot.find_joint(name.removeprefix("goal_")) for name in command_names]
    return {joint: place for place, joint in enumerate(joints) if joint is not None}


def goal_names(contract: Contract, robot: Robot) -> Sequence[str]:
    """The commands that say where an arm is to go."""
    if robot.kind == "legged":
        return ()
    return GOAL if _has_goal(contract) else _joint_goal_names(robot, contract.command_names)


def _joint_goal_names(robot: Robot, command_names: Sequence[str]) -> list[str]:
    return [command_names[place] for place in joint_goals(robot, command_names).values()]


def _is_known(commands: Commands, names: Sequence[str]) -> Array:
    """For each of these commands, whether it has a value, or else a range to draw one from."""
    known = ~np.isnan(commands.values) | np.isfinite(commands.high - commands.low)
    return known[[commands.names.index(name) for name in names]]


def _has_goal(contract: Contract) -> bool:
    return set(GOAL) <= set(contract.command_names)


def _legged_objective(commands: Commands) -> Objective | None:
    if not {"vx", "vy", "wz"} & set(commands.names):
        return None
    given = {name for name, value in zip(commands.names, commands.values, strict=True) if value}
    if given & {"vx", "vy"}:
        return Objective("walk", "distance_m", "stays up, walks and turns" if "wz" in given else "stays up and walks")
    if "wz" in given:
        return Objective("turn", "yaw_rate_error_rad_s", "stays up and turns")
    return Objective("stand", "seconds", "stays up")
