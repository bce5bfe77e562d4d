"""Worlds: named changes to a robot and its surroundings, such as `torque_limit=1.86,mass=1.1`."""

import difflib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.profile.parameters import PARAMETERS, SERVO_PARAMETERS, WORLD_PARAMETERS
from robot_bridge.profile.robot_params import Operation, RobotParams, operated
from robot_bridge.robot.settings import ServoSettings

REGISTERS = tuple(ServoSettings.model_fields)
ALIASES = {"kp": "stiffness", "latency": "loop_latency", "mass_scale": "mass", "supply_voltage": "voltage"}
OPERATIONS: dict[str, Operation] = {"x": "scale", "×": "scale", "*": "scale", "+": "add"}
NAMED = {
    "weak-motors": "torque_limit=x0.6",
    "uneven-motors": "torque_limit=x0.45..0.75",
    "worn": "friction=x2,backlash=+0.02",
    "flat-battery": "voltage=x0.85",
    "laggy": "loop_latency=+20ms",
    "heavy": "mass=x1.2",
    "loaded": "payload=+0.2",
    "slippery": "floor_friction=0.3",
    "noisy": "position_noise=0.01,speed_noise=0.5,gyro_noise=0.1,accelerometer_noise=0.5,action_noise=0.01",
    "pushed": "push=0.3",
    "lerobot-acceleration": "acceleration=254",
    "factory-acceleration": "acceleration=50",
}

Settings = tuple[ServoSettings, ...]


class Change(NamedTuple):
    """Where `low` and `high` differ, the value is drawn uniformly: for each joint, if it is a servo's."""

    parameter: str
    target: str | None
    operation: Operation
    low: float
    high: float


@dataclass(frozen=True)
class World:
    name: str
    changes: tuple[Change, ...] = ()
    built_in: bool = False

    def applied(self, unit: RobotParams, settings: Settings, seed: int) -> tuple[RobotParams, Settings]:
        """The unit in this world, and the registers that a policy which asks for `settings` gets there."""
        rng = np.random.default_rng([seed, 1])
        for change in self.changes:
            for_each_joint = change.parameter in SERVO_PARAMETERS and change.target is None and change.low < change.high
            value = rng.uniform(change.low, change.high, len(settings) if for_each_joint else None)
            if change.parameter in REGISTERS:
                settings = _with_register(unit, settings, change, float(value))
                continue
            unit = unit.changed(change.parameter, value, change.operation, change.target)
            if change.parameter == "acceleration_limit":
                # A unit's own limit counts only at the register value that it was measured with.
                for joint in _joints(unit, change.target):
                    own = settings[joint].model_copy(update={"acceleration": unit.settings[joint].acceleration})
                    settings = (*settings[:joint], own, *settings[joint + 1 :])
        return unit, settings


def parse_world(text: str) -> World:
    """A built-in world's name, or `[NAME:]parameter=value,parameter=value`."""
    text = text.strip()
    if "=" not in text:
        if (name := text.casefold().replace("_", "-")) not in NAMED:
            raise InputError(f"unknown world {text!r}.\nUse one of {', '.join(NAMED)}, or such as torque_limit=1.86.")
        return World(name, parse_world(NAMED[name]).changes, built_in=True)
    name, _, changes = text.rpartition(":")
    if several := re.search(r"[^,]+,\s*[x×*+-]?[\d.][^,=]*(?=,|$)", changes):
        raise InputError(
            f"{several[0].strip()} gives one parameter two values.\n"
            "Write a decimal point, like 6.5, or use --sweep for a world with each value."
        )
    return World(name.strip() or changes, tuple(_parse_change(part) for part in changes.split(",") if part.strip()))


def parse_sweep(text: str) -> list[World]:
    """`parameter=value,value,...`: one world for each value."""
    parameter, _, listed = text.partition("=")
    values = [value.strip() for value in listed.split(",") if value.strip()]
    if not values or "=" in listed:
        raise InputError(f"cannot read the sweep {text!r}.\nWrite one parameter a sweep, like torque_limit=3.23,1.86.")
    names = [f"{parameter.strip()}={value}" for value in values]
    worlds = [World(name, (_parse_change(name),)) for name in names]
    if worlds[0].changes[0].parameter not in REGISTERS or not values[0].isdecimal():
        refuse_decimal_commas(listed.strip())
    return worlds


def refuse_decimal_commas(listed: str) -> None:
    """Whole numbers are a list if three or more are in order, or two look like one: 1,2 and 8,16 and 30,20 do."""
    if "." in listed.replace("..", ""):
        return
    steps = np.diff([float(number) for number in re.findall(r"\d+", listed)])
    in_order = len(steps) > 1 and (all(steps > 0) or all(steps < 0))
    for sign, whole, rest in re.findall(r"([xX×*+]?)(\d+),(?=(\d+)(?:$|,|\.\.))", listed):
        first, second = float(whole), float(rest)
        a_list = in_order or min(first, second) >= 10 or (first > 0 and second in (first + 1, 2 * first))
        if sign or re.match(r"0\d", rest) or not a_list:
            raise InputError(
                f"{sign}{whole},{rest} could be one number with a decimal comma.\n"
                f"Write it with a decimal point, {sign}{whole}.{rest}, or two values as {sign}{whole}.0,{sign}{rest}.0."
            )


def plain_name(parameter: str) -> str:
    """A parameter's own name, from any letter case, hyphens or an alias."""
    name = parameter.strip().casefold().replace("-", "_")
    return ALIASES.get(name, name)


def _parse_change(text: str) -> Change:
    """`[joint.]parameter=[x|+]value[..value]`."""
    key, _, value = (part.strip() for part in text.partition("="))
    target, _, parameter = key.rpartition(".")
    parameter = plain_name(parameter)
    if parameter not in (known := [*PARAMETERS, *REGISTERS]):
        advice = difflib.get_close_matches(parameter, known, cutoff=0.7) or known
        raise InputError(f"unknown parameter {parameter!r}.\nUse one of {', '.join(advice)}.")
    if target and parameter in WORLD_PARAMETERS:
        raise InputError(f"{parameter} belongs to the whole robot.\nLeave out {target!r}.")
    operation = OPERATIONS.get(value[:1].casefold(), "replace")
    written = [end.strip() for end in value[operation != "replace" :].split("..", 1)]
    try:
        ends = [_number(end) for end in written]
    except ValueError:
        raise InputError(f"cannot read {text!r}.\nWrite a value like 1.86, x0.5, +20ms or 1.4..1.9.") from None
    if operation == "scale" and min(ends) < 0:
        raise InputError(f"{text} scales by a negative factor.\nUse a factor of 0 or more.")
    if parameter in REGISTERS and operation != "scale" and (fractions := [end for end in ends if end % 1]):
        raise _register_error(parameter, fractions[0])
    seconds = 1.0
    if any(end.endswith("ms") for end in written):
        if operation == "scale" or parameter in REGISTERS or PARAMETERS[parameter].unit != "s":
            raise InputError(f"{'a factor' if operation == 'scale' else parameter} is not a time.\nLeave out the ms.")
        if any(not end.endswith("ms") and 0 < abs(_number(end)) <= PARAMETERS[parameter].highest for end in written):
            raise InputError(f"one end of {text} could be seconds or ms.\nWrite both in one unit, like 10ms..30ms.")
        seconds = 0.001
    return Change(parameter, target or None, operation, min(ends) * seconds, max(ends) * seconds)


def _number(text: str) -> float:
    number = float(text.strip().removesuffix("ms"))
    if not math.isfinite(number):
        raise ValueError
    return number


def _joints(unit: RobotParams, target: str | None) -> Sequence[int]:
    return range(len(unit.settings))[unit.joints(target)]


def _with_register(unit: RobotParams, settings: Settings, change: Change, value: float) -> Settings:
    changed = list(settings)
    for joint in _joints(unit, change.target):
        registers = settings[joint].model_dump()
        new = float(operated(registers[change.parameter], value, change.operation).round())
        try:
            changed[joint] = ServoSettings.model_validate(registers | {change.parameter: new})
        except ValueError:
            raise _register_error(change.parameter, new) from None
    return tuple(changed)


def _register_error(register: str, value: float) -> InputError:
    field = ServoSettings.model_json_schema()["properties"][register]
    meaning = f" ({field['description']})" if "description" in field else ""
    advice = f"Give a whole number from {field['minimum']} to {field['maximum']}{meaning}."
    return InputError(f"the register {register} cannot be {value:g}.\n{advice}")
