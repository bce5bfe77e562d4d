"""From the shaft's angle to the counts that a servo reports."""

from robot_bridge.bus.registers import COUNTS_PER_TURN
from robot_bridge.robot.settings import RADIANS_PER_COUNT


class Encoder:
    """`counts` go on past the seam, as the firmware's own do, until the turn counter is cleared."""

    def __init__(self, mount: int) -> None:
        self.mount = mount  # The raw reading at angle 0, set by how the horn was fitted.
        self.offset = 0
        self.origin = mount  # The count at angle 0.

    def counts(self, angle: float) -> int:
        return round(angle / RADIANS_PER_COUNT) + self.origin

    def angle(self, counts: int) -> float:
        return (counts - self.origin) * RADIANS_PER_COUNT

    def set_turns(self, turns: int, angle: float) -> None:
        self.origin += (turns - self.counts(angle) // COUNTS_PER_TURN) * COUNTS_PER_TURN

    def set_offset(self, offset: int, angle: float) -> None:
        turns = self.counts(angle) // COUNTS_PER_TURN
        self.offset, self.origin = offset, self.mount - offset
        self.set_turns(turns, angle)

    def offset_for(self, reading: int, angle: float) -> int:
        """The homing offset with which `angle` reads `reading`."""
        half = COUNTS_PER_TURN // 2
        return max((self.counts(angle) + self.offset - reading + half) % COUNTS_PER_TURN - half, 1 - half)

    def refit_horn(self, reading: int, angle: float) -> None:
        shift = reading - self.counts(angle)
        self.mount += shift
        self.origin += shift
