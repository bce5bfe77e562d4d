"""Mends the slips of other tools' loggers, with a note for each, and refuses what is more than a slip."""

from dataclasses import replace

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.logs.checks import MAX_TIME, Place, check_length, check_rate, checked, sample_number
from robot_bridge.logs.log import Log
from robot_bridge.types import Array

FEW_SLIPS, SLIP_SHARE = 3, 0.05  # More bad time stamps than both of these are a bad clock.
FARTHEST_SWAP = 3  # Rows. One that is further out of order belongs to another run.
LONGEST_BLANK = 0.25  # s. A servo makes a whole move in this time, so a longer blank cannot be bridged.
SHORTEST_PAUSE, MOST_PAUSED = 1.0, 60.0  # s: what counts as a pause, and how much of them any log may have.


def repaired(log: Log, place: Place = sample_number) -> Log:
    """`log` in order of time, with a goal in every row and a first pose, and then `checked`."""
    _check_shapes(log)
    check_length(log)
    log, kept = _in_order(log, place)

    def first_place(row: int) -> str:
        return place(kept[row])

    check_rate(log)
    _check_pauses(log, first_place)
    _check_readings(log, first_place)
    log, first = _from_first_pose(_with_goals_held(log, first_place), first_place)
    return checked(log, lambda row: first_place(first + row))


def held(values: Array) -> Array:
    """`values` of shape (rows, joints), with each NaN replaced by the latest number above it."""
    latest = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))[:, None]), axis=0)
    return np.take_along_axis(values, latest, axis=0)


def _check_shapes(log: Log) -> None:
    shape = len(log.t), len(log.robot.joints)
    if not (log.t.shape == log.goal_t.shape == shape[:1] and log.goal.shape == log.position.shape == shape):
        raise InputError(
            f"{log.source} has goals of shape {log.goal.shape} and positions of shape {log.position.shape}, where its "
            f"times and the {log.robot.title} call for {shape}.\nCheck that the log is this robot's."
        )


def _in_order(log: Log, place: Place) -> tuple[Log, Array]:
    """The log with times that rise, and which of its rows each new row was."""
    rows = np.arange(len(log.t))
    if (absurd := np.flatnonzero(np.fmax(np.abs(log.t), np.abs(log.goal_t)) > MAX_TIME)).size:
        raise InputError(f"{log.source}, {place(absurd[0])}: the time is out of all range.\nFix that row.")
    if (np.diff(log.t) < 0).mean() > 1 - SLIP_SHARE:  # Newest first.
        rows = rows[::-1]
    advances = (np.diff(log.t[rows]) > 0) & (np.diff(log.goal_t[rows]) > 0)
    slips = rows[1:][~advances]
    if not slips.size:
        return log.rows(rows), rows
    if len(slips) > max(FEW_SLIPS, SLIP_SHARE * len(rows)) or np.isfinite(log.t).sum() < 2:
        raise InputError(
            f"{log.source}, {place(slips[0])}: time repeats, is blank or runs backwards, as it does in {len(slips)} "
            f"of {len(rows)} rows.\nLog times to the millisecond, in order, with one row for each."
        )
    rows = _sorted_rows(log, rows, place)
    whole_rows = np.column_stack([log.t, log.goal, log.position])[rows]
    is_copy = np.r_[False, (whole_rows[1:] == whole_rows[:-1]).all(axis=1)]
    rows = rows[~is_copy]
    t, goal_t = _spread_out(log.t[rows]), _spread_out(log.goal_t[rows])
    placed = np.isfinite(t + goal_t)
    if placed.sum() < 2:
        raise InputError(f"{log.source} has fewer than two different times.\nRecord a longer log.")
    rows = rows[placed]
    log = replace(log.rows(rows, restart=False), t=t[placed], goal_t=goal_t[placed])
    note = f"{log.name} has repeated, blank or swapped times, which were mended or left out. See {place(slips[0])}."
    return log.noted(note), rows


def _sorted_rows(log: Log, rows: Array, place: Place) -> Array:
    """`rows` by time. One with no time stays behind the row before it."""
    t = np.nan_to_num(held(log.t[rows, None])[:, 0], nan=-MAX_TIME)
    order = np.argsort(t, kind="stable")
    if np.abs(order - np.arange(len(t))).max() > FARTHEST_SWAP:
        fall = int(np.argmin(np.diff(t, prepend=t[0])))
        raise InputError(
            f"{log.source}, {place(rows[fall])}: time runs backwards, by {t[fall - 1] - t[fall]:.6g} s."
            "\nFix that time, or if another run starts there, give it a file of its own."
        )
    return rows[order]


def _spread_out(times: Array) -> Array:
    """Each repeated or blank time moves to between its neighbours. At the log's ends it becomes NaN."""
    is_new = times > np.fmax.accumulate(np.r_[-np.inf, times[:-1]])
    if not is_new.any():
        return times
    return np.interp(np.arange(len(times)), np.flatnonzero(is_new), times[is_new], left=np.nan, right=np.nan)


def _check_pauses(log: Log, place: Place) -> None:
    steps = np.diff(log.t)
    is_pause = steps > SHORTEST_PAUSE
    if steps[is_pause].sum() > max(MOST_PAUSED, steps[~is_pause].sum()):
        raise InputError(
            f"{log.source}, {place(int(steps.argmax()) + 1)}: time jumps by {steps.max():,.0f} s, and the log pauses "
            "for longer than it runs.\nFix that time, or if another run starts there, give it a file of its own."
        )


def _blanks(log: Log, values: Array) -> tuple[Array, Array]:
    """The first row of each run of NaN in `values`, and the seconds for which the log's rows lack them."""
    edges = np.flatnonzero(np.diff(np.r_[False, ~np.isfinite(values), False]))
    firsts, ends = edges[::2], edges[1::2]
    return firsts, (ends - firsts) * log.row_interval


def _check_readings(log: Log, place: Place) -> None:
    for joint in np.flatnonzero(~np.isfinite(log.position).all(axis=0)):
        firsts, seconds = _blanks(log, log.position[:, joint])
        readings = np.isfinite(log.position[:, joint]).sum()
        if readings < 2 or seconds[seconds > LONGEST_BLANK].sum() > len(log.t) * log.row_interval / 2:
            raise InputError(
                f"{log.source}, {place(firsts[seconds.argmax()])}: the position of {log.robot.joint_names[joint]} is "
                f"blank or NaN from here, and only {readings} of {len(log.t)} rows have it."
                "\nLeave this log out, or keep only a stretch that has readings. Check that servo's cable."
            )


def _with_goals_held(log: Log, place: Place) -> Log:
    """Some loggers write a goal only when they send one. Where goals stream, a long blank hides where they went."""
    blank = np.isnan(log.goal) if log.powered is None else np.isnan(log.goal) & log.powered
    if not blank.any():
        return log
    for joint in np.flatnonzero(blank.any(axis=0)):
        goal, name = log.goal[:, joint], log.robot.joint_names[joint]
        if np.isnan(goal).all():
            raise InputError(f"{log.source}, {place(0)}: no row has a goal for {name}.\nLog what is sent to it.")
        firsts, seconds = _blanks(log, np.where(blank[:, joint], np.nan, 0))
        lost = firsts[(seconds > LONGEST_BLANK) & (firsts > 1)]
        if (streamed := lost[np.isfinite(goal[lost - 2])]).size:
            raise InputError(
                f"{log.source}, {place(streamed[0])}: the goal of {name} is blank or NaN for over {LONGEST_BLANK} s."
                "\nFill it in, or split the log there."
            )
    note = f"{log.name} has blank goals ({blank.sum()}), where the goal before is taken to stand."
    return replace(log, goal=held(log.goal)).noted(note)


def _from_first_pose(log: Log, place: Place) -> tuple[Log, int]:
    """The log from where every joint has a goal and a reading, and that row's number."""
    has_goal = ~np.isnan(log.goal) if log.powered is None else ~np.isnan(log.goal) | ~log.powered
    first_readings = np.isfinite(log.position).argmax(axis=0)
    first = int(has_goal.argmax(axis=0).max())
    if log.t[first_readings.max()] - log.t[first] > LONGEST_BLANK:
        first = int(first_readings.max())
    if first:
        log = log.rows(slice(first, None)).noted(f"{log.name} is read from {place(first)}, its first complete row.")
    if not np.isfinite(log.position[0]).all():
        position = log.position.copy()
        position[0] = held(position[::-1])[-1]
        log = replace(log, position=position).noted(f"{log.name} starts blank, and its first reading stands in.")
    return log, first
