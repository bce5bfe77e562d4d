"""A policy in closed loop on a batch of simulated robots, through the observations, actions and limits of `run`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError
from robot_bridge.evaluate.disturbances import Disturbances
from robot_bridge.evaluate.scored_task import ScoredTask
from robot_bridge.evaluate.trace import Trace
from robot_bridge.evaluate.trace_recorder import TraceRecorder
from robot_bridge.motion.blocking import BlockDetector
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.motion.limiter import Limiter
from robot_bridge.motion.servo_batch import DUTY_PER_RADIAN, ServoBatch
from robot_bridge.physics.rendering import scene_images
from robot_bridge.physics.scene import Scene, closed_loop_spec
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.policy import Policy
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.robot.state import State, has_fallen
from robot_bridge.types import Array, StrPath

SETTLE = 0.5  # s
PLACING_STREAM = 100  # Keeps the places of objects apart from the other draws that a run makes from its seed.
LEAST_VOLTAGE = 1.0  # V. The limiter divides by the supply, and a world may switch that off.
STEADYING_PERIOD, SPEED_KEPT = 0.02, 0.7  # About critical damping for a Duck that rocks.


@dataclass(frozen=True, eq=False)
class Episode:
    """What every robot of a batch is asked to do, and where.

    Attributes:
        duration: In s.
        commands: For each name a value, or one for each robot.
        command_series: Shape (ticks, commands), in the controller's order. The last row stands.
        start: The goal that is held at first, in rad. By default, the allowed pose nearest to the policy's own start.
        found_at: What the encoders read at first, if friction or a load keeps the joints from `start`.
        settle: Seconds of holding the start before the first tick. By default, SETTLE.
        scene: Where the robot is put.
        mjcf: A model to use in place of the robot's own.
        law: Whether the servo law drives the joints. If not, the MJCF's own actuators do; see `VectorSim`.
        calibration: What `run` would read from the robot. By default, a well calibrated robot's.
        safety: The limits that `run` would be given. The simulated table stands at their `table_height`.
        voltage: The supply that the limiter allows for, in V. By default, each robot's own.
        low_stops: Shape (ticks, joints): a reading in rad below which something stops the joint, as an object does a
            jaw, or minus infinity. The last row stands.
        task: Adds its objects and sensors to the scene, and places the objects by each robot's seed.
    """

    duration: float = 5.0
    commands: Mapping[str, Any] = field(default_factory=dict)
    command_series: Array | None = None
    start: Array | None = None
    found_at: Array | None = None
    settle: float | None = None
    scene: Scene = "ground"
    mjcf: StrPath | None = None
    law: bool = True
    calibration: Calibration | None = None
    safety: SafetyConfig = field(default_factory=SafetyConfig)
    voltage: float | None = None
    low_stops: Array | None = None
    task: ScoredTask | None = None


def rollout(
    policy: Policy,
    params: Sequence[RobotParams],
    episode: Episode | None = None,
    seeds: Sequence[int] | None = None,
    threads: int = 1,
    settings: Sequence[Sequence[ServoSettings]] | None = None,
) -> Trace:
    """Run a policy once on each of some simulated robots.

    Args:
        policy: What to run.
        params: One for each robot.
        episode: What they are asked to do, and where.
        seeds: One for each robot. Equal seeds meet equal noise and pushes.
        threads: How many share the physics.
        settings: Each robot's own registers, in place of the policy's.
    """
    episode, robot = episode or Episode(), params[0].robot
    calibration = episode.calibration or Calibration.typical(robot)
    controller = Controller(policy, robot, len(params), spans=calibration.travel)
    controller.commands.set(episode.commands)
    settings = settings or [controller.settings] * len(params)
    voltage = episode.voltage or [max(own.world["voltage"], LEAST_VOLTAGE) for own in params]
    safety = episode.safety.with_default_grip(policy.contract.grip)
    limiter = Limiter(calibration, safety, ServoBatch(robot, len(params), voltage, settings))
    seeds = range(len(params)) if seeds is None else seeds
    sim = _simulator(params, settings, episode, threads, is_seen=bool(controller.cameras))
    loop = _ClosedLoop(controller, limiter, sim, Disturbances(params, seeds))

    start, start_shift = episode.start, 0.0
    if start is None:
        start = limiter.nearest(controller.start_pose)
        start_shift = float(np.abs(start - limiter.in_range(controller.start_pose)).max())
    loop.start_at(start, episode.found_at, SETTLE if episode.settle is None else episode.settle)
    if episode.task:
        for index, seed in enumerate(seeds):
            episode.task.place(sim, np.array([index]), np.random.default_rng([seed, PLACING_STREAM]))
    with scene_images(sim, controller.cameras) as images:
        for tick in range(max(round(episode.duration * controller.rate), 1)):
            if episode.command_series is not None:
                controller.commands.values[:] = episode.command_series[min(tick, len(episode.command_series) - 1)]
            if episode.low_stops is not None and tick < len(episode.low_stops):
                loop.obstruct(episode.low_stops[tick])
            loop.act(loop.sense(), images)
            if loop.recorder.all_down and episode.command_series is None:
                break
    loop.sense()
    return loop.recorder.trace(start_shift)


def _simulator(
    params: Sequence[RobotParams],
    settings: Sequence[Sequence[ServoSettings]],
    episode: Episode,
    threads: int,
    is_seen: bool,
) -> VectorSim:
    spec = closed_loop_spec(params[0].robot, episode.scene, episode.mjcf, episode.safety.table_height, is_seen)
    if episode.task:
        episode.task.furnish(spec, params[0].robot)
    sim = VectorSim(spec, params, law=episode.law, loop_latency=True, threads=threads)
    for index, registers in enumerate(settings):
        sim.configure(registers, index)
    return sim


class _ClosedLoop:
    """The two halves of `run`'s tick, on simulated robots."""

    def __init__(self, controller: Controller, limiter: Limiter, sim: VectorSim, disturbances: Disturbances) -> None:
        if controller.period < sim.timestep:
            raise InputError(f"the policy runs faster than the model's {sim.timestep:g} s step.\nLower its rate.")
        self._controller, self._limiter, self._sim, self._disturbances = controller, limiter, sim, disturbances
        self._detector = BlockDetector(limiter)
        self.recorder = TraceRecorder(sim, controller.commands, controller.period)
        self._tick = 0

    @property
    def _t(self) -> float:
        return self._tick * self._controller.period

    def start_at(self, goal: Array, position: Array | None, seconds: float) -> None:
        """An owner sets a robot down gently. One that was just let go would rock on its heels, and might topple."""
        sim = self._sim
        self._goal = np.broadcast_to(goal, sim.angles.shape).copy()
        sim.reset(goal if position is None else position, setpoint=goal)
        steps, stride = round(seconds / sim.timestep), max(round(STEADYING_PERIOD / sim.timestep), 1)
        for done in range(0, steps, stride):
            if sim.trunk:
                sim.qvel[:] *= SPEED_KEPT
            sim.step(min(stride, steps - done))

    def obstruct(self, low_stops: Array) -> None:
        """Stop the joints at these readings, or at their own limits if those come first."""
        sim = self._sim
        zero_offset = np.array([params.servos["zero_offset"] for params in sim.params])
        stops = np.maximum(low_stops - zero_offset, sim.model.jnt_range[sim.joints.ids, 0])
        sim.batch.expand("jnt_range")[:, sim.joints.ids, 0] = stops

    def sense(self) -> State:
        sim, noisy = self._sim, self._disturbances.noisy
        readings = {name: noisy(name, values, self._tick) for name, values in sim.readings().items()}
        self.recorder.sensed(readings)
        if sim.trunk and "gravity" in readings:
            self.recorder.fell(has_fallen(readings["gravity"]))
        position = readings["position"]
        duty = readings["duty"] if "duty" in readings else self._duty_for(self._goal - position)
        self.recorder.blocked(self._detector.blocked(position, duty, self._controller.period))
        state = sim.state(readings)
        state.t, state.duty = self._t, duty
        return state

    def act(self, state: State, images: Mapping[str, Array]) -> None:
        sim, controller, state.images = self._sim, self._controller, images
        wanted = controller.step(state)
        faulty = np.asarray(~np.isfinite(wanted).all(axis=1))
        self.recorder.faulted(faulty | sim.diverged)
        wanted = np.where(faulty[:, None], self._goal, wanted)
        self._goal = self._limiter.limit(wanted, self._goal, state.position, state.speed, controller.period)
        controller.sent(self._goal)
        if sim.trunk:
            self._disturbances.push(self._t, sim.trunk.velocity[:, :2])
        sim.send(self._disturbances.noisy("goal", self._goal, self._tick))
        begun = round(self._t / sim.timestep)
        self._tick += 1
        efforts = sim.step_with_efforts(round(self._t / sim.timestep) - begun)
        self.recorder.acted(self._goal, self._limiter, efforts)

    def _duty_for(self, error: Array) -> Array:
        """An MJCF's actuators have no duty, so they are judged by what a real servo would give at their error."""
        servos = self._limiter.servos
        return np.asarray((DUTY_PER_RADIAN * servos.p * error).clip(-servos.duty_cap, servos.duty_cap))
