"""Quaternions (w, x, y, z) and vectors, along the last axis of arrays."""

import numpy as np
from numba import njit

from robot_bridge.types import Array

_CONJUGATE = np.array([1.0, -1.0, -1.0, -1.0])


def product(a: Array, b: Array) -> Array:
    """The rotation `b`, followed by `a`."""
    both = np.empty((2, *np.broadcast(a, b).shape))
    both[0], both[1] = a, b
    _multiply(both.reshape(2, -1, 4))
    return np.asarray(both[0])


@njit(cache=True, nogil=True)
def _multiply(both: Array) -> None:
    """Replace each row of `both[0]` by its product with that of `both[1]`. NumPy is slow on rows of four."""
    for row in range(both.shape[1]):
        (w, x, y, z), (s, i, j, k) = both[0, row], both[1, row]
        both[0, row, 0] = w * s - x * i - y * j - z * k
        both[0, row, 1] = w * i + x * s + y * k - z * j
        both[0, row, 2] = w * j - x * k + y * s + z * i
        both[0, row, 3] = w * k + x * j - y * i + z * s


def inverse(rotation: Array) -> Array:
    """The rotation that undoes this one."""
    return rotation * _CONJUGATE


def rotated(rotation: Array, vector: Array) -> Array:
    """`vector` turned by `rotation`."""
    both = np.zeros((2, *np.broadcast(rotation[..., 0], vector[..., 0]).shape, 4))
    both[0], both[1, ..., 1:] = rotation, vector
    _multiply(both.reshape(2, -1, 4))
    both[1] = inverse(rotation)
    _multiply(both.reshape(2, -1, 4))
    return np.asarray(both[0, ..., 1:])


def tilt(roll: Array, pitch: Array) -> Array:
    """A turn by `roll` about x, followed by one by `pitch` about y. Both are in rad, and right-handed."""
    cos_r, sin_r, cos_p, sin_p = np.cos(roll / 2), np.sin(roll / 2), np.cos(pitch / 2), np.sin(pitch / 2)
    return np.stack([cos_p * cos_r, cos_p * sin_r, sin_p * cos_r, -sin_p * sin_r], axis=-1)
