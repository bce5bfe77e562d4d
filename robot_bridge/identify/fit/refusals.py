"""Refuses logs that cannot support a fit: too little motion, or positions that are no answer to their goals."""

from collections.abc import Iterator, Sequence

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.logs.log import Log
from robot_bridge.types import Array

LEAST_TRAVEL = 0.05  # rad: about twice what friction can hide on a 5 V arm.
LEAST_SECONDS = 3.0  # Enough for a step each way, with a fifth held out.
LEAST_READINGS = 10
SLOWEST_RATE = 8.0  # Hz. A servo answers in about 0.1 s.
MOST_COMPARED = 2000  # Readings of a joint, to bound the time that an hour's log takes.
USUAL_LAG, LONGEST_LAG = 0.08, 0.6  # s: a 12 V arm's, and a pendulum's at P 4.
LAGS = np.linspace(0, LONGEST_LAG, 13)
GRIP = 0.1  # rad. A jaw that stays this much wider than its goal has closed on something.
SMALL_MOTION = 0.06  # rad of standard deviation, below which friction can hide a motion altogether.
STANDING_STILL = 1e-3  # rad of standard deviation: under one count.
SPIKE_SHARE = 0.005  # Of the readings at either end, which are clipped before they are compared.
LEAST_CORRELATION = 0.5  # With the goal, at the best lag. Sound real logs give 0.7 or more.
OPPOSED = -0.8  # Correlation with no lag: a reversed joint, even if a periodic goal matches half a period later.
GAINS = 0.15, 1.6  # Of travel to the goal's: a P 4 pendulum on a fast sine, and a lightly damped one at resonance.
FARTHEST_OFFSET = 0.5  # rad: the droop of a P 4 pendulum.
LEADING = 0.8  # How much better a goal must match the position before it than after it.
SETTLING = 1.5  # s for a joint to reach its first goal.
UNASKED_TRAVEL = 0.35  # rad beyond the goal's: more than any droop, so something else moved the joint.
COPY_ROWS, COPY_WITHIN, COPY_SHARE = 3, 1e-4, 0.9  # Up to this many rows later, to this many rad, this often.


def with_motion(logs: Sequence[Log]) -> list[Log]:
    """The logs in which something moves. Raises if there is too little, or a position ignores its goal."""
    moving = []
    for log in logs:
        _check_rate(log)
        followed = [_follows(log, joint) for joint in range(len(log.robot.joints))]
        if any(followed):
            moving.append(log)
    source = logs[0].source if len(logs) == 1 else "the logs"
    if not moving:
        raise InputError(
            f"too little motion in {source}: no joint's goal travels {np.degrees(LEAST_TRAVEL):.0f}° under torque.\n"
            "Check the units, or record steps and sweeps with: robot-bridge identify"
        )
    if (seconds := sum(log.t[-1] for log in moving)) < LEAST_SECONDS:
        raise InputError(
            f"too little motion in {source}: {seconds:.1f} s, and a fit needs {LEAST_SECONDS:.0f} s.\n"
            "Check the unit of time, or record for longer."
        )
    return moving


def objections(logs: Sequence[Log]) -> Iterator[str]:
    """For each log whose positions are no servo's answer to its goals, why not."""
    for log in logs:
        try:
            for joint in range(len(log.robot.joints)):
                _follows(log, joint)
        except InputError as error:
            first, rest = str(error)[0], str(error)[1:]
            yield first.upper() + rest.replace("\n", " ")


def _check_rate(log: Log) -> None:
    if log.row_interval > 1 / SLOWEST_RATE:
        raise InputError(
            f"{log.source} has a sample every {log.row_interval:.3g} s, too slow to show a servo's response.\n"
            f"Check the unit of time, or log at {SLOWEST_RATE:.0f} Hz or more."
        )


def _follows(log: Log, joint: int) -> bool:
    """Whether this joint was asked to move. Raises if its position is not a servo's answer to its goal."""
    name = log.robot.joint_names[joint]
    if _is_a_copy(log.goal[:, joint], log.position[:, joint]):
        raise InputError(
            f"in {log.source}, the position of {name} is a copy of the goal, with none of a servo's lag or droop. So "
            "the arm was limp and moved by hand, or the goals were filled in afterwards."
            "\nUse a log in which the servos drive the robot, and the goals are what they were sent."
        )
    rows = np.isfinite(log.position[:, joint]) & (True if log.powered is None else log.powered[:, joint])
    if log.robot.joints[joint].gripper:
        rows &= log.position[:, joint] - log.goal[:, joint] < GRIP
    if rows.sum() < LEAST_READINGS:
        return False
    t, goal, position = log.t[rows], log.goal[rows, joint], log.position[rows, joint]
    position = np.clip(position, *np.quantile(position, [SPIKE_SHARE, 1 - SPIKE_SHARE]))
    if goal.std() < SMALL_MOTION:
        settled = position[t > t[0] + SETTLING]
        if log.stop_reason is not None or not settled.size or np.ptp(settled) < np.ptp(goal) + UNASKED_TRAVEL:
            return bool(np.ptp(goal) >= LEAST_TRAVEL and np.ptp(position) > LEAST_TRAVEL / 2)
        fault: str | None = (
            f"it travels {np.degrees(np.ptp(settled)):.0f}°, and the goal {np.degrees(np.ptp(goal)):.1f}°"
        )
    elif not (fault := _fault(t, goal, position)):
        return True
    raise InputError(
        f"in {log.source}, the position of {name} does not follow its goal: {fault}.\nCheck that torque was on, and "
        "that both columns are this joint's, under one calibration. If their units differ, give them as in "
        '`units="goal=rad,position=deg"`.'
    )


def _is_a_copy(goal: Array, position: Array) -> bool:
    """Whether a goal that changes at every row is simply the position, then or a few rows later."""
    changes = np.diff(goal) != 0
    rows = np.flatnonzero(changes[:-1] & changes[1:])[:-COPY_ROWS] + 1
    if len(rows) < LEAST_READINGS:
        return bool(np.ptp(goal) > LEAST_TRAVEL) and np.allclose(goal, position, rtol=0, atol=COPY_WITHIN)
    later = np.minimum(rows[:, None] + np.arange(COPY_ROWS + 1), len(goal) - 1)
    return bool((np.abs(position[later] - goal[rows, None]) < COPY_WITHIN).mean(axis=0).max() > COPY_SHARE)


def _fault(t: Array, goal: Array, readings: Array) -> str | None:
    """How a position fails to resemble its goal at any lag, if it does."""
    every = slice(None, None, 1 + len(t) // MOST_COMPARED)
    position = readings[every]
    if position.std() < STANDING_STILL:
        return "it stands still while the goal moves"
    delayed = np.array([np.interp(t[every] - lag, t, goal) for lag in LAGS])
    centred = delayed - delayed.mean(axis=1, keepdims=True)
    spread = np.maximum(centred.std(axis=1), STANDING_STILL)
    correlation = centred @ (position - position.mean()) / (len(position) * spread * position.std())
    best = int(correlation.argmax())
    gain, offset = correlation[best] * position.std() / spread[best], np.median(position - delayed[best])
    if correlation[0] < OPPOSED:
        return "the two move differently, in opposite directions"
    if correlation[best] < LEAST_CORRELATION:
        return "the two move differently"
    before, after = (np.interp(t[every] + shift, t, readings) - goal[every] for shift in (-USUAL_LAG, USUAL_LAG))
    if np.abs(before - np.median(before)).mean() < LEADING * np.abs(after - np.median(after)).mean():
        return "it moves before the goal does, as if the two columns were swapped"
    if not GAINS[0] < gain < GAINS[1]:
        return f"it moves {gain:.2g} times as far"
    if abs(offset) > max(FARTHEST_OFFSET, goal.std()):
        return f"it stays {np.degrees(offset):.0f}° away"
    return None
