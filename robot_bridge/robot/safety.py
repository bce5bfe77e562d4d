"""The safety rules that a real run and a batch of simulated ones share."""

import numpy as np

from robot_bridge.types import Array

MAX_SPEED = 5.24  # rad/s: an STS3215's own top speed, so a policy that the servos can follow is left as it is.
FALLEN_GRAVITY_Z = -0.5  # The trunk leans 60 degrees.


def limited(wanted: Array, previous: Array, low: Array, high: Array, max_step: float) -> Array:
    """`wanted` (..., joints), kept within `low` to `high` and within `max_step` radians of `previous`.

    The range is applied first, so that a joint which starts outside it ramps in.
    """
    in_range = np.minimum(np.maximum(wanted, low), high)
    return np.minimum(np.maximum(in_range, previous - max_step), previous + max_step)


def has_fallen(gravity: Array) -> Array:
    """Whether the trunk lies over, from the unit gravity vector (..., 3) in its frame."""
    return gravity[..., 2] > FALLEN_GRAVITY_Z
