"""Goals that leave a busy computer at uneven times."""

from collections.abc import Sequence

import numpy as np

from robot_bridge.physics.bodies import world_values
from robot_bridge.profile.robot_params import RobotParams
from robot_bridge.types import Array

_LUCK = np.random.default_rng(0).random(4099)


class Jitter:
    """Holds back each robot's goals by a fresh share of its `loop_jitter`, to the nearest physics step.

    Attributes:
        active: Whether any robot has jitter.
    """

    def __init__(self, count: int, joints: int, timestep: float) -> None:
        self._timestep = timestep
        self._jitter, self._wait = np.zeros((2, count))  # In s, and in steps.
        self._sent, self._arrived = np.zeros((2, count, joints))
        self._sends = 0
        self.active = False

    def set_params(self, robots: Array, params: Sequence[RobotParams]) -> None:
        """Give each of `robots` the jitter of new parameters."""
        self._jitter[robots] = world_values(params, ("loop_jitter",))[:, 0]
        self.active = bool(self._jitter.any())
        self._wait[self._jitter == 0] = 0

    def reset(self, robots: Array, goal: Array) -> None:
        """Let `robots` hold `goal`, with none on its way."""
        self._sent[robots] = self._arrived[robots] = goal

    def send(self, goal: Array) -> None:
        """Start new goals on their way. Any that are still on theirs arrive now."""
        self._arrived[:] = self._sent
        self._sent[:] = goal
        if self.active:
            # A robot's luck goes by its own jitter, so that it does not depend on its batch.
            luck = _LUCK[((self._jitter * 1e9).astype(int) + self._sends) % len(_LUCK)]
            self._wait = np.round(luck * self._jitter / self._timestep)
            self._sends += 1

    def goals(self, steps: int) -> Array:
        """Those that have arrived by each of the next physics steps: (steps, robots, joints)."""
        has_arrived = self._wait <= np.arange(steps)[:, None]
        self._wait -= steps
        return np.where(has_arrived[..., None], self._sent, self._arrived)
