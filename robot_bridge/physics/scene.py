"""A robot's MJCF, placed in a scene and made ready for the servo law."""

from pathlib import Path
from typing import Literal

import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.files import read_bytes
from robot_bridge.robot.description import Robot
from robot_bridge.types import StrPath

TIMESTEP = 0.002
FLOOR = "floor"
PAYLOAD = "payload_mass"
STAND_HEIGHT = 0.2
NO_MASS = 1e-9

Scene = Literal["ground", "stand", "free"]
"""On its table or floor; with the trunk clamped clear of the floor; or clamped, with no contacts or joint stops."""


def read_spec(path: StrPath) -> mujoco.MjSpec:
    try:
        if Path(path).suffix == ".xml" or Path(path).suffix.casefold() not in (".xml", ".mjcf"):
            return mujoco.MjSpec.from_file(str(path))
        with mujoco.MjVfs() as files:  # MjSpec picks its parser by the exact suffix.
            files[f"{path}.xml"] = read_bytes(path)
            return mujoco.MjSpec.from_file(f"{path}.xml", vfs=files)
    except ValueError as error:
        raise InputError(f"MuJoCo cannot read {path}: {str(error).strip()}\nCheck the model.") from None


def compile_spec(spec: mujoco.MjSpec) -> mujoco.MjModel:
    try:
        return spec.compile()
    except ValueError as error:
        raise InputError(f"MuJoCo cannot compile the model: {str(error).strip()}\nCheck the model.") from None


def scene_spec(robot: Robot, scene: Scene = "ground", mjcf: StrPath | None = None) -> mujoco.MjSpec:
    """The robot's own MJCF, or `mjcf`, with its actuators as written and an empty payload."""
    spec = read_spec(mjcf or robot.mjcf)
    if scene != "ground":
        for joint in [joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_FREE]:
            joint.parent.pos[2] += STAND_HEIGHT
            for key in list(spec.keys):
                spec.delete(key)
            spec.delete(joint)
    if scene == "free":
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT | mujoco.mjtDisableBit.mjDSBL_LIMIT
    site = spec.site(robot.payload_site) if robot.payload_site else None
    if site is not None and spec.body(PAYLOAD) is None:
        point_mass = {"mass": NO_MASS, "ipos": (0, 0, 0), "inertia": (1e-13,) * 3, "explicitinertial": True}
        site.parent.add_body(name=PAYLOAD, pos=site.pos, **point_mass)
    return spec


def find_joints(spec: mujoco.MjSpec, robot: Robot) -> list[mujoco.MjsJoint]:
    """The model's joint for each of the robot's, by name or alias."""
    found = {robot.find_joint(joint.name): joint for joint in spec.joints}
    if missing := [name for index, name in enumerate(robot.joint_names) if index not in found]:
        names = ", ".join(joint.name for joint in spec.joints) or "none"
        raise InputError(
            f"the model has no joint named {', '.join(missing)}; its joints are {names}.\n"
            f"Use a model of the {robot.title}, or rename its joints."
        )
    return [found[index] for index in range(len(robot.joints))]


def make_friction_stick(joint: mujoco.MjsJoint, timestep: float) -> None:
    """MuJoCo's default `frictionloss` creeps under load, while a real gearbox holds."""
    joint.solimp_friction = [0.9999, 0.9999, 0.001, 0.5, 2]
    joint.solref_friction = [2 * timestep, 1]


def hand_over_to_law(spec: mujoco.MjSpec, robot: Robot, timestep: float) -> None:
    """Switch off the model's own servos, and add a sensor for the load on each shaft."""
    spec.option.timestep = timestep
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_EULER
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
    for name, joint in zip(robot.joint_names, find_joints(spec, robot), strict=True):
        joint.damping = np.zeros_like(joint.damping)
        joint.frictionloss = 0.1  # Any value above zero makes MuJoCo keep the constraint.
        make_friction_stick(joint, timestep)
        along_axis = np.zeros(4)
        mujoco.mju_quatZ2Vec(along_axis, joint.axis)
        joint.parent.add_site(name=shaft_name(name), pos=joint.pos, quat=along_axis, group=5)
        spec.add_sensor(
            name=shaft_name(name),
            type=mujoco.mjtSensor.mjSENS_TORQUE,
            objtype=mujoco.mjtObj.mjOBJ_SITE,
            objname=shaft_name(name),
        )


def shaft_name(joint: str) -> str:
    return f"{joint}_shaft"
