"""The grip in an MJCF, whose position actuator has one torque limit for closing and for holding."""

import mujoco

from robot_bridge.motion.grip import grip_duty
from robot_bridge.motion.servo_batch import DUTY_PER_RADIAN
from robot_bridge.profile.profile import Form, Profile
from robot_bridge.robot.description import Robot

SHARE_NAME = "robot_bridge_grip_of_{}"  # A custom numeric, so that draws and audits know of the lower limit.


def grip_shares(profile: Profile, form: Form, grip: float | None) -> dict[str, float]:
    """For each jaw, the share of its torque limit in this `form` with which it holds, by the servo law."""
    duty, shares = float(grip_duty(profile.supply_voltage, grip)), {}
    for name in _jaws(profile.description()):
        law, error = profile.joints[name], duty / (DUTY_PER_RADIAN * profile.settings[name].p)
        torque = law["stiffness"].value * error * (1 - law["duty_droop"].value * duty)
        shares[name] = min(torque / profile.estimates(form)[name]["torque_limit"].value, 1.0)
    return shares


def limit_to_grip(joint: mujoco.MjsJoint, actuator: mujoco.MjsActuator, share: float) -> None:
    """Leave the actuator this share of its torque limit, and the jaw its top speed.

    Damping moves from the joint into the actuator, where the limit covers it. Gentle motion does not change.
    """
    limit, friction = actuator.forcerange[1], joint.frictionloss
    kept = max(share * limit - friction, 0.0) / (limit - friction) if limit > friction else 1.0
    actuator.forcerange = share * actuator.forcerange
    actuator.biasprm[2] -= (1 - kept) * joint.damping[0]
    joint.damping[0] *= kept


def stated_shares(model: mujoco.MjModel, robot: Robot) -> dict[str, float]:
    """The `grip_shares` that an exported model was written with. Other models have none."""
    kind = mujoco.mjtObj.mjOBJ_NUMERIC
    found = {name: mujoco.mj_name2id(model, kind, SHARE_NAME.format(name)) for name in _jaws(robot)}
    return {name: float(model.numeric(index).data[0]) for name, index in found.items() if index >= 0}


def _jaws(robot: Robot) -> list[str]:
    return [joint.name for joint in robot.joints if joint.gripper]
