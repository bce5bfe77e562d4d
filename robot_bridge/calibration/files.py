"""LeRobot's calibration files and the Duck runtime's duck_config.json."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, RootModel

from robot_bridge.calibration.checks import checked
from robot_bridge.calibration.model import Calibration, CalibrationError, DuckConfig, Sweep
from robot_bridge.errors import InputError
from robot_bridge.files import read_json, validated
from robot_bridge.robot.description import Robot
from robot_bridge.types import StrPath

MAX_BYTES = 2**20

T = TypeVar("T")


class _LeRobotJoint(BaseModel):
    model_config = ConfigDict(defer_build=True)

    id: int
    drive_mode: int = Field(0, ge=0, le=0)
    homing_offset: int = Field(ge=-2047, le=2047)
    range_min: int
    range_max: int


def read_calibration(path: StrPath, robot: Robot) -> Calibration:
    """An arm's LeRobot file, or any other robot's duck_config.json."""
    content = read_calibration_json(path)
    if {"start_pos", "calib_mode", "motor_names"} & content.keys():
        raise CalibrationError(
            f"{path} is in LeRobot's old format (before June 2025), whose zeros and directions differ from today's "
            "and which has no joint limits.\nMake a new one with: robot-bridge calibrate"
        )
    if robot.kind != "arm":
        return _duck_calibration(content, path, robot)
    if "joints_offsets" in content:
        raise InputError(f"{path} is a Duck's configuration, not an arm's calibration.\nPass a LeRobot file, or none.")
    entries = _by_joint(content, robot, path)
    joints = validated(RootModel[dict[str, _LeRobotJoint]], entries, path, "LeRobot calibration").root
    for joint in robot.joints:
        if joints[joint.name].id != joint.id:
            raise CalibrationError(
                f"{path} gives {joint.name} ID {joints[joint.name].id}, but on the {robot.title} it is {joint.id}.\n"
                "Check that the file is this robot's.",
                "calibration_mismatch",
                [joint.id],
            )
    return checked(robot, [Sweep(j.homing_offset, j.range_min, j.range_max) for j in joints.values()], str(path))


def read_calibration_json(path: StrPath) -> dict[str, Any]:
    """The file's top-level object, with its keys in lower case."""
    content = read_json(path, MAX_BYTES)
    if not isinstance(content, dict):
        raise InputError(f"{path} is not a calibration file: it holds no JSON object.\nCheck the path.")
    return {key.strip().casefold(): value for key, value in content.items()}


def lerobot_text(robot: Robot, sweeps: Sequence[Sweep]) -> str:
    """LeRobot reads every top-level key as a joint, so this file cannot carry a format version."""
    pairs = zip(robot.joints, sweeps, strict=True)
    return json.dumps({j.name: {"id": j.id, "drive_mode": 0, **s._asdict()} for j, s in pairs}, indent=4) + "\n"


def duck_text(offsets: Mapping[str, float], earlier: Mapping[str, Any]) -> str:
    """A duck_config.json with new offsets, and every other key of the `earlier` one."""
    return json.dumps({**DuckConfig().model_dump(), **earlier, "joints_offsets": dict(offsets)}, indent=4) + "\n"


def _duck_calibration(content: dict[str, Any], path: StrPath, robot: Robot) -> Calibration:
    config = validated(DuckConfig, content, path, "duck_config.json")
    if not config.joints_offsets:
        raise CalibrationError(
            f"{path} has no joints_offsets, so it is not this {robot.title}'s duck_config.json.\n"
            "Check the path, or run: robot-bridge calibrate"
        )
    offsets = _by_joint(config.joints_offsets, robot, path)
    for name, offset in offsets.items():
        if abs(offset) > math.pi:
            raise InputError(f"{path} gives {name} an offset of {offset:g}, over half a turn.\nOffsets are radians.")
    return replace(Calibration.from_offsets(robot, offsets, str(path)), duck=config)


def _by_joint(entries: Mapping[str, T], robot: Robot, path: StrPath) -> dict[str, T]:
    """The entries under the robot's own names and in its order."""
    found: dict[int, T] = {}
    for name, entry in entries.items():
        if (index := robot.find_joint(name)) in found:
            raise InputError(f"{path} lists {name} twice.\nRemove one.")
        if index is not None:
            found[index] = entry
    if missing := [name for index, name in enumerate(robot.joint_names) if index not in found]:
        unknown = [name[:40] for name in entries if robot.find_joint(name) is None][:6]
        instead = f" (it has {', '.join(unknown)})" if unknown else ""
        raise CalibrationError(
            f"{path} has no calibration for {', '.join(missing)}{instead}.\n"
            f"Check that it is this {robot.title}'s file, or run: robot-bridge calibrate"
        )
    return {name: found[index] for index, name in enumerate(robot.joint_names)}
