"""Predict logs in coupled MuJoCo from their goals and first pose alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import mujoco
import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.logs.log import Log
from robot_bridge.physics.mjcf_actuators import mjcf_params
from robot_bridge.physics.scene import TIMESTEP, scene_spec
from robot_bridge.physics.vector_sim import VectorSim
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array, Progress, no_progress

BLOCK_STEPS = 2000
MAX_BATCH = 256
HELD_WITHIN = 0.15  # rad. A first goal this near the first pose was already being held, with droop.
STAGE = "Replaying"
SIMILAR_LENGTH = 0.75  # The least share of a batch's longest log that another must have to join it.

Start = Callable[[VectorSim, Sequence[Log]], None]
"""Puts robot i of a simulator where log i begins."""


def first_pose(log: Log) -> Array:
    """Each joint's first reading that was not lost, in rad."""
    seen = np.isfinite(log.position)
    if not seen.any(axis=0).all():
        joint = log.robot.joint_names[int(np.argmin(seen.any(axis=0)))]
        raise InputError(f"{log.source} has no position for {joint}.\nUse a log with a first pose for every joint.")
    return log.position[seen.argmax(axis=0), np.arange(seen.shape[1])]


def first_setpoint(pose: Array, goal: Array) -> Array:
    """What the servos were holding when a log began, in rad."""
    return np.where(np.abs(goal - pose) < HELD_WITHIN, goal, pose)


def as_logged(params: RobotParams, log: Log, *, payload: bool = True) -> RobotParams:
    """`params` with the supply, payload and bench load that the log recorded."""
    recorded = {"voltage": log.supply_voltage, "payload": log.payload if payload else None}
    world = {**params.world, **{name: value for name, value in recorded.items() if value is not None}}
    return replace(params, world=world, bench_load=log.load or params.bench_load)


def step_bias(timestep: float, damping: Array) -> tuple[float, Array]:
    """The seconds of delay and the armature that a servo loses when it is stepped by `timestep`, not by TIMESTEP."""
    excess = max(timestep - TIMESTEP, 0.0)
    return excess, damping * excess / 2


def replay_logs(
    params: Sequence[RobotParams], logs: Sequence[Log], progress: Progress = no_progress, timestep: float = TIMESTEP
) -> list[Array]:
    """Robot i's prediction of log i under the servo law, in rad, shape (rows, joints), with contacts off.

    Gains are the log's. The acceleration setting is the log's if it recorded one, and else the robot's.
    Pass `as_logged(params, log)` to use the log's supply and load too. A longer `timestep`, in s, is quicker.
    """
    params = [_for_steps_of(timestep, own) for own in params]
    return replay_in(scene_spec(logs[0].robot, "free"), params, logs, progress, law=True, timestep=timestep)


def replay_mjcf(
    spec: mujoco.MjSpec, logs: Sequence[Log], params: RobotParams | None = None, progress: Progress = no_progress
) -> list[Array]:
    """Each log's prediction by a model's own position actuators, in rad, shape (rows, joints).

    `params` is only needed for a bench, where each log hangs its own weight.
    """
    stated = mjcf_params(spec, logs[0].robot).changed("sample_lag", 0.0)
    if params is None or stated.robot.kind != "bench":
        return replay_in(spec, [stated] * len(logs), logs, progress, law=False)
    loaded = [replace(stated, link_mass=params.link_mass, bench_load=log.load or params.bench_load) for log in logs]
    return replay_in(spec, loaded, logs, progress, law=False)


def _for_steps_of(timestep: float, params: RobotParams) -> RobotParams:
    servos = params.servos
    lead, lightness = step_bias(timestep, servos["damping"])
    changed = {"delay": servos["delay"] + lead, "armature": servos["armature"] + lightness}
    return replace(params, servos={**servos, **changed})


def _at_rest(sim: VectorSim, logs: Sequence[Log]) -> None:
    pose = np.array([first_pose(log) for log in logs])
    sim.reset(pose, setpoint=first_setpoint(pose, np.array([log.goal[0] for log in logs])))


def replay_in(
    spec: mujoco.MjSpec,
    params: Sequence[RobotParams],
    logs: Sequence[Log],
    progress: Progress,
    law: bool,
    start: Start = _at_rest,
    timestep: float = TIMESTEP,
) -> list[Array]:
    """Robot i's prediction of log i in the scene `spec`, under the servo `law` or else the model's own actuators."""
    predictions = [np.empty_like(log.goal) for log in logs]
    total, done = sum(log.t[-1] for log in logs), 0.0
    for group in _of_similar_length(logs):
        sim = VectorSim(spec, [params[i] for i in group], law=law, quantised=False, timestep=timestep)
        for elapsed in _predict(sim, [logs[i] for i in group], [predictions[i] for i in group], start):
            progress(STAGE, min((done + len(group) * elapsed) / max(total, sim.timestep), 1.0))
        done += sum(logs[i].t[-1] for i in group)
    return predictions


def _predict(sim: VectorSim, logs: Sequence[Log], predictions: Sequence[Array], start: Start) -> Iterator[float]:
    """Fill in robot i's prediction of log i a block at a time, and yield the seconds done after each."""
    for index, (log, params) in enumerate(zip(logs, sim.params, strict=True)):
        settings = log.settings
        if not log.acceleration_recorded:
            pairs = zip(settings, params.settings, strict=True)
            settings = tuple(logged.model_copy(update={"acceleration": own.acceleration}) for logged, own in pairs)
        sim.configure(settings, index)
    start(sim, logs)

    dt, delays = sim.timestep, [(params.value("delay"), params.value("release_lead")) for params in sim.params]
    lags = [params.servos["sample_lag"] for params in sim.params]
    steps = int(max(log.t[-1] + lag.max() for log, lag in zip(logs, lags, strict=True)) / dt) + 2
    last = None
    for first in range(0, steps, BLOCK_STEPS):
        times = np.arange(first, min(first + BLOCK_STEPS, steps)) * dt
        inputs = [inputs_at(log, times + dt / 2, *delay) for log, delay in zip(logs, delays, strict=True)]
        goals, powered = (np.stack(signal, axis=1) for signal in zip(*inputs, strict=True))
        positions = sim.follow(goals, powered)
        if last is not None:  # Rows between two blocks are interpolated too.
            times, positions = np.r_[times[0] - dt, times], np.concatenate([last, positions])
        last = positions[-1:]
        for index, log in enumerate(logs):
            _sample(predictions[index], log.t, lags[index], times, positions[:, index])
        yield times[-1]


def inputs_at(log: Log, times: Array, switch_delay: float = 0.0, release_lead: float = 0.0) -> tuple[Array, Array]:
    """The goal in force, and whether torque is on, at each of `times`."""

    def rows(at: Array) -> Array:
        return np.maximum(np.searchsorted(log.goal_t, at, side="right") - 1, 0)

    goals = log.goal[rows(times)]
    if log.powered is None:
        return goals, np.ones(goals.shape, bool)
    return goals, log.powered[rows(times - switch_delay)] & log.powered[rows(times - switch_delay + release_lead)]


def _sample(prediction: Array, t: Array, lags: Array, times: Array, positions: Array) -> None:
    for joint, lag in enumerate(lags):
        rows = slice(np.searchsorted(t, times[0] - lag), np.searchsorted(t, times[-1] - lag, side="right"))
        prediction[rows, joint] = np.interp(t[rows] + lag, times, positions[:, joint])


def _of_similar_length(logs: Sequence[Log]) -> Iterator[list[int]]:
    """A batch runs as long as its longest log."""
    group: list[int] = []
    for index in sorted(range(len(logs)), key=lambda i: -logs[i].t[-1]):
        if group and (logs[index].t[-1] < SIMILAR_LENGTH * logs[group[0]].t[-1] or len(group) == MAX_BATCH):
            yield group
            group = []
        group.append(index)
    yield group
