"""Follows the timers of the servos' own overload protection, which would drop a robot that is doing nothing wrong."""

from collections.abc import Sequence

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.runtime.safety.letting_go import cancel_countdown
from robot_bridge.runtime.servos import Reading, Servos
from robot_bridge.runtime.session_registers import RegisterValues
from robot_bridge.types import Array

LONGEST_COUNTDOWN = 2.55  # s: the most that Protection_Time can be
NOTICE = 0.25  # s before the timer runs out
NEAR = 0.25  # rad. A servo trips within 0.08 rad of where its timer started, and may yet move that far.


class OverloadTimers:
    """One hard push starts a servo's timer, and only a moment of ease stops it. A loaded joint never has one."""

    def __init__(self, servos: Servos, register_values: Sequence[RegisterValues]) -> None:
        self._servos, self._register_values = servos, register_values
        is_watched = ~servos.robot.is_gripper  # A jaw must keep its grip.
        self._overload_duty = servos.register(reg.OVERLOAD_TORQUE) / 100
        self._hard = np.where(is_watched, self._overload_duty, np.inf)
        self._pushed_at = np.full(len(is_watched), -np.inf)
        self._eased = servos.register(reg.PROTECTIVE_TORQUE) / 100
        self._seconds = servos.register(reg.PROTECTION_TIME) / 100
        self._direction, self._runs_out_at, self._started_in = np.zeros((3, len(is_watched)))
        self._any_runs = False

    def counting_down(self, reading: Reading) -> Array:
        """Which servos have lately pushed hard enough to start their timers."""
        is_recent = reading.t - self._pushed_at < LONGEST_COUNTDOWN
        return np.asarray(is_recent | (np.abs(reading.duty) > self._overload_duty))

    def follow(self, reading: Reading, may_ease: bool) -> None:
        """Call this with every reading. If it `may_ease` a joint, it stops each timer just before that runs out.

        A joint that still pushes hard is left to its own protection.
        """
        pushes = np.abs(reading.duty) > self._hard
        if not (self._any_runs or np.count_nonzero(pushes)):
            return
        self._pushed_at[pushes] = reading.t
        if not may_ease:
            return
        runs = (self._direction * reading.duty >= self._eased) & (reading.t < self._runs_out_at)
        starts = pushes & ~runs
        self._runs_out_at[starts] = reading.t + self._seconds[starts]
        self._started_in[starts] = reading.position[starts]
        is_near = np.abs(reading.position - self._started_in) < NEAR
        due = runs & is_near & (reading.t > self._runs_out_at - NOTICE) & ~pushes
        self._direction = np.sign(reading.duty) * ((runs | starts) & ~due)
        self._any_runs = bool(self._direction.any())
        if due.any():
            cancel_countdown(self._servos, reading, due, self._register_values)
