"""MuJoCo robots driven by the servo law: one for the emulator, or a thousand for evaluation."""

from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco.batch import Batch

from robot_bridge.physics.bodies import apply_bodies
from robot_bridge.physics.scene import TIMESTEP, compile_spec, find_joints, hand_over_to_law, shaft_name
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.servo.bank import apply_settings, make_servos, step_servos
from robot_bridge.types import Array


class Plants:
    """One simulation for each unit, in the scene that `spec` describes.

    Write inputs to, and read outputs from, `servos`: records of shape (units, joints), such as `servos["goal"]`.
    `batch` has everything else that MuJoCo knows. `quantised` gives the encoder and the setpoint their steps.
    """

    def __init__(
        self,
        spec: mujoco.MjSpec,
        units: Sequence[RobotParams],
        *,
        quantised: bool = True,
        threads: int = 1,
        timestep: float = TIMESTEP,
    ) -> None:
        self.robot = units[0].robot
        self.units = units
        self.timestep = timestep
        self._quantised = quantised
        spec = spec.copy()
        hand_over_to_law(spec, self.robot, timestep)
        names = [joint.name for joint in find_joints(spec, self.robot)]
        self.model = compile_spec(spec)
        self.qpos_index = np.array([self.model.joint(name).qposadr[0] for name in names])
        self.dof_index = np.array([self.model.joint(name).dofadr[0] for name in names])
        load_index = [self.model.sensor(shaft_name(name)).adr[0] + 2 for name in self.robot.joint_names]

        self.batch = Batch(self.model, len(units), threads, persistent=len(units) == 1)
        self.servos = make_servos(units)
        apply_bodies(self.batch, units)
        self.batch.expand("dof_armature")[:, self.dof_index] = self.servos["armature"]
        self.batch.set_const()
        self._mujoco_arrays = (
            np.column_stack([self.qpos_index, self.dof_index, load_index]).astype(np.int64),
            *(self.batch.bind(name) for name in ("qpos", "qvel", "sensordata", "qfrc_applied")),
            self.batch.expand("dof_frictionloss"),
        )
        self._past_setpoints = np.zeros((*self.servos.shape, int(self.servos["delay"].max() / timestep) + 3))
        self.reset(self.robot.home)

    @property
    def time(self) -> float:
        return self.steps * self.timestep

    @property
    def angles(self) -> Array:
        """The true joint angles, shape (units, joints)."""
        return self.batch.bind("qpos")[:, self.qpos_index]

    def configure(self, settings: Sequence[ServoSettings], only: int | None = None) -> None:
        for index in range(len(self.units)) if only is None else [only]:
            apply_settings(self.servos[index], self.units[index], settings)

    def reset(
        self, position: Array, *, powered: bool = True, base: Array | None = None, setpoint: Array | None = None
    ) -> None:
        """Put every robot at rest with its encoders reading `position`, holding that or `setpoint`.

        A floating robot's trunk goes to `base`, a position and a quaternion, or else to the first keyframe's.
        """
        self.steps = 0
        self.batch.reset(keyframe=0 if self.model.nkey else -1, stage=mujoco.mjtStage.mjSTAGE_NONE)
        qpos = self.batch.bind("qpos")
        qpos[:, self.qpos_index] = position - self.servos["zero_offset"]
        if base is not None:
            qpos[:, :7] = base
        self.servos["position"] = self.servos["window_position"] = position
        self.servos["goal"] = self.servos["setpoint"] = position if setpoint is None else setpoint
        self.servos["window_error"] = self.servos["setpoint"] - position
        for name in ("play", "speed", "setpoint_speed", "error_change", "error_sum", "current"):
            self.servos[name] = 0
        self.servos["powered"] = powered
        self.servos["voltage"] = self.servos["supply_voltage"]
        self._past_setpoints[:] = self.servos["setpoint"][..., None]
        self.batch.expand("dof_frictionloss")[:, self.dof_index] = 10  # So that the first loads are those at rest.
        self.batch.forward()

    def step(self, count: int = 1) -> None:
        constants = self.timestep, self._quantised, *self._mujoco_arrays
        for step in range(self.steps, self.steps + count):
            step_servos(self.servos, self._past_setpoints, step, *constants)
            self.batch.step()
        self.steps += count

    def follow(self, goals: Array, powered: Array) -> Array:
        """Take a step for each row of `goals`, shape (steps, units, joints), and return the readings before each."""
        goal, switch, position = (self.servos[name] for name in ("goal", "powered", "position"))
        changes = np.ones(len(goals), bool)
        changes[1:] = ((goals[1:] != goals[:-1]) | (powered[1:] != powered[:-1])).any(axis=(1, 2))
        readings = np.empty(goals.shape)
        for row, changed in enumerate(changes.tolist()):
            if changed:
                goal[:], switch[:] = goals[row], powered[row]
            self.step()
            readings[row] = position
        return readings
