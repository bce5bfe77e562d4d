"""Joining a leader or a policy that is far ahead, without a lunge."""

import math

import numpy as np

from robot_bridge.types import Array

CATCH_UP_SPEED = 1.8  # rad/s, on top of the speed at which the wish itself moves
PAUSE = 0.5  # s without an action, in which a leader may have been put down or picked up
SLOWEST_LOOP = 0.2  # s a tick


class CatchUp:
    """At the start and after each pause, brings every joint gently to its wish. From then on it changes nothing.

    Args:
        period: The shortest that the loop's tick is taken to be, in s.

    Attributes:
        period: The tick that the loop really keeps. One slow tick does not count, so that no large step follows it.
    """

    def __init__(self, period: float) -> None:
        self.period = self._shortest = period
        self._time, self._interval = -math.inf, 0.0
        self._wanted, self._is_behind = np.zeros(0), np.zeros(0, bool)

    def limit(self, wanted: Array, sent: Array, now: float) -> Array:
        """The target for the wish `wanted` at the time `now`, when the last one was `sent`. Angles are rad."""
        interval, self._time = now - self._time, now
        if interval > max(PAUSE, 2 * self._shortest):
            self._wanted, self._is_behind = wanted, np.ones(len(wanted), bool)
        self.period = max(self._shortest, min(interval, self._interval, SLOWEST_LOOP))
        step = CATCH_UP_SPEED * min(interval, self.period) + np.abs(wanted - self._wanted)
        self._wanted, self._interval = wanted, interval
        self._is_behind &= np.abs(wanted - sent) > step
        return np.where(self._is_behind, wanted.clip(sent - step, sent + step), wanted)
