"""Recognises a robot in somebody else's compiled model, and works out that model's frame."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.frames.alignment import Alignment, AlignmentError, align
from robot_bridge.frames.frame import UNTURNED, Frame
from robot_bridge.frames.skeleton import BASE, LIGHTEST_LINK, Skeleton, skeleton_of
from robot_bridge.robot.compiled_model import compiled_model
from robot_bridge.robot.description import BUILT_IN, Robot, load_robot
from robot_bridge.robot.mjcf import compile_spec, read_spec
from robot_bridge.types import Array, StrPath

PLAY_SUFFIX = "_backlash"  # Ends the name of a passive joint that stands for a servo's play.
SHORTEST_CHAIN = 3  # Fewer joints have too little geometry to be recognised by it alone.
NO_ANGLE = np.radians(0.15)  # Models round their figures, so less than these is no difference.
NO_DISTANCE = 0.0005  # m


@dataclass(frozen=True)
class ModelMatch:
    """Where a robot is in a model. The lists have the robot's joint order.

    Attributes:
        frame: The model's directions, zeros and coordinates. For a legged robot the coordinates are its trunk's.
        joints: The model's id of each joint.
        bodies: The model's id of each body of our own model that a servo turns, and of a trunk, by our name.
        mass_ratio: The mass of all that the servos turn, over that in our own model.
    """

    frame: Frame
    joints: list[int]
    bodies: dict[str, int]
    mass_ratio: float
    _own_model: mujoco.MjModel
    _ours: Skeleton
    _theirs: Skeleton
    _alignment: Alignment
    _their_links: list[int]  # The body that each joint turns, and last the base's.

    def site(self, name: str) -> tuple[int, Array, Array]:
        """Where our own model's site `name` is in this model: the body's id, and a position and quaternion in it."""
        site = self._own_model.site(name)
        local, turn = np.eye(4), np.zeros(9)
        mujoco.mju_quat2Mat(turn, site.quat)
        local[:3, :3], local[:3, 3] = turn.reshape(3, 3), site.pos
        link = self._ours.carriers[site.bodyid[0]]
        body = self._their_links[link]
        in_their_world = self._alignment.poses[link] @ self._ours.body_poses[site.bodyid[0]] @ local
        pose = np.linalg.inv(self._theirs.body_poses[body]) @ in_their_world
        return body, pose[:3, 3].round(6), _quaternion(pose)


def match_model(model: mujoco.MjModel, robot: Robot) -> ModelMatch:
    """Find `robot` in `model` by its kinematics. Raises InputError for other geometry, or a zero that nothing shows."""
    own_model = compiled_model(robot.mjcf)
    own_joints, joints = joint_ids(own_model, robot), joint_ids(model, robot)
    floating = robot.kind == "legged"
    ours, theirs = skeleton_of(own_model, own_joints, floating), skeleton_of(model, joints, floating)
    try:
        alignment = align(ours, theirs)
    except AlignmentError as error:
        raise InputError(
            f"the model does not match the {robot.title}: its joint {model.joint(joints[error.joint]).name} {error}. "
            f"So its angles cannot be turned into ours.\nUse a model of the {robot.title}. If your robot is built "
            "like this model, make it a robot of its own: robot-bridge describe MODEL.xml"
        ) from None
    own_links, links = own_model.jnt_bodyid[own_joints], model.jnt_bodyid[joints]
    roots = ours.children(BASE)
    own_base, base = own_model.body_parentid[own_links[roots[0]]], int(model.body_parentid[links[roots[0]]])
    bodies = {own_model.body(own).name: int(link) for own, link in zip(own_links, links, strict=True)}
    if floating:
        bodies[own_model.body(own_base).name] = base
    return ModelMatch(
        _frame(alignment, robot, theirs),
        joints,
        bodies,
        float(model.body_subtreemass[links[roots]].sum() / own_model.body_subtreemass[own_links[roots]].sum()),
        own_model,
        ours,
        theirs,
        alignment,
        [*links.tolist(), base],
    )


def read_kinematics(path: StrPath) -> mujoco.MjModel:
    """The MJCF or URDF at `path`, compiled without its meshes and textures, which need not be there."""
    spec = read_spec(path)
    remove_meshes(spec)
    # A link that had its mass from a mesh has lost it, and MuJoCo refuses a moving body with none.
    spec.compiler.boundmass = spec.compiler.boundinertia = LIGHTEST_LINK / 10
    return compile_spec(spec)


def remove_meshes(spec: mujoco.MjSpec) -> None:
    """Take out all that needs another file, and the contact pairs and geoms' sensors, which might refer to it."""
    shapes = [geom for geom in spec.geoms if geom.meshname or geom.hfieldname]
    of_shapes = {mujoco.mjtObj.mjOBJ_GEOM, mujoco.mjtObj.mjOBJ_MESH}
    sensors = [sensor for sensor in spec.sensors if {sensor.objtype, sensor.reftype} & of_shapes]
    for element in (*spec.pairs, *sensors, *shapes, *spec.meshes, *spec.hfields, *spec.skins, *spec.textures):
        spec.delete(element)
    for material in spec.materials:
        material.textures = [""] * len(material.textures)


def robot_of(model: mujoco.MjModel) -> Robot | None:
    """The built-in robot that `model` shows. Of two with the same geometry, it is the one that is nearer in mass."""
    candidates = []
    for robot in map(load_robot, BUILT_IN):
        with suppress(InputError):
            candidates.append((-len(robot.joints), abs(match_model(model, robot).mass_ratio - 1), robot.name))
    return load_robot(min(candidates)[-1]) if candidates else None


def joint_ids(model: mujoco.MjModel, robot: Robot) -> list[int]:
    """The model's id of each of the robot's joints. Names say only which joint is which, never where its zero is.

    It tries the robot's names and aliases, then those behind a prefix such as `arm/`, and then the order of the hinges.
    """
    hinges = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE).tolist()
    names = {joint: model.joint(joint).name for joint in hinges if not model.joint(joint).name.endswith(PLAY_SUFFIX)}
    by_prefix: dict[str, dict[int, int]] = defaultdict(dict)
    for joint, name in names.items():
        for start in (0, *(separator.end() for separator in re.finditer(r"[/_:.-]", name))):
            if (index := robot.find_joint(name[start:])) is not None:
                by_prefix[name[:start]][index] = joint
    complete = {prefix: found for prefix, found in by_prefix.items() if len(found) == len(robot.joints)}
    named = [complete[""]] if "" in complete else list(complete.values())
    choices = [[found[index] for index in range(len(found))] for found in named] or _chains(model, robot, list(names))
    if len(choices) > 1:
        first = ", ".join(names[choice[0]] for choice in choices)
        raise InputError(
            f"the model has {len(choices)} robots that could be the {robot.title}, which start at {first}.\n"
            "Give the file that holds one of them."
        )
    if not choices:
        missing = [name for index, name in enumerate(robot.joint_names) if index not in by_prefix[""]]
        raise InputError(
            f"the model has no joint named {', '.join(missing)}; it has {', '.join(names.values()) or 'no hinges'}.\n"
            f"Use a model of the {robot.title}, or rename its joints."
        )
    return choices[0]


def _chains(model: mujoco.MjModel, robot: Robot, hinges: list[int]) -> list[list[int]]:
    """The mechanisms that have as many hinges as an arm. A legged robot's limbs are too alike to go by order."""
    if robot.kind == "legged" or len(robot.joints) < SHORTEST_CHAIN:
        return []
    own_model = compiled_model(robot.mjcf)
    own_order = [robot.find_joint(own_model.joint(joint).name) for joint in range(own_model.njnt)]
    order = [index for index in own_order if index is not None]
    mechanisms = defaultdict(list)
    for joint in hinges:
        mechanisms[model.body_rootid[model.jnt_bodyid[joint]]].append(joint)
    if len(order) != len(robot.joints):
        return []
    sized = [joints for joints in mechanisms.values() if len(joints) == len(order)]
    return [[joints[order.index(index)] for index in range(len(order))] for joints in sized]


def _frame(alignment: Alignment, robot: Robot, theirs: Skeleton) -> Frame:
    directions, zeros = {}, {}
    for index, joint in enumerate(robot.joints):
        direction, zero, limits = alignment.directions[index], alignment.zeros[index], theirs.ranges[index]
        if limits is not None:  # Of zeros that are whole turns apart, take the one that puts their range on ours.
            zero += 2 * np.pi * round((np.mean(joint.range) - direction * limits.mean() - zero) / (2 * np.pi))
        if direction < 0:
            directions[joint.name] = direction
        if abs(zero) > NO_ANGLE:
            zeros[joint.name] = round(zero, 6)
    base = np.linalg.inv(alignment.poses[BASE])
    position = np.where(np.abs(base[:3, 3]) > NO_DISTANCE, base[:3, 3].round(6), 0.0)
    quaternion = _quaternion(base)
    turned = 2 * np.linalg.norm(quaternion[1:]) > NO_ANGLE
    return Frame(
        directions=directions,
        zeros=zeros,
        base_position=position.tolist(),
        base_quaternion=quaternion.tolist() if turned else UNTURNED,
    )


def _quaternion(pose: Array) -> Array:
    quaternion = np.zeros(4)
    mujoco.mju_mat2Quat(quaternion, pose[:3, :3].flatten())
    return np.asarray((quaternion if quaternion[0] >= 0 else -quaternion).round(6) + 0.0)
