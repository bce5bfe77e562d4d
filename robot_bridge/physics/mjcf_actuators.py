"""Joints that are driven by an MJCF's own position actuators, as they are in training."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import mujoco
import numpy as np
from mujoco.batch import Batch

from robot_bridge.errors import InputError
from robot_bridge.physics.actuators import AT_LIMIT, Efforts, JointIndex, Steps
from robot_bridge.physics.scene import PAYLOAD, find_joints
from robot_bridge.profile.parameters import CORE_PARAMETERS, MASS, SERVO_PARAMETERS, WORLD_PARAMETERS
from robot_bridge.profile.robot_params import RobotParams, typical_params
from robot_bridge.robot.description import Robot
from robot_bridge.robot.mjcf import FLOOR, compile_spec
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.types import Array

JOINT_PARAMETERS = (*CORE_PARAMETERS, "zero_offset")
MJCF_PARAMETERS = (
    *JOINT_PARAMETERS,
    MASS,
    *(name for name in WORLD_PARAMETERS if name not in ("voltage", "supply_resistance")),
)
"""The parameters that such a model can express."""

JOINT_FIELDS = {"friction": "dof_frictionloss", "armature": "dof_armature"}
NO_TORQUE_LIMIT = SERVO_PARAMETERS["torque_limit"].highest  # Stands in where the model has no forcerange.


def actuator_index(model: mujoco.MjModel, joint: str) -> int:
    """The ID of the one actuator that drives the joint of this name."""
    on_joints = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT
    found = np.flatnonzero(on_joints & (model.actuator_trnid[:, 0] == model.joint(joint).id))
    if len(found) != 1:
        raise InputError(f"the model has {len(found)} actuators on {joint}.\nGive each joint one position actuator.")
    return int(found[0])


class StatedServos:
    """The servos of the joints `names` as a model states them now, and the one way to write others in their place."""

    def __init__(self, model: mujoco.MjModel, names: Sequence[str]) -> None:
        self.model = model
        self.joints = JointIndex.of(model, names)
        self.actuators = actuators = np.array([actuator_index(model, name) for name in names])
        self.stiffness = -model.actuator_biasprm[actuators, 1]
        self.gain = model.actuator_gainprm[actuators, 0]
        self.kv = -model.actuator_biasprm[actuators, 2]
        # An actuator's own damping and armature act on its joint, so a draw replaces them too.
        self.damping = model.dof_damping[self.joints.dofs] + model.actuator_damping[actuators] + self.kv
        self.armature = model.dof_armature[self.joints.dofs] + model.actuator_armature[actuators]
        for name, actuator, stiffness in zip(names, actuators, self.stiffness, strict=True):
            if stiffness <= 0 or model.actuator(actuator).gear.flat[0] != 1:
                raise InputError(f"{name} has no position actuator with gear 1.\nAdd one, or give a `profile`.")
        widest = np.array([-1.0, 1.0]) * NO_TORQUE_LIMIT
        own = np.where(model.actuator_forcelimited[:, None], model.actuator_forcerange, widest)[actuators]
        joint = np.where(model.jnt_actfrclimited[:, None], model.jnt_actfrcrange, widest)[self.joints.ids]
        self.force_ranges = np.clip(own, joint[:, :1], joint[:, 1:])  # The tighter of the two.
        self.torque_limit = np.abs(self.force_ranges).max(axis=1)

    def write(self, values: Mapping[str, Array], field: Callable[[str], Array], rows: Array) -> None:
        """Write stiffness, damping, friction, armature and torque_limit, each of shape (rows, joints).

        `field` gives a model's array by name, with a leading axis of which `rows` are written: `batch.expand`, or
        `lambda name: getattr(model, name)[None]` for one model.
        """
        dofs, actuators = np.ix_(rows, self.joints.dofs), np.ix_(rows, self.actuators)
        for name, array in JOINT_FIELDS.items():
            field(array)[dofs] = values[name]
        # The actuator and the joint keep their shares of the damping, since forcerange caps only the actuator's.
        kv = values["damping"] * self.kv / np.where(self.damping, self.damping, 1)
        field("dof_damping")[dofs] = values["damping"] - kv
        stiffer, bias = values["stiffness"] / self.stiffness, field("actuator_biasprm")
        field("actuator_gainprm")[..., 0][actuators] = stiffer * self.gain
        bias[..., 1][actuators], bias[..., 2][actuators] = -stiffer * self.stiffness, -kv
        stronger = values["torque_limit"] / self.torque_limit
        field("actuator_forcerange")[actuators] = stronger[..., None] * self.force_ranges

    def take_over(self) -> None:
        """Clear the places that `write` leaves alone: the joints' torque limits, and what actuators add to joints."""
        self.model.actuator_damping[self.actuators] = self.model.actuator_armature[self.actuators] = 0
        self.model.actuator_forcerange[self.actuators] = self.force_ranges
        self.model.actuator_forcelimited[self.actuators] = True
        self.model.jnt_actfrclimited[self.joints.ids] = False


def _stated_servos(spec: mujoco.MjSpec, robot: Robot) -> StatedServos:
    return StatedServos(compile_spec(spec), [joint.name for joint in find_joints(spec, robot)])


def mjcf_params(spec: mujoco.MjSpec, robot: Robot) -> RobotParams:
    """The robot as the model states it, with no latency and no noise."""
    stated = _stated_servos(spec, robot)
    model, typical = stated.model, typical_params(robot)
    servos = {"friction": model.dof_frictionloss[stated.joints.dofs], "armature": stated.armature}
    servos |= {"stiffness": stated.stiffness, "damping": stated.damping, "torque_limit": stated.torque_limit}
    servos["delay"] = model.actuator_delay[stated.actuators]
    world = {**typical.world, "loop_latency": 0.0}
    if spec.geom(FLOOR) is not None:
        world["floor_friction"] = float(model.geom(FLOOR).friction[0])
    if spec.body(PAYLOAD) is not None:
        world["payload"] = round(float(model.body(PAYLOAD).mass[0]), 6)
    return replace(typical, servos={**typical.servos, **servos}, world=world)


class MjcfActuators:
    """Parameters are changed copies of `mjcf_params`. Readings are exact, and torque is always on."""

    def __init__(self, spec: mujoco.MjSpec, robot: Robot, count: int, threads: int) -> None:
        self._stated = stated = _stated_servos(spec, robot)
        model, self.joints = stated.model, stated.joints
        model.actuator_delay[stated.actuators] = 0  # `_lag` takes it over, so that it can differ between robots.
        model.actuator_history[stated.actuators, 1] = 0
        stated.take_over()
        self.batch = Batch(model, count, threads)
        self._ctrl, self._qpos, self._qvel = (self.batch.bind(name) for name in ("ctrl", "qpos", "qvel"))
        self._controls = model.actuator_ctrladr[stated.actuators]
        shape = count, len(robot.joints)
        self._values = {name: np.zeros(shape) for name in JOINT_PARAMETERS}
        self._goal, self._lag = np.zeros(shape), np.zeros(shape)  # The lag is in steps.
        self._sent = np.zeros((count, 1, shape[1]))  # The goals of the last steps, oldest first.
        self._due: dict[int, Array] = {}  # For a number of steps, where each one's goal lies among those sent.

    def set_params(self, robots: Array, params: Sequence[RobotParams], latency: Array) -> None:
        values = {name: np.array([own.servos[name] for own in params]) for name in JOINT_PARAMETERS}
        for name, rows in values.items():
            self._values[name][robots] = rows
        self._stated.write(values, self.batch.expand, robots)
        self._lag[robots] = (values["delay"] + latency[:, None]) / self.batch.model.opt.timestep
        lacking = max(int(self._lag.max()) + 1 - self._sent.shape[1], 0)
        self._sent = np.pad(self._sent, ((0, 0), (lacking, 0), (0, 0)), "edge")
        self._due.clear()

    def configure(self, robot: int, params: RobotParams, settings: Sequence[ServoSettings]) -> None:
        """These actuators have no registers."""

    def reset(self, robots: Array, position: Array, setpoint: Array, powered: bool) -> None:
        model, actuators = self.batch.model, self._stated.actuators
        zero_offset = self._values["zero_offset"][robots]
        held = setpoint - zero_offset
        self._qpos[np.ix_(robots, self.joints.qpos)] = position - zero_offset
        self._ctrl[np.ix_(robots, self._controls)] = held
        filtered = model.actuator_actnum[actuators] > 0
        self.batch.bind("act")[np.ix_(robots, model.actuator_actadr[actuators[filtered]])] = held[:, filtered]
        self._goal[robots], self._sent[robots] = setpoint, held[:, None]

    def send(self, goal: Array) -> None:
        self._goal[:] = goal

    def step(self, steps: Steps) -> None:
        self._roll(steps, ())

    def step_with_efforts(self, steps: Steps) -> Efforts:
        dofs = self.joints.dofs
        record = self._roll(steps, ("qfrc_actuator", "qvel"))
        torque, speed = record["qfrc_actuator"][..., dofs], record["qvel"][..., dofs]
        friction, limit = (self._values[name][:, None] for name in ("friction", "torque_limit"))
        damping = self.batch.expand("dof_damping")[:, None, dofs]
        return Efforts(torque, torque - damping * speed - friction * np.sign(speed), np.abs(torque) >= AT_LIMIT * limit)

    def follow(self, goals: Array, powered: Array) -> Array:
        before = self._qpos[:, None].copy()
        after = self._roll(Steps(len(goals), goals), ("qpos",))["qpos"]
        angles = np.concatenate([before, after[:, :-1]], axis=1)[..., self.joints.qpos]
        return angles.swapaxes(0, 1) + self._values["zero_offset"]

    def readings(self) -> dict[str, Array]:
        position = self._qpos[:, self.joints.qpos] + self._values["zero_offset"]
        return {"position": position, "speed": self._qvel[:, self.joints.dofs]}

    def _roll(self, steps: Steps, record: Sequence[str]) -> dict[str, Array]:
        """The fields of `record` after each step, with the shape (robots, steps, width)."""
        goals = self._goal[:, None] if steps.goals is None else steps.goals.swapaxes(0, 1)
        self._goal[:] = goals[:, -1]
        control = np.repeat(self._ctrl[:, None], steps.number, axis=1)
        control[..., self._controls] = self._arriving(goals - self._values["zero_offset"][:, None], steps.number)
        if steps.sensed is None:
            return dict(self.batch.rollout(steps.number, control, record=record))
        recorded = dict(self.batch.rollout(steps.number, control, record=(*record, "sensordata")))
        steps.sensed[:] = recorded["sensordata"].swapaxes(0, 1)
        return recorded

    def _arriving(self, goals: Array, count: int) -> Array:
        """The goal that each servo acts on in each step, blended where a delay is not a whole number of steps."""
        robots, kept, joints = self._sent.shape
        if not self._lag.any():
            self._sent[:] = goals[:, -1:]
            return goals
        sent = np.concatenate([self._sent, np.broadcast_to(goals, (robots, count, joints))], axis=1)
        self._sent = sent[:, -kept:]
        if count not in self._due:
            robot, step, joint = np.indices((robots, count, joints), sparse=True)
            due = robot, kept + step - self._lag[:, None].astype(int), joint
            self._due[count] = np.ravel_multi_index(due, sent.shape)
        newer, older = sent.take(self._due[count]), sent.take(self._due[count] - joints)
        return newer + self._lag[:, None] % 1 * (older - newer)
