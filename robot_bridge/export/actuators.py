"""A profile's MJCF forms, written into a model's joints and actuators."""

import math
from collections.abc import Mapping, Sequence

import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.physics.bodies import weight_for
from robot_bridge.physics.scene import NO_MASS, PAYLOAD, Scene, find_joints, make_friction_stick, scene_spec
from robot_bridge.profile.parameters import CORE_PARAMETERS
from robot_bridge.profile.profile import MjcfForm, Profile
from robot_bridge.profile.ranges import Ranges, training_ranges, voltage_as_strength
from robot_bridge.profile.sampling import apply_draws


def write_servos(
    spec: mujoco.MjSpec,
    profile: Profile,
    form: MjcfForm = "mjcf",
    latency: float = 0.0,
    joints: Sequence[mujoco.MjsJoint] = (),
    ranges: Ranges | None = None,
) -> None:
    """Overwrite each joint's servo values in `spec`.

    Args:
        spec: A model of the profile's robot.
        profile: Where the values come from.
        form: Which of its fits to write.
        latency: What the `mjcf` form adds to each actuator's delay, in s. The other form has no delay.
        joints: The spec's joints in the robot's order, if they do not have the robot's names.
        ranges: Those that training will draw from. Their centres are written in place of the profile's values.
    """
    robot = profile.description()
    estimates = profile.estimates(form)
    entries = ranges.for_training(form) if ranges else training_ranges(profile, form)
    entries = voltage_as_strength(entries, profile.supply_voltage)
    params = profile.params()
    for parameter in CORE_PARAMETERS:
        params = params.changed(parameter, np.array([estimates[name][parameter].value for name in robot.joint_names]))
    centre, highest = apply_draws(
        params, entries, np.array([(one.centre, one.high) for one in entries]).reshape(-1, 2).T
    )
    for name, joint in zip(robot.joint_names, joints or find_joints(spec, robot), strict=True):
        if joint.springdamper.all():
            raise InputError(
                f"springdamper on {joint.name} would override the measured damping.\n"
                "Remove it, and state any real spring as the joint's stiffness."
            )
        values = {parameter: centre.value(parameter, name) for parameter in CORE_PARAMETERS}
        kv = values["damping"] * profile.forms[form].kv_share.get(name, 0.0)
        joint.damping = np.r_[values["damping"] - kv, np.zeros(len(joint.damping) - 1)]
        joint.frictionloss = values["friction"]
        joint.armature = values["armature"]
        make_friction_stick(joint, spec.option.timestep)
        actuator = actuator_of(spec, joint.name)
        _write_actuator(actuator, values, kv)
        actuator.delay = values["delay"] + latency if form == "mjcf" else 0.0
        room = highest.value("delay", name) + highest.value("loop_latency")  # For any draw from the ranges.
        longest = max(room, actuator.delay) if form == "mjcf" else 0.0
        actuator.nsample = math.ceil(longest / spec.option.timestep) + 1 if longest else 0
        actuator.interp = 1 if longest else 0


def actuator_of(spec: mujoco.MjSpec, joint: str) -> mujoco.MjsActuator:
    """The one actuator that drives the joint of this name."""
    found = [a for a in spec.actuators if a.trntype == mujoco.mjtTrn.mjTRN_JOINT and a.target == joint]
    if len(found) != 1:
        raise InputError(f"the model has {len(found)} actuators on {joint}.\nGive each joint one position actuator.")
    return found[0]


def _write_actuator(actuator: mujoco.MjsActuator, values: Mapping[str, float], kv: float) -> None:
    inherited = actuator.inheritrange
    actuator.dyntype = mujoco.mjtDyn.mjDYN_NONE
    actuator.set_to_position(kp=values["stiffness"], kv=kv)
    actuator.inheritrange = inherited
    actuator.damping, actuator.armature = np.zeros_like(actuator.damping), 0.0
    actuator.forcerange = -values["torque_limit"], values["torque_limit"]
    actuator.forcelimited = mujoco.mjtLimited.mjLIMITED_TRUE


def model_spec(
    profile: Profile, form: MjcfForm = "mjcf", scene: Scene = "ground", latency: float = 0.0
) -> mujoco.MjSpec:
    """Our own MJCF of the profile's robot, with its servos and the payload that its owner stated."""
    params = profile.params()
    spec = scene_spec(params.robot, scene)
    write_servos(spec, profile, form, latency)
    if params.bench_load:
        weight = spec.bodies[-1]
        weight.mass, distance, inertia = weight_for(params.bench_load)
        weight.ipos, weight.inertia = (0, 0, -distance), (inertia,) * 3
    if (payload := spec.body(PAYLOAD)) is not None:
        if profile.forms[form].payload > NO_MASS:
            payload.mass = profile.forms[form].payload
        else:
            spec.delete(payload)
    return spec
