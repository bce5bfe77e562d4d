"""One concrete robot in one concrete world: what a simulation is built from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.logs.log import PendulumLoad
from robot_bridge.profile.parameters import MASS, PARAMETERS, SERVO_PARAMETERS, WORLD_PARAMETERS
from robot_bridge.profile.variants import typical_values, usual_variant
from robot_bridge.robot.description import Robot
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.types import Array

Operation = Literal["replace", "scale", "add"]
EVERY_LINK = "*"


@dataclass(frozen=True, eq=False)
class RobotParams:
    """Every parameter of one simulated robot. `profile.parameters` lists their names and units.

    Attributes:
        robot: Its design.
        variant: Its servo type, such as `sts3215-12v`.
        servos: For each servo parameter, one value a joint. They hold at `settings` and `reference_voltage`, and the
            servo law rescales them for other gains and supplies.
        settings: Each servo's gains and limits.
        reference_voltage: In V.
        world: Each world parameter's value.
        link_mass: Factors on the model's masses, by body name or for `EVERY_LINK`.
        bench_load: What a pendulum bench swings.
    """

    robot: Robot
    variant: str
    servos: Mapping[str, Array]
    settings: tuple[ServoSettings, ...]
    reference_voltage: float
    world: Mapping[str, float]
    link_mass: Mapping[str, float] = field(default_factory=dict)
    bench_load: PendulumLoad | None = None

    def value(self, parameter: str, target: str | None = None) -> float:
        """One parameter; for a servo parameter with no target, the mean over joints."""
        if parameter in SERVO_PARAMETERS:
            return float(np.mean(self.servos[parameter][self.joints(target)]))
        return self.link_mass.get(target or EVERY_LINK, 1.0) if parameter == MASS else self.world[parameter]

    def changed(
        self, parameter: str, value: float | Array, operation: Operation = "replace", target: str | None = None
    ) -> Self:
        """A copy with one parameter changed, on the joint or body `target` or else on all of them."""
        _require_known(parameter)
        if parameter in SERVO_PARAMETERS:
            values, joints = self.servos[parameter].copy(), self.joints(target)
            values[joints] = _applied(parameter, values[joints], value, operation)
            return replace(self, servos={**self.servos, parameter: values})
        result = float(_applied(parameter, self.value(parameter, target), value, operation))
        if parameter == MASS:
            return replace(self, link_mass={**self.link_mass, target or EVERY_LINK: result})
        return replace(self, world={**self.world, parameter: result})

    def varied(self, changes: Sequence[tuple[str, Operation, str | None]], values: Array) -> list[Self]:
        """A copy for each row of `values`, shape (copies, changes), as if by `changed` but many times faster."""
        servos = {name: np.tile(own, (len(values), 1)) for name, own in self.servos.items()}
        world: dict[str, Array] = {}
        masses: dict[str, Array] = {}
        for (parameter, operation, target), column in zip(changes, values.T, strict=True):
            _require_known(parameter)
            if parameter in SERVO_PARAMETERS:
                chosen = servos[parameter][:, self.joints(target)]
                chosen[:] = _applied(parameter, chosen, column[:, None], operation)
            else:
                group, name = (masses, target or EVERY_LINK) if parameter == MASS else (world, parameter)
                group[name] = _applied(parameter, group.get(name, self.value(parameter, target)), column, operation)
        return [
            replace(
                self,
                servos={name: rows[copy] for name, rows in servos.items()},
                world={**self.world, **{name: float(rows[copy]) for name, rows in world.items()}},
                link_mass={**self.link_mass, **{name: float(rows[copy]) for name, rows in masses.items()}},
            )
            for copy in range(len(values))
        ]

    def joints(self, target: str | None) -> slice:
        """Which of a servo parameter's values belong to the joint `target`: all of them if it is None."""
        if target is None:
            return slice(None)
        index = self.robot.find_joint(target)
        if index is None:
            names = ", ".join(self.robot.joint_names)
            raise InputError(f"the {self.robot.title} has no joint {target!r}.\nUse one of {names}.")
        return slice(index, index + 1)


def _require_known(parameter: str) -> None:
    if parameter not in PARAMETERS:
        raise InputError(f"unknown parameter {parameter!r}.\nUse one of {', '.join(PARAMETERS)}.")


def _applied(parameter: str, old: float | Array, value: float | Array, operation: Operation) -> Array:
    """A value that users state must be in bounds; one that a draw scales or shifts stops at them."""
    lowest, highest = PARAMETERS[parameter].bounds
    given = np.asarray(value, float)
    wrong = given[~np.isfinite(given) | ((operation == "replace") & ((given < lowest) | (given > highest)))]
    if wrong.size:
        advice = f"Give a value from {lowest:g} to {highest:g} {PARAMETERS[parameter].unit}".strip()
        raise InputError(f"{parameter} cannot be {wrong[0]:g}.\n{advice}.")
    return np.clip(operated(old, given, operation), lowest, highest)


def operated(old: float | Array, value: float | Array, operation: Operation) -> Array:
    """`old` replaced by `value`, scaled by it or shifted by it."""
    return np.asarray({"replace": value, "scale": old * value, "add": old + value}[operation])


def default_world(voltage: float) -> dict[str, float]:
    """A world without noise, pushes or a payload, on a supply of `voltage` V."""
    return dict.fromkeys(WORLD_PARAMETERS, 0.0) | {"voltage": voltage, "floor_friction": 0.6, "loop_latency": 0.004}


def typical_params(robot: Robot, variant: str | None = None, voltage: float | None = None) -> RobotParams:
    """A robot whose servos are all typical of `variant`, on `voltage` V. Both default to what is usual for it."""
    voltage = voltage or robot.supply_voltage
    variant = variant or usual_variant(robot.variant, voltage)
    joints = [typical_values(variant, settings, voltage) for settings in robot.settings]
    servos = {name: np.array([joint[name] for joint in joints]) for name in SERVO_PARAMETERS}
    return RobotParams(robot, variant, servos, robot.settings, voltage, default_world(voltage))


def random_params(typical: RobotParams, seed: int) -> RobotParams:
    """Another robot of the same design: its batch of servos differs from `typical`, and each servo from its batch."""
    rng = np.random.default_rng(seed)
    joints = len(typical.robot.joints)

    def factor(batch: float, servo: float) -> Array:
        return np.exp(rng.uniform(-batch, batch) + rng.uniform(-servo, servo, joints))

    strength = factor(0.2, 0.08)
    params = typical.changed("stiffness", strength, "scale").changed("torque_limit", strength, "scale")
    params = params.changed("damping", strength * factor(0.1, 0.05), "scale")
    for parameter, batch, servo in (
        ("friction", 0.4, 0.3),
        ("armature", 0.2, 0.05),
        ("load_friction", 0.4, 0.2),
        ("drive_friction", 0.4, 0.2),
        ("backlash", 0.3, 0.3),
    ):
        params = params.changed(parameter, factor(batch, servo), "scale")
    params = params.changed("delay", rng.uniform(0, 0.006), "add")
    params = params.changed("zero_offset", rng.uniform(-0.015, 0.015, joints), "add")
    return params.changed("stall_torque", factor(0.08, 0.03), "scale")
