"""Finds what must not bend a fit, and refuses logs that cannot support one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.logs.log import Log
from robot_bridge.profile.variants import DUTY_PER_RADIAN
from robot_bridge.types import Array

SPIKE = 0.2  # rad away from its neighbours' median, beyond what FASTEST_JOINT allows
FASTEST_JOINT = 6.0  # rad/s
LEAST_TRAVEL = 0.05  # rad
LEAST_SECONDS = 3.0
SLOWEST_RATE = 8.0  # Hz
USUAL_LAG, LONGEST_LAG = 0.08, 0.6  # s
GRIP = 0.1  # rad. A jaw that stays this much wider than its goal has closed on something.
END_OF_TRAVEL = 0.015  # rad
CLAMPED_DUTY = 0.55  # A 5 V arm holds itself out with 0.4.
BLOCKED_ERROR, BLOCKED_SECONDS, BLOCKED_MARGIN = 0.04, 0.2, 0.2

FlawKind = Literal["spike", "gap", "collision", "clamped goal"]


@dataclass(frozen=True)
class Flaw:
    """A stretch of a log that was kept out of the fit. Times are the log's."""

    log: str
    kind: FlawKind
    joint: str | None
    start: float
    end: float


def runs(mask: Array) -> Iterator[tuple[int, int]]:
    """The first row and the end of each run of True."""
    edges = np.flatnonzero(np.diff(np.r_[False, mask, False])).tolist()
    return zip(edges[::2], edges[1::2], strict=True)


def row_interval(log: Log) -> float:
    return float(np.median(np.diff(log.t))) if len(log.t) > 1 else 0.0


def without_spikes(log: Log) -> tuple[Log, list[Flaw]]:
    """`log` with NaN for each reading of one or two samples that no joint could have reached."""
    if len(log.t) < 5:
        return log, []
    position = log.position.copy()
    reach = SPIKE + FASTEST_JOINT * row_interval(log)
    flaws = []
    for joint, column in zip(log.robot.joint_names, position.T, strict=True):
        seen = np.flatnonzero(np.isfinite(column))
        if len(seen) < 5 or np.abs(np.diff(column[seen])).max() < reach:
            continue
        neighbours = np.lib.stride_tricks.sliding_window_view(np.pad(column[seen], 2, "reflect"), 5)
        rows = seen[np.abs(column[seen] - np.median(neighbours, axis=1)) > reach]
        column[rows] = np.nan
        flaws += [Flaw(log.name, "spike", joint, t, t) for t in log.t[rows].tolist()]
    return replace(log, position=position), flaws


def gap_rows(log: Log) -> Array:
    """Rows that follow a pause in the log."""
    return np.flatnonzero(np.diff(log.t) > max(8 * row_interval(log), 0.25)) + 1


def with_motion(logs: Sequence[Log]) -> list[Log]:
    """The logs in which something moves. Raises if there is too little, or a position ignores its goal."""
    moving = []
    for log in logs:
        _check_kind(log)
        if any([_follows(log, joint) for joint in range(len(log.robot.joints))]):  # noqa: C419 - checks every joint
            moving.append(log)
    source = logs[0].source if len(logs) == 1 else "the logs"
    if not moving:
        raise InputError(
            f"too little motion in {source}: no joint's goal travels {np.degrees(LEAST_TRAVEL):.0f}° under torque.\n"
            "Check the units, or record steps and sweeps with: robot-bridge identify --port PORT"
        )
    if (seconds := sum(log.t[-1] for log in moving)) < LEAST_SECONDS:
        raise InputError(
            f"too little motion in {source}: {seconds:.1f} s, and a fit needs {LEAST_SECONDS:.0f} s.\n"
            "Check the unit of time, or record for longer."
        )
    return moving


def _check_kind(log: Log) -> None:
    if log.on_its_feet:
        raise InputError(
            f"{log.source} was recorded with the robot on its feet, where the floor's forces are unknown.\n"
            "Hang it on a stand and run: robot-bridge identify --port PORT"
        )
    if row_interval(log) > 1 / SLOWEST_RATE:
        raise InputError(
            f"{log.source} has a sample every {row_interval(log):.3g} s, too slow to show a servo's response.\n"
            f"Check the unit of time, or log at {SLOWEST_RATE:.0f} Hz or more."
        )
    lost = np.isnan(log.position).any(axis=1)
    if lost.any() and not log.loses_readings:
        raise InputError(
            f"{log.source} has no number for a position at {log.t[lost.argmax()]:.3f} s (NaN or blank).\n"
            "Delete the rows that lack one."
        )


def _follows(log: Log, joint: int) -> bool:
    """Whether this joint was asked to move. Raises if it was, and its position does not resemble its goal."""
    rows = np.isfinite(log.position[:, joint]) & (True if log.powered is None else log.powered[:, joint])
    if log.robot.joints[joint].gripper:
        rows &= log.position[:, joint] - log.goal[:, joint] < GRIP
    t, goal, position = log.t[rows], log.goal[rows, joint], log.position[rows, joint]
    if len(t) < 10 or np.ptp(goal) < LEAST_TRAVEL:
        return False
    every = slice(None, None, 1 + len(t) // 2000)
    position = np.clip(position, *np.quantile(position, [0.005, 0.995]))[every]
    delayed = np.array([np.interp(t[every] - lag, t, goal) for lag in np.linspace(0, LONGEST_LAG, 13)])
    centred = delayed - delayed.mean(axis=1, keepdims=True)
    # Friction can hide a small motion altogether.
    if centred[0].std() < 0.06:
        return bool(np.ptp(position) > LEAST_TRAVEL / 2)
    covariance = centred @ (position - position.mean()) / len(position)
    spread = centred.std(axis=1) + 1e-9
    best = int(np.argmax(covariance / spread))
    gain, correlation = covariance[best] / spread[best] ** 2, covariance[best] / spread[best] / (position.std() + 1e-9)
    offset = np.median(position - delayed[best])
    if position.std() < 1e-3:
        fault = "it stands still while the goal moves"
    elif np.allclose(log.position[rows, joint], goal, atol=1e-6):
        fault = "it is a copy of the goal, with none of a servo's lag"
    elif correlation < 0.5 or covariance[0] < -0.8 * spread[0] * position.std():
        fault = "the two move differently"
    elif _leads(t, goal, log.position[rows, joint]):
        fault = "it moves before the goal does, as if the two columns were swapped"
    elif not 0.15 < gain < 1.6:
        fault = f"it moves {gain:.2g} times as far"
    elif abs(offset) > max(0.5, goal.std()):
        fault = f"it stays {np.degrees(offset):.0f}° away"
    else:
        return True
    raise InputError(
        f"in {log.source}, the position of {log.robot.joint_names[joint]} does not follow its goal: {fault}.\n"
        "Check that torque was on, and that both columns are this joint's, in one unit and one calibration."
    )


def _leads(t: Array, goal: Array, position: Array) -> bool:
    """Whether the goal is much more like the position of a moment before than of a moment after."""
    every = slice(None, None, 1 + len(t) // 2000)
    before, after = (np.interp(t[every] + shift, t, position) - goal[every] for shift in (-USUAL_LAG, USUAL_LAG))
    return bool(np.abs(before - np.median(before)).mean() < 0.8 * np.abs(after - np.median(after)).mean())


def find_clamps(log: Log) -> Iterator[Flaw]:
    """Stretches where a joint sits at the end of its travel, with a goal further out than any droop explains."""
    for j, joint in enumerate(log.robot.joint_names):
        powered = True if log.powered is None else log.powered[:, j]
        for side in (1, -1):
            position, beyond = side * log.position[:, j], side * (log.goal[:, j] - log.position[:, j])
            at_the_end = (position > np.nanmax(position) - END_OF_TRAVEL) & (beyond > 0) & powered
            pressed = at_the_end & (beyond * DUTY_PER_RADIAN * log.settings[j].p > CLAMPED_DUTY)
            for first, end in runs(at_the_end) if pressed.any() else ():
                if _lasts(log, pressed, first, end):
                    yield _with_margin(log, "clamped goal", joint, first, end)


def find_collisions(log: Log, prediction: Array, typical_error: float) -> Iterator[Flaw]:
    """Stretches where a joint stays well short of where a free one would be."""
    threshold = max(BLOCKED_ERROR, 6 * typical_error)
    for j, joint in enumerate(log.robot.joint_names):
        position = log.position[:, j]
        shortfall = np.nan_to_num((prediction[:, j] - position) * np.sign(log.goal[:, j] - position))
        if log.powered is not None:
            shortfall *= log.powered[:, j]
        deep = shortfall > threshold
        for first, end in runs(shortfall > threshold / 3) if deep.any() else ():
            if _lasts(log, deep, first, end):
                yield _with_margin(log, "collision", joint, first, end)


def _lasts(log: Log, rows: Array, first: int, end: int) -> bool:
    times = log.t[first:end][rows[first:end]]
    return bool(len(times) and times[-1] - times[0] >= BLOCKED_SECONDS)


def _with_margin(log: Log, kind: FlawKind, joint: str, first: int, end: int) -> Flaw:
    return Flaw(log.name, kind, joint, max(log.t[first] - BLOCKED_MARGIN, 0), log.t[end - 1] + BLOCKED_MARGIN)
