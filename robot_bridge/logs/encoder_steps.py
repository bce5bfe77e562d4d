"""Every reading is a whole encoder count, so the steps between readings give their unit away."""

import math

import numpy as np

from robot_bridge.bus.registers import COUNTS_PER_TURN
from robot_bridge.calibration.model import LAST_COUNT
from robot_bridge.logs.units import AngleUnit
from robot_bridge.types import Array

FULL_TURNS: dict[AngleUnit, float] = {"deg": 360.0, "rad": 2 * math.pi}
SPANS = np.arange(200, LAST_COUNT + 1)  # Counts. A gripper sweeps about 1500, and other joints 2200 or more.
MOST_READINGS = 48  # Distinct ones of a joint. More would cost time, and chance is ruled out long before.
ENOUGH_READINGS = 12  # With fewer, a joint may have steps that cannot be seen.
LOOSEST = 0.15  # Of a step: what rounding to two decimals can leave.
KEPT_SHARE = 0.9  # Of the readings, so that a few spikes do not hide the steps.
LARGEST_READING = 1e6
TENTHS = 2000  # In -100..100.
CHANCE = 1e-6  # That readings which have no steps are taken to have some.


def distinct(readings: Array) -> Array:
    """Some of a joint's different readings, from all over its travel, in pairs of neighbours."""
    values = np.unique(readings[np.abs(readings) < LARGEST_READING])
    if len(values) <= MOST_READINGS:
        return values
    firsts = np.linspace(0, len(values) - 2, MOST_READINGS // 2).astype(int)
    return values[np.union1d(firsts, firsts + 1)]


def misfit(readings: Array, step: float) -> float:
    """How far `readings`, shape (rows, joints), are from whole steps apart, in steps. inf if it may be chance."""
    return _misfit(_distances(readings), step)


def angle_unit(readings: Array) -> AngleUnit | None:
    """Degrees or radians, if `readings` move in counts of either: LeRobot's 4095 to a turn, or the true 4096."""
    distances = _distances(readings)
    for unit, turn in FULL_TURNS.items():
        fits = any(_misfit(distances, turn / counts) < math.inf for counts in (LAST_COUNT, COUNTS_PER_TURN))
        if fits and (np.abs(readings) > turn).mean() < 1 - KEPT_SHARE:
            return unit
    return None


def sweep_span(shares: Array) -> int | None:
    """The counts in a joint's sweep, from its readings as shares of that sweep. None if they do not show it."""
    values = distinct(shares[(shares != 0) & (shares != 1)])
    misfits = _misfits(SPANS[:, None] * values)
    span = SPANS[misfits.argmin()]
    # Numbers that were rounded to one decimal have steps too, a round number of them.
    if misfits.min() == math.inf or np.allclose(values * TENTHS, (values * TENTHS).round(), rtol=0, atol=0.01):
        return None
    # A sweep that is no whole number of counts, as a simulator's may be, is first matched by a multiple of it.
    multiple = np.gcd.reduce(np.diff((values * span).round().astype(int))) if len(values) >= ENOUGH_READINGS else 1
    return round(span / max(multiple, 1))


def _distances(readings: Array) -> Array:
    """Of each joint's `distinct` readings from its lowest."""
    return np.concatenate([values[1:] - values[:1] for values in map(distinct, readings.T)])


def _misfit(distances: Array, step: float) -> float:
    return float(_misfits(distances[None] / step)[0])


def _misfits(counts: Array) -> Array:
    """For each row of `counts`, which is one guess at the readings in counts, how far they are from whole numbers."""
    guesses, readings = counts.shape
    if (kept := math.ceil(KEPT_SHARE * readings)) < 2:
        return np.full(guesses, np.inf)
    worst = np.sort(np.abs(counts - counts.round()), axis=1)[:, kept - 1]
    by_chance = guesses * math.comb(readings, kept) * (2 * worst) ** kept
    return np.where((worst < LOOSEST) & (by_chance < CHANCE), worst, np.inf)
