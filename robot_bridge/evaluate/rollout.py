"""A policy in closed loop on a batch of simulated robots, through the observations, actions and limits of `run`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.evaluate.disturbances import Disturbances
from robot_bridge.evaluate.trace import Trace
from robot_bridge.motion.config import MAX_SPEED
from robot_bridge.motion.guard import Guard
from robot_bridge.motion.limiter import limited
from robot_bridge.motion.pacing import without_shortcuts
from robot_bridge.physics.fleet import Efforts, Fleet, LawFleet, fleet_spec
from robot_bridge.physics.scene import Scene
from robot_bridge.physics.sensors import BodySensors, heading_of
from robot_bridge.physics.stock import StockFleet
from robot_bridge.policy.controller import Controller
from robot_bridge.policy.policy import Policy
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.robot.settings import ServoSettings
from robot_bridge.robot.state import State, has_fallen
from robot_bridge.types import Array, StrPath

SETTLE = 0.5
STEADYING_PERIOD, SPEED_KEPT = 0.02, 0.7  # About critical damping for a Duck that rocks.
SENSED = ("position", "speed", "gyro", "accelerometer", "gravity", "contacts")


@dataclass(frozen=True, eq=False)
class Episode:
    """What every robot of a batch is asked to do, and where."""

    duration: float = 5.0
    commands: Mapping[str, Any] = field(default_factory=dict)  # A value, or one for each robot.
    command_series: Array | None = None  # Shape (ticks, commands), in the controller's order; the last row stands.
    start: Array | None = None  # What the encoders read at first. By default, the policy's start pose.
    settle: float | None = None  # Seconds of holding the start before the first tick. By default, SETTLE.
    scene: Scene = "ground"
    mjcf: StrPath | None = None  # In place of the robot's own.
    law: bool = True  # If not, the MJCF's own actuators drive the joints, and units come from `stock_unit`.
    max_speed: float = MAX_SPEED  # Of the goals, in rad/s.
    guard: Guard | None = None  # Keeps an arm's targets off the table and itself, as in `run`, at a cost in time.


def rollout(
    policy: Policy,
    units: Sequence[RobotParams],
    episode: Episode | None = None,
    seeds: Sequence[int] | None = None,
    threads: int = 1,
    settings: Sequence[Sequence[ServoSettings]] | None = None,
) -> Trace:
    """Run `policy` once on each unit. Equal `seeds` meet equal noise and pushes.

    The servos take the policy's own settings, unless `settings` gives each unit its own.
    """
    episode = episode or Episode()
    controller = Controller(policy, units[0].robot, len(units))
    controller.commands.set(episode.commands)
    fleet = _fleet(units, episode, threads, settings or [controller.settings] * len(units))
    loop = _Loop(controller, fleet, units, Disturbances(units, range(len(units)) if seeds is None else seeds))
    loop.start(episode)
    for tick in range(max(round(episode.duration * controller.rate), 1)):
        if episode.command_series is not None:
            controller.commands.values[:] = episode.command_series[min(tick, len(episode.command_series) - 1)]
        loop.act(loop.sense())
        if loop.all_stopped and episode.command_series is None:
            break
    loop.sense()
    return loop.trace()


def _fleet(
    units: Sequence[RobotParams], episode: Episode, threads: int, settings: Sequence[Sequence[ServoSettings]]
) -> Fleet:
    spec = fleet_spec(units[0].robot, episode.scene, episode.mjcf)
    spec.compiler.discardvisual = True
    if not episode.law:
        return StockFleet(spec, units, threads)
    fleet = LawFleet(spec, units, threads)
    for index, registers in enumerate(settings):
        fleet.configure(registers, index)
    return fleet


class _Loop:
    def __init__(
        self, controller: Controller, fleet: Fleet, units: Sequence[RobotParams], disturbances: Disturbances
    ) -> None:
        if controller.period < fleet.timestep:
            raise InputError(f"the policy runs faster than the model's {fleet.timestep:g} s step.\nLower its rate.")
        self.controller, self.fleet, self.disturbances = controller, fleet, disturbances
        self.robot = units[0].robot
        self.zero_offset = np.array([unit.servos["zero_offset"] for unit in units])
        self.low, self.high = self.robot.limits.T
        self.sensors = BodySensors(fleet.model)
        self.floating = self.robot.kind == "legged" and fleet.model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE
        self.live = {name: fleet.batch.bind(name) for name in ("qpos", "sensordata")}
        self.live["commands"] = controller.commands.values
        self.rows: dict[str, list[Array]] = defaultdict(list)
        self.efforts: list[Efforts] = []
        self.fell_at, self.faulted_at = np.full((2, len(units)), np.inf)
        self.guarded = np.zeros(len(units))
        self.tick = 0

    @property
    def t(self) -> float:
        return self.tick * self.controller.period

    @property
    def all_stopped(self) -> bool:
        return bool(np.isfinite(np.minimum(self.fell_at, self.faulted_at)).all())

    def start(self, episode: Episode) -> None:
        pose = self.controller.start_pose if episode.start is None else episode.start
        self.goal = np.broadcast_to(pose, self.fleet.angles.shape)
        self.guards = [copy(episode.guard) for _ in self.goal] if episode.guard else []
        self.max_step = episode.max_speed * self.controller.period
        self.fleet.reset(self.goal)
        self._settle(SETTLE if episode.settle is None else episode.settle)
        self.controller.reset()

    def _settle(self, seconds: float) -> None:
        """An owner sets a robot down gently. One that was just let go would rock on its heels, and might topple."""
        steps, stride = round(seconds / self.fleet.timestep), max(round(STEADYING_PERIOD / self.fleet.timestep), 1)
        for done in range(0, steps, stride):
            if self.floating:
                self.fleet.batch.bind("qvel")[:] *= SPEED_KEPT
            self.fleet.drive(self.goal, min(stride, steps - done))

    def sense(self) -> State:
        readings = self.fleet.readings() | self.sensors.read(self.live["sensordata"])
        readings = {name: self.disturbances.noisy(name, values, self.tick) for name, values in readings.items()}
        for name, values in (readings | {"angles": self.fleet.angles}).items():
            self.rows[name].append(values)
        for name, values in self.live.items():
            self.rows[name].append(values.copy())
        if self.floating and "gravity" in readings:
            self._mark(self.fell_at, has_fallen(readings["gravity"]))
        return State(self.t, **{name: readings[name] for name in SENSED if name in readings})

    def act(self, state: State) -> None:
        wanted = self.controller.step(state)
        faulty = np.asarray(~np.isfinite(wanted).all(axis=1))
        self._mark(self.faulted_at, faulty | self.fleet.batch.warning.reshape(len(faulty), -1).any(axis=1))
        self.goal = self._made_safe(np.where(faulty[:, None], self.goal, wanted), state)
        self.controller.sent(self.goal)
        self.rows["goal"].append(self.goal)
        if self.floating:
            self.disturbances.push(self.t, self.fleet.batch.bind("qvel")[:, :2])
        goal, begun = self.disturbances.noisy("goal", self.goal, self.tick), round(self.t / self.fleet.timestep)
        self.tick += 1
        self.efforts.append(self.fleet.drive(goal, round(self.t / self.fleet.timestep) - begun))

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
        self.rows["goal"].append(self.goal)
        signals = {name: np.stack(rows, axis=1) for name, rows in self.rows.items()}
        seen = self.sensors.signals(signals.pop("sensordata"))
        for name, ticks in zip(Efforts._fields, zip(*self.efforts, strict=True), strict=True):
            signals[name] = np.concatenate(ticks, axis=1)
        if self.floating:
            signals["trunk"] = signals["qpos"][..., :3]
            signals["heading"] = np.unwrap(heading_of(signals["qpos"][..., 3:7]), axis=1)
        return Trace(
            robot=self.robot,
            t=np.arange(self.tick + 1) * self.controller.period,
            command_names=tuple(self.controller.commands.names),
            zero_offset=self.zero_offset,
            timestep=self.fleet.timestep,
            fell_at=self.fell_at,
            faulted_at=self.faulted_at,
            guarded=self.guarded / self.tick,
            feet=seen["feet"][..., 2::3] if "feet" in seen else None,
            tip=seen.get("tip"),
            **signals,
        )
