"""A two-sided robot's observations and actions, as they would be in a mirror that swaps its left and right."""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from robot_bridge.policy.contract import Contract, Term
from robot_bridge.robot.compiled_model import compiled_model
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

VECTOR, AXIS = (1.0, -1.0, 1.0), (-1.0, 1.0, -1.0)  # What the mirror does to a direction, and to an axis of rotation.
FIXED_SIGNS = {"gyro": AXIS, "gravity": VECTOR, "phase": (-1.0, -1.0)}  # The other foot is half a cycle later.
COMMAND_SIGNS = {"vx": 1.0, "vy": -1.0, "wz": -1.0}
PLACE_TOLERANCE, AXIS_TOLERANCE, HOME_TOLERANCE = 0.005, 0.01, 0.05  # m, a share, rad


class Swap(NamedTuple):
    """The mirror image of an array is `values[..., columns] * signs`."""

    columns: Array
    signs: Array


class Mirror(NamedTuple):
    """The `Swap` of an observation, of an action, and of a task's privileged values."""

    observation: Swap
    action: Swap
    privileged: Swap


def mirror_of(contract: Contract, robot: Robot, privileged_signs: Sequence[float]) -> Mirror | None:
    """The mirror of a walking contract, or None if the robot's two sides differ."""
    joints = _joint_swap(robot)
    if joints is None:
        return None
    columns: list[int] = []
    signs: list[float] = []
    for term in contract.observations:
        swap = _term_swap(term, robot, joints)
        for _ in range(term.history):
            columns += (len(signs) + swap.columns).tolist()
            signs += swap.signs.tolist()
    action = _among(contract.action.joints or robot.joint_names, robot, joints)
    return Mirror(Swap(np.array(columns), np.array(signs)), action, _in_place(privileged_signs))


def _joint_swap(robot: Robot) -> Swap | None:
    """Each joint's partner is the one whose axis is the image of its own, with all joints at zero."""
    model = compiled_model(robot.mjcf)
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    ids = {robot.find_joint(model.joint(index).name): index for index in range(model.njnt)}
    own = [ids[joint] for joint in range(len(robot.joints))]
    anchors, axes = data.xanchor[own], data.xaxis[own]
    alignment = (axes * AXIS) @ axes.T
    distance = np.linalg.norm(np.cross((anchors * VECTOR)[:, None] - anchors, axes), axis=-1)
    matches = (np.abs(alignment) > 1 - AXIS_TOLERANCE) & (distance < PLACE_TOLERANCE)
    if not matches.any(axis=1).all():
        return None
    # The hips of two legs share one axis, and each is then the other's partner.
    partners = (matches * (2 - np.eye(len(own)))).argmax(axis=1)
    signs = np.sign(alignment[np.arange(len(own)), partners])
    return Swap(partners, signs) if np.allclose(robot.home[partners] * signs, robot.home, atol=HOME_TOLERANCE) else None


def _term_swap(term: Term, robot: Robot, joints: Swap) -> Swap:
    if term.kind in FIXED_SIGNS:
        return _in_place(FIXED_SIGNS[term.kind])
    if set(term.names) & COMMAND_SIGNS.keys():
        return _in_place([COMMAND_SIGNS[name] for name in term.names])
    return _among(term.names or term.joints or robot.joint_names, robot, joints)


def _among(names: Sequence[object], robot: Robot, joints: Swap) -> Swap:
    chosen = [robot.joint_names.index(str(name)) for name in names]
    return Swap(np.array([chosen.index(partner) for partner in joints.columns[chosen]]), joints.signs[chosen])


def _in_place(signs: Sequence[float]) -> Swap:
    return Swap(np.arange(len(signs)), np.array(signs))
