"""Picks out the moments at which an arm passed slowly through a pose that it also passed the other way."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robot_bridge.types import Array

WINDOW = 0.24  # s that each pass averages over. The goal must have been as steady for as long before.
TICKS = 24  # Evenly spaced instants in a window.
MOST_BEND = 0.008  # rad between a steady goal and a straight line. More would take torque to accelerate.
SLOWEST, FASTEST = 0.1, 1.2  # rad/s. Slower joints stick and slip.
MOST_SLIP = 0.35  # The share by which a joint's speed may differ from its goal's.
SAME_POSE = 0.15  # rad on every joint
MOST_PASSES = 400  # More would narrow no bound.


class ArmSignals(NamedTuple):
    """What an arm was told and did. Signals have shape (rows, joints), with NaN where they are not to be used.

    Attributes:
        t: Seconds, shape (rows,).
        goal: Radians.
        position: Radians.
        volts: Duty times supply, positive towards larger angles.
    """

    t: Array
    goal: Array
    position: Array
    volts: Array


class Passes(NamedTuple):
    """Averages over short stretches of steady motion, each of shape (passes, joints).

    Attributes:
        position: Radians.
        speed: In rad/s.
        acceleration: In rad/s².
        volts: Duty times supply.
        counts: Whether the joint was sliding, and also slid the other way there. At rest, friction hides gravity.
    """

    position: Array
    speed: Array
    acceleration: Array
    volts: Array
    counts: Array

    def counted(self) -> "Passes":
        """Only those that count for some joint."""
        kept = self.counts.any(axis=1)
        return Passes(*(signal[kept] for signal in self))


def slow_passes(motions: Sequence[ArmSignals]) -> Passes:
    """The passes in `motions`, the earliest first."""
    steady = Passes(*(np.concatenate(parts)[:MOST_PASSES] for parts in zip(*map(_steady, motions), strict=True)))
    position, speed, sliding = steady.position, steady.speed, steady.counts
    nearby = np.abs(position[:, None] - position).max(axis=2) < SAME_POSE
    opposed = (speed[:, None] * speed < 0) & sliding
    counts = sliding & (nearby[..., None] & opposed).any(axis=1)
    return steady._replace(counts=counts).counted()


def _steady(motion: ArmSignals) -> Passes:
    """Every window in which all goals ran straight, with `counts` saying only which joints slid."""
    starts = np.arange(motion.t[0] + WINDOW, motion.t[-1] - WINDOW, WINDOW)
    times = starts[:, None] + np.linspace(-WINDOW, WINDOW, 2 * TICKS + 1)
    goal, position, volts = (_resampled(motion.t, signal, times) for signal in motion[1:])
    straight = np.linspace(goal[:, 0], goal[:, -1], times.shape[1], axis=1)
    known = np.isfinite(position + volts).all(axis=(1, 2))
    steady = known & (np.abs(goal - straight) < MOST_BEND).all(axis=(1, 2))
    # Tapered averages of the angle's derivatives, moved onto the taper by parts so that encoder steps hardly matter.
    phase = np.linspace(0, 2 * np.pi, TICKS + 1)
    taper = (1 - np.cos(phase)) ** 2
    slope = 2 * (1 - np.cos(phase)) * np.sin(phase) * (2 * np.pi / WINDOW)
    bend = 2 * (np.cos(phase) - np.cos(2 * phase)) * (2 * np.pi / WINDOW) ** 2
    weights = np.array([taper, -slope, bend]) / taper.sum()
    position, speed, acceleration = (weights @ position[steady, -TICKS - 1 :]).swapaxes(0, 1)
    wanted, volts = weights[1] @ goal[steady, -TICKS - 1 :], weights[0] @ volts[steady, -TICKS - 1 :]
    following = np.abs(speed - wanted) < MOST_SLIP * np.abs(wanted)
    sliding = following & (np.abs(wanted) > SLOWEST) & (np.abs(wanted) < FASTEST)
    return Passes(position, speed, acceleration, volts, sliding).counted()


def _resampled(t: Array, signal: Array, times: Array) -> Array:
    """`signal` at `times`, with the joints as a last axis. Brief losses are bridged, and longer ones stay NaN."""
    columns = np.full((*times.shape, signal.shape[1]), np.nan)
    for joint, values in enumerate(signal.T):
        heard = np.isfinite(values)
        if heard.sum() > 1:
            gaps = np.diff(t[heard], prepend=-np.inf, append=np.inf)[np.searchsorted(t[heard], times)]
            columns[..., joint] = np.where(gaps < WINDOW / 2, np.interp(times, t[heard], values[heard]), np.nan)
    return columns
