"""The point of a robot that a policy was trained to bring to its goal."""

from robot_bridge.motion.kinematics import kinematics_of
from robot_bridge.policy.contract import OBJECT, Contract
from robot_bridge.policy.joints import frame_of
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

# The SO-100's and SO-101's URDFs end their links' names in `_link`, and call two of them otherwise than the MJCF.
OTHER_NAMES = {"gripper_frame": "gripperframe", "jaw": "moving_jaw_so101_v1"}


def goal_point(contract: Contract, robot: Robot, pose: Array) -> Array | None:
    """Where the goal's body is, in the coordinates of `goal_x`, `goal_y` and `goal_z`.

    Args:
        contract: Its `goal` names the body. Without one, that is the robot's tip.
        robot: The robot that the policy runs on.
        pose: Joint angles in rad, of shape (..., joints).

    Returns:
        Metres, of shape (..., 3). None if the goal is for an object, or the body cannot be placed on this robot.
    """
    goal = contract.goal
    if not goal.scored or goal.body == OBJECT:
        return None
    kinematics, stated = kinematics_of(robot), goal.body or robot.tip_site or ""
    plain = stated.removesuffix("_link")
    for name in (stated, plain, OTHER_NAMES.get(plain, plain)):
        if name in kinematics.tree.sites or name in kinematics.tree.bodies:
            locate = kinematics.site_pose if name in kinematics.tree.sites else kinematics.body_pose
            position, rotation = locate(name, pose)
            return frame_of(contract, robot).point_to_theirs(position + rotation @ goal.offset)
    return None


def goal_title(contract: Contract) -> str:
    """The goal's body in words, such as "the tip" or "gripper_link"."""
    return "the object" if contract.goal.body == OBJECT else contract.goal.body or "the tip"
