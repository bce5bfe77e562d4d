"""`robot_saved_obs.pkl`: what Open Duck Mini's own runtime fed its walking policy on each tick."""

from pathlib import Path
from typing import Any

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.files import unpickled
from robot_bridge.logs.checks import NotALog
from robot_bridge.logs.config import LogConfig
from robot_bridge.logs.log import Log
from robot_bridge.logs.repairs import repaired
from robot_bridge.logs.unpack import log_name, unpack
from robot_bridge.types import Array

MAX_BYTES, MAX_TICKS = 128 * 2**20, 100_000
WIDTH, STANDING_WIDTH, JOINTS = 101, 85, 14
GYRO, ACCELEROMETER, FROM_HOME, SPEED = slice(0, 3), slice(3, 6), slice(13, 27), slice(27, 41)
LAST_GOAL, CONTACTS = slice(83, 97), slice(97, 99)
SPEED_SCALE = 0.05
PLANNED_TICK, LONGEST_TICK = 0.02, 0.04  # s
MOVING = 0.5  # rad/s on average, from which a joint's speed register can time the loop.
FLOATS = ("f4", "f8")


class _Stored:
    """Stands in for each of NumPy's constructors, and only keeps what the file would have passed to it."""

    def __init__(self, *arguments: object) -> None:
        self.arguments: tuple[Any, ...] = arguments
        self.state: Any = None

    def __setstate__(self, state: object) -> None:
        self.state = state


_STAND_INS = dict.fromkeys(
    [
        "numpy.ndarray",
        "numpy.dtype",
        *(
            f"numpy.{core}.{name}"
            for core in ("core", "_core")  # NumPy 1 and 2.
            for name in ("multiarray._reconstruct", "numeric._frombuffer")
        ),
    ],
    _Stored,
)


def read_saved_observations(path: Path, config: LogConfig) -> list[Log]:
    """The run in the file. Each tick's goal is the last one that the next tick observed."""
    robot, rows = config.robot_or("open-duck"), _rows(path)
    if len(robot.joints) != JOINTS:
        raise InputError(f"{path} is an Open Duck's, not the {robot.title}'s.\nLeave `robot` out.")
    now, tick = rows[:-1], _tick(rows)
    t = np.arange(len(now)) * tick
    log = Log(
        name=log_name(path),
        source=str(path),
        robot=robot,
        t=t,
        goal_t=t,
        goal=rows[1:, LAST_GOAL],
        position=now[:, FROM_HOME] + robot.home,
        settings=robot.settings,
        gyro=now[:, GYRO],
        accelerometer=now[:, ACCELEROMETER],
        contacts=now[:, CONTACTS],
        on_its_feet=bool(now[:, CONTACTS].mean() > 0.1),
        nominal_rate=1 / tick,
    )
    rate = "as `fps` says" if config.fps else f"{1 / tick:.1f} a second, to judge by the servos' own speeds"
    return [
        repaired(log).noted(
            f"{log.name} has no times or servo settings. Its ticks are taken to be evenly spaced, {rate}, "
            "and its gains to be the runtime's own."
        )
    ]


def _tick(rows: Array) -> float:
    """The loop's mean period in s: how far the joints went in a tick, over how fast their servos said they went."""
    speed = np.abs(rows[:, SPEED]) / SPEED_SCALE
    travel = np.abs(np.diff(rows[:, FROM_HOME], axis=0))
    known = np.isfinite(speed[1:] + travel) & (np.nan_to_num(speed).mean(axis=0) > MOVING)
    if not known.any() or not speed[1:][known].any():
        return PLANNED_TICK
    return float(np.clip(travel[known].sum() / speed[1:][known].sum(), PLANNED_TICK, LONGEST_TICK))


def _rows(path: Path) -> Array:
    other = f"{path} is not a list of a Duck's observations"
    advice = "Give the robot_saved_obs.pkl that the Duck's runtime saves."
    try:
        ticks = unpickled(unpack(path, MAX_BYTES), _STAND_INS)
    except ValueError as error:
        raise NotALog(f"{other}: {error}.\n{advice}") from None
    if not isinstance(ticks, list):
        raise NotALog(f"{other}.\n{advice}")
    if not 3 <= len(ticks) <= MAX_TICKS:
        raise InputError(f"{path} holds {len(ticks):,} ticks.\nRecord a run of 3 to {MAX_TICKS:,}.")
    try:
        rows = [_vector(tick) for tick in ticks]
    except (AttributeError, TypeError, ValueError, LookupError):
        raise NotALog(f"{other}: it holds other things than arrays of numbers.\n{advice}") from None
    if odd := next((f"{len(row)}" for row in rows if len(row) != WIDTH), None):
        lacks = ", as the standing policy's have, which lack the goals" if odd == str(STANDING_WIDTH) else ""
        raise InputError(
            f"{path} has observations of {odd} values{lacks}.\nRecord the walking policy, whose have {WIDTH}."
        )
    return np.nan_to_num(np.array(rows, float), nan=np.nan, posinf=np.nan, neginf=np.nan)


def _vector(stored: _Stored) -> Array:
    """Up to pickle's protocol 4 an array's bytes are in its state, and from then on in its arguments."""
    data, kind = stored.arguments[:2] if stored.state is None else (stored.state[4], stored.state[2])
    code, byte_order = kind.arguments[0], kind.state[1]
    if code not in FLOATS or byte_order not in ("<", ">"):
        raise ValueError(code)
    return np.frombuffer(data, byte_order + code)
