"""What every log must satisfy to be replayed: sound times, goals and first pose. Motion itself is not judged."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.logs.log import Log
from robot_bridge.types import Array

MAX_ROWS = 2_000_000
MAX_SECONDS = 12 * 3600
RATES = 2.5, 2400.0  # Hz. They span under 1000x, so seconds and milliseconds cannot both be plausible.
MAX_TIME = 1e20  # s. Nanoseconds since 1970 pass, so that their rate can name the fault.
MAX_ANGLE = 2 * math.pi

Place = Callable[[int], str]
"""Names a row as the source's reader would look for it."""


class NotALog(InputError):
    """A file of another kind, which may simply lie in a folder of logs."""


def sample_number(row: int) -> str:
    """The `Place` of a source that has no lines."""
    return f"sample {row + 1}"


def checked(log: Log, place: Place = sample_number) -> Log:
    """`log` with its times counted from the first row, or an error that says where it makes no sense."""
    _check_times(log, place)
    sent = np.ones_like(log.goal, bool) if log.powered is None else log.powered
    _check_angles(log, np.where(sent, log.goal, 0), "goal", place)
    _check_angles(log, log.position[:1], "first position", place)
    lost = ~np.isfinite(log.position)
    if lost.any():
        log = log.noted(f"{log.name} lacks {lost.sum()} of its {lost.size} position readings.")
    return replace(log, t=log.t - log.t[0], goal_t=log.goal_t - log.t[0], position=np.where(lost, np.nan, log.position))


def check_length(log: Log) -> None:
    """Raise unless `log` has rows enough to have a rate."""
    if len(log.t) < 2:
        raise InputError(f"{log.source} has fewer than two samples.\nRecord a longer log.")


def check_rate(log: Log) -> None:
    """Raise unless the rows come at a rate that a servo's bus can have."""
    rate = 1 / log.row_interval
    if not RATES[0] <= rate <= RATES[1]:
        raise InputError(
            f"{log.source} has {rate:.3g} samples a second, outside {RATES[0]:g} to {RATES[1]:g}."
            '\nCheck the unit of its times; for a CSV file, give it as in `units="deg,ms"`.'
        )


def _check_times(log: Log, place: Place) -> None:
    check_length(log)
    for times in (log.t, log.goal_t):
        if (bad := np.flatnonzero(~(np.abs(times) < MAX_TIME))).size:
            raise InputError(f"{log.source}, {place(bad[0])}: the time is {times[bad[0]]}.\nFix that row.")
        if (bad := np.flatnonzero(np.diff(times) <= 0) + 1).size:
            raise InputError(f"{log.source}, {place(bad[0])}: time does not advance.\nFix that row.")
    check_rate(log)
    if max(log.t[-1], log.goal_t[-1]) - min(log.t[0], log.goal_t[0]) > MAX_SECONDS:
        raise InputError(
            f"{log.source} lasts over the limit of {MAX_SECONDS // 3600} hours.\nLook for a jump in time, or split it."
        )


def _check_angles(log: Log, angles: Array, what: str, place: Place) -> None:
    if (bad := np.argwhere(~(np.abs(angles) <= MAX_ANGLE))).size:
        row, joint = bad[0]
        angle = angles[row, joint]
        where = f"{log.source}, {place(row)}: the {what} of {log.robot.joint_names[joint]}"
        if np.isnan(angle):
            raise InputError(f"{where} is missing or NaN.\nFill it in.")
        raise InputError(
            f"{where} is {angle:.4g} rad, which is over a full turn.\nCheck the log's units. Goals and positions may "
            'each have their own, as in `units="goal=rad,position=deg"`.'
        )
