"""Draws from a ranges file, applied to a plain MjModel: for MuJoCo loops and Gymnasium environments."""

from collections.abc import Mapping
from dataclasses import dataclass

import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.export.jaws import stated_shares
from robot_bridge.export.parts import find_links, find_servos, floor_contacts, servo_values
from robot_bridge.frames.match import match_model
from robot_bridge.physics.bodies import find_trunk
from robot_bridge.physics.ground import sloped_gravity
from robot_bridge.physics.mjcf_actuators import StatedServos
from robot_bridge.physics.scene import NO_MASS, PAYLOAD
from robot_bridge.profile.parameters import CENTRE_OF_MASS, MASS, PARAMETERS, SERVO_PARAMETERS, SLOPES
from robot_bridge.profile.profile import SERVO_MODELS, Form, Profile
from robot_bridge.profile.ranges import Ranges, all_ranges, load_ranges, voltage_as_strength
from robot_bridge.profile.robot_params import operated
from robot_bridge.profile.sampling import Range, sample
from robot_bridge.profile.variants import torque_share
from robot_bridge.robot.description import load_robot
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.types import Array, StrPath

CHANGED_FIELDS = (
    *("actuator_gainprm", "actuator_biasprm", "actuator_forcerange", "actuator_delay", "jnt_actfrcrange", "jnt_range"),
    *("dof_damping", "dof_frictionloss", "dof_armature", "qpos0", "actuator_forcelimited", "jnt_actfrclimited"),
    *("dof_dampingpoly", "actuator_damping", "actuator_dampingpoly", "actuator_armature"),
    *("body_mass", "body_inertia", "body_ipos", "geom_friction", "pair_friction"),
)
CONVERT_MODEL = "Train on a converted copy: robot-bridge export PROFILE --to mjcf --model MODEL.xml"


@dataclass(frozen=True)
class Draw:
    """What one draw gave. Noise, pushes, the IMU, jitter, bumps and `extra_delay` are left for the environment's step.

    Attributes:
        joints: Each servo parameter, in the robot's joint order and SI units.
        world: Each parameter of the whole robot or its surroundings, in SI units.
        extra_delay: For each joint, the delay that the model's actuator cannot give, in s.
    """

    joints: dict[str, Array]
    world: dict[str, float]
    extra_delay: Array


class Randomiser:
    """Writes draws into a model. It remembers the model as it is now, so that no draw builds on another.

    Args:
        model: A model of the ranges' robot, with our joint zeros and directions, as `export` gives it.
        ranges: A ranges.json, its content, or a profile.
        form: Which fit's ranges to use. By default `mjcf` if the actuators have a delay line, and else `portable`.
        duty_caps: Each joint's cap, out of 1000, to which the `law` form's torque limits are cut. By default the
            profile's, or else the robot's.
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
        match = match_model(model, self.robot)
        self.frame, self.servos = match.frame, find_servos(model, self.robot)
        self._stated = StatedServos(model, [model.joint(servo.joint).name for servo in self.servos])
        self.form = form or (form_of(model) if len(document.forms) != 1 else next(iter(document.forms)))
        if self.form not in document.forms:
            raise InputError(
                f"the ranges have none for {SERVO_MODELS[self.form]}.\nSet `form` to {' or '.join(document.forms)}."
            )
        if duty_caps is None:
            own = dict(zip(self.robot.joint_names, self.robot.settings, strict=True))
            duty_caps = duty_caps_of(ranges.settings if isinstance(ranges, Profile) else own)
        caps = duty_caps if self.form == "law" else {}  # The simpler forms are fitted under the cap.
        self._shares = np.array([torque_share(caps.get(name, 1000)) for name in self.robot.joint_names])
        if self.form != "law":
            grips = stated_shares(model, self.robot)
            self._shares = np.array([grips.get(name, 1.0) for name in self.robot.joint_names])
        self._links = find_links(model, self.robot, match)
        self._floor = floor_contacts(model)
        self._nominal = {name: getattr(model, name).copy() for name in CHANGED_FIELDS}
        self._gravity = model.opt.gravity.copy()
        self._scratch = mujoco.MjData(model)
        self._kept: Array | None = None
        stated = list(voltage_as_strength(document.for_training(self.form), document.supply_voltage))
        if any(servo.backlash >= 0 for servo in self.servos) and all(one.parameter != "backlash" for one in stated):
            # Only the law measures play, and a model with joints for it has play whatever its form.
            law = document.for_training("law") if "law" in document.forms else ()
            stated += [entry for entry in law if entry.parameter == "backlash"]
        self.ranges = [entry for entry in stated if self._has_target(entry)]
        self.unmatched = [entry for entry in stated if not self._has_target(entry)]

    def apply(self, rng: int | np.random.Generator | None = None) -> Draw:
        """Write a new draw into the model. Call it at each reset.

        Ranges that are drawn once an environment keep their first value.
        """
        if not self.frame.has_our_joints:
            raise InputError(f"the model's angles are not the robot's: {self.frame.summary()}.\n{CONVERT_MODEL}")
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
        joints["torque_limit"] = self._stated.torque_limit.copy()  # Finite, even where the model has none.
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
        self._set_walker(world)
        delayed = any(entry.parameter == "delay" for entry in self.ranges)
        latency = world.get("loop_latency", 0.0)
        delays = joints["delay"] + latency if delayed else np.maximum(joints["delay"], latency)
        self._set_servos(joints | {"delay": delays})
        mujoco.mj_setConst(self.model, self._scratch)
        return Draw(joints, world, delays - self.model.actuator_delay[[servo.actuator for servo in self.servos]])

    def restore(self) -> None:
        """Put the model back as it was."""
        self._copy_nominal()
        mujoco.mj_setConst(self.model, self._scratch)

    def _copy_nominal(self) -> None:
        for name, values in self._nominal.items():
            getattr(self.model, name)[:] = values
        self.model.opt.gravity = self._gravity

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

    def _set_walker(self, world: Mapping[str, float]) -> None:
        if self.robot.kind == "legged":
            trunk = find_trunk(self.model, self.servos[0].joint)
            self.model.body_ipos[trunk] += [world.get(name, 0.0) for name in CENTRE_OF_MASS]
            self.model.opt.gravity = sloped_gravity(self._gravity, np.array([world.get(name, 0.0) for name in SLOPES]))

    def _set_friction(self, entry: Range, value: float) -> float:
        model = self.model
        geoms, pairs = ([model.geom(entry.target).id], []) if entry.target else self._floor
        model.geom_friction[geoms, 0] = operated(model.geom_friction[geoms, 0], value, entry.operation)
        model.pair_friction[pairs, :2] = operated(model.pair_friction[pairs, :2], value, entry.operation)
        return float(value)

    def _set_servos(self, values: Mapping[str, Array]) -> None:
        model, actuators = self.model, self._stated.actuators
        self._stated.take_over()
        if any(entry.parameter == "damping" for entry in self.ranges):
            model.dof_dampingpoly[self._stated.joints.dofs] = model.actuator_dampingpoly[actuators] = 0
        one_row = {name: column[None] for name, column in values.items()}
        self._stated.write(one_row, lambda name: getattr(model, name)[None], np.array([0]))
        room = np.maximum(model.actuator_history[actuators, 0] - 1, 0) * model.opt.timestep
        model.actuator_delay[actuators] = np.minimum(values["delay"], room)
        model.qpos0[model.jnt_qposadr[self._stated.joints.ids]] += values.get("zero_offset", 0.0)
        for servo, play in zip(self.servos, values.get("backlash", ()), strict=False):
            if servo.backlash >= 0 and play:
                model.jnt_range[servo.backlash] = -play / 2, play / 2


def duty_caps_of(settings: Mapping[str, ServoSettings]) -> dict[str, int]:
    """Each joint's duty cap, out of 1000."""
    return {joint: one.duty_cap for joint, one in settings.items()}


def form_of(model: mujoco.MjModel) -> Form:
    """The form that suits the model's actuators."""
    return "mjcf" if model.actuator_history[:, 0].any() else "portable"
