"""What every model of one robot has in common, whatever its names and body frames: shafts and centres of mass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from robot_bridge.types import Array

BASE = -1  # In place of a joint's index: the link that no servo turns.
LIGHTEST_LINK = 1e-6  # kg


class Shaft(NamedTuple):
    """The line that a joint turns about: a point on it, and a unit vector along it."""

    point: Array
    axis: Array

    def offset_of(self, point: Array) -> Array:
        """The shortest vector from the line to `point`."""
        return np.asarray(point - self.point - (point - self.point) @ self.axis * self.axis)


@dataclass(frozen=True)
class Skeleton:
    """A model with its servos at zero, in world coordinates. Each list has the robot's joint order.

    Attributes:
        shafts: Each joint's line.
        parents: The joint that carries each one, or `BASE`.
        ranges: Each joint's limits in rad, or None if it has none.
        centres: The centre of mass of the link that each joint turns, and last of the base. None if it has no mass.
        body_poses: The 4 x 4 pose of each of the model's bodies, in the model's order.
        carriers: For each of the model's bodies, the nearest joint that turns it, or `BASE`.
    """

    shafts: list[Shaft]
    parents: list[int]
    ranges: list[Array | None]
    centres: list[Array | None]
    body_poses: Array
    carriers: list[int]

    def children(self, joint: int) -> list[int]:
        """The joints on the link that `joint` turns, or on the base."""
        return [child for child, parent in enumerate(self.parents) if parent == joint]


def skeleton_of(model: mujoco.MjModel, joints: Sequence[int], floating: bool) -> Skeleton:
    """The skeleton of `model`, whose servos are its `joints`. A `floating` robot's trunk is put at the origin."""
    data = mujoco.MjData(model)
    data.qpos[model.jnt_qposadr[joints]] = 0
    if floating:
        for address in model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]:
            data.qpos[address : address + 7] = 0, 0, 0, 1, 0, 0, 0
    mujoco.mj_kinematics(model, data)

    bodies = model.jnt_bodyid[joints].tolist()
    carriers = [BASE]
    for body in range(1, model.nbody):
        carriers.append(bodies.index(body) if body in bodies else carriers[model.body_parentid[body]])
    parents = [carriers[model.body_parentid[body]] for body in bodies]

    # A link's first heavy body is the link itself. Later ones are what its owner has added, such as a camera.
    heavy = np.flatnonzero(model.body_mass > LIGHTEST_LINK).tolist()
    links = [next((body for body in heavy if carriers[body] == joint), 0) for joint in range(len(joints))]
    base = model.body_parentid[bodies[parents.index(BASE)]]
    while base and base not in heavy:
        base = model.body_parentid[base]

    poses = np.tile(np.eye(4), (model.nbody, 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = data.xmat.reshape(-1, 3, 3), data.xpos
    return Skeleton(
        shafts=[Shaft(data.xanchor[joint].copy(), data.xaxis[joint].copy()) for joint in joints],
        parents=parents,
        ranges=[model.jnt_range[joint].copy() if model.jnt_limited[joint] else None for joint in joints],
        centres=[data.xipos[body].copy() if body else None for body in (*links, base)],
        body_poses=poses,
        carriers=carriers,
    )
