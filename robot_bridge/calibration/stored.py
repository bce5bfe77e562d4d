"""A calibration as recordings and profiles keep it."""

from typing import Self

import numpy as np
from pydantic import Field

from robot_bridge.calibration.model import Calibration, Sweep
from robot_bridge.errors import InputError
from robot_bridge.files import Document
from robot_bridge.robot.description import Robot


class StoredJoint(Document):
    """One joint's share of a `Calibration`, whose attributes these are."""

    zero: float = Field(description="The count at angle 0")
    low: int
    high: int
    homing_offset: int | None = Field(None, description="What an arm's servo subtracts from its encoder, in counts")
    zero_bound: float = Field(0.0, ge=0, description="Radians")
    zero_correction: float = Field(0.0, description="Radians")


class StoredCalibration(Document):
    """A `Calibration` as JSON, by joint name."""

    joints: dict[str, StoredJoint] = Field(min_length=1, max_length=64)

    @classmethod
    def of(cls, calibration: Calibration) -> Self:
        """What is to be stored of `calibration`."""
        joints = {
            name: StoredJoint(
                zero=calibration.zero[index],
                low=calibration.low[index],
                high=calibration.high[index],
                homing_offset=calibration.sweeps[index].homing_offset if calibration.sweeps else None,
                zero_bound=calibration.zero_bounds[index],
                zero_correction=calibration.zero_corrections[index],
            )
            for index, name in enumerate(calibration.robot.joint_names)
        }
        return cls(joints=joints)

    def restored(self, robot: Robot, source: str) -> Calibration:
        """The calibration again. `source` names the file that held it."""
        if tuple(self.joints) != robot.joint_names:
            raise InputError(f"{source} does not hold a calibration of the {robot.title}.\nCheck the path.")
        joints = self.joints.values()
        sweeps = tuple(Sweep(j.homing_offset, j.low, j.high) for j in joints if j.homing_offset is not None)
        return Calibration(
            robot,
            zero=np.array([joint.zero for joint in joints]),
            low=np.array([joint.low for joint in joints]),
            high=np.array([joint.high for joint in joints]),
            source=source,
            zero_bounds=np.array([joint.zero_bound for joint in joints]),
            zero_corrections=np.array([joint.zero_correction for joint in joints]),
            sweeps=sweeps or None,
        )
