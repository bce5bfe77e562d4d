"""Quaternions (w, x, y, z) and vectors, along the last axis of arrays."""

import numpy as np

from robot_bridge.types import Array

_CONJUGATE = np.array([1.0, -1.0, -1.0, -1.0])
# Row i of a product is the sum over j of a[j] * b[_PARTNERS[i, j]] * _SIGNS[i, j].
_PARTNERS = np.array([[0, 1, 2, 3], [1, 0, 3, 2], [2, 3, 0, 1], [3, 2, 1, 0]])
_SIGNS = np.array([[1.0, -1, -1, -1], [1, 1, 1, -1], [1, -1, 1, 1], [1, 1, -1, 1]])


def product(a: Array, b: Array) -> Array:
    """The rotation `b`, followed by `a`."""
    return np.asarray((a[..., None, :] * b[..., _PARTNERS] * _SIGNS).sum(axis=-1))


def inverse(rotation: Array) -> Array:
    """The rotation that undoes this one."""
    return rotation * _CONJUGATE


def rotated(rotation: Array, vector: Array) -> Array:
    """`vector` turned by `rotation`."""
    pure = np.concatenate([np.zeros_like(vector[..., :1]), vector], axis=-1)
    return product(product(rotation, pure), inverse(rotation))[..., 1:]


def tilt(roll: Array, pitch: Array) -> Array:
    """A turn by `roll` about x, followed by one by `pitch` about y. Both are in rad, and right-handed."""
    cos_r, sin_r, cos_p, sin_p = np.cos(roll / 2), np.sin(roll / 2), np.cos(pitch / 2), np.sin(pitch / 2)
    return np.stack([cos_p * cos_r, cos_p * sin_r, sin_p * cos_r, -sin_p * sin_r], axis=-1)
