"""Draws from a ranges file, applied to a plain MjModel: for MuJoCo loops and Gymnasium environments."""

from collections.abc import Mapping
from dataclasses import dataclass

import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.export.parts import Servo, find_links, find_servos, floor_contacts, servo_values
from robot_bridge.physics.scene import NO_MASS, PAYLOAD
from robot_bridge.profile.parameters import MASS, PARAMETERS, SERVO_PARAMETERS
from robot_bridge.profile.profile import Form, Profile
from robot_bridge.profile.ranges import Ranges, all_ranges, load_ranges
from robot_bridge.profile.robot_params import operated
from robot_bridge.profile.sampling import Range, sample
from robot_bridge.profile.variants import torque_share
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.types import Array, StrPath

CHANGED_FIELDS = (
    *("actuator_gainprm", "actuator_biasprm", "actuator_forcerange", "actuator_delay", "jnt_actfrcrange", "jnt_range"),
    *("dof_damping", "dof_frictionloss", "dof_armature", "qpos0"),
    *("dof_dampingpoly", "actuator_damping", "actuator_dampingpoly", "actuator_armature"),
    *("body_mass", "body_inertia", "body_ipos", "geom_friction", "pair_friction"),
)


@dataclass(frozen=True)
class Draw:
    """What one draw gave. Noise, pushes and `extra_delay` are left for the environment's step to apply."""

    joints: dict[str, Array]  # Each servo parameter, in the robot's joint order.
    world: dict[str, float]
    extra_delay: Array  # Seconds for each joint that the model's actuator cannot hold its control back by.


class Randomiser:
    """Remembers the model as it is now, so that each draw starts from there and none compounds.

    The form is `mjcf` if the model's actuators have a delay line, and else `portable`.
    The law's torque limit is at full duty, so it is cut to `duty_caps`: by default the profile's, or else the robot's.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        ranges: StrPath | Ranges | Profile,
        form: Form | None = None,
        *,
        duty_caps: Mapping[str, int] | None = None,
    ) -> None:
        document = all_ranges(ranges) if isinstance(ranges, Profile) else load_ranges(ranges)
        self.model, self.robot = model, load_robot(document.robot)
        self.servos = find_servos(model, self.robot)
        self.form = form or (form_of(model) if len(document.forms) != 1 else next(iter(document.forms)))
        if self.form not in document.forms:
            raise InputError(f"the ranges have no {self.form} form.\nChoose one of {', '.join(document.forms)}.")
        if duty_caps is None:
            own = dict(zip(self.robot.joint_names, self.robot.settings, strict=True))
            duty_caps = duty_caps_of(ranges.settings if isinstance(ranges, Profile) else own)
        caps = duty_caps if self.form == "law" else {}  # The simpler forms are fitted under the cap.
        self._shares = np.array([torque_share(caps.get(name, 1000)) for name in self.robot.joint_names])
        self._links = find_links(model, self.robot)
        self._floor = floor_contacts(model)
        self._nominal = {name: getattr(model, name).copy() for name in CHANGED_FIELDS}
        self._scratch = mujoco.MjData(model)
        self._kept: Array | None = None
        stated = list(document.forms[self.form])
        if any(servo.backlash >= 0 for servo in self.servos) and all(one.parameter != "backlash" for one in stated):
            # Only the law measures play, and a model with joints for it has play whatever its form.
            stated += [entry for entry in document.forms.get("law", ()) if entry.parameter == "backlash"]
        self.ranges = [entry for entry in stated if self._has_target(entry)]
        self.unmatched = [entry for entry in stated if not self._has_target(entry)]

    def apply(self, rng: int | np.random.Generator | None = None) -> Draw:
        """Call at each reset. Ranges that are drawn once an environment keep their first value."""
        if self.unmatched:
            names = ", ".join(f"{entry.parameter} of {entry.target or 'the world'}" for entry in self.unmatched)
            raise InputError(f"the model has nothing that takes {names}.\nCorrect or remove those ranges.")
        (values,) = sample(self.ranges, 1, np.random.default_rng(rng))
        self._kept = values if self._kept is None else self._kept
        return self.apply_values(np.where([entry.resample == "episode" for entry in self.ranges], values, self._kept))

    def apply_values(self, values: Array) -> Draw:
        """Apply one row of `sample(self.ranges, ...)`."""
        self._copy_nominal()
        held = [servo_values(self.model, servo) for servo in self.servos]
        joints = {name: np.array([one[name] for one in held]) for name in held[0]}
        world: dict[str, float] = {}
        for entry, value in zip(self.ranges, values, strict=True):
            if entry.parameter in SERVO_PARAMETERS:
                column = joints.setdefault(entry.parameter, np.zeros(len(held)))
                index = self.robot.find_joint(entry.target) if entry.target else slice(None)
                column[index] = operated(column[index], value, entry.operation)
                if (entry.parameter, entry.operation) == ("torque_limit", "replace"):
                    column[index] *= self._shares[index]
            elif entry.parameter == MASS:
                self._scale_mass(self._bodies(entry), operated(1.0, value, entry.operation))
            elif entry.parameter == "floor_friction":
                world[entry.parameter] = self._set_friction(entry, value)
            else:
                world[entry.parameter] = float(operated(world.get(entry.parameter, 0.0), value, entry.operation))
        if "payload" in world:
            self._set_payload(world["payload"])
        delayed = any(entry.parameter == "delay" for entry in self.ranges)
        latency = world.get("loop_latency", 0.0)
        delays = joints["delay"] + latency if delayed else np.maximum(joints["delay"], latency)
        for index, servo in enumerate(self.servos):
            self._set_servo(servo, {name: column[index] for name, column in joints.items()} | {"delay": delays[index]})
        mujoco.mj_setConst(self.model, self._scratch)
        return Draw(joints, world, delays - self.model.actuator_delay[[servo.actuator for servo in self.servos]])

    def restore(self) -> None:
        self._copy_nominal()
        mujoco.mj_setConst(self.model, self._scratch)

    def _copy_nominal(self) -> None:
        for name, values in self._nominal.items():
            getattr(self.model, name)[:] = values

    def _has_target(self, entry: Range) -> bool:
        if entry.parameter not in PARAMETERS or entry.target is None:
            return entry.parameter in PARAMETERS
        if entry.parameter in SERVO_PARAMETERS:
            return self.robot.find_joint(entry.target) is not None
        if entry.parameter == MASS:
            return bool(self._bodies(entry))
        return mujoco.mj_name2id(self.model, mujoco.mjtObj.mjOBJ_GEOM, entry.target) >= 0

    def _bodies(self, entry: Range) -> list[int]:
        if entry.target is None:
            return list(self._links.bodies.values())
        if entry.target in self._links.bodies:
            return [self._links.bodies[entry.target]]
        return [body for body in [mujoco.mj_name2id(self.model, mujoco.mjtObj.mjOBJ_BODY, entry.target)] if body >= 0]

    def _scale_mass(self, bodies: list[int], factor: float | Array) -> None:
        self.model.body_mass[bodies] *= factor
        self.model.body_inertia[bodies] *= factor

    def _set_payload(self, payload: float) -> None:
        model, links = self.model, self._links
        if (own := mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, PAYLOAD)) >= 0:
            self._scale_mass([own], max(payload, NO_MASS) / model.body_mass[own])
        elif links.payload_link:
            body = links.bodies[links.payload_link]
            total = model.body_mass[body] + payload
            model.body_ipos[body] += payload / total * (links.payload_place - model.body_ipos[body])
            self._scale_mass([body], total / model.body_mass[body])

    def _set_friction(self, entry: Range, value: float) -> float:
        model = self.model
        geoms, pairs = ([model.geom(entry.target).id], []) if entry.target else self._floor
        model.geom_friction[geoms, 0] = operated(model.geom_friction[geoms, 0], value, entry.operation)
        model.pair_friction[pairs, :2] = operated(model.pair_friction[pairs, :2], value, entry.operation)
        return float(value)

    def _set_servo(self, servo: Servo, values: dict[str, float]) -> None:
        model, index = self.model, servo.actuator
        if model.actuator_gaintype[index] == mujoco.mjtGain.mjGAIN_FIXED:
            model.actuator_gainprm[index, 0] += values["stiffness"] + model.actuator_biasprm[index, 1]
        model.actuator_biasprm[index, 1] = -values["stiffness"]
        if any(entry.parameter == "damping" for entry in self.ranges):
            model.dof_damping[servo.dof], model.actuator_biasprm[index, 2] = values["damping"], 0
            model.dof_dampingpoly[servo.dof] = model.actuator_dampingpoly[index] = model.actuator_damping[index] = 0
        model.dof_frictionloss[servo.dof] = values["friction"]
        model.dof_armature[servo.dof], model.actuator_armature[index] = values["armature"], 0
        if np.isfinite(limit := values["torque_limit"]):
            model.actuator_forcerange[index] = -limit, limit
            if model.jnt_actfrclimited[servo.joint]:
                model.jnt_actfrcrange[servo.joint] = -limit, limit
        room = max(model.actuator_history[index, 0] - 1, 0) * model.opt.timestep
        model.actuator_delay[index] = min(values["delay"], room)
        model.qpos0[model.jnt_qposadr[servo.joint]] += values.get("zero_offset", 0.0)
        if servo.backlash >= 0 and values.get("backlash"):
            model.jnt_range[servo.backlash] = -values["backlash"] / 2, values["backlash"] / 2


def duty_caps_of(settings: Mapping[str, ServoSettings]) -> dict[str, int]:
    return {joint: one.duty_cap for joint, one in settings.items()}


def form_of(model: mujoco.MjModel) -> Form:
    return "mjcf" if model.actuator_history[:, 0].any() else "portable"
