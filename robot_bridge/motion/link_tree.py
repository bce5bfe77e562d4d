"""A robot's links, taken from its compiled model and arranged for batched kinematics.

Frame 0 is the world, with the robot's root where the model puts it. Frame j + 1 turns about its z axis with joint j.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.robot.compiled_model import compiled_model
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

if TYPE_CHECKING:
    import mujoco

BODY_BITS = 16  # MuJoCo packs an excluded pair of bodies into one integer.


class Place(NamedTuple):
    """Where something is fixed: a frame's number, and a 4 x 4 transform within that frame."""

    frame: int
    transform: Array


class Geom(NamedTuple):
    """One of the robot's collision shapes. `half_size` is that of the box around it, in m."""

    name: str
    body: str
    place: Place
    type: str
    half_size: Array


@dataclass
class LinkTree:
    """All that kinematics needs of a model.

    Attributes:
        joints: Each joint's place at angle 0, by its index in the description. Parents come first.
        masses: Each body's centre of mass, and its mass in kg.
        sites: Each site's place, by name.
        bodies: Each body's place, by name.
        geoms: The robot's own shapes that collide.
        excluded: Pairs of bodies that may overlap.
    """

    joints: dict[int, Place] = field(default_factory=dict)
    masses: list[tuple[Place, float]] = field(default_factory=list)
    sites: dict[str, Place] = field(default_factory=dict)
    bodies: dict[str, Place] = field(default_factory=dict)
    geoms: list[Geom] = field(default_factory=list)
    excluded: set[frozenset[str]] = field(default_factory=set)


def read_tree(robot: Robot) -> LinkTree:
    """The tree of the robot's MJCF. A joint with no servo stays as it is drawn. Raises InputError."""
    model = compiled_model(robot.mjcf)
    servos = _servo_joints(model, robot)
    state = _at_zero_angles(model, servos)
    tree, frames, frame_of = LinkTree(), {0: np.eye(4)}, [0] * model.nbody

    def place(body: int, position: Array, rotation: Array) -> Place:
        frame = frame_of[body]
        return Place(frame, np.linalg.inv(frames[frame]) @ _transform(position, rotation))

    for body in range(1, model.nbody):
        frame_of[body] = frame_of[model.body_parentid[body]]
        for joint in (joint for joint in servos if model.jnt_bodyid[joint] == body):
            shaft = state.xanchor[joint], _z_along(state.xaxis[joint])
            tree.joints[servos[joint]] = place(body, *shaft)
            frame_of[body] = servos[joint] + 1
            frames[frame_of[body]] = _transform(*shaft)
        tree.bodies[model.body(body).name] = place(body, state.xpos[body], state.xmat[body])
        tree.masses.append((place(body, state.xipos[body], state.ximat[body]), float(model.body_mass[body])))
    for site in range(model.nsite):
        tree.sites[model.site(site).name] = place(model.site_bodyid[site], state.site_xpos[site], state.site_xmat[site])
    for geom in _own_colliding_geoms(model, servos):
        body = model.geom_bodyid[geom]
        owner, where = model.body(body).name or "unnamed", place(body, state.geom_xpos[geom], state.geom_xmat[geom])
        half_size = model.geom_aabb[geom, 3:]
        tree.geoms.append(Geom(model.geom(geom).name or owner, owner, where, _geom_type(model, geom), half_size))
    for signature in model.exclude_signature:
        tree.excluded.add(frozenset(model.body(body).name for body in divmod(int(signature), 2**BODY_BITS)))
    return tree


def _servo_joints(model: "mujoco.MjModel", robot: Robot) -> dict[int, int]:
    """Each servo's index in the description, by the number of its hinge in the model."""
    import mujoco

    hinges = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE).tolist()
    servos = {joint: index for joint in hinges if (index := robot.find_joint(model.joint(joint).name)) is not None}
    if missing := [name for index, name in enumerate(robot.joint_names) if index not in servos.values()]:
        raise InputError(f"{robot.mjcf} has no hinge named {', '.join(missing)}.\nName it as the description does.")
    return servos


def _at_zero_angles(model: "mujoco.MjModel", servos: dict[int, int]) -> "mujoco.MjData":
    import mujoco

    state = mujoco.MjData(model)
    state.qpos[model.jnt_qposadr[list(servos)]] = 0
    mujoco.mj_kinematics(model, state)
    return state


def _own_colliding_geoms(model: "mujoco.MjModel", servos: dict[int, int]) -> list[int]:
    """Not the floor, nor a scene's objects."""
    roots = model.body_rootid[model.jnt_bodyid[list(servos)]]
    is_own = np.isin(model.body_rootid[model.geom_bodyid], roots)
    collides = (model.geom_contype != 0) | (model.geom_conaffinity != 0)
    return np.flatnonzero(is_own & collides).tolist()


def _geom_type(model: "mujoco.MjModel", geom: int) -> str:
    import mujoco

    return mujoco.mjtGeom(model.geom_type[geom]).name.removeprefix("mjGEOM_").lower()


def _z_along(axis: Array) -> Array:
    import mujoco

    quaternion, rotation = np.empty(4), np.empty(9)
    mujoco.mju_quatZ2Vec(quaternion, axis)
    mujoco.mju_quat2Mat(rotation, quaternion)
    return rotation


def _transform(position: Array, rotation: Array) -> Array:
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = rotation.reshape(3, 3), position
    return transform
