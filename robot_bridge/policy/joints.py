"""A contract's joints, poses, units and servo settings on one robot."""

from collections.abc import Sequence

import numpy as np

from robot_bridge.calibration.model import Calibration, LeRobotUnits, lerobot_scale
from robot_bridge.frames.frame import Frame
from robot_bridge.frames.known import known_frame
from robot_bridge.policy.contract import EVERY_JOINT, Contract, JointName, Pose
from robot_bridge.robot.description import Robot
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.types import Array

LEROBOT_UNITS: dict[str, LeRobotUnits] = {"lerobot_degrees": "degrees", "lerobot_normalised": "percent"}


def joint_index(robot: Robot, joint: JointName) -> int | None:
    """Where the robot has the joint of this name, alias or number; None if it has none."""
    if isinstance(joint, int):
        return joint if joint < len(robot.joints) else None
    return robot.find_joint(joint)


def frame_of(contract: Contract, robot: Robot) -> Frame:
    """The zeros, directions and base that the policy was trained with, stated in the robot's own."""
    return known_frame(contract.frame, robot) if isinstance(contract.frame, str) else contract.frame or Frame()


class JointMap:
    """The border between a policy's joints and a robot's. Arrays are in the robot's joint order.

    Args:
        contract: The policy's contract.
        robot: The robot that it runs on.
        spans: `Calibration.travel`, on which LeRobot's units are based. Default: a typical calibration's.

    Attributes:
        frame: The frame that the policy was trained in.
        driven: The joint of each action.
        default_pose: In rad, in the robot's own frame; `start_pose` likewise.
        gain: With `bias`, gives the policy's value of an angle: `gain * radians + bias`.
    """

    def __init__(self, contract: Contract, robot: Robot, spans: Array | None = None) -> None:
        self.contract, self.robot = contract, robot
        self.frame = frame_of(contract, robot)
        self._signs, self._zeros = self.frame.signs(robot.joint_names), self.frame.offsets(robot.joint_names)
        self.driven = self.indices(contract.action.joints)
        self.default_pose = self._pose(contract.default_pose, robot.home)
        self.start_pose = self._pose(contract.start_pose, self.default_pose)
        self.gain, self.bias = self._units(spans)

    def indices(self, joints: Sequence[JointName | None] | None) -> Array:
        """Where these joints, or else the contract's, are on the robot."""
        names = joints or self.contract.joints or self.robot.joint_names
        return np.array([joint_index(self.robot, name) for name in names if name is not None], int)

    def to_robot(self, angles: Sequence[float], joints: Array | int) -> Array:
        """Radians in the policy's frame, of the joints at these indices, as radians in the robot's."""
        return self._signs[joints] * np.array(angles) + self._zeros[joints]

    @property
    def settings(self) -> tuple[ServoSettings, ...]:
        """The robot's own settings, changed where the contract says so."""
        stated = self.contract.settings
        own = {joint_index(self.robot, name): registers for name, registers in stated.items()}
        return tuple(
            settings.model_copy(update=stated.get(EVERY_JOINT, {}) | own.get(index, {}))
            for index, settings in enumerate(self.robot.settings)
        )

    def _pose(self, stated: Pose | None, otherwise: Array) -> Array:
        pose = otherwise.copy()
        if stated:
            names, angles = (list(stated), list(stated.values())) if isinstance(stated, dict) else (None, list(stated))
            joints = self.indices(names)
            pose[joints] = self.to_robot(angles, joints)
        return pose

    def _units(self, spans: Array | None) -> tuple[Array, Array]:
        if self.contract.units == "radians":
            return self._signs.astype(float), -self._signs * self._zeros
        travel = Calibration.typical(self.robot).travel if spans is None else spans
        gain, bias = lerobot_scale(self.robot, travel, LEROBOT_UNITS[self.contract.units])
        if self.contract.gripper_span:
            at_0, at_100 = self.contract.gripper_span
            grippers = self.robot.is_gripper
            gain[grippers], bias[grippers] = 100 / (at_100 - at_0), -100 * at_0 / (at_100 - at_0)
        return gain, bias
