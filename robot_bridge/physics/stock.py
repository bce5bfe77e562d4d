"""Robots driven by an MJCF's own position actuators, for a model that comes without a profile."""

from collections.abc import Sequence
from dataclasses import replace

import mujoco
import numpy as np
from mujoco.batch import Batch

from robot_bridge.errors import InputError
from robot_bridge.physics.bodies import apply_bodies
from robot_bridge.physics.fleet import AT_LIMIT, Efforts
from robot_bridge.physics.replay import actuator_index
from robot_bridge.physics.scene import FLOOR, PAYLOAD, compile_spec, find_joints
from robot_bridge.profile.parameters import CORE_PARAMETERS, MASS, SERVO_PARAMETERS, WORLD_PARAMETERS
from robot_bridge.profile.robot_params import RobotParams, typical_params
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

STOCK_PARAMETERS = (
    *CORE_PARAMETERS,
    "zero_offset",
    MASS,
    *(name for name in WORLD_PARAMETERS if name not in ("voltage", "supply_resistance")),
)
"""What such a model can express."""

JOINT_FIELDS = {"friction": "dof_frictionloss", "armature": "dof_armature"}
NO_TORQUE_LIMIT = SERVO_PARAMETERS["torque_limit"].highest  # Stands in where the model has no forcerange.


class _Servos:
    """Where a compiled model keeps each of the robot's joints."""

    def __init__(self, spec: mujoco.MjSpec, robot: Robot) -> None:
        names = [joint.name for joint in find_joints(spec, robot)]
        self.model = model = compile_spec(spec)
        self.joints = np.array([model.joint(name).id for name in names])
        self.qpos, self.dofs = model.jnt_qposadr[self.joints], model.jnt_dofadr[self.joints]
        self.actuators = np.array([actuator_index(model, name) for name in names])
        self.stiffness = -model.actuator_biasprm[self.actuators, 1]
        self.kv = -model.actuator_biasprm[self.actuators, 2]
        self.damping = model.dof_damping[self.dofs] + self.kv
        for name, actuator, stiffness in zip(names, self.actuators, self.stiffness, strict=True):
            if stiffness <= 0 or model.actuator(actuator).gear.flat[0] != 1:
                raise InputError(f"{name} has no position actuator with gear 1.\nAdd one, or give --profile.")

    def force_ranges(self) -> Array:
        """Shape (joints, 2): the tighter of the actuator's limit and the joint's."""
        model, widest = self.model, np.array([-1.0, 1.0]) * NO_TORQUE_LIMIT
        own = np.where(model.actuator_forcelimited[:, None], model.actuator_forcerange, widest)[self.actuators]
        joint = np.where(model.jnt_actfrclimited[:, None], model.jnt_actfrcrange, widest)[self.joints]
        return np.clip(own, joint[:, :1], joint[:, 1:])


def stock_unit(spec: mujoco.MjSpec, robot: Robot) -> RobotParams:
    """The robot as the model states it, with no latency and no noise."""
    servos = _Servos(spec, robot)
    model, unit = servos.model, typical_params(robot)
    values = {name: getattr(model, field)[servos.dofs] for name, field in JOINT_FIELDS.items()}
    values["stiffness"], values["delay"] = servos.stiffness, model.actuator_delay[servos.actuators]
    values["damping"] = servos.damping
    values["torque_limit"] = np.abs(servos.force_ranges()).max(axis=1)
    world = {**unit.world, "loop_latency": 0.0}
    if spec.geom(FLOOR) is not None:
        world["floor_friction"] = float(model.geom(FLOOR).friction[0])
    if spec.body(PAYLOAD) is not None:
        world["payload"] = round(float(model.body(PAYLOAD).mass[0]), 6)
    return replace(unit, servos={**unit.servos, **values}, world=world)


class StockFleet:
    """Units are changed copies of `stock_unit`. Readings are exact, as they are in training."""

    def __init__(self, spec: mujoco.MjSpec, units: Sequence[RobotParams], threads: int = 1) -> None:
        self._servos = servos = _Servos(spec, units[0].robot)
        self._values = {name: np.array([unit.servos[name] for unit in units]) for name in units[0].servos}
        self.model, self.timestep = servos.model, servos.model.opt.timestep
        latency = np.array([[unit.world["loop_latency"]] for unit in units])
        self._lag = (self._values["delay"] + latency) / self.timestep
        self._due: dict[int, Array] = {}  # For a number of steps, where each one's goal lies among those sent.
        force_ranges = servos.force_ranges()
        self.model.actuator_delay[servos.actuators] = 0  # `_lag` takes it over, so that it can differ between units.
        self.model.actuator_history[servos.actuators, 1] = 0
        self.model.actuator_forcelimited[servos.actuators] = True
        self.model.jnt_actfrclimited[servos.joints] = False

        self.batch = batch = Batch(self.model, len(units), threads)
        apply_bodies(batch, units)
        for name, field in JOINT_FIELDS.items():
            batch.expand(field)[:, servos.dofs] = self._values[name]
        # The actuator and the joint keep their shares of the damping, since forcerange caps only the actuator's.
        kv = self._values["damping"] * servos.kv / np.where(servos.damping, servos.damping, 1)
        batch.expand("actuator_biasprm")[:, servos.actuators, 2] = -kv
        batch.expand("dof_damping")[:, servos.dofs] = self._joint_damping = self._values["damping"] - kv
        stiffer = self._values["stiffness"] / servos.stiffness
        batch.expand("actuator_gainprm")[:, servos.actuators, 0] *= stiffer
        batch.expand("actuator_biasprm")[:, servos.actuators, 1] *= stiffer
        stronger = self._values["torque_limit"] / np.abs(force_ranges).max(axis=1)
        batch.expand("actuator_forcerange")[:, servos.actuators] = stronger[..., None] * force_ranges
        batch.set_const()
        self._ctrl, self._qpos, self._qvel = (batch.bind(name) for name in ("ctrl", "qpos", "qvel"))
        batch.bind("sensordata")  # A derived field is filled only once it has been bound.

    @property
    def angles(self) -> Array:
        return self._qpos[:, self._servos.qpos]

    def reset(self, position: Array) -> None:
        model, batch, actuators = self.model, self.batch, self._servos.actuators
        batch.reset(keyframe=0 if model.nkey else -1, stage=mujoco.mjtStage.mjSTAGE_NONE)
        angles = position - self._values["zero_offset"]
        self._qpos[:, self._servos.qpos] = self._ctrl[:, model.actuator_ctrladr[actuators]] = angles
        filtered = model.actuator_actnum[actuators] > 0
        batch.bind("act")[:, model.actuator_actadr[actuators[filtered]]] = angles[:, filtered]
        self._sent = np.repeat(angles[:, None], int(self._lag.max()) + 1, axis=1)
        batch.forward()

    def readings(self) -> dict[str, Array]:
        speed = self._qvel[:, self._servos.dofs]
        return {"position": self.angles + self._values["zero_offset"], "speed": speed}

    def drive(self, goal: Array, steps: int) -> Efforts:
        control = np.repeat(self._ctrl[:, None], steps, axis=1)
        arriving = self._arriving(goal - self._values["zero_offset"], steps)
        control[..., self.model.actuator_ctrladr[self._servos.actuators]] = arriving
        record = self.batch.rollout(steps, control, record=("qfrc_actuator", "qvel"))
        torque, speed = (record[name][..., self._servos.dofs] for name in ("qfrc_actuator", "qvel"))
        friction, limit = (self._values[name][:, None] for name in ("friction", "torque_limit"))
        damping = self._joint_damping[:, None]
        return Efforts(torque, torque - damping * speed - friction * np.sign(speed), np.abs(torque) >= AT_LIMIT * limit)

    def _arriving(self, goal: Array, steps: int) -> Array:
        """The goal that each servo acts on in each step, blended where a delay is not a whole number of steps."""
        if not self._lag.any():
            return goal[:, None]
        kept = self._sent.shape[1]
        sent = np.concatenate([self._sent, np.repeat(goal[:, None], steps, axis=1)], axis=1)
        self._sent = sent[:, -kept:]
        if steps not in self._due:
            robots, rows, joints = np.indices((len(goal), steps, goal.shape[1]))
            due = robots, kept + rows - self._lag[:, None].astype(int), joints
            self._due[steps] = np.ravel_multi_index(due, sent.shape)
        newer, older = sent.take(self._due[steps]), sent.take(self._due[steps] - goal.shape[1])
        return newer + self._lag[:, None] % 1 * (older - newer)
