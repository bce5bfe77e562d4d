"""A policy in closed loop on a batch of simulated robots, through the observations, actions and limits of `run`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError
from robot_bridge.evaluate.disturbances import Disturbances
from robot_bridge.evaluate.trace import NO_JOINT, Trace
from robot_bridge.motion.config import SafetyConfig
from robot_bridge.motion.guard import Guard
from robot_bridge.motion.limiter import limited
from robot_bridge.motion.pacing import without_shortcuts
from robot_bridge.physics.actuators import Efforts
from robot_bridge.physics.scene import Scene, closed_loop_spec
from robot_bridge.physics.sensors import heading_of, move_tip
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.policy import Policy
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.robot.state import State, has_fallen
from robot_bridge.types import Array, StrPath

SETTLE = 0.5  # s
STEADYING_PERIOD, SPEED_KEPT = 0.02, 0.7  # About critical damping for a Duck that rocks.


@dataclass(frozen=True, eq=False)
class Episode:
    """What every robot of a batch is asked to do, and where.

    Attributes:
        duration: In s.
        commands: For each name a value, or one for each robot.
        command_series: Shape (ticks, commands), in the controller's order. The last row stands.
        start: What the encoders read at first, in rad. By default, the allowed pose nearest to the policy's own start.
        settle: Seconds of holding the start before the first tick. By default, SETTLE.
        scene: Where the robot is put.
        mjcf: A model to use in place of the robot's own.
        law: Whether the servo law drives the joints. If not, the MJCF's own actuators do; see `VectorSim`.
        calibration: What `run` would read from the robot. By default, a well calibrated robot's.
        safety: The limits that `run` would be given. The simulated table stands at their `table_height`.
        voltage: The supply that the limiter allows for, in V. By default, each robot's own.
        goal_body: The body or site that `Trace.tip` follows. By default, the robot's tip.
        low_stops: Shape (ticks, joints): a reading in rad below which something stops the joint, as an object does a
            jaw, or minus infinity. The last row stands.
    """

    duration: float = 5.0
    commands: Mapping[str, Any] = field(default_factory=dict)
    command_series: Array | None = None
    start: Array | None = None
    settle: float | None = None
    scene: Scene = "ground"
    mjcf: StrPath | None = None
    law: bool = True
    calibration: Calibration | None = None
    safety: SafetyConfig = field(default_factory=SafetyConfig)
    voltage: float | None = None
    goal_body: str | None = None
    low_stops: Array | None = None
    guard: Guard | None = None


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
    sim = _simulator(params, episode, threads)
    for index, registers in enumerate(settings or [controller.settings] * len(params)):
        sim.configure(registers, index)
    loop = _Loop(controller, sim, Disturbances(params, range(len(params)) if seeds is None else seeds))
    loop.start(episode)
    for tick in range(max(round(episode.duration * controller.rate), 1)):
        if episode.command_series is not None:
            controller.commands.values[:] = episode.command_series[min(tick, len(episode.command_series) - 1)]
        if episode.low_stops is not None and tick < len(episode.low_stops):
            loop.obstruct(episode.low_stops[tick])
        loop.act(loop.sense())
        if loop.all_stopped and episode.command_series is None:
            break
    loop.sense()
    return loop.trace()


def _simulator(params: Sequence[RobotParams], episode: Episode, threads: int) -> VectorSim:
    spec = closed_loop_spec(params[0].robot, episode.scene, episode.mjcf, episode.safety.table_height)
    spec.compiler.discardvisual = True
    if episode.goal_body:
        move_tip(spec, episode.goal_body)
    return VectorSim(spec, params, law=episode.law, loop_latency=True, threads=threads)


class _Loop:
    def __init__(self, controller: Controller, sim: VectorSim, disturbances: Disturbances) -> None:
        if controller.period < sim.timestep:
            raise InputError(f"the policy runs faster than the model's {sim.timestep:g} s step.\nLower its rate.")
        self.controller, self.sim, self.disturbances = controller, sim, disturbances
        self.low, self.high = sim.robot.limits.T
        self.zero_offset = np.array([params.servos["zero_offset"] for params in sim.params])
        self.live = {"qpos": sim.qpos, "sensordata": sim.sensordata, "commands": controller.commands.values}
        if sim.trunk:
            self.live |= {"trunk": sim.trunk.position, "heading": sim.trunk.orientation}
        self.rows: dict[str, list[Array]] = defaultdict(list)
        self.efforts: list[Efforts] = []
        self.fell_at, self.faulted_at, self.blocked_at = np.full((3, len(sim)), np.inf)
        self.blocked_joint = np.full(len(sim), NO_JOINT)
        self.guarded = np.zeros(len(sim))
        self.tick = 0

    @property
    def t(self) -> float:
        return self.tick * self.controller.period

    @property
    def all_stopped(self) -> bool:
        return bool(np.isfinite(np.minimum(self.fell_at, self.faulted_at)).all())

    def start(self, episode: Episode) -> None:
        pose = self.controller.start_pose if episode.start is None else episode.start
        self.goal = np.broadcast_to(pose, self.sim.angles.shape)
        self.guards = [copy(episode.guard) for _ in self.goal] if episode.guard else []
        self.max_step = episode.safety.max_speed * self.controller.period
        self.sim.reset(self.goal)
        self._settle(SETTLE if episode.settle is None else episode.settle)
        self.controller.reset()

    def _settle(self, seconds: float) -> None:
        """An owner sets a robot down gently. One that was just let go would rock on its heels, and might topple."""
        sim = self.sim
        steps, stride = round(seconds / sim.timestep), max(round(STEADYING_PERIOD / sim.timestep), 1)
        for done in range(0, steps, stride):
            if sim.trunk:
                sim.qvel[:] *= SPEED_KEPT
            sim.step(min(stride, steps - done))

    def obstruct(self, low_stops: Array) -> None:
        joints = self.sim.joints.ids
        stops = np.maximum(low_stops - self.zero_offset, self.sim.model.jnt_range[joints, 0])
        self.sim.batch.expand("jnt_range")[:, joints, 0] = stops

    def sense(self) -> State:
        readings = {
            name: self.disturbances.noisy(name, values, self.tick) for name, values in self.sim.readings().items()
        }
        for name, values in readings.items():
            self.rows[name].append(values)
        for name, values in self.live.items():
            self.rows[name].append(values.copy())
        if self.sim.trunk and "gravity" in readings:
            self._mark(self.fell_at, has_fallen(readings["gravity"]))
        state = self.sim.state(readings)
        state.t = self.t
        return state

    def act(self, state: State) -> None:
        sim = self.sim
        wanted = self.controller.step(state)
        faulty = np.asarray(~np.isfinite(wanted).all(axis=1))
        self._mark(self.faulted_at, faulty | sim.diverged)
        self.goal = self._made_safe(np.where(faulty[:, None], self.goal, wanted), state)
        self.controller.sent(self.goal)
        self.rows["goal"].append(self.goal)
        if sim.trunk:
            self.disturbances.push(self.t, sim.trunk.velocity[:, :2])
        sim.send(self.disturbances.noisy("goal", self.goal, self.tick))
        begun = round(self.t / sim.timestep)
        self.tick += 1
        self.efforts.append(sim.step_with_efforts(round(self.t / sim.timestep) - begun))

    def _made_safe(self, wanted: Array, state: State) -> Array:
        goals = limited(wanted, self.goal, self.low, self.high, self.max_step)
        for index, guard in enumerate(self.guards):
            paced = without_shortcuts(guard, goals[index], self.goal[index], state.position[index], state.speed[index])
            allowed = guard.limit(self.goal[index], paced)
            self.guarded[index] += not np.array_equal(allowed, goals[index])
            goals[index] = allowed
        return goals

    def _mark(self, times: Array, happened: Array) -> None:
        times[happened & np.isinf(times)] = self.t

    def trace(self) -> Trace:
        sim = self.sim
        self.rows["goal"].append(self.goal)
        signals = {name: np.stack(rows, axis=1) for name, rows in self.rows.items()}
        sensordata = signals.pop("sensordata")
        seen = sim.sensors.signals(sensordata)
        for name, ticks in zip(Efforts._fields, zip(*self.efforts, strict=True), strict=True):
            signals[name] = np.concatenate(ticks, axis=1)
        if sim.trunk:
            signals["heading"] = np.unwrap(heading_of(signals["heading"]), axis=1)
        for name in ("table_contact", "self_contact"):
            if f"{name}s" in seen:
                signals[name] = (seen[f"{name}s"][..., 0] > 0).mean(axis=1)
        return Trace(
            robot=sim.robot,
            t=np.arange(self.tick + 1) * self.controller.period,
            angles=signals["qpos"][..., sim.joints.qpos],
            command_names=tuple(self.controller.commands.names),
            zero_offset=self.zero_offset,
            timestep=sim.timestep,
            fell_at=self.fell_at,
            faulted_at=self.faulted_at,
            blocked_at=self.blocked_at,
            blocked_joint=self.blocked_joint,
            guarded=self.guarded / self.tick,
            guarded_table=self.guarded / self.tick,
            guarded_self=0 * self.guarded,
            paced=0 * self.guarded,
            start_shift=0.0,
            feet=seen["feet"][..., 2::3] if "feet" in seen else None,
            tip=seen.get("tip"),
            extra=sim.sensors.extra(sensordata),
            **signals,
        )
