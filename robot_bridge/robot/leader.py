"""Telling a kit's follower arm from its leader, which has the same IDs, model number and adapter."""

from collections.abc import Sequence
from enum import StrEnum

from robot_bridge.bus import registers as reg
from robot_bridge.bus.driver import Bus
from robot_bridge.robot.description import Robot
from robot_bridge.robot.supply import HIGH_TYPE, LOW_TYPE, ratings_of

# What LeRobot saves in a follower each time that it connects. A leader keeps the factory's values.
FOLLOWER_P_GAIN = 16
FOLLOWER_GRIPPER = {reg.MAX_TORQUE_LIMIT: 500, reg.PROTECTION_CURRENT: 250, reg.OVERLOAD_TORQUE: 25}
# Of a leader's servos, only this one is a follower's type. The others have lighter gears and report a limit of 12 V.
LEADERS_STRONG_ID = 2
FEWEST_LIGHT_SERVOS = 4
LEADER_EVIDENCE = "its servos' voltage limits are a leader's, 8 V on ID 2 and 12 V on the others"


class Role(StrEnum):
    """Which of a kit's two arms this is. An arm that LeRobot has never driven may be `UNKNOWN`."""

    FOLLOWER = "follower"
    LEADER = "leader"
    UNKNOWN = "unknown"


def role_of(robot: Robot, memories: Sequence[bytes]) -> Role | None:
    """What the servos' registers say, or None for a robot that comes with no leader.

    The kind of servo outweighs LeRobot's settings, which a leader gets too if the ports were ever swapped.
    """
    if not robot.has_leader:
        return None
    types = {joint.id: rating.rated for joint, rating in zip(robot.joints, ratings_of(memories), strict=True)}
    others = [rated for servo, rated in types.items() if servo != LEADERS_STRONG_ID]
    if (
        types.get(LEADERS_STRONG_ID) == LOW_TYPE
        and others.count(None) >= FEWEST_LIGHT_SERVOS
        and HIGH_TYPE not in others
    ):
        return Role.LEADER
    grippers = [memory for joint, memory in zip(robot.joints, memories, strict=True) if joint.gripper]
    has_gripper_limits = any(
        all(register.get(memory) == value for register, value in FOLLOWER_GRIPPER.items()) for memory in grippers
    )
    has_gain = all(reg.P_GAIN.get(memory) == FOLLOWER_P_GAIN for memory in memories)
    return Role.FOLLOWER if has_gripper_limits or has_gain else Role.UNKNOWN


def read_role(bus: Bus, robot: Robot) -> Role | None:
    """`role_of` the robot on this bus."""
    return role_of(robot, bus.read_memory(robot.ids, reg.MODEL_NUMBER, reg.OVERLOAD_TORQUE))


def leader_refusal(robot: Robot, evidence: str = LEADER_EVIDENCE) -> str:
    """Why nothing may move, and the next step."""
    return (
        f"this {robot.title} looks like the leader arm, which is made to be moved by hand: {evidence}.\n"
        "Use the follower's port. If this arm really is to be driven, add `allow_leader=True`."
    )


def leader_doubt(robot: Robot) -> str:
    """What to tell the owner of an arm whose role is unknown."""
    return (
        f"This {robot.title} may be the leader arm: it lacks the settings that LeRobot gives a follower. "
        "Check that the port's cable goes to the arm with the jaws, not the one with the handle."
    )
