"""Each simulated robot's masses and floor, written into a batch."""

from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco.batch import Batch

from robot_bridge.errors import InputError
from robot_bridge.logs.log import PendulumLoad
from robot_bridge.motion.kinematics import GRAVITY
from robot_bridge.physics.scene import NO_MASS, PAYLOAD
from robot_bridge.profile.parameters import CENTRE_OF_MASS
from robot_bridge.profile.robot_params import EVERY_LINK, RobotParams
from robot_bridge.robot.mjcf import FLOOR
from robot_bridge.types import Array


def world_values(params: Sequence[RobotParams], names: Sequence[str]) -> Array:
    """Some world parameters of each robot, shape (robots, names)."""
    return np.array([[own.world[name] for name in names] for own in params])


def find_trunk(model: mujoco.MjModel, joint: int) -> int:
    """The ID of the heaviest body that is one piece with the root of this joint's tree. A root is often massless."""
    root = model.body_rootid[model.jnt_bodyid[joint]]
    one_piece = (model.body_rootid == root) & (model.body_weldid == model.body_weldid[root])
    return int(np.argmax(np.where(one_piece, model.body_mass, -1)))


def apply_bodies(batch: Batch, joints: Array, robots: Array, params: Sequence[RobotParams]) -> None:
    """Write `params` into the simulations `robots`. Call `set_const` afterwards.

    `joints` are the model's IDs of the robot's joints. Bodies outside their trees are objects, and keep their mass.
    Each call starts from the batch's model, so that calls do not compound.
    """
    model = batch.model
    mass, inertia = batch.expand("body_mass"), batch.expand("body_inertia")
    is_link = np.isin(model.body_rootid, model.body_rootid[model.jnt_bodyid[joints]])
    payload = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, PAYLOAD)
    for index, own in zip(robots, params, strict=True):
        mass[index], inertia[index] = model.body_mass, model.body_inertia
        if own.robot.kind == "bench":
            weight, centre = model.jnt_bodyid[joints[-1]], batch.expand("body_ipos")[index]
            centre[weight] = model.body_ipos[weight]
            if own.bench_load:
                mass[index, weight], distance, inertia[index, weight] = weight_for(own.bench_load)
                centre[weight] = 0, 0, -distance
        factors = _mass_factors(model, own, is_link)
        mass[index] *= factors
        inertia[index] *= factors[:, None]
        if payload >= 0:
            mass[index, payload] = max(own.world["payload"], NO_MASS)
        elif own.world["payload"]:
            raise InputError("the model has no place for a payload.\nLeave it out, or give the robot a payload_site.")
    if params[0].robot.kind == "legged":
        trunk, shifts = find_trunk(model, joints[0]), world_values(params, CENTRE_OF_MASS)
        if shifts.any() or batch.expanded("body_ipos") is not None:
            batch.expand("body_ipos")[robots, trunk] = model.body_ipos[trunk] + shifts
    floor = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_GEOM, FLOOR)
    if floor >= 0:
        batch.expand("geom_friction")[robots, floor, 0] = [own.world["floor_friction"] for own in params]


def _mass_factors(model: mujoco.MjModel, params: RobotParams, is_link: Array) -> Array:
    factors = np.where(is_link, params.link_mass.get(EVERY_LINK, 1.0), 1.0)
    for name in params.link_mass.keys() - {EVERY_LINK}:
        body = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, name)
        if body < 0:
            raise InputError(f"the model has no body {name!r}.\nUse one of {', '.join(params.robot.links)}.")
        factors[body] *= params.link_mass[name]
    return factors


def weight_for(load: PendulumLoad) -> tuple[float, float, float]:
    """Mass, distance from the shaft and own inertia of a weight that has this load's torque and inertia."""
    moment = max(load.gravity_torque / GRAVITY, NO_MASS)
    distance = min(0.9 * load.inertia / moment, 0.15)
    return moment / distance, distance, load.inertia - moment * distance
