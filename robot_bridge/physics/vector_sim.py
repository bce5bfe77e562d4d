"""The simulator: one robot or a thousand, stepped by the caller's own loop."""

from collections.abc import Iterator, Mapping, Sequence

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from robot_bridge.errors import InputError
from robot_bridge.physics.actuators import Actuators, Efforts, Steps
from robot_bridge.physics.bodies import apply_bodies
from robot_bridge.physics.free_body import FreeBody
from robot_bridge.physics.ground import Ground
from robot_bridge.physics.imu import SimulatedImu
from robot_bridge.physics.jitter import Jitter
from robot_bridge.physics.law_actuators import LawActuators
from robot_bridge.physics.mjcf_actuators import MjcfActuators
from robot_bridge.physics.objects import apply_object
from robot_bridge.physics.profiler import stop_profiler
from robot_bridge.physics.scene import TIMESTEP
from robot_bridge.physics.sensors import BodySensors
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.robot.state import State
from robot_bridge.types import Array

Robots = int | Sequence[int] | Array | None
"""Some robots of a batch: an index, rising indices, a boolean mask, or None for all."""

LONGEST_STAGE = 50  # Physics steps, each of which holds a copy of the goals and the sensors.
SENSED = ("position", "speed", "gyro", "accelerometer", "gravity", "contacts", "duty")


class VectorSim:
    """Simulated robots of one design, each in its own copy of a scene and with its own parameters.

    Arrays have shape (robots, joints) unless they say otherwise. Goals and positions are radians as the encoders count
    them, which differ from the true `angles` by each servo's `zero_offset` and play. The robots start at home.

    Args:
        spec: The scene, from `closed_loop_spec`, or from `scene_spec` if no sensor but the encoders is needed.
        params: One for each robot.
        law: Whether the servo law drives the joints. If not, the model's own position actuators do, and `params` are
            changed copies of `mjcf_params`.
        quantised: Whether the law's encoders and setpoints move in whole counts, as real ones do.
        loop_latency: Whether goals arrive late by each robot's `loop_latency` and `loop_jitter`, as from a loop.
        threads: How many share the physics. Results do not depend on it.
        timestep: The servo law's physics step, in s. A longer one is quicker, and less exact.

    Attributes:
        batch: MuJoCo's own batch, for all that has no name here.
        timestep: The length of a physics step, in s.
        steps: Physics steps since all robots were last reset together.
        trunk: The robot's floating body, or None if it is fixed.
        imu: What its IMU reports, or None if it has none. `sensors` has the truth.
    """

    def __init__(
        self,
        spec: mujoco.MjSpec,
        params: Sequence[RobotParams],
        *,
        law: bool = True,
        quantised: bool = True,
        loop_latency: bool = False,
        threads: int = 1,
        timestep: float = TIMESTEP,
    ) -> None:
        if not params:
            raise InputError("there is no robot to simulate.\nGive the parameters of at least one.")
        stop_profiler()
        self.robot, self.params = params[0].robot, list(params)
        self.actuators: Actuators
        if law:
            self.actuators = LawActuators(spec, self.robot, len(params), threads, quantised, timestep)
        else:
            self.actuators = MjcfActuators(spec, self.robot, len(params), threads)
        self.batch, self.joints = self.actuators.batch, self.actuators.joints
        self.model = self.batch.model
        self.timestep: float = self.model.opt.timestep
        self.steps = 0
        self.qpos, self.qvel, self.sensordata = (self.batch.bind(name) for name in ("qpos", "qvel", "sensordata"))
        self.sensors = BodySensors(self.model)
        self.root_body = int(self.model.body_rootid[self.model.jnt_bodyid[self.joints.ids[0]]])
        self.trunk = FreeBody.find(self.batch, self.root_body)
        columns = self.sensors.columns
        self.imu = SimulatedImu(self.sensordata, columns, self.timestep) if "gyro" in columns else None
        self._ground = Ground(self.batch, self.sensors.soles) if self.trunk else None
        self._jitter = Jitter(len(params), len(self.joints.ids), self.timestep)
        self._loop_latency = loop_latency
        self._settings: dict[int, Sequence[ServoSettings]] = {}
        self.set_params(params)
        self.reset(self.robot.home)

    def __len__(self) -> int:
        return len(self.params)

    @property
    def time(self) -> float:
        """Seconds since all robots were last reset together."""
        return self.steps * self.timestep

    @property
    def angles(self) -> Array:
        """The true joint angles, in rad."""
        return self.qpos[:, self.joints.qpos]

    @property
    def diverged(self) -> Array:
        """Shape (robots,): whether MuJoCo has found a simulation unstable since its reset."""
        return np.asarray(self.batch.warning.reshape(len(self), -1).any(axis=1))

    @property
    def law(self) -> LawActuators:
        """The servo law's side of the simulator, for those who need more than goals and readings."""
        if not isinstance(self.actuators, LawActuators):
            raise InputError("the model's own actuators drive these robots.\nUse `law=True` to reach the servo law.")
        return self.actuators

    @property
    def servos(self) -> Array:
        """The servo law's live inputs and outputs, such as `servos["duty"]`; `servo/bank.py` lists them."""
        return self.law.servos

    def free_body(self, name: str) -> FreeBody:
        """The floating body that has this name, such as a cube."""
        body = mujoco.mj_name2id(self.model, mujoco.mjtObj.mjOBJ_BODY, name)
        if body < 0 or (found := FreeBody.find(self.batch, body)) is None:
            raise InputError(f"the model has no free body {name!r}.\nName a body that has a <freejoint/>.")
        return found

    def set_params(self, params: Sequence[RobotParams], robots: Robots = None) -> None:
        """Give each of `robots` new parameters. They keep their motion, and any settings from `configure`."""
        chosen = self._chosen(robots)
        if len(params) != len(chosen):
            raise InputError(f"there are {len(params)} sets of parameters for {len(chosen)} robots.\nGive one each.")
        if any(own.robot.joint_names != self.robot.joint_names for own in params):
            raise InputError(f"some parameters are not those of the {self.robot.title}.\nSimulate each design apart.")
        if not len(chosen):
            return
        apply_bodies(self.batch, self.joints.ids, chosen, params)
        apply_object(self.batch, chosen, params)
        latency = np.array([own.world["loop_latency"] if self._loop_latency else 0.0 for own in params])
        self.actuators.set_params(chosen, params, latency)
        for index, own in zip(chosen.tolist(), params, strict=True):
            self.params[index] = own
            self.actuators.configure(index, own, self._settings.get(index, own.settings))
        for part in (self.imu, self._ground, self._jitter if self._loop_latency else None):
            if part:
                part.set_params(chosen, params)
        self.batch.set_const(chosen)
        if self._ground:
            self._ground.loosen_soles(chosen)

    def configure(self, settings: Sequence[ServoSettings], robots: Robots = None) -> None:
        """Write register values, one set for each joint, in place of those that the parameters were measured at."""
        for index in self._chosen(robots).tolist():
            self._settings[index] = settings
            self.actuators.configure(index, self.params[index], settings)

    def reset(
        self,
        position: ArrayLike,
        robots: Robots = None,
        *,
        setpoint: ArrayLike | None = None,
        powered: bool = True,
        trunk: ArrayLike | None = None,
        objects: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        """Put `robots` at rest in a fresh scene, and leave the others as they are.

        Each array is one row for all of `robots`, or a row for each. Whatever is not given is as in the model's first
        keyframe, if it has one.

        Args:
            position: What the encoders read, in rad.
            robots: Which to reset.
            setpoint: The goal that the servos hold, in rad. By default, `position`.
            powered: Whether the servo law's torque is on.
            trunk: A floating robot's position in m, followed by its quaternion.
            objects: The same for free bodies, by name.
        """
        chosen = self._chosen(robots)
        if len(chosen) == len(self):
            self.steps = 0
        self.batch.reset(chosen, keyframe=0 if self.model.nkey else -1, stage=mujoco.mjtStage.mjSTAGE_NONE)
        held = position if setpoint is None else setpoint
        self.actuators.reset(chosen, np.asarray(position, float), np.asarray(held, float), powered)
        if trunk is not None:
            (self.trunk or self.free_body(self.model.body(self.root_body).name)).pose[chosen] = trunk
        for name, pose in (objects or {}).items():
            self.free_body(name).pose[chosen] = pose
        self.batch.forward(chosen)
        if self.trunk and self._ground and self._ground.rough:
            self.trunk.position[chosen, 2] += self._ground.follow_feet(chosen)
            self.batch.forward(chosen)
        self._jitter.reset(chosen, np.asarray(held, float))
        if self.imu:
            self.imu.reset(chosen)

    def send(self, goal: Array) -> None:
        """Give the servos their goals, in rad. They stand until the next are sent."""
        self.actuators.send(goal)
        self._jitter.send(goal)

    def step(self, count: int = 1) -> None:
        """Take `count` physics steps."""
        if not (self.trunk or self.imu or self._jitter.active):  # An emulated arm comes here several times a tick.
            self.steps += count
            self.actuators.step(Steps(count))
            return
        for steps in self._stages(count):
            self.actuators.step(steps)

    def step_with_efforts(self, count: int) -> Efforts:
        """Take `count` physics steps, and return what the motors did in each."""
        stages = [self.actuators.step_with_efforts(steps) for steps in self._stages(count)]
        if len(stages) == 1:
            return stages[0]
        return Efforts(*(np.concatenate(signal, axis=1) for signal in zip(*stages, strict=True)))

    def follow(self, goals: Array, powered: Array) -> Array:
        """Take a step for each row of `goals`, shape (steps, robots, joints), and return the positions before each.

        `powered` has the same shape, and switches the servo law's torque. The goals have their own times, so there is
        no jitter. A late IMU and bumps need `step`.
        """
        self.steps += len(goals)
        return self.actuators.follow(goals, powered)

    def readings(self) -> dict[str, Array]:
        """What the robots' own sensors report, without noise.

        That is `position` and `speed`; under the servo law `duty` and `voltage` too; and `gyro`, `accelerometer`,
        `gravity` and `contacts` where the robot has them. The IMU's have its tilt, bias and delay.
        """
        imu = self.imu.signals() if self.imu and not self.imu.exact else None
        return self.actuators.readings() | self.sensors.read(self.sensordata, imu)

    def state(self, readings: Mapping[str, Array] | None = None) -> State:
        """What a policy observes now, with the MJCF's own sensors in `extra`. Pass `readings` if you changed them."""
        readings = self.readings() if readings is None else readings
        sensed = {name: readings[name] for name in SENSED if name in readings}
        return State(self.time, **sensed, extra=self.sensors.extra(self.sensordata), images={})

    def _stages(self, count: int) -> Iterator[Steps]:
        """Split `count` steps for the caller to take, and do between them what jitter, bumps and a late IMU need."""
        imu = self.imu if self.imu and self.imu.late else None
        ground = self._ground if self._ground and self._ground.rough else None
        if not (count and (imu or ground or self._jitter.active)):
            self.steps += count
            yield Steps(count)
            return
        while count:
            number = min(count, ground.stride - self.steps % ground.stride if ground else LONGEST_STAGE)
            sensed = np.empty((number, *self.sensordata.shape)) if imu else None
            yield Steps(number, self._jitter.goals(number) if self._jitter.active else None, sensed)
            self.steps, count = self.steps + number, count - number
            if imu and sensed is not None:
                imu.record(sensed)
            if ground and self.steps % ground.stride == 0:
                ground.follow_feet(np.arange(len(self)))

    def _chosen(self, robots: Robots) -> Array:
        everyone = np.arange(len(self))
        chosen = everyone if robots is None else np.atleast_1d(everyone[robots])
        if (np.diff(chosen) <= 0).any():
            raise InputError(f"the robots {chosen.tolist()} are out of order.\nGive rising indices, or a mask.")
        return chosen
