"""Tells a policy's units from the lowest and highest readings in its training data.

No LeRobot file names them. But a real arm's readings are whole encoder counts, whose size differs between the two.
"""

import math
from typing import Literal

import numpy as np

from robot_bridge.calibration.model import LAST_COUNT, LEROBOT_DEGREES_PER_COUNT
from robot_bridge.types import Array

PolicyUnits = Literal["deg", "percent", "rad"]

TOLERANCE = 1e-3  # Counts. float32 rounds a reading by up to a third of this.
SWEEPS = np.arange(1000, LAST_COUNT + 1)  # The counts that a joint's calibrated range may have.
FULL_SCALE = 100.001


def evident_units(extremes: Array) -> PolicyUnits | None:
    """The units that `extremes` (2, joints) prove, if any. Leave the gripper out, as it is 0..100 in both."""
    if _is_whole(extremes * 100).all():  # Typed by hand, or never moved.
        return None
    if _is_whole(extremes / (LEROBOT_DEGREES_PER_COUNT / 2)).all():  # The middle of a range may lie between counts.
        return "deg"
    counts = (extremes[..., None].astype(float) + 100) / 200 * SWEEPS
    has_a_sweep = np.any(_is_whole(counts).all(axis=0), axis=-1)
    return "percent" if has_a_sweep.all() and np.abs(extremes).max() <= FULL_SCALE else None


def likely_units(extremes: Array | None) -> PolicyUnits:
    """For data that proves nothing, as from a simulator: LeRobot's default, unless no joint passes a turn in rad."""
    return "rad" if extremes is not None and np.abs(extremes).max() <= math.tau else "deg"


def _is_whole(values: Array) -> Array:
    return np.asarray(np.abs(values - np.rint(values)) <= TOLERANCE)
