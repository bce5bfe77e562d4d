"""Says how much each error of a prediction counts."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from robot_bridge.types import Array

SMOOTHING = 0.025  # s: σ of the bell over which errors are averaged, which takes out the encoders' noise.
SPACING = 0.04  # s between the moments that are judged.
TORQUE_ERROR = 0.03  # N m: σ of the model's own error on the floor.


class Weighing:
    """Turns errors of angle into a misfit, whose length for each joint is 1 if it errs as the model usually does.

    Args:
        clock: Each row's time, in s.
        trust: From 0 to 1 for each reading, shape (joints, rows).
        errors: The model's own error on each joint, in rad.

    Attributes:
        rows: The row of each value of a misfit.
    """

    def __init__(self, clock: Array, trust: Array, errors: Array) -> None:
        self._trust, self._errors = trust, errors
        rows = np.unique(np.searchsorted(clock, np.arange(0, clock[-1], SPACING) - SPACING / 8))
        self.rows = rows[trust[:, rows].any(axis=0) | (rows == 0)]
        reach = int(4 * SMOOTHING / np.median(np.diff(clock)))
        near = self.rows[:, None] + np.arange(-reach, reach + 1)
        self._near = near.clip(0, len(clock) - 1)
        self._ago = (clock[self.rows, None] - clock[self._near]) / SMOOTHING
        bell = np.exp(-np.minimum(self._ago**2 / 2, 40)) * (near == self._near)
        self._bell = bell / bell.sum(axis=1, keepdims=True)
        counts = np.count_nonzero(trust[:, self.rows], axis=1).clip(min=1)
        self._filters = self._for_each_joint([self._bell / scale for scale in errors * np.sqrt(counts)])
        self._floor: Array | None = None

    def put_on_floor(self, covariance: Array, stiffness: Array, damping: Array, armature: Array) -> None:
        """Judge errors as the torques that would cause them, and discount those that the floor can cause.

        `covariance` is that of the joints' loads, shape (rows, joints, joints).
        """
        rate, acceleration = -self._ago / SMOOTHING, (self._ago**2 - 1) / SMOOTHING**2
        servos = zip(stiffness, damping, armature, strict=True)
        self._filters = self._for_each_joint([self._bell * (k + b * rate + a * acceleration) for k, b, a in servos])
        own = np.hypot(TORQUE_ERROR, stiffness * self._errors)
        sizes, shapes = np.linalg.eigh(self.averaged(covariance) + np.diag(own**2))
        self._floor = ((shapes / np.sqrt(sizes[:, None] * len(self.rows))) @ shapes.swapaxes(1, 2)).astype(np.float32)

    def averaged(self, values: Array) -> Array:
        """Around each of `rows`, for `values` of shape (all rows, ...)."""
        return np.asarray(np.einsum("rk,rk...->r...", self._bell, values[self._near]))

    def of_joint(self, joint: int, errors: Array) -> Array:
        """The first step: one joint's errors, from shape (all rows, ...) to (rows, ...)."""
        return np.asarray(self._filters[joint] @ errors)

    def together(self, errors: Array) -> Array:
        """The second step, on every joint's at once: shape (joints, rows, robots)."""
        return errors if self._floor is None else (self._floor @ errors.swapaxes(0, 1)).swapaxes(0, 1)

    def _for_each_joint(self, weights: Sequence[Array]) -> list[sparse.csr_array]:
        starts, shape = np.arange(len(self.rows) + 1) * self._near.shape[1], (len(self.rows), self._trust.shape[1])
        return [
            sparse.csr_array(((own * trust[self._near]).ravel(), self._near.ravel(), starts), shape, np.float32)
            for own, trust in zip(weights, self._trust, strict=True)
        ]
