"""A biped's pose for walking, and how its legs move its feet from there."""

from functools import lru_cache
from typing import NamedTuple

import mujoco
import numpy as np

from robot_bridge.robot.compiled_model import compiled_model
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

RISE = 0.09  # Of the trunk's height at home. A weak knee cannot carry a deep crouch on one leg.
ROUNDS = 8
X, Y, Z, PITCH, YAW = range(5)  # A foot's freedoms. It rolls with its leg.
ROWS = [0, 1, 2, 4, 5]  # Where they are among a Jacobian's three of position and three of rotation.


class StandingPose(NamedTuple):
    """Standing a little taller than at home, with the centre of mass over the middle of the soles.

    Attributes:
        legs: The indices of the joints between the trunk and the feet.
        pose: Every joint's angle, in rad.
        feet: x and y of each foot from the centre of mass, in m.
        moves: Shape (feet, 5, legs): the radians that move a foot by one unit of X, Y, Z, PITCH or YAW.
        height: Of the centre of mass above the feet, in m.
    """

    legs: list[int]
    pose: Array
    feet: Array
    moves: Array
    height: float


@lru_cache(maxsize=16)
def stance_of(robot: Robot) -> StandingPose:
    """The robot's stance, found from its model."""
    model = compiled_model(robot.mjcf)
    ids = {robot.find_joint(model.joint(index).name): index for index in range(model.njnt)}
    joints = [ids[joint] for joint in range(len(robot.joints))]
    data, feet = mujoco.MjData(model), [model.geom(name).id for name in robot.foot_geoms]
    angles, dofs, trunk = (
        model.jnt_qposadr[joints],
        model.jnt_dofadr[joints],
        model.body_rootid[model.jnt_bodyid[joints[0]]],
    )

    def place(pose: Array) -> tuple[Array, Array]:
        data.qpos[angles] = pose
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        jacobians = np.zeros((len(feet), 6, model.nv))
        for jacobian, foot in zip(jacobians, feet, strict=True):
            mujoco.mj_jacGeom(model, data, jacobian[:3], jacobian[3:], foot)
        return data.geom_xpos[feet].copy(), jacobians[:, ROWS][..., dofs]

    pose = np.array(robot.home)
    wanted, jacobians = place(pose)
    legs = np.flatnonzero(jacobians.any(axis=(0, 1))).tolist()
    wanted[:, Z] -= RISE * (data.xpos[trunk, Z] - wanted[:, Z])
    for _ in range(ROUNDS):
        places, jacobians = place(pose)
        moves = np.linalg.pinv(jacobians[..., legs]).swapaxes(1, 2)
        wanted[:, X] = data.subtree_com[trunk, X]
        pose[legs] += np.einsum("fd,fdj->j", wanted - places, moves[:, :PITCH])
    from_centre = places - data.subtree_com[trunk]
    return StandingPose(legs, pose, from_centre[:, :Z], moves, -float(from_centre[:, Z].mean()))
