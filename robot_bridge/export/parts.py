"""Finding a robot's servos, links and floor in somebody else's compiled model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import mujoco
import numpy as np

from robot_bridge.frames.match import PLAY_SUFFIX, ModelMatch, joint_ids
from robot_bridge.physics.mjcf_actuators import actuator_index
from robot_bridge.robot.description import Robot
from robot_bridge.robot.mjcf import FLOOR
from robot_bridge.types import Array

GROUND_TYPES = int(mujoco.mjtGeom.mjGEOM_PLANE), int(mujoco.mjtGeom.mjGEOM_HFIELD)


class Servo(NamedTuple):
    """Where a model keeps one servo.

    Attributes:
        name: The robot's name for it, which the model may not share.
        joint: Its joint's id.
        dof: Its place in `qvel`.
        actuator: Its actuator's id.
        backlash: The id of the joint that models its play, or -1.
    """

    name: str
    joint: int
    dof: int
    actuator: int
    backlash: int


def find_servos(model: mujoco.MjModel, robot: Robot | None) -> list[Servo]:
    """The robot's joints in order, or else every joint that has an actuator."""
    names = [model.joint(index).name for index in range(model.njnt)]
    if robot is None:
        on_joints = np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT).tolist()
        driven = zip(model.actuator_trnid[on_joints, 0].tolist(), on_joints, strict=True)
        found = [(names[joint] or f"joint {joint}", joint, actuator) for joint, actuator in driven]
    else:
        joints = zip(robot.joint_names, joint_ids(model, robot), strict=True)
        found = [(name, joint, actuator_index(model, names[joint])) for name, joint in joints]
    return [
        Servo(name, joint, int(model.jnt_dofadr[joint]), actuator, _id(model, "JOINT", names[joint] + PLAY_SUFFIX))
        for name, joint, actuator in found
    ]


def servo_values(fields: Any, servo: Servo) -> Mapping[str, Any]:
    """The core parameters as a model holds them. `fields` is a model, or has its arrays for many draws."""
    index = servo.actuator
    own = np.where(fields.actuator_forcelimited[..., index], fields.actuator_forcerange[..., index, 1], np.inf)
    joint = np.where(fields.jnt_actfrclimited[..., servo.joint], fields.jnt_actfrcrange[..., servo.joint, 1], np.inf)
    reflected = fields.actuator_gear[..., index, 0] ** 2  # An actuator adds damping and armature of its own.
    damping = fields.dof_damping[..., servo.dof] + reflected * fields.actuator_damping[..., index]
    return {
        "stiffness": -fields.actuator_biasprm[..., index, 1][()],
        "damping": (damping - fields.actuator_biasprm[..., index, 2])[()],
        "friction": fields.dof_frictionloss[..., servo.dof][()],
        "armature": (fields.dof_armature[..., servo.dof] + reflected * fields.actuator_armature[..., index])[()],
        "delay": fields.actuator_delay[..., index][()],
        "torque_limit": np.minimum(own, joint)[()],
    }


class Links(NamedTuple):
    """Where a model has the robot's links.

    Attributes:
        bodies: The body's id for each link that can move, by the robot's name for it.
        payload_link: The link that carries a payload, if one does.
        payload_place: Where the payload sits in that body's frame, in m.
        carrier_mass: That body's own mass, in kg.
    """

    bodies: dict[str, int]
    payload_link: str | None
    payload_place: Array
    carrier_mass: float


def find_links(model: mujoco.MjModel, robot: Robot, match: ModelMatch) -> Links:
    """The robot's links in `model`. One under another name is still the one that its joint turns."""
    bodies = {name: _id(model, "BODY", name) for name in robot.links} | match.bodies
    moving = {name: body for name, body in bodies.items() if body > 0 and model.body_weldid[body]}
    if robot.payload_site:
        carrier, place, _ = match.site(robot.payload_site)
        for name, body in moving.items():
            if body == carrier:
                return Links(moving, name, place, float(model.body_mass[body]))
    return Links(moving, None, np.zeros(3), 0.0)


def ground_geoms(model: mujoco.MjModel) -> Array:
    """The ids of the planes, the height fields and the geom named floor."""
    named = np.arange(model.ngeom) == _id(model, "GEOM", FLOOR)
    return np.flatnonzero(named | np.isin(model.geom_type, GROUND_TYPES))


def partners(model: mujoco.MjModel, geom: int) -> Array:
    """The geoms that MuJoCo's filters let this one collide with, leaving out explicit pairs."""
    bodies, body = model.geom_bodyid, model.geom_bodyid[geom]
    welds = model.body_weldid[bodies]
    parents = model.body_weldid[model.body_parentid[welds]]
    allowed = (model.geom_contype & model.geom_conaffinity[geom]) | (model.geom_conaffinity & model.geom_contype[geom])
    related = ((parents == welds[geom]) | (parents[geom] == welds)) & (welds > 0) & (welds[geom] > 0)
    if model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_FILTERPARENT:
        related[:] = False
    excluded = np.isin((np.minimum(bodies, body) << 16) + np.maximum(bodies, body), model.exclude_signature)
    paired = np.r_[model.pair_geom1[model.pair_geom2 == geom], model.pair_geom2[model.pair_geom1 == geom]]
    return np.setdiff1d(np.flatnonzero((allowed > 0) & (welds != welds[geom]) & ~related & ~excluded), paired)


def floor_contacts(model: mujoco.MjModel) -> tuple[Array, Array]:
    """The geoms and the explicit pairs that have a say in friction against the ground.

    A contact takes its friction from the geom with the higher priority, or from the rougher of two equals.
    """
    ground, geoms = ground_geoms(model), set()
    for floor in ground:
        others = partners(model, floor)
        geoms |= set(others[model.geom_priority[others] >= model.geom_priority[floor]])
        if (model.geom_priority[others] <= model.geom_priority[floor]).any():
            geoms.add(floor)
    pairs = np.flatnonzero(np.isin(model.pair_geom1, ground) | np.isin(model.pair_geom2, ground))
    return np.array(sorted(geoms), int), pairs


def _id(model: mujoco.MjModel, kind: str, name: str) -> int:
    return int(mujoco.mj_name2id(model, getattr(mujoco.mjtObj, f"mjOBJ_{kind}"), name))
