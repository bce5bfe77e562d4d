"""The stretches of a log that are replayed on every plant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.logs.log import Log
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array, Progress

WINDOW_SECONDS = 5.0
WINDOWS = 3
BATCH = 64
WARM_UP = 0.4  # Seconds for a plant to settle under its load.
LEAD_IN = 4.0, 1.0  # The longest and shortest, in seconds. An acceleration-limited setpoint has a long memory.


@dataclass(frozen=True, eq=False)
class Window:
    """Part of a log, with the IMU's readings if the robot stood on its feet."""

    log: Log
    began: float = 0.0
    lead_in: float = WARM_UP  # Seconds that are replayed but not judged.
    gravity: Array | None = None
    gyro: Array | None = None

    @property
    def judged(self) -> Array:
        return self.log.t >= min(self.lead_in, 0.7 * self.log.t[-1])

    @property
    def title(self) -> str:
        return f"{self.log.name}, {self.began + self.lead_in:.0f}–{self.began + self.log.t[-1]:.0f} s"

    def part(self, first: int, end: int, lead_in: tuple[float, float] = LEAD_IN) -> "Window":
        """These rows, led in from a calm moment before them, since a plant starts at rest."""
        log = self.log
        earliest, latest = np.searchsorted(log.t, log.t[first] - np.array(lead_in))
        unrest = np.abs(log.goal[earliest : latest + 2] - log.position[earliest : latest + 2]).max(axis=1)
        rows = slice(earliest + np.nan_to_num(unrest[:-1] + unrest[1:], nan=np.inf).argmin(), end)
        start = log.t[rows.start]
        signals: dict[str, Any] = {name: v[rows] for name, v in vars(log).items() if isinstance(v, np.ndarray)}
        signals["t"], signals["goal_t"] = signals["t"] - start, signals["goal_t"] - start
        gravity, gyro = (None if signal is None else signal[rows] for signal in (self.gravity, self.gyro))
        return Window(replace(log, **signals), start, max(log.t[first] - start, self.lead_in), gravity, gyro)


Replay = Callable[[Sequence[RobotParams], Sequence[Window]], list[Array]]


def choose_windows(wholes: Sequence[Window], centre: RobotParams, replay: Replay, progress: Progress) -> list[Window]:
    """All of a short run. Of a long one, the stretch in each third that the central plant predicts worst."""
    if sum(whole.log.t[-1] for whole in wholes) <= WINDOWS * WINDOW_SECONDS:
        return list(wholes)
    parts = [part for whole in wholes for part in _parts(whole) if np.isfinite(part.log.position).any(axis=0).all()]
    if not parts:
        raise InputError(f"{wholes[0].log.source} has no unbroken stretch of motion.\nCompare a complete log.")
    errors: list[float] = []
    for first in range(0, len(parts), BATCH):
        batch = parts[first : first + BATCH]
        for part, predicted in zip(batch, replay([centre] * len(batch), batch), strict=True):
            errors.append(np.nan_to_num((predicted - part.log.position)[part.judged] ** 2).mean())
        progress("Finding the worst stretches", len(errors) / len(parts))
    thirds = np.array_split(np.arange(len(parts)), min(WINDOWS, len(parts)))
    return [parts[max(third, key=errors.__getitem__)] for third in thirds]


def _parts(whole: Window) -> list[Window]:
    t = whole.log.t
    edges = np.searchsorted(t, np.linspace(0, t[-1], max(int(t[-1] / WINDOW_SECONDS), 1) + 1)[1:-1])
    return [whole.part(first, end) for first, end in pairwise([0, *edges, len(t)]) if end > first + 1]
