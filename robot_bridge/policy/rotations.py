"""Rotations as trainers give them: quaternions, here with w first."""

import numpy as np

from robot_bridge.types import Array


def quaternion_of(rotation: Array) -> Array:
    """The quaternions (..., 4) of rotation matrices (..., 3, 3), with w at or above zero."""
    trace = np.trace(rotation, axis1=-2, axis2=-1)
    skew = rotation[..., [2, 0, 1], [1, 2, 0]] - rotation[..., [1, 2, 0], [2, 0, 1]]
    # This is 4 q qᵀ, so each row is a multiple of q. The row with the largest diagonal is the best conditioned.
    outer = np.empty((*trace.shape, 4, 4))
    outer[..., 0, 0] = 1 + trace
    outer[..., 0, 1:] = outer[..., 1:, 0] = skew
    outer[..., 1:, 1:] = rotation + rotation.swapaxes(-1, -2) + (1 - trace)[..., None, None] * np.eye(3)
    best = outer.diagonal(axis1=-2, axis2=-1).argmax(axis=-1)
    row = np.take_along_axis(outer, best[..., None, None], axis=-2)[..., 0, :]
    return row / np.copysign(np.linalg.norm(row, axis=-1, keepdims=True), row[..., :1])


def quaternion_of_angles(roll: float, pitch: float, yaw: float) -> Array:
    """A turn about the fixed x, y and z axes in that order, in rad. Its sign is Isaac Lab's, so w may be negative."""
    halves = np.array([roll, pitch, yaw]) / 2
    (cos_r, cos_p, cos_y), (sin_r, sin_p, sin_y) = np.cos(halves), np.sin(halves)
    w = cos_r * cos_p * cos_y + sin_r * sin_p * sin_y
    x = sin_r * cos_p * cos_y - cos_r * sin_p * sin_y
    y = cos_r * sin_p * cos_y + sin_r * cos_p * sin_y
    z = cos_r * cos_p * sin_y - sin_r * sin_p * cos_y
    return np.array([w, x, y, z])
