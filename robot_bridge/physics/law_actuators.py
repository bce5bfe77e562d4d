"""Joints that are driven by the servo law."""

from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco.batch import Batch
from numba import typeof

from robot_bridge.physics.actuators import AT_LIMIT, Efforts, JointIndex, Steps
from robot_bridge.physics.scene import find_joints, make_friction_stick
from robot_bridge.physics.sensors import PREFIX, SHAFT, SITE, add_sensor
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.profile.variants import FULL_DUTY
from robot_bridge.robot.description import Robot
from robot_bridge.robot.mjcf import compile_spec
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.servo.bank import MEMORY, OUTPUTS, SERVO, apply_params, apply_settings, read_encoders, step_servos
from robot_bridge.types import Array

LOCKING_FRICTION = 10  # N m. Holds the joints during a reset, so that the first loads are those at rest.
SPARE_SETPOINTS = 3  # Beyond a delay's whole steps: the newest, and the two that the delay lies between.
HIDDEN_GROUP = 5


class LawActuators:
    """Runs the servo law before each physics step, in place of the model's own actuators.

    Attributes:
        servos: The law's inputs and outputs, as SERVO records of shape (robots, joints).
    """

    def __init__(
        self, spec: mujoco.MjSpec, robot: Robot, count: int, threads: int, quantised: bool, timestep: float
    ) -> None:
        spec = spec.copy()
        spec.option.timestep = self._timestep = timestep
        _hand_over_to_law(spec, robot)
        names = [joint.name for joint in find_joints(spec, robot)]
        model = compile_spec(spec)
        self.joints = JointIndex.of(model, names)
        self.batch = batch = Batch(model, count, threads, persistent=count == 1)
        self.servos = np.zeros((count, len(names)), SERVO)
        self._past_setpoints: Array = np.zeros((*self.servos.shape, SPARE_SETPOINTS))
        self._quantised = quantised
        about_z = 2
        loads = [model.sensor(f"{PREFIX}{SHAFT}:{name}").adr[0] + about_z for name in robot.joint_names]
        self._addresses = np.column_stack([self.joints.qpos, self.joints.dofs, loads]).astype(np.int64)
        self._qpos, self._qvel, sensordata = (batch.bind(name) for name in ("qpos", "qvel", "sensordata"))
        self._sensordata = sensordata
        self._shaft_torque = sensordata[:, loads[0] :: 3]  # Those sensors come last, in order.
        self._frictionloss = batch.expand("dof_frictionloss")
        self._arrays = self._addresses, self._qpos, self._qvel, sensordata, batch.qfrc_applied, self._frictionloss
        # For one robot, looking up the types at each call would take longer than the law itself.
        arguments = self.servos, self._past_setpoints, timestep, quantised, *self._arrays
        self._step_servos = step_servos.compile(tuple(map(typeof, arguments)))

    def set_params(self, robots: Array, params: Sequence[RobotParams], latency: Array) -> None:
        for index, own in zip(robots, params, strict=True):
            apply_params(self.servos[index], own)
        # The firmware's profile does not care when a goal comes, so a late goal equals a late setpoint.
        self.servos["delay"][robots] += latency[:, None]
        self.batch.expand("dof_armature")[np.ix_(robots, self.joints.dofs)] = self.servos["armature"][robots]
        self._remember_setpoints(int(self.servos["delay"].max() / self._timestep) + SPARE_SETPOINTS)

    def configure(self, robot: int, params: RobotParams, settings: Sequence[ServoSettings]) -> None:
        apply_settings(self.servos[robot], params, settings)

    def reset(self, robots: Array, position: Array, setpoint: Array, powered: bool) -> None:
        servos = self.servos[robots]
        for name in (*OUTPUTS, *MEMORY):
            servos[name] = 0
        servos["position"] = servos["window_position"] = position
        servos["goal"] = servos["setpoint"] = setpoint
        servos["window_error"] = setpoint - position
        servos["powered"], servos["voltage"] = powered, servos["supply_voltage"]
        self.servos[robots] = servos
        self._past_setpoints[robots] = servos["setpoint"][..., None]
        self._qpos[np.ix_(robots, self.joints.qpos)] = position - servos["zero_offset"]
        self._frictionloss[np.ix_(robots, self.joints.dofs)] = LOCKING_FRICTION

    def send(self, goal: Array) -> None:
        self.servos["goal"] = goal

    def step(self, steps: Steps) -> None:
        if steps.goals is None and steps.sensed is None:
            for _ in range(steps.number):
                self._take_one()
            return
        for index in range(steps.number):
            self._take(steps, index)

    def step_with_efforts(self, steps: Steps) -> Efforts:
        servos = self.servos
        torque, voltage = servos["torque"], servos["voltage"]
        torques, voltages, shafts = np.empty((3, steps.number, *servos.shape), np.float32)
        for index in range(steps.number):
            self._take(steps, index)
            torques[index], voltages[index], shafts[index] = torque, voltage, self._shaft_torque
        limit = servos["torque_limit"] * np.minimum(servos["duty_cap"] / FULL_DUTY, 1.0)
        limit_per_volt = (AT_LIMIT * limit / servos["reference_voltage"]).astype(np.float32)
        saturated = np.abs(torques) >= voltages * limit_per_volt
        return Efforts(*(signal.swapaxes(0, 1) for signal in (torques, shafts, saturated)))

    def follow(self, goals: Array, powered: Array) -> Array:
        goal, switch, position = (self.servos[name] for name in ("goal", "powered", "position"))
        changes = np.ones(len(goals), bool)
        changes[1:] = ((goals[1:] != goals[:-1]) | (powered[1:] != powered[:-1])).any(axis=(1, 2))
        readings = np.empty(goals.shape)
        for row, changed in enumerate(changes.tolist()):
            if changed:
                goal[:], switch[:] = goals[row], powered[row]
            self._take_one()
            readings[row] = position
        return readings

    def readings(self) -> dict[str, Array]:
        reported = {name: self.servos[name].copy() for name in ("speed", "duty", "voltage")}
        return {"position": self.encoders(0.0, self._quantised)} | reported

    def encoders(self, lead: float, quantised: bool) -> Array:
        """What the encoders read `lead` seconds after the last step, in rad, in whole counts if `quantised`."""
        return read_encoders(self.servos, self._timestep, lead, quantised, self._addresses, self._qpos, self._qvel)

    def _take(self, steps: Steps, index: int) -> None:
        if steps.goals is not None:
            self.send(steps.goals[index])
        self._take_one()
        if steps.sensed is not None:
            steps.sensed[index] = self._sensordata

    def _take_one(self) -> None:
        self._step_servos(self.servos, self._past_setpoints, self._timestep, self._quantised, *self._arrays)
        self.batch.step()

    def _remember_setpoints(self, steps: int) -> None:
        """Lengthen the ring of past setpoints to `steps`. Its oldest entry stands in for those that it never held."""
        kept = self._past_setpoints.shape[2]
        if steps <= kept:
            return
        newest, ages = self.servos["steps"].astype(int)[..., None] - 1, np.arange(steps)
        by_age = np.take_along_axis(self._past_setpoints, (newest - ages.clip(max=kept - 1)) % kept, axis=2)
        self._past_setpoints = np.empty(by_age.shape)
        np.put_along_axis(self._past_setpoints, (newest - ages) % steps, by_age, axis=2)


def _hand_over_to_law(spec: mujoco.MjSpec, robot: Robot) -> None:
    """Switch off the model's own servos, and add a sensor for the load on each shaft."""
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_EULER
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
    for name, joint in zip(robot.joint_names, find_joints(spec, robot), strict=True):
        joint.damping = np.zeros_like(joint.damping)
        joint.frictionloss = 0.1  # Any value above zero makes MuJoCo keep the constraint.
        make_friction_stick(joint, spec.option.timestep)
        along_axis = np.zeros(4)
        mujoco.mju_quatZ2Vec(along_axis, joint.axis)
        site = joint.parent.add_site(name=f"{PREFIX}{name}", pos=joint.pos, quat=along_axis, group=HIDDEN_GROUP)
        add_sensor(spec, f"{SHAFT}:{name}", mujoco.mjtSensor.mjSENS_TORQUE, SITE, site.name)
