"""Matching the joint names in a log to a robot's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.logs.log import Log
from robot_bridge.robot.description import Robot


def joint_order(robot: Robot, names: Sequence[str], source: Path) -> list[int]:
    """For each joint of `robot`, its place among `names`, which must be exactly its joints in any order."""
    found = [robot.find_joint(name) for name in names]
    if len(found) != len(robot.joints) or set(found) != set(range(len(robot.joints))):
        raise InputError(
            f"{source} has joints {', '.join(names)[:400]}, but the {robot.title} has {', '.join(robot.joint_names)}."
            "\nUse the robot that made the log: give it as `robot`, or use its profile."
        )
    return [found.index(joint) for joint in range(len(found))]


def with_idle_gripper(log: Log, reason: str) -> Log:
    """`log` with its gripper standing still, for a source that gives no angle for it."""
    grippers = log.robot.is_gripper
    goal, position = (np.where(grippers, log.robot.home, angles) for angles in (log.goal, log.position))
    return replace(log, goal=goal, position=position).noted(f"The gripper is taken to stand still, since {reason}.")
