"""Stops a robot whose joint is blocked, and works out how to stop pushing."""

from collections.abc import Iterator

import numpy as np

from robot_bridge.bus.packets import Status
from robot_bridge.motion.blocking import BlockDetector
from robot_bridge.motion.limiter import Limiter
from robot_bridge.runtime.safety.stops import Reason, Stop, named
from robot_bridge.runtime.servos import Reading
from robot_bridge.types import Array

LONGEST_GAP = 0.1  # s between two readings that counts as pushing throughout
OVERLOAD_READINGS = 3


class BlockMonitor:
    """`BlockDetector` on one robot's readings, together with the servos' own overload flags.

    Args:
        limiter: The robot's.
        doctor: The command that checks this robot.
    """

    def __init__(self, limiter: Limiter, doctor: str) -> None:
        self._robot, self._detector, self._doctor = limiter.robot, BlockDetector(limiter), doctor
        self._is_jaw = limiter.robot.is_gripper
        self._was_blocked = np.zeros(len(self._is_jaw), bool)
        self._last_time = -np.inf
        self._flags_seen: Array | None = None

    def check(self, reading: Reading, target: Array) -> Iterator[Stop]:
        """Call this with every reading. `target` is what the servos hold."""
        if (tripped := self._lasting_overloads(reading)) is not None:
            advice = "Clear its way or lighten its load."
            yield Stop(Reason.BLOCKED, f"{named(self._robot, tripped)} tripped its overload protection.\n{advice}")
        seconds, self._last_time = min(reading.t - self._last_time, LONGEST_GAP), reading.t
        blocked = self._detector.blocked(reading.position[None], reading.duty[None], seconds)[0].tolist()
        if any(blocked) and reading.fresh[joint := blocked.index(True)]:
            self._was_blocked[joint] = True
            short = np.degrees(abs(target[joint] - reading.position[joint]))
            yield Stop(
                Reason.BLOCKED,
                f"{named(self._robot, [joint])} is blocked {short:.0f}° from its goal, at "
                f"{abs(reading.duty[joint]):.0%} duty.\nClear its way. If nothing is there, state what the robot "
                f"carries as its `payload`, and check it with: {self._doctor}",
            )

    def relieved(self, target: Array, reading: Reading) -> Array:
        """`target`, with each joint that strains left just enough error to carry its load or touch what stops it."""
        chosen = self._was_blocked | self._overloaded(reading)
        eased = self._detector.relieved(target[None], reading.position[None], reading.duty[None], chosen[None])[0]
        return np.where(reading.fresh, eased, target)

    def _lasting_overloads(self, reading: Reading) -> Array | None:
        """No one reply decides, since a corrupt one can pass its checksum."""
        if self._flags_seen is None and not any(reading.status.tolist()):
            return None
        seen = 0 if self._flags_seen is None else self._flags_seen
        seen = np.where(reading.fresh, (seen + 1) * self._overloaded(reading), seen)
        self._flags_seen = seen if seen.any() else None
        return seen >= OVERLOAD_READINGS if seen.max() >= OVERLOAD_READINGS else None

    def _overloaded(self, reading: Reading) -> Array:
        """The firmware cuts such a joint's duty to a fifth, which would hide its strain."""
        return np.asarray((reading.status & Status.OVERLOAD > 0) & reading.fresh & ~self._is_jaw)
