"""Cuts logs into pieces to fit, and pieces that are held out for scoring."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.identify.fit.screening import Flaw, find_collisions, gap_rows, runs
from robot_bridge.logs.log import Log
from robot_bridge.types import Array

HELD_OUT_EVERY = 5
BLOCK_SECONDS = 6.0
SHORT_LOG = 15.0  # s. Given enough of these, whole ones are held out.
LEAD_IN = 0.4  # s. A piece that starts in motion needs this long to forget that it was started at rest.


@dataclass(frozen=True)
class Piece:
    """A stretch of one log, which is `parent`, from `start` seconds into it."""

    log: Log  # With its times counted from `start`.
    parent: int
    start: float
    counted: Array  # (rows, joints): readings that the fit or the score uses.

    def without(self, flaws: Iterable[Flaw]) -> Self:
        """A collision pushes on every joint of an arm, while a clamped goal or a grip concerns one."""
        robot, counted, t = self.log.robot, self.counted.copy(), self.start + self.log.t
        for flaw in flaws:
            if flaw.log == self.log.name and flaw.joint:
                j = robot.joint_names.index(flaw.joint)
                everywhere = flaw.kind == "collision" and robot.kind == "arm" and not robot.joints[j].gripper
                counted[slice(*np.searchsorted(t, [flaw.start, flaw.end])), slice(None) if everywhere else j] = False
        return replace(self, counted=counted)

    def driven(self, unbroken: bool = True) -> Self:
        """Without the readings with torque off, nor if `unbroken` any that follow them.

        Only a bench swings freely. A limp robot lands on things or is moved by hand, and an MJCF cannot go limp.
        """
        if (powered := self.log.powered) is None:
            return self
        return replace(self, counted=self.counted & (np.logical_and.accumulate(powered) if unbroken else powered))

    def collisions(self, prediction: Array, typical_error: float) -> list[Flaw]:
        """Among the readings that count, and in the times of the whole log."""
        free = np.where(self.counted, prediction, np.nan)
        found = find_collisions(self.log, free, typical_error)
        return [replace(flaw, start=flaw.start + self.start, end=flaw.end + self.start) for flaw in found]


def split(logs: Sequence[Log]) -> tuple[list[Piece], list[Piece], list[Flaw]]:
    """Pieces to fit, pieces to score on, and the gaps between samples that forced a cut."""
    short = [index for index, log in enumerate(logs) if log.t[-1] < SHORT_LOG and log.held_out is None]
    whole = set(short) if len(short) >= HELD_OUT_EVERY else set()
    set_aside = set(short[HELD_OUT_EVERY // 2 :: HELD_OUT_EVERY])
    fitted: list[Piece] = []
    scored: list[Piece] = []
    flaws = []
    for index, log in enumerate(logs):
        wanted = np.ones(len(log.t), bool) if log.in_transit is None or log.in_transit.all() else ~log.in_transit
        held = np.full(len(log.t), index in set_aside) if index in whole else _held_out_rows(log, wanted)
        gaps = gap_rows(log)
        flaws += [Flaw(log.name, "gap", None, log.t[row - 1], log.t[row]) for row in gaps]
        for low, high in zip(np.r_[0, gaps], np.r_[gaps, len(log.t)], strict=True):
            for pieces, rows in ((fitted, wanted & ~held), (scored, wanted & held)):
                cut = (_piece(log, index, low, low + first, low + end) for first, end in runs(rows[low:high]))
                cut = (piece if log.robot.kind == "bench" else piece.driven(pieces is scored) for piece in cut)
                pieces += [piece for piece in cut if piece.counted.sum(axis=0).min() >= 5]
    if not fitted or not scored:
        raise InputError(
            "the logs have too little unbroken motion to fit on one part and score on another.\nRecord for longer."
        )
    return fitted, scored, flaws


def _held_out_rows(log: Log, wanted: Array) -> Array:
    if log.held_out is not None and log.t[log.held_out][-1] - log.t[log.held_out][0] > 2:
        return log.held_out
    driven = wanted if log.powered is None else wanted & log.powered.all(axis=1)
    t = log.t - np.cumsum(np.diff(log.t, prepend=0) * ~wanted)  # Or a pause could take up all that is held out.
    first, last = t[driven if driven.any() else wanted][[0, -1]]
    blocks = HELD_OUT_EVERY * max(math.ceil((last - first) / (HELD_OUT_EVERY * BLOCK_SECONDS) - 0.2), 1)
    share = np.clip((t - first) / max(last - first, 1e-9), 0, 1)
    return np.floor(share * blocks) % HELD_OUT_EVERY == HELD_OUT_EVERY // 2


def _piece(log: Log, parent: int, earliest: int, first: int, end: int) -> Piece:
    """Rows `first` to `end`, with a lead-in that goes back no further than row `earliest`."""
    rows = slice(max(int(np.searchsorted(log.t, log.t[first] - LEAD_IN)), earliest), end)
    start = float(log.t[rows][0])
    part = log.rows(rows)
    from_time = max(log.t[first] - start, LEAD_IN if earliest else 0)
    return Piece(part, parent, start, np.isfinite(part.position) & (part.t >= from_time)[:, None])
