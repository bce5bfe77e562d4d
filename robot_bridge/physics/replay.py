"""Predict logs in coupled MuJoCo from their goals and first pose alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import mujoco
import numpy as np
from mujoco.batch import Batch

from robot_bridge.errors import InputError
from robot_bridge.logs.log import Log
from robot_bridge.physics.bodies import apply_bodies
from robot_bridge.physics.plants import Plants
from robot_bridge.physics.scene import compile_spec, find_joints, scene_spec
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array, Progress, no_progress

BLOCK_STEPS = 2000
MAX_BATCH = 256
HELD_WITHIN = 0.15  # rad. A first goal this near the first pose was already being held, with droop.
STAGE = "Replaying"

Advance = Callable[[Array, Array], Array]
"""Takes goals and torque switches of shape (steps, logs, joints), and returns the positions before each step."""


def first_pose(log: Log) -> Array:
    seen = np.isfinite(log.position)
    if not seen.any(axis=0).all():
        joint = log.robot.joint_names[int(np.argmin(seen.any(axis=0)))]
        raise InputError(f"{log.source} has no position for {joint}.\nUse a log with a first pose for every joint.")
    return log.position[seen.argmax(axis=0), np.arange(seen.shape[1])]


def first_setpoint(pose: Array, goal: Array) -> Array:
    return np.where(np.abs(goal - pose) < HELD_WITHIN, goal, pose)


def as_logged(unit: RobotParams, log: Log, *, payload: bool = True) -> RobotParams:
    """`unit` with the supply, payload and bench load that the log recorded."""
    recorded = {"voltage": log.supply_voltage, "payload": log.payload if payload else None}
    world = {**unit.world, **{name: value for name, value in recorded.items() if value is not None}}
    return replace(unit, world=world, bench_load=log.load or unit.bench_load)


def replay_logs(units: Sequence[RobotParams], logs: Sequence[Log], progress: Progress = no_progress) -> list[Array]:
    """Robot i's prediction of log i under the servo law, shape (rows, joints), with contacts off.

    Gains are the log's. The acceleration setting is the log's if it recorded one, and else the unit's.
    Pass `as_logged(unit, log)` to use the log's supply and load too.
    """
    spec = scene_spec(logs[0].robot, "free")

    def start(group: list[int]) -> tuple[Advance, float]:
        plants = Plants(spec, [units[i] for i in group], quantised=False)
        for row, i in enumerate(group):
            plants.configure(logs[i].settings, row)
            if not logs[i].acceleration_recorded:
                plants.servos["acceleration"][row] = units[i].servos["acceleration_limit"]
        pose = np.array([first_pose(logs[i]) for i in group])
        plants.reset(pose, setpoint=first_setpoint(pose, np.array([logs[i].goal[0] for i in group])))
        return plants.follow, plants.timestep

    switch_delays = [unit.value("delay") for unit in units]
    return _replay(logs, start, switch_delays, [unit.servos["sample_lag"] for unit in units], progress)


def replay_mjcf(
    spec: mujoco.MjSpec, logs: Sequence[Log], unit: RobotParams | None = None, progress: Progress = no_progress
) -> list[Array]:
    """Each log's prediction by a model's own position actuators in stock MuJoCo.

    `unit` is only needed for a bench, where each log hangs its own weight.
    """
    robot = logs[0].robot
    names = [joint.name for joint in find_joints(spec, robot)]
    model = compile_spec(spec)
    qpos_index = [model.joint(name).qposadr[0] for name in names]
    actuators = [actuator_index(model, name) for name in names]

    def start(group: list[int]) -> tuple[Advance, float]:
        batch = Batch(model, len(group), 1)
        if unit is not None and robot.kind == "bench":
            apply_bodies(batch, [as_logged(unit, logs[i]) for i in group])
            batch.set_const()
        for row, i in enumerate(group):
            data = mujoco.MjData(model)
            data.qpos[qpos_index] = first_pose(logs[i])
            hold_controls(model, data, actuators, first_setpoint(first_pose(logs[i]), logs[i].goal[0]))
            mujoco.mj_getState(model, data, batch.state[row], mujoco.mjtState.mjSTATE_INTEGRATION)

        def advance(goals: Array, powered: Array) -> Array:
            control = np.zeros((len(group), len(goals), model.nu))
            control[:, :, model.actuator_ctrladr[actuators]] = goals.swapaxes(0, 1)
            before = batch.bind("qpos")[:, None].copy()
            after = batch.rollout(len(goals), control)["qpos"]
            return np.concatenate([before, after[:, :-1]], axis=1)[:, :, qpos_index].swapaxes(0, 1)

        return advance, model.opt.timestep

    return _replay(logs, start, [0.0] * len(logs), [np.zeros(len(names))] * len(logs), progress)


def hold_controls(model: mujoco.MjModel, data: mujoco.MjData, actuators: Sequence[int], targets: Array) -> None:
    """Start position actuators at `targets`; their delay lines and slew limits would otherwise start from zero."""
    for actuator, target in zip(actuators, targets, strict=True):
        data.ctrl[model.actuator_ctrladr[actuator]] = target
        if model.actuator_actnum[actuator]:
            data.act[model.actuator_actadr[actuator]] = target
        if samples := model.actuator_history[actuator, 0]:
            mujoco.mj_initCtrlHistory(model, data, actuator, None, np.full(samples, target))


def actuator_index(model: mujoco.MjModel, joint: str) -> int:
    on_joints = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT
    found = np.flatnonzero(on_joints & (model.actuator_trnid[:, 0] == model.joint(joint).id))
    if len(found) != 1:
        raise InputError(f"the model has {len(found)} actuators on {joint}.\nGive each joint one position actuator.")
    return int(found[0])


def _replay(
    logs: Sequence[Log],
    start: Callable[[list[int]], tuple[Advance, float]],
    switch_delays: Sequence[float],
    sample_lags: Sequence[Array],
    progress: Progress,
) -> list[Array]:
    predictions = [np.empty_like(log.goal) for log in logs]
    total, done = sum(log.t[-1] for log in logs), 0.0
    for group in _of_similar_length(logs):
        advance, dt = start(group)
        steps = int(max(logs[i].t[-1] + sample_lags[i].max() for i in group) / dt) + 2
        last = None
        for first in range(0, steps, BLOCK_STEPS):
            times = np.arange(first, min(first + BLOCK_STEPS, steps)) * dt
            inputs = [inputs_at(logs[i], times + dt / 2, switch_delays[i]) for i in group]
            positions = advance(*(np.stack(signal, axis=1) for signal in zip(*inputs, strict=True)))
            if last is not None:
                times, positions = np.r_[times[0] - dt, times], np.concatenate([last, positions])
            last = positions[-1:]
            for row, i in enumerate(group):
                _sample(predictions[i], logs[i].t, sample_lags[i], times, positions[:, row])
            progress(STAGE, min((done + len(group) * times[-1]) / max(total, dt), 1.0))
        done += sum(logs[i].t[-1] for i in group)
    return predictions


def inputs_at(log: Log, times: Array, switch_delay: float = 0.0) -> tuple[Array, Array]:
    """The goal in force, and whether torque is on, at each of `times`."""

    def rows(at: Array) -> Array:
        return np.maximum(np.searchsorted(log.goal_t, at, side="right") - 1, 0)

    goals = log.goal[rows(times)]
    return goals, np.ones(goals.shape, bool) if log.powered is None else log.powered[rows(times - switch_delay)]


def _sample(prediction: Array, t: Array, lags: Array, times: Array, positions: Array) -> None:
    for joint, lag in enumerate(lags):
        rows = slice(np.searchsorted(t, times[0] - lag), np.searchsorted(t, times[-1] - lag, side="right"))
        prediction[rows, joint] = np.interp(t[rows] + lag, times, positions[:, joint])


def _of_similar_length(logs: Sequence[Log]) -> Iterator[list[int]]:
    """A batch runs as long as its longest log."""
    group: list[int] = []
    for index in sorted(range(len(logs)), key=lambda i: -logs[i].t[-1]):
        if group and (logs[index].t[-1] < 0.75 * logs[group[0]].t[-1] or len(group) == MAX_BATCH):
            yield group
            group = []
        group.append(index)
    yield group
