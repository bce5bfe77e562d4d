"""One robot's targets on their way through the limiter, with a count of what the guard did to them."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from robot_bridge.motion.limiter import Limiter
from robot_bridge.runtime.control_cycle import ControlCycle
from robot_bridge.runtime.lag import Lag
from robot_bridge.runtime.safety.stops import Reason, Stop, named
from robot_bridge.types import Array

LASTING = 0.5  # s in all against the table, after which the owner is told
JAMMED_LAG = 0.25  # rad. A free joint is moving before its target gets so far ahead.


class TargetFilter:
    """Makes what a program asks for safe to send.

    Attributes:
        guarded_ticks: How many targets were kept from the table or the arm itself, or slowed near them.
    """

    def __init__(self, limiter: Limiter, cycle: ControlCycle, warn: Callable[[str], None]) -> None:
        self._limiter, self._cycle, self._warn = limiter, cycle, warn
        self._lag, self._is_jaw = Lag(cycle, limiter), limiter.robot.is_gripper
        self.guarded_ticks, self._seconds_at_table = 0, 0.0

    def checked(self, target: ArrayLike) -> Array:
        """`target` as one finite angle a joint. Raises Stop."""
        angles, robot = np.asarray(target, float), self._limiter.robot
        if angles.shape != (len(robot.joints),):
            wanted = f"one angle for each of the {len(robot.joints)} joints"
            raise Stop(Reason.POLICY_FAULT, f"a target has shape {angles.shape}.\nGive {wanted}.")
        if not math.isfinite(sum(angles.tolist())) and (bad := ~np.isfinite(angles)).any():
            advice = "Check the policy and its inputs with `dry_run=True`."
            raise Stop(Reason.POLICY_FAULT, f"the target for {named(robot, bad)} is NaN or infinite.\n{advice}")
        return angles

    def limit(self, target: ArrayLike, seconds: float) -> Array:
        """What is safe of `target`, `seconds` after the last one."""
        limiter, cycle = self._limiter, self._cycle
        previous, position, speed = cycle.target[None], cycle.reading.position[None], cycle.reading.speed[None]
        if not cycle.armed:  # A dry run shows what would be sent to a robot that follows.
            position, speed = previous, np.zeros_like(previous)
        safe = limiter.limit(self.checked(target)[None], previous, position, speed, seconds)[0]
        if limiter.guard is not None:
            self._count(seconds)
            # The guard may have let one joint advance because another retreats, which now gets no goal.
            if cycle.has_unreachable and not limiter.guard.allows_move(cycle.target, cycle.as_reachable(safe)):
                return cycle.target
            if self._would_hit_without_a_jammed_joint(safe):
                return np.where(self._is_jaw, safe, cycle.target)
        return np.asarray(safe)

    def jump(self, target: ArrayLike) -> Array:
        """`target` at once, whatever the speed, if the way there is clear. Otherwise as `limit`."""
        limiter, cycle = self._limiter, self._cycle
        wanted = limiter.in_range(self.checked(target))
        wanted = limiter.grip.limit(wanted[None], cycle.target[None], cycle.reading.position[None], cycle.period)[0]
        if limiter.guard is None or limiter.guard.allows_move(cycle.target, wanted):
            return np.asarray(wanted)
        return self.limit(wanted, cycle.period)

    def _would_hit_without_a_jammed_joint(self, target: Array) -> bool:
        """The guard's slopes are those of the target's pose, and say little about an arm that is so far from it."""
        cycle, lag = self._cycle, self._lag
        if max(map(abs, (cycle.target - cycle.reading.position).tolist())) <= JAMMED_LAG:
            return False
        return lag.would_hit_without(lag.stuck(lag.excess(), JAMMED_LAG), target)

    def _count(self, seconds: float) -> None:
        at_table, at_itself = self._limiter.guarded[0].tolist()
        self.guarded_ticks += bool(at_table or at_itself or self._limiter.paced[0])
        self._seconds_at_table += seconds * at_table
        if at_table and self._seconds_at_table >= LASTING and not self._limiter.safety.allow_table:
            self._warn(
                "Targets are being kept above the table, with room for the arm's sag and its zeros. "
                "If the task touches the table, add `allow_table=True`."
            )
