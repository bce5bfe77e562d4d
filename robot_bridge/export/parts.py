"""Finding a robot's servos, links and floor in somebody else's compiled model, by name."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.physics.replay import actuator_index
from robot_bridge.physics.scene import FLOOR, compile_spec, scene_spec
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

GROUND_TYPES = int(mujoco.mjtGeom.mjGEOM_PLANE), int(mujoco.mjtGeom.mjGEOM_HFIELD)


class Servo(NamedTuple):
    name: str  # The robot's name for it, which the model may not share.
    joint: int
    dof: int
    actuator: int
    backlash: int  # The joint that models its play, or -1.


def find_servos(model: mujoco.MjModel, robot: Robot | None) -> list[Servo]:
    """The robot's joints in order, or else every joint that has an actuator."""
    names = [model.joint(index).name for index in range(model.njnt)]
    if robot is None:
        on_joints = np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT).tolist()
        driven = zip(model.actuator_trnid[on_joints, 0].tolist(), on_joints, strict=True)
        pairs = [(names[joint] or f"joint {joint}", joint, actuator) for joint, actuator in driven]
    else:
        found = {robot.find_joint(name): index for index, name in enumerate(names)}
        if missing := [name for index, name in enumerate(robot.joint_names) if index not in found]:
            raise InputError(
                f"the model has no joint named {', '.join(missing)}; its joints are {', '.join(names) or 'none'}.\n"
                f"Use a model of the {robot.title}, or rename its joints."
            )
        pairs = [(name, found[i], actuator_index(model, names[found[i]])) for i, name in enumerate(robot.joint_names)]
    return [
        Servo(name, joint, int(model.jnt_dofadr[joint]), actuator, _id(model, "JOINT", f"{names[joint]}_backlash"))
        for name, joint, actuator in pairs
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
    bodies: dict[str, int]  # From the robot's name for each link that can move.
    payload_link: str | None
    payload_place: Array  # In that link's frame.
    carrier_mass: float  # That link's own.


def find_links(model: mujoco.MjModel | None, robot: Robot) -> Links:
    """A link under another name is still the one that its joint turns. Without a model, our own is meant."""
    ours = compile_spec(scene_spec(robot))
    model = model or ours
    bodies = {name: _id(model, "BODY", name) for name in robot.links}
    for own, theirs in zip(find_servos(ours, robot), find_servos(model, robot), strict=True):
        bodies[ours.body(ours.jnt_bodyid[own.joint]).name] = int(model.jnt_bodyid[theirs.joint])
    moving = {name: body for name, body in bodies.items() if body > 0 and model.body_weldid[body]}
    site = ours.site(robot.payload_site) if robot.payload_site else None
    if site is None or (carrier := ours.body(site.bodyid[0]).name) not in moving:
        return Links(moving, None, np.zeros(3), 0.0)
    return Links(moving, carrier, site.pos.copy(), float(model.body_mass[moving[carrier]]))


def ground_geoms(model: mujoco.MjModel) -> Array:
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
