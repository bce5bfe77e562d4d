"""How one joint's trace varies between simulated robots."""

import numpy as np

from robot_bridge.types import Array


class JointGaussian:
    """A Gaussian over traces: the robots' covariance, plus the model's own `error` in every other direction.

    A stiffer robot and a heavier one leave different shapes. A shape that no robot leaves stands out against `error`
    alone, even while the trace stays between the highest robot and the lowest.
    """

    def __init__(self, traces: Array, error: float) -> None:
        """`traces` has shape (count, rows). `error` is a root mean square, in the traces' unit."""
        count, rows = traces.shape
        self.mean = traces.mean(axis=0)
        self._unit = error * np.sqrt(rows)
        deviations = (traces - self.mean) / self._unit
        _, sizes, self._shapes = np.linalg.svd(deviations / np.sqrt(count), full_matrices=False)
        self._shrink = 1 - 1 / np.sqrt(1 + sizes**2)
        self._whitened = self.whiten(traces - self.mean)
        # Each robot helped to make the covariance. This factor judges it as if it had not.
        self._left_out = 1 / np.maximum(1 - (self._whitened**2).sum(axis=1) / count - 1 / count, 1e-3)

    def whiten(self, differences: Array) -> Array:
        """Differences between traces, shape (..., rows), as vectors whose length is in standard deviations."""
        scaled = differences / self._unit
        return scaled - ((scaled @ self._shapes.T) * self._shrink) @ self._shapes

    def distance(self, trace: Array) -> tuple[float, Array]:
        """The Mahalanobis distance of `trace` from the mean, and each robot's."""
        own = np.linalg.norm(self.whiten(trace - self.mean))
        return float(own), np.linalg.norm(self._whitened, axis=1) * np.sqrt(self._left_out)

    def along(self, trace: Array, effect: Array) -> tuple[float, Array]:
        """How many standard deviations `trace` lies in the direction of `effect`, and each robot."""
        direction = self.whiten(effect)
        direction /= np.linalg.norm(direction)
        return float(self.whiten(trace - self.mean) @ direction), self._whitened @ direction * self._left_out
