"""Figures of a batch of runs. Each function gives one value a robot, over the time before it stopped."""

from typing import NamedTuple

import numpy as np

from robot_bridge.evaluate.trace import Trace
from robot_bridge.policy.contract import GOAL, Contract
from robot_bridge.policy.goal import goal_point
from robot_bridge.types import Array

# The walking rule of fport/open-duck-mac, which it states for 5 s. Other durations scale the distance and the count.
SKIPPED, RULE_DURATION = 0.5, 5.0
LEAST_DISTANCE, LEAST_OSCILLATIONS, LEAST_LIFT = 0.10, 4, 0.005
SMOOTHING = 1.0  # Seconds over which a walk's sway averages out.
UNDER_WAY = 0.2  # The share of a run by which a walker should be up to speed.
HISTORY_JOINTS, HISTORY_STEPS = 4, 5000


class Gait(NamedTuple):
    """How the feet move, and whether that is a walk by the rule."""

    walks: Array
    oscillations: Array  # Shape (robots, feet): of each foot's height about its mean.
    lift: Array  # Shape (robots, feet): metres from lowest to highest.
    alternation: Array  # The correlation of the first two feet's heights; a walk gives about -0.3.


class TorqueUse(NamedTuple):
    """Shares of the physics steps, shape (robots, joints)."""

    above_rated: Array
    shaft_above_rated: Array
    at_limit: Array


class TorqueHistory(NamedTuple):
    """One joint's torques in N m at the times `t`: the motor's, and what is left of it at the shaft."""

    t: Array
    motor: Array
    shaft: Array


def command(trace: Trace, name: str) -> Array:
    """Shape (robots, rows); zero for a command that the policy does not take."""
    if name not in trace.command_names:
        return np.zeros(trace.running.shape)
    return trace.commands[..., trace.command_names.index(name)]


def at_stop(trace: Trace, signal: Array) -> Array:
    """Each robot's row of `signal` at the moment it stopped."""
    return signal[np.arange(len(signal)), trace.running.sum(axis=1) - 1]


def displacement(trace: Trace) -> Array:
    """Metres forward (real part) and to the left (imaginary), for a robot that turns exactly as commanded."""
    return np.sum(_moves(trace) * np.exp(-1j * _commanded_heading(trace)), axis=1)


def distance(trace: Trace) -> Array:
    """Metres made good in the commanded direction, or forward without a command."""
    wanted = _commanded_velocity(trace).mean(axis=1)
    return np.real(displacement(trace) * np.exp(-1j * np.angle(wanted)))


def turned(trace: Trace) -> Array:
    """Radians that the trunk turned to the left."""
    assert trace.heading is not None
    return at_stop(trace, trace.heading) - trace.heading[:, 0]


def command_errors(trace: Trace) -> tuple[Array, Array]:
    """RMS error of the velocity in the trunk's frame (m/s) and of the yaw rate (rad/s), with the sway averaged out."""
    period, moving = trace.t[1], trace.running[:, 1:]
    velocity, yaw_rate = _tick_errors(trace)
    windows = np.arange(0, moving.shape[1], max(round(SMOOTHING / period), 1))
    ticks = np.add.reduceat(moving, windows, axis=1, dtype=int)

    def smoothed_rms(error: Array) -> Array:
        means = np.add.reduceat(error * moving, windows, axis=1) / np.maximum(ticks, 1)
        return np.sqrt((np.abs(means) ** 2 * ticks).sum(axis=1) / np.maximum(ticks.sum(axis=1), 1))

    return smoothed_rms(velocity), smoothed_rms(yaw_rate)


def mean_command_errors(trace: Trace) -> tuple[Array, Array]:
    """The errors of the mean velocity in the trunk's frame (m/s) and of the mean yaw rate (rad/s), once under way."""
    counted = (trace.running & (trace.t > UNDER_WAY * trace.t[-1]))[:, 1:]
    counted[:, 0] |= ~counted.any(axis=1)
    velocity, yaw_rate = (np.mean(errors, axis=1, where=counted) for errors in _tick_errors(trace))
    return np.abs(velocity), np.abs(yaw_rate)


def gait(trace: Trace) -> Gait:
    """The feet's rhythm. They lift only a centimetre, so no height threshold can tell a walk from a slide."""
    assert trace.feet is not None
    counted = (trace.running & (trace.t >= SKIPPED))[..., None]
    mean = (trace.feet * counted).sum(axis=1, keepdims=True) / np.maximum(counted.sum(axis=1, keepdims=True), 1)
    height = (trace.feet - mean) * counted
    oscillations = ((height[:, :-1] < 0) & (height[:, 1:] > 0)).sum(axis=1)
    lift = np.ptp(height, axis=1)
    first, second = height[..., 0], height[..., min(1, height.shape[2] - 1)]
    alternation = (first * second).sum(axis=1) / np.sqrt((first**2).sum(axis=1) * (second**2).sum(axis=1) + 1e-30)
    duration = trace.t[-1]
    least_oscillations = max(LEAST_OSCILLATIONS * (duration - SKIPPED) / (RULE_DURATION - SKIPPED) - 1e-9, 1)
    steps = np.all((oscillations >= least_oscillations) & (lift >= LEAST_LIFT), axis=1)
    finished = np.isinf(trace.fell_at) & np.isinf(trace.faulted_at) & np.isinf(trace.blocked_at)
    walks = steps & finished & (distance(trace) > LEAST_DISTANCE * duration / RULE_DURATION)
    return Gait(walks, oscillations, lift, alternation)


def step_times(trace: Trace, robot: int) -> Array:
    """The time of each physics step of one robot, in s, until it stopped."""
    return np.arange(max(round(trace.stopped_at[robot] / trace.timestep), 1)) * trace.timestep


def busiest_torques(trace: Trace, robot: int) -> dict[str, TorqueHistory]:
    """The hardest-working joints of one robot at the start of its run. It is small enough to keep for every policy."""
    t = step_times(trace, robot)[:HISTORY_STEPS].astype(np.float32)
    motor, shaft = trace.torque[robot, : len(t)], trace.shaft_torque[robot, : len(t)]
    return {
        trace.robot.joint_names[joint]: TorqueHistory(
            t, motor[:, joint].astype(np.float32), shaft[:, joint].astype(np.float32)
        )
        for joint in np.argsort(-np.square(motor).sum(axis=0))[:HISTORY_JOINTS]
    }


def torque_use(trace: Trace, rated_torque: float) -> TorqueUse:
    """How often each joint's torque was above `rated_torque`, in N m, and at its limit."""
    steps = np.maximum(np.round(trace.stopped_at / trace.timestep).astype(int), 1)

    def share(happens: Array) -> Array:
        return np.array(
            [np.count_nonzero(rows[:count], axis=0) / count for rows, count in zip(happens, steps, strict=True)]
        )

    motor, shaft = (share(np.abs(torque) > rated_torque + 1e-6) for torque in (trace.torque, trace.shaft_torque))
    return TorqueUse(motor, shaft, share(trace.saturated))


def tracking_error(trace: Trace, wanted: Array, past_stops: bool = False) -> Array:
    """RMS radians from `wanted`, which has a row for each tick. Shape (robots, joints).

    Angles count from each encoder's own zero, since no policy can see an error of calibration.
    With `past_stops`, the ticks after a robot's stop count too.
    """
    counted = (trace.running | past_stops)[..., None]
    errors = trace.angles + trace.zero_offset[:, None] - wanted
    return np.sqrt((errors**2 * counted).sum(axis=1) / counted.sum(axis=1))


def reaching_error(trace: Trace, contract: Contract) -> Array:
    """Metres from the goal's body to the goal, over the last fifth of the run."""
    goal, rows = np.stack([command(trace, name) for name in GOAL], axis=-1), last_fifth(trace)
    reached = goal_point(contract, trace.robot, trace.angles[:, rows])
    return np.linalg.norm(reached - goal[:, rows], axis=-1).mean(axis=1)


def last_fifth(trace: Trace) -> Array:
    """Which rows count as the end of a run, by when a reach should have arrived."""
    return trace.t >= 0.8 * trace.t[-1]


def _tick_errors(trace: Trace) -> tuple[Array, Array]:
    """In each tick: the error of the velocity in the trunk's frame, as a complex number, and of the yaw rate."""
    assert trace.heading is not None
    velocity = _moves(trace) * np.exp(-1j * trace.heading[:, :-1]) / trace.t[1] - _commanded_velocity(trace)
    return velocity, np.diff(trace.heading) / trace.t[1] - command(trace, "wz")[:, :-1]


def _moves(trace: Trace) -> Array:
    """The trunk's horizontal move in each tick, as a complex number."""
    assert trace.trunk is not None
    return np.diff(trace.trunk[..., 0] + 1j * trace.trunk[..., 1]) * trace.running[:, 1:]


def _commanded_velocity(trace: Trace) -> Array:
    return (command(trace, "vx") + 1j * command(trace, "vy"))[:, :-1]


def _commanded_heading(trace: Trace) -> Array:
    assert trace.heading is not None
    return trace.heading[:, :1] + np.cumsum(command(trace, "wz")[:, :-1], axis=1) * trace.t[1]
