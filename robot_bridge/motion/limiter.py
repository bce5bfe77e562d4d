"""The one path from a wanted pose to a servo's target."""

import numpy as np

from robot_bridge.types import Array


def limited(wanted: Array, previous: Array, low: Array, high: Array, max_step: float) -> Array:
    """`wanted` (..., joints), kept within `low` to `high` and within `max_step` radians of `previous`.

    The range is applied first, so that a joint which starts outside it ramps in.
    """
    in_range = np.minimum(np.maximum(wanted, low), high)
    return np.minimum(np.maximum(in_range, previous - max_step), previous + max_step)
