"""Quaternions (w, x, y, z) and vectors, along the last axis of arrays.

Functions whose names end in `_parts` take and give the separate numbers, and also work inside Numba's loops.
"""

from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from robot_bridge.types import Array

Parts = Any


@register_jitable
def product_parts(a: Parts, b: Parts) -> Parts:
    (w, x, y, z), (s, i, j, k) = a, b
    return (
        w * s - x * i - y * j - z * k,
        w * i + x * s + y * k - z * j,
        w * j - x * k + y * s + z * i,
        w * k + x * j - y * i + z * s,
    )


@register_jitable
def inverse_parts(rotation: Parts) -> Parts:
    w, x, y, z = rotation
    return w, -x, -y, -z


@register_jitable
def rotated_parts(rotation: Parts, vector: Parts) -> Parts:
    pure = 0.0, vector[0], vector[1], vector[2]
    _, x, y, z = product_parts(product_parts(rotation, pure), inverse_parts(rotation))
    return x, y, z


@register_jitable
def tilt_parts(roll: Parts, pitch: Parts) -> Parts:
    cos_r, sin_r, cos_p, sin_p = np.cos(roll / 2), np.sin(roll / 2), np.cos(pitch / 2), np.sin(pitch / 2)
    return cos_p * cos_r, cos_p * sin_r, sin_p * cos_r, -sin_p * sin_r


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
        for axis, part in enumerate(product_parts(both[0, row], both[1, row])):
            both[0, row, axis] = part


def inverse(rotation: Array) -> Array:
    """The rotation that undoes this one."""
    return np.stack(inverse_parts(np.moveaxis(rotation, -1, 0)), axis=-1)


def rotated(rotation: Array, vector: Array) -> Array:
    """`vector` turned by `rotation`."""
    return np.stack(rotated_parts(np.moveaxis(rotation, -1, 0), np.moveaxis(vector, -1, 0)), axis=-1)


def tilt(roll: Array, pitch: Array) -> Array:
    """A turn by `roll` about x, followed by one by `pitch` about y. Both are in rad, and right-handed."""
    return np.stack(tilt_parts(roll, pitch), axis=-1)
