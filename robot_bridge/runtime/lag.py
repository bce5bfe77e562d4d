"""How far an arm is behind its targets, and what its other joints would hit if one never caught up."""

import numpy as np

from robot_bridge.bus.packets import Status
from robot_bridge.motion.limiter import Limiter
from robot_bridge.runtime.control_cycle import ControlCycle
from robot_bridge.types import Array

FOLLOWING_TIME = 0.15  # s of its speed by which a free joint trails its target
SLIGHT_LAG = 0.08  # rad
STILL_SPEED = 0.05  # rad/s


class Lag:
    """Of the robot that `cycle` drives. One with no guard, or one that is not armed, never lags."""

    def __init__(self, cycle: ControlCycle, limiter: Limiter) -> None:
        self._cycle, self._guard, self._is_jaw = cycle, limiter.guard, limiter.robot.is_gripper

    def excess(self) -> Array:
        """How far each joint is behind its target, in rad, beyond what its speed and its load explain."""
        reading, target = self._cycle.reading, self._cycle.target
        if self._guard is None or not self._cycle.armed:
            return np.zeros(len(target))
        can_follow = ~self._is_jaw & (reading.status & Status.TEMPERATURE == 0)
        lag = (np.abs(target - reading.position) - FOLLOWING_TIME * np.abs(reading.speed)) * can_follow
        return np.asarray(lag if lag.max() <= SLIGHT_LAG else lag - np.abs(self._guard.sag(reading.position)))

    def stuck(self, lag: Array, least: float) -> Array:
        """Which joints stand still, with over `least` rad of `lag`."""
        return np.asarray((lag > least) & (np.abs(self._cycle.reading.speed) < STILL_SPEED))

    def would_hit_without(self, is_stuck: Array, target: Array) -> bool:
        """Whether the other joints, by going on to `target`, would take the arm further into its table or itself."""
        if self._guard is None or not is_stuck.any():
            return False
        now, then = self._guard.clearance(
            np.where(is_stuck, self._cycle.reading.position, [self._cycle.target, target])
        )
        return bool((then < np.minimum(now, 0)).any())
