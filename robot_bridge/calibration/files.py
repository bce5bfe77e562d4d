"""LeRobot's calibration files and the Duck runtime's duck_config.json."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, RootModel

from robot_bridge.calibration.checks import checked
from robot_bridge.calibration.model import Calibration, CalibrationError, DuckConfig, Sweep
from robot_bridge.errors import InputError
from robot_bridge.files import read_json, read_text, validated
from robot_bridge.robot.description import Robot
from robot_bridge.types import StrPath

MAX_BYTES = 2**20
LONGEST_NAME, MOST_NAMES = 40, 6  # Of a file's names in a message.
OLD_FORMAT_KEYS = {"start_pos", "calib_mode", "motor_names"}
DUCK_KEYS = (*DuckConfig.model_fields, "debug")  # The last is only its own runtime's.
MISSPELLING_LIKENESS = 0.8
MOST_KEYS_COMPARED = 100

T = TypeVar("T")


class _LeRobotJoint(BaseModel):
    model_config = ConfigDict(defer_build=True)

    id: int
    drive_mode: int = Field(0, ge=0, le=0)
    homing_offset: int = Field(ge=-2047, le=2047)
    range_min: int
    range_max: int


def read_calibration(path: StrPath, robot: Robot, *, arm: str | None = None, port: str | None = None) -> Calibration:
    """An arm's LeRobot file, or any other robot's duck_config.json.

    Args:
        arm: Which arm to take from a file of several, by the start of its joints' names, such as "left".
        port: The robot's port, for the commands that messages suggest.
    """
    if robot.kind != "arm":
        return _duck_calibration(path, robot, port)
    arms = read_arm_sweeps(path, robot, port)
    chosen = [prefix for prefix in arms if len(arms) == 1 or (arm and prefix.startswith(arm.casefold()))]
    if len(chosen) != 1:
        raise InputError(f"{path} holds {len(arms)} arms: {', '.join(arms)}.\nUse a file with only this arm's joints.")
    return checked(robot, arms[chosen[0]], str(path), port)


def read_arm_sweeps(path: StrPath, robot: Robot, port: str | None = None) -> dict[str, list[Sweep]]:
    """Each arm's sweeps in a LeRobot file, not yet judged, by the prefix of its joints' names.

    A LeKiwi's arm has the prefix "arm". The file's other motors, such as its wheels, are passed over.
    """
    content = _read_current_format(path, robot, port)
    if "joints_offsets" in content:
        raise InputError(f"{path} is a Duck's configuration, not an arm's calibration.\nPass a LeRobot file, or none.")
    arms = {}
    for prefix, entries in _by_prefix(content, robot).items():
        by_joint = _by_joint(entries, robot, path, port)
        joints = validated(RootModel[dict[str, _LeRobotJoint]], by_joint, path, "LeRobot calibration").root
        for joint in robot.joints:
            if (filed := joints[joint.name].id) != joint.id:
                raise CalibrationError(
                    f"{path} gives {joint.name} ID {filed}, but on the {robot.title} it is {joint.id}.\n"
                    "Check that the file is this robot's.",
                    "calibration_mismatch",
                    [joint.id],
                )
        arms[prefix] = [Sweep(entry.homing_offset, entry.range_min, entry.range_max) for entry in joints.values()]
    return arms


def read_calibration_json(path: StrPath) -> dict[str, Any]:
    """The file's top-level object, with its keys in lower case."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        counts = Counter(key.strip().casefold() for key, _ in pairs)
        if repeated := [key[:LONGEST_NAME] for key, count in counts.items() if count > 1]:
            raise InputError(f"{path} lists {repeated[0]} twice.\nRemove one, or give it the name that was meant.")
        return dict(pairs)

    if not isinstance(read_json(path, MAX_BYTES), dict):
        raise InputError(f"{path} is not a calibration file: it holds no JSON object.\nCheck the path.")
    content = json.loads(read_text(path, MAX_BYTES), object_pairs_hook=without_repeats)
    return {key.strip().casefold(): value for key, value in content.items()}


def duck_offsets(path: StrPath, robot: Robot, port: str | None = None) -> dict[str, float]:
    """The offsets in a duck_config.json, in rad, under the robot's own joint names."""
    config = _duck_calibration(path, robot, port).duck
    return _by_joint(config.joints_offsets if config else {}, robot, path, port)


def unsupported_imu(config: DuckConfig, source: str) -> str | None:
    """The cause and the cure if a duck_config.json names an IMU that we have no driver for."""
    if config.imu_type.strip().casefold() == "bno055":
        return None
    return (
        f"{source} has the imu_type {config.imu_type[:LONGEST_NAME]!r}, and only the BNO055 has a driver here.\n"
        "Give the connection an IMU class of your own, as docs/sensors.md shows."
    )


def lerobot_text(robot: Robot, sweeps: Sequence[Sweep]) -> str:
    """LeRobot reads every top-level key as a joint, so this file cannot carry a format version."""
    pairs = zip(robot.joints, sweeps, strict=True)
    return json.dumps({j.name: {"id": j.id, "drive_mode": 0, **s._asdict()} for j, s in pairs}, indent=4) + "\n"


def duck_text(offsets: Mapping[str, float], earlier: Mapping[str, Any]) -> str:
    """A duck_config.json with new offsets, and every other key of the `earlier` one."""
    return json.dumps({**DuckConfig().model_dump(), **earlier, "joints_offsets": dict(offsets)}, indent=4) + "\n"


def _read_current_format(path: StrPath, robot: Robot, port: str | None) -> dict[str, Any]:
    content = read_calibration_json(path)
    if OLD_FORMAT_KEYS & content.keys():
        raise CalibrationError(
            f"{path} is in LeRobot's old format (before June 2025), whose zeros and directions differ from today's "
            f"and which has no joint limits.\nMake a new one with: {robot.command('calibrate', port=port)}"
        )
    return content


def _duck_calibration(path: StrPath, robot: Robot, port: str | None) -> Calibration:
    content = _read_current_format(path, robot, port)
    warnings = _unknown_keys(content, DUCK_KEYS, path)
    config = validated(DuckConfig, content, path, "duck_config.json")
    if not config.joints_offsets:
        raise CalibrationError(
            f"{path} has no joints_offsets, so it is not this {robot.title}'s duck_config.json.\n"
            f"Check the path, or run: {robot.command('calibrate', port=port)}"
        )
    offsets = _by_joint(config.joints_offsets, robot, path, port)
    for name, offset in offsets.items():
        if abs(offset) > math.pi:
            raise InputError(f"{path} gives {name} an offset of {offset:g}, over half a turn.\nOffsets are radians.")
    if others := [name for name in config.joints_offsets if robot.find_joint(name) is None]:
        warnings.append(f"{path} has offsets for {_some(others)}, which the {robot.title} lacks. They are ignored.")
    if fault := unsupported_imu(config, str(path)):
        warnings.append(fault)
    return replace(Calibration.from_offsets(robot, offsets, str(path)), duck=config, warnings=tuple(warnings))


def _unknown_keys(content: Mapping[str, Any], known: Sequence[str], path: StrPath) -> list[str]:
    """A warning that names them. A misspelt key is refused, since its setting would silently take the default."""
    unknown = [key for key in content if key not in known]
    for key in unknown[:MOST_KEYS_COMPARED]:
        absent = [name for name in known if name not in content]
        if meant := get_close_matches(key[:LONGEST_NAME], absent, n=1, cutoff=MISSPELLING_LIKENESS):
            raise InputError(f"{path} has the unknown key {key[:LONGEST_NAME]!r}.\nSpell it {meant[0]}, or remove it.")
    return [f"{path} has keys that are not known here, and are ignored: {_some(unknown)}."] if unknown else []


def _by_prefix(entries: Mapping[str, T], robot: Robot) -> dict[str, Mapping[str, T]]:
    """The entries of each arm in the file, under their names without the prefix."""
    arms: dict[str, dict[str, T]] = {}
    for name, entry in entries.items():
        for joint in robot.joint_names:
            if robot.find_joint(name) is None and name.endswith(f"_{joint.casefold()}"):
                arms.setdefault(name[: -len(joint) - 1], {})[joint] = entry
    is_plain = not arms or any(robot.find_joint(name) is not None for name in entries)
    return {"": entries} if is_plain else dict(arms)


def _by_joint(entries: Mapping[str, T], robot: Robot, path: StrPath, port: str | None) -> dict[str, T]:
    """The entries under the robot's own names and in its order."""
    found: dict[int, T] = {}
    for name, entry in entries.items():
        if (index := robot.find_joint(name)) in found:
            raise InputError(f"{path} lists {name} twice.\nRemove one.")
        if index is not None:
            found[index] = entry
    if missing := [name for index, name in enumerate(robot.joint_names) if index not in found]:
        unknown = [name for name in entries if robot.find_joint(name) is None]
        instead = f" (it has {_some(unknown)})" if unknown else ""
        raise CalibrationError(
            f"{path} has no calibration for {', '.join(missing)}{instead}.\n"
            f"Check that it is this {robot.title}'s file, or run: {robot.command('calibrate', port=port)}"
        )
    return {name: found[index] for index, name in enumerate(robot.joint_names)}


def _some(names: Sequence[str]) -> str:
    return ", ".join(name[:LONGEST_NAME] for name in names[:MOST_NAMES])
