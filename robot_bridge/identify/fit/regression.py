"""Linear least squares that a few wild points do not bend."""

import numpy as np

from robot_bridge.types import Array

ROUNDS = 4
WILD = 4.0  # Times the mean residual: where a point's weight has fallen to 0.7.


def robust_fit(design: Array, target: Array) -> Array:
    """The coefficients of `design`'s columns, shape (points, terms), that best give `target`."""
    weights = np.ones(len(target))
    for _ in range(ROUNDS):
        coefficients = np.linalg.lstsq(design * weights[:, None], target * weights)[0]
        residual = np.abs(target - design @ coefficients)
        weights = 1 / np.hypot(1, residual / (WILD * residual.mean() + 1e-9))
    return coefficients
