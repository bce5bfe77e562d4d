"""Finds motors that top out well before full duty, as under an unlogged cap or a current limit.

A torque limit that is never reached has no gradient, so the solver alone would blame inertia and damping instead.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from robot_bridge.identify.fit.acceleration import ERROR_CAP
from robot_bridge.identify.fit.joint_series import Track
from robot_bridge.identify.fit.kernel import LANES
from robot_bridge.identify.fit.priors import Key
from robot_bridge.identify.fit.problem import run_candidates
from robot_bridge.profile.robot_params import RobotParams

SHARES = np.geomspace(1, 0.15, LANES)
DECISIVE = 0.9  # A lower limit must cut the error to this share,
LEAST_GAIN = 0.02  # and by this many rad s, which one odd step cannot supply.
MOVING = 0.5  # rad/s. A slower joint may be held back by the table rather than by its motor.
EARLY = 0.75  # Of the limit that goes with the joint's stiffness.
LOOSE_SPREADS = {"torque_limit": (0.5, 0.1)}  # In place of the firmware's tie between the two.
# What a second fit takes over from the first, whose other values were bent to make up for the ceiling.
KEPT = ("stiffness", "damping", "coast_damping", "duty_droop", "delay", "torque_limit")


def odd_ceilings(tracks: Sequence[Track], typical: RobotParams, values: Mapping[Key, float]) -> dict[Key, float]:
    """The torque limit of each joint where it is far from what the stiffness implies. `values` are from a rough fit."""
    found = {}
    for track in tracks:
        key, stiffness = ("torque_limit", track.joint), ("stiffness", track.joint)
        limits = values[key] * SHARES
        residuals = run_candidates(track, typical, {**values, key: limits}) - track.rows["angle"][:, None]
        moving = np.abs(np.gradient(track.rows["angle"], track.row_interval)) > MOVING
        errors = (track.usable & moving) @ np.minimum(np.abs(residuals), ERROR_CAP) * track.row_interval
        better = errors.min() < min(DECISIVE * errors[0], errors[0] - LEAST_GAIN)
        limit = limits[errors.argmin()] if better else values[key]
        if not EARLY < limit / typical.value(*key) * typical.value(*stiffness) / values[stiffness] < 1 / EARLY:
            found[key] = float(limit)
    return found
