"""The tip's pose as trainers give it: a position and a quaternion."""

import numpy as np

from robot_bridge.motion.kinematics import Kinematics
from robot_bridge.types import Array


def tip_pose(kinematics: Kinematics, position: Array) -> Array:
    """Shape (..., 7): metres in the base frame, then w, x, y, z with w at or above zero."""
    place, rotation = kinematics.tip_pose(position)
    trace = np.trace(rotation, axis1=-2, axis2=-1)
    skew = rotation[..., [2, 0, 1], [1, 2, 0]] - rotation[..., [1, 2, 0], [2, 0, 1]]
    # This is 4 q qᵀ, so each row is a multiple of q. The row with the largest diagonal is the best conditioned.
    outer = np.empty((*trace.shape, 4, 4))
    outer[..., 0, 0] = 1 + trace
    outer[..., 0, 1:] = outer[..., 1:, 0] = skew
    outer[..., 1:, 1:] = rotation + rotation.swapaxes(-1, -2) + (1 - trace)[..., None, None] * np.eye(3)
    best = outer.diagonal(axis1=-2, axis2=-1).argmax(axis=-1)
    row = np.take_along_axis(outer, best[..., None, None], axis=-2)[..., 0, :]
    return np.concatenate([place, row / np.copysign(np.linalg.norm(row, axis=-1, keepdims=True), row[..., :1])], -1)
