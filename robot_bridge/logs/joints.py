"""Matching the joint names in a log to a robot's."""

from collections.abc import Sequence
from pathlib import Path

from robot_bridge.errors import InputError
from robot_bridge.robot.description import Robot


def joint_order(robot: Robot, names: Sequence[str], source: Path) -> list[int]:
    """For each joint of `robot`, its place among `names`, which must be exactly its joints in any order."""
    found = [robot.find_joint(name) for name in names]
    if len(found) != len(robot.joints) or set(found) != set(range(len(robot.joints))):
        raise InputError(
            f"{source} has joints {', '.join(names)[:400]}, but the {robot.title} has {', '.join(robot.joint_names)}."
            "\nName the robot that made the log with --robot."
        )
    return [found.index(joint) for joint in range(len(found))]
