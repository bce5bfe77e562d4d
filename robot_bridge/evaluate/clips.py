"""The poses of a few runs, kept so that a report can show the robot moving."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robot_bridge.evaluate.scored_runs import ScoredRun
from robot_bridge.evaluate.trace import Trace
from robot_bridge.types import Array

FRAME_RATE = 25  # Hz, at most.
LONGEST = 10.0  # s
MOST_CLIPS = 8


class Clip(NamedTuple):
    """One run, or the last LONGEST seconds of it, since a run that fails ends with its failure.

    Attributes:
        run: How it went.
        t: Each frame's time in the run.
        qpos: MuJoCo's pose in each frame.
    """

    run: ScoredRun
    t: Array
    qpos: Array


def example_clips(trace: Trace, runs: Sequence[ScoredRun]) -> list[Clip | None]:
    """For each robot of a batch, its clip if it is the first to pass or to fail in its world."""
    examples = set(_first_of_each_outcome(runs))
    return [_clip(trace, robot, run) if robot in examples else None for robot, run in enumerate(runs)]


def chosen_clips(clips: Sequence[Clip | None]) -> list[Clip]:
    """Of the examples from several batches, those that a report shows."""
    examples = [clip for clip in clips if clip]
    return [examples[index] for index in _first_of_each_outcome([clip.run for clip in examples])[:MOST_CLIPS]]


def _first_of_each_outcome(runs: Sequence[ScoredRun]) -> list[int]:
    firsts: dict[tuple[str, bool | None], int] = {}
    for index, run in enumerate(runs):
        firsts.setdefault((run.world, run.passed), index)
    return list(firsts.values())


def _clip(trace: Trace, robot: int, run: ScoredRun) -> Clip:
    ticks_a_frame = math.ceil(round(1 / (FRAME_RATE * trace.t[1]), 6))
    shown = np.flatnonzero((trace.t <= run.seconds) & (trace.t >= run.seconds - LONGEST))
    rows = shown[::-ticks_a_frame][::-1]  # Counted from the end, so that the last pose is kept.
    return Clip(run, trace.t[rows], trace.qpos[robot, rows])
