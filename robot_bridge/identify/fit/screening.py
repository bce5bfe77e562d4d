"""Finds the stretches of a log that must not bend a fit: spikes, gaps, clamped goals and collisions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from robot_bridge.logs.log import Log
from robot_bridge.profile.variants import DUTY_PER_RADIAN
from robot_bridge.types import Array

FASTEST_JOINT = 6.0  # rad/s, just over an STS3215's top speed.
SPIKE = 0.2  # rad from its neighbours' median, beyond what that speed allows. Real spikes go to about -pi.
NEIGHBOURS = 5  # Readings whose median outvotes a spike of one or two.
GAP_ROWS, GAP_SECONDS = 8, 0.25  # A gap is longer than both: more than a busy computer's jitter.
END_OF_TRAVEL = 0.015  # rad: ten counts, within which a joint at its stop still reads.
CLAMPED_DUTY = 0.55  # A 5 V arm holds itself out with 0.4.
BLOCKED_ERROR = 0.04  # rad: several times the fit's error on real arms.
BLOCKED_TYPICAL_ERRORS = 6  # Or this many times a poorer fit's error.
BLOCKED_ONSET = 1 / 3  # Of that threshold: where a collision is taken to begin and end.
BLOCKED_SECONDS = 0.2  # Longer than a step's error from a wrong delay lasts.
BLOCKED_MARGIN = 0.2  # s that are left out on either side, while the joint springs back.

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


def without_spikes(log: Log) -> tuple[Log, list[Flaw]]:
    """`log` with NaN for each reading of one or two samples that no joint could have reached."""
    if len(log.t) < NEIGHBOURS:
        return log, []
    position = log.position.copy()
    reach = SPIKE + FASTEST_JOINT * log.row_interval
    flaws = []
    for joint, column in zip(log.robot.joint_names, position.T, strict=True):
        seen = np.flatnonzero(np.isfinite(column))
        if len(seen) < NEIGHBOURS or np.abs(np.diff(column[seen])).max() < reach:
            continue
        neighbours = np.lib.stride_tricks.sliding_window_view(
            np.pad(column[seen], NEIGHBOURS // 2, "reflect"), NEIGHBOURS
        )
        rows = seen[np.abs(column[seen] - np.median(neighbours, axis=1)) > reach]
        column[rows] = np.nan
        flaws += [Flaw(log.name, "spike", joint, t, t) for t in log.t[rows].tolist()]
    return replace(log, position=position), flaws


def gap_rows(log: Log) -> Array:
    """Rows that follow a pause in the log."""
    return np.flatnonzero(np.diff(log.t) > max(GAP_ROWS * log.row_interval, GAP_SECONDS)) + 1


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
    threshold = max(BLOCKED_ERROR, BLOCKED_TYPICAL_ERRORS * typical_error)
    for j, joint in enumerate(log.robot.joint_names):
        position = log.position[:, j]
        shortfall = np.nan_to_num((prediction[:, j] - position) * np.sign(log.goal[:, j] - position))
        if log.powered is not None:
            shortfall *= log.powered[:, j]
        deep = shortfall > threshold
        for first, end in runs(shortfall > BLOCKED_ONSET * threshold) if deep.any() else ():
            if _lasts(log, deep, first, end):
                yield _with_margin(log, "collision", joint, first, end)


def _lasts(log: Log, rows: Array, first: int, end: int) -> bool:
    times = log.t[first:end][rows[first:end]]
    return bool(len(times) and times[-1] - times[0] >= BLOCKED_SECONDS)


def _with_margin(log: Log, kind: FlawKind, joint: str, first: int, end: int) -> Flaw:
    return Flaw(log.name, kind, joint, max(log.t[first] - BLOCKED_MARGIN, 0), log.t[end - 1] + BLOCKED_MARGIN)
