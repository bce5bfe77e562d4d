"""The stretches of a log that are replayed on every simulated robot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from robot_bridge.compare.thresholds import LEAD_IN, LONGEST_LEAD_IN, WARM_UP, WINDOW_SECONDS, WINDOWS
from robot_bridge.errors import InputError
from robot_bridge.logs.log import Log
from robot_bridge.physics.guided import TILTS, replay_on_feet
from robot_bridge.physics.replay import replay_logs
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array, Progress

BATCH = 64


@dataclass(frozen=True, eq=False)
class Window:
    """Part of a log.

    Attributes:
        began: Where it starts in the whole log, in s.
        lead_in: The seconds that are replayed but not judged.
        gravity: The IMU's readings, like `gyro`, if the robot stood on its feet.
        gripping: Shape (rows, joints): where a jaw was held open by something that no replay has.
    """

    log: Log
    began: float = 0.0
    lead_in: float = WARM_UP
    gravity: Array | None = None
    gyro: Array | None = None
    gripping: Array | None = None

    @property
    def judged(self) -> Array:
        """Which rows count."""
        return self.log.t >= min(self.lead_in, LONGEST_LEAD_IN * self.log.t[-1])

    @property
    def measured(self) -> Array:
        """The judged rows' positions, with NaN for those that were lost or that no replay could predict."""
        position = self.log.position if self.gripping is None else np.where(self.gripping, np.nan, self.log.position)
        return position[self.judged]

    @property
    def title(self) -> str:
        return f"{self.log.name}, {self.began + self.lead_in:.0f}–{self.began + self.log.t[-1]:.0f} s"

    def part(self, first: int, end: int, lead_in: tuple[float, float] = LEAD_IN) -> "Window":
        """These rows, led in from a calm moment before them, since a simulated robot starts at rest."""
        log = self.log
        earliest, latest = np.searchsorted(log.t, log.t[first] - np.array(lead_in))
        unrest = np.abs(log.goal[earliest : latest + 2] - log.position[earliest : latest + 2]).max(axis=1)
        rows = slice(earliest + np.nan_to_num(unrest[:-1] + unrest[1:], nan=np.inf).argmin(), end)
        start = log.t[rows.start]
        beside = (None if signal is None else signal[rows] for signal in (self.gravity, self.gyro, self.gripping))
        return Window(log.rows(rows), start, max(log.t[first] - start, self.lead_in), *beside)


def replay_windows(robots: Sequence[RobotParams], windows: Sequence[Window]) -> list[Array]:
    """Robot i's prediction of the judged rows of window i, in rad."""
    logs = [window.log for window in windows]
    robots = [
        replace(params, bench_load=log.load or params.bench_load) for params, log in zip(robots, logs, strict=True)
    ]
    gravity = [window.gravity for window in windows if window.gravity is not None]
    gyro = [window.gyro for window in windows if window.gyro is not None]
    if gravity:
        traces = [trace[:, :-TILTS] for trace in replay_on_feet(robots, logs, gravity, gyro)]
    else:
        traces = replay_logs(robots, logs)
    return [trace[window.judged] for trace, window in zip(traces, windows, strict=True)]


def choose_windows(wholes: Sequence[Window], centre: RobotParams, progress: Progress) -> list[Window]:
    """All of a short run. Of a long one, the stretch in each third that the central robot predicts worst."""
    if sum(whole.log.t[-1] for whole in wholes) <= WINDOWS * WINDOW_SECONDS:
        return list(wholes)
    parts = [part for whole in wholes for part in _parts(whole) if np.isfinite(part.log.position).any(axis=0).all()]
    if not parts:
        raise InputError(f"{wholes[0].log.source} has no unbroken stretch of motion.\nCompare a complete log.")
    errors: list[float] = []
    for first in range(0, len(parts), BATCH):
        batch = parts[first : first + BATCH]
        for part, predicted in zip(batch, replay_windows([centre] * len(batch), batch), strict=True):
            errors.append(np.nan_to_num((predicted - part.measured) ** 2).mean())
        progress("Finding the worst stretches", len(errors) / len(parts))
    thirds = np.array_split(np.arange(len(parts)), min(WINDOWS, len(parts)))
    return [parts[max(third, key=errors.__getitem__)] for third in thirds]


def _parts(whole: Window) -> list[Window]:
    t = whole.log.t
    edges = np.searchsorted(t, np.linspace(0, t[-1], max(int(t[-1] / WINDOW_SECONDS), 1) + 1)[1:-1])
    return [whole.part(first, end) for first, end in pairwise([0, *edges, len(t)]) if end > first + 1]
