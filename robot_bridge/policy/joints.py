"""A contract's joints, poses, units and servo settings on one robot."""

from collections.abc import Sequence

import numpy as np

from robot_bridge.calibration.model import Calibration
from robot_bridge.policy.contract import EVERY_JOINT, Contract, JointName, Pose
from robot_bridge.robot.description import Robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT, ServoSettings
from robot_bridge.types import Array

LEROBOT_DEGREES_PER_RADIAN = 360 / 4095 / RADIANS_PER_COUNT


def joint_index(robot: Robot, joint: JointName) -> int | None:
    if isinstance(joint, int):
        return joint if joint < len(robot.joints) else None
    return robot.find_joint(joint)


class JointMap:
    """Arrays are in the robot's joint order. A policy's angle is `gain * radians + bias`.

    `spans`, shape (joints, 2), are the calibrated ranges in radians, which LeRobot's units stretch over.
    """

    def __init__(self, contract: Contract, robot: Robot, spans: Array | None = None) -> None:
        self.contract, self.robot = contract, robot
        self.driven = self.indices(contract.action.joints)
        self.default_pose = self._pose(contract.default_pose, robot.home)
        self.start_pose = self._pose(contract.start_pose, self.default_pose)
        self.gain, self.bias = self._units(Calibration.typical(robot).travel if spans is None else spans)

    def indices(self, joints: Sequence[JointName] | None) -> Array:
        """Where these joints, or else the contract's, are on the robot."""
        names = joints or self.contract.joints or self.robot.joint_names
        return np.array([joint_index(self.robot, name) for name in names], int)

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
        if stated and isinstance(stated, dict):
            pose[self.indices(list(stated))] = list(stated.values())
        elif stated:
            pose[self.indices(None)] = stated
        return pose

    def _units(self, spans: Array) -> tuple[Array, Array]:
        gain, bias = np.ones(len(spans)), np.zeros(len(spans))
        if self.contract.units == "radians":
            return gain, bias
        for index, (joint, (low, high)) in enumerate(zip(self.robot.joints, spans, strict=True)):
            if joint.gripper:
                low, high = self.contract.gripper_span or (low, high)
                gain[index], bias[index] = 100 / (high - low), -100 * low / (high - low)
            elif self.contract.units == "lerobot_normalised":
                gain[index], bias[index] = 200 / (high - low), -100 * (high + low) / (high - low)
            else:
                gain[index], bias[index] = LEROBOT_DEGREES_PER_RADIAN, -LEROBOT_DEGREES_PER_RADIAN * (high + low) / 2
        return gain, bias
