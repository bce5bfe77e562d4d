"""`sim://ROBOT?[JOINT.]NAME=VALUE[@START[-END]]&...`"""

import difflib
import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import unquote

from pydantic import ValidationError

from robot_bridge.emulator.options import Build, Conditions, Events, JointCalibration, Options, ServoConditions
from robot_bridge.emulator.scenarios import scenario_settings
from robot_bridge.errors import InputError
from robot_bridge.files import plain_message
from robot_bridge.profile.parameters import IMU_PARAMETERS, MASS, PARAMETERS, SERVO_PARAMETERS, WALKER_PARAMETERS
from robot_bridge.robot.description import Robot, load_robot

MAX_SETTINGS = 1000
REGISTER = re.compile(r"r(\d{1,2})")
_TIMED = re.compile(r"(.*)@(\d*\.?\d+)(?:-(\d*\.?\d+))?")
_SCHEMAS: dict[str, type[Options]] = {
    name: schema
    for schema in (Build, JointCalibration, Conditions, ServoConditions, Events)
    for name in schema.model_fields
}
_FOR_ONE_JOINT = {
    *SERVO_PARAMETERS,
    *JointCalibration.model_fields,
    *ServoConditions.model_fields,
    *Events.model_fields,
} - {"shove"}
_FOR_ARMS = {"calibration", "leader", "wheels", "table_height", *JointCalibration.model_fields}
# Parameters that are built into the simulation, and so cannot change while it runs.
BUILT_IN = {MASS, "payload", "floor_friction", "stiffness", "armature", "delay", "acceleration_limit", "zero_offset"}
BUILT_IN |= {*IMU_PARAMETERS, *WALKER_PARAMETERS}
FIXED = {*Build.model_fields, *JointCalibration.model_fields, *BUILT_IN}


class Setting(NamedTuple):
    """One `NAME=VALUE` of a URL.

    Attributes:
        target: A joint's name, or a body's for `mass`. None is the whole robot.
        start: In seconds of the robot's time. None is before it is switched on.
        end: The same.
    """

    name: str
    value: Any
    target: str | None = None
    start: float | None = None
    end: float = math.inf


def parse_url(url: str) -> tuple[Robot, list[Setting]]:
    """The robot that a sim:// URL names, and its settings. Raises InputError."""
    name, _, query = url.partition(":")[2].removeprefix("//").partition("?")
    robot = load_robot(unquote(name).rstrip("/"))
    return robot, parse_settings(robot, [unquote(query_part) for query_part in query.split("&")])


def parse_settings(robot: Robot, texts: Iterable[str]) -> list[Setting]:
    """Settings from texts such as `gripper.blocked=1@5`, with scenarios spelt out. Raises InputError."""
    settings: list[Setting] = []
    for text in filter(None, map(str.strip, texts)):
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals or not value:
            raise InputError(f"the simulation setting {text!r} has no value.\nWrite it as NAME=VALUE.")
        if key.casefold() == "scenario":
            settings += parse_settings(robot, scenario_settings(value, robot))
        else:
            settings.append(_parse(robot, key, value))
        if len(settings) > MAX_SETTINGS:
            raise InputError(f"there are over {MAX_SETTINGS} simulation settings.\nGive fewer.")
    return settings


def _parse(robot: Robot, key: str, text: str) -> Setting:
    target, _, name = key.rpartition(".")
    name = name.casefold().replace("-", "_")
    if name in ("imu", "imu_upside_down", "feet", "shove") and robot.kind != "legged":
        raise InputError(f"the {robot.title} has no IMU or feet, and cannot be shoved.\nLeave out {name}.")
    if name in _FOR_ARMS and robot.kind != "arm":
        raise InputError(f"{name} is a setting for arms, not for the {robot.title}.\nLeave it out.")
    timed = _TIMED.fullmatch(text)
    setting = Setting(name, _value(name, timed[1] if timed else text), _target(robot, name, target) if target else None)
    lacking = (name in IMU_PARAMETERS and not robot.imu_site) or (name in WALKER_PARAMETERS and robot.kind != "legged")
    if lacking and setting.value:
        raise InputError(f"{name} has no effect on the {robot.title}.\nLeave it out.")
    if not timed:
        return setting
    start, end = float(timed[2]), float(timed[3] or math.inf)
    if name in FIXED:
        raise InputError(f"{name} is fixed when the robot is built.\nLeave out the @ and its time.")
    if timed[3] and (name in Events.model_fields or REGISTER.fullmatch(name)):
        raise InputError(f"{name} happens once, so it has no end.\nWrite {key}={timed[1]}@{timed[2]}.")
    if end <= start:
        raise InputError(f"{key}={text} ends before it starts.\nWrite the times as @START-END, in seconds.")
    return setting._replace(start=start, end=end)


def _value(name: str, text: str) -> Any:
    if name in _SCHEMAS:
        try:
            return getattr(_SCHEMAS[name].model_validate({name: text}), name)
        except ValidationError as error:
            raise InputError(f"{name} cannot be {text!r}.\n{plain_message(error.errors()[0]['msg'])}.") from None
    if name not in PARAMETERS and not REGISTER.fullmatch(name):
        known = sorted({*_SCHEMAS, *PARAMETERS, "scenario"})
        guess = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, known, n=1))
        raise InputError(f"unknown simulation setting {name!r}.{guess}\nUse one of {', '.join(known)}.")
    try:
        return float(text) if name in PARAMETERS else int(text, 0)
    except ValueError:
        raise InputError(f"{name} cannot be {text!r}.\nGive a number, with no unit.") from None


def _target(robot: Robot, name: str, target: str) -> str:
    if name == MASS:
        return target
    if name not in _FOR_ONE_JOINT and not REGISTER.fullmatch(name):
        raise InputError(f"{name} belongs to the whole robot, not to {target}.\nWrite it as {name}=VALUE.")
    return robot.joint_names[joint_index(robot, target)]


def joint_index(robot: Robot, name_or_id: str) -> int:
    """A joint's place in the description, from its name or its servo's ID. Raises InputError."""
    ids = [str(servo_id) for servo_id in robot.ids]
    index = ids.index(name_or_id) if name_or_id in ids else robot.find_joint(name_or_id)
    if index is None:
        names = ", ".join(robot.joint_names)
        raise InputError(f"the {robot.title} has no joint {name_or_id!r}.\nUse a servo's ID or one of {names}.")
    return index
