"""A world is a named set of changes to a robot and its surroundings, such as weaker motors and a heavier body."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.profile.parameters import SERVO_PARAMETERS
from robot_bridge.profile.robot_params import Operation, RobotParams, operated
from robot_bridge.robot.settings import ServoSettings

REGISTERS = tuple(ServoSettings.model_fields)
WORLD_STREAM = 1  # Keeps a world's draws apart from the others that a run makes from its seed.

Settings = tuple[ServoSettings, ...]
"""The registers of each joint's servo."""


class Scale(NamedTuple):
    """A factor on the robot's own value of a parameter. With `high`, it is drawn from `low` to `high`."""

    low: float
    high: float | None = None


class Shift(NamedTuple):
    """An amount to add to the robot's own value, in SI units. With `high`, it is drawn from `low` to `high`."""

    low: float
    high: float | None = None


class Change(NamedTuple):
    """One change to one parameter.

    Attributes:
        parameter: A parameter of a profile, or a servo's register.
        target: The joint or link that is changed, or None for all.
        operation: Whether the value replaces the robot's own, scales it or is added to it.
        low, high: The value, in SI units. Where they differ it is drawn uniformly: for each joint, if it is a servo's.
    """

    parameter: str
    target: str | None
    operation: Operation
    low: float
    high: float


@dataclass(frozen=True)
class World:
    """Changes that are made together, in order. A `built_in` world skips those that do not apply to a robot."""

    name: str
    changes: tuple[Change, ...] = ()
    built_in: bool = False

    def applied(self, params: RobotParams, settings: Settings, seed: int) -> tuple[RobotParams, Settings]:
        """The robot in this world, and the registers that a policy which asks for `settings` gets there."""
        rng = np.random.default_rng([seed, WORLD_STREAM])
        for change in self.changes:
            for_each_joint = change.parameter in SERVO_PARAMETERS and change.target is None and change.low < change.high
            value = rng.uniform(change.low, change.high, len(settings) if for_each_joint else None)
            if change.parameter in REGISTERS:
                settings = _with_register(params, settings, change, float(value))
                continue
            params = params.changed(change.parameter, value, change.operation, change.target)
            if change.parameter == "acceleration_limit":
                settings = _with_measured_acceleration(params, settings, change.target)
        return params, settings


UNCHANGED = World("unchanged")


def register_error(register: str, value: float) -> InputError:
    """The error for a value that a servo's register cannot hold."""
    field = ServoSettings.model_json_schema()["properties"][register]
    meaning = f" ({field['description']})" if "description" in field else ""
    advice = f"Give a whole number from {field['minimum']} to {field['maximum']}{meaning}."
    return InputError(f"the register {register} cannot be {value:g}.\n{advice}")


def _with_register(params: RobotParams, settings: Settings, change: Change, value: float) -> Settings:
    changed = list(settings)
    for joint in _joints(params, change.target):
        registers = settings[joint].model_dump()
        new = float(operated(registers[change.parameter], value, change.operation).round())
        try:
            changed[joint] = ServoSettings.model_validate(registers | {change.parameter: new})
        except ValueError:
            raise register_error(change.parameter, new) from None
    return tuple(changed)


def _with_measured_acceleration(params: RobotParams, settings: Settings, target: str | None) -> Settings:
    """A robot's own acceleration limit counts only at the register value that it was measured with."""
    changed = list(settings)
    for joint in _joints(params, target):
        changed[joint] = settings[joint].model_copy(update={"acceleration": params.settings[joint].acceleration})
    return tuple(changed)


def _joints(params: RobotParams, target: str | None) -> range:
    return range(len(params.settings))[params.joints(target)]
