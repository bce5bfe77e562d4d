"""Each unit's masses and floor, written into a batch."""

from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco.batch import Batch

from robot_bridge.errors import InputError
from robot_bridge.logs.log import PendulumLoad
from robot_bridge.motion.kinematics import GRAVITY
from robot_bridge.physics.scene import FLOOR, NO_MASS, PAYLOAD
from robot_bridge.profile.robot_params import EVERY_LINK, RobotParams
from robot_bridge.types import Array


def apply_bodies(batch: Batch, units: Sequence[RobotParams]) -> None:
    """Start from the batch's model, so that repeated calls do not compound. Call `set_const` afterwards."""
    model = batch.model
    mass, inertia = batch.expand("body_mass"), batch.expand("body_inertia")
    payload = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, PAYLOAD)
    for index, unit in enumerate(units):
        mass[index], inertia[index] = model.body_mass, model.body_inertia
        if unit.bench_load:
            _hang_weight(unit.bench_load, mass[index], inertia[index], batch.expand("body_ipos")[index])
        factors = _mass_factors(model, unit)
        mass[index] *= factors
        inertia[index] *= factors[:, None]
        if payload >= 0:
            mass[index, payload] = max(unit.world["payload"], NO_MASS)
        elif unit.world["payload"]:
            raise InputError("the model has no place for a payload.\nLeave it out, or give the robot a payload_site.")
    floor = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_GEOM, FLOOR)
    if floor >= 0:
        batch.expand("geom_friction")[:, floor, 0] = [unit.world["floor_friction"] for unit in units]


def _mass_factors(model: mujoco.MjModel, unit: RobotParams) -> Array:
    factors = np.full(model.nbody, unit.link_mass.get(EVERY_LINK, 1.0))
    for name in unit.link_mass.keys() - {EVERY_LINK}:
        body = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, name)
        if body < 0:
            raise InputError(f"the model has no body {name!r}.\nUse one of {', '.join(unit.robot.links)}.")
        factors[body] *= unit.link_mass[name]
    return factors


def weight_for(load: PendulumLoad) -> tuple[float, float, float]:
    """Mass, distance from the shaft and own inertia of a weight that has this load's torque and inertia."""
    moment = max(load.gravity_torque / GRAVITY, NO_MASS)
    distance = min(0.9 * load.inertia / moment, 0.15)
    return moment / distance, distance, load.inertia - moment * distance


def _hang_weight(load: PendulumLoad, mass: Array, inertia: Array, centre: Array) -> None:
    mass[-1], distance, inertia[-1] = weight_for(load)
    centre[-1] = 0, 0, -distance
