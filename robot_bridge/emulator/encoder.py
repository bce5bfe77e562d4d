"""From the shaft's angle to the counts that a servo reports."""

from robot_bridge.bus.registers import COUNTS_PER_TURN
from robot_bridge.robot.settings import RADIANS_PER_COUNT

COARSE_SPEED_UNIT = 50  # Counts a second for each step of a speed register.
SPEED_STEP = COARSE_SPEED_UNIT * RADIANS_PER_COUNT  # The same in rad/s.


class Encoder:
    """One servo's encoder. Counts go on past the seam, as the firmware's do, until the turn counter is cleared.

    Angles are the shaft's, in rad.

    Attributes:
        mount: The raw reading at angle 0, set by how the horn was fitted.
        direction: 1 if the count rises with the angle, or -1 if the servo is fitted the other way round.
        offset: The homing offset in force, in counts.
        origin: The count at angle 0.
    """

    def __init__(self, mount: int, direction: int) -> None:
        self.mount, self.direction = mount, direction
        self.offset = 0
        self.origin = mount

    def counts(self, angle: float) -> int:
        """What `angle` reads."""
        return self.direction * round(angle / RADIANS_PER_COUNT) + self.origin

    def angle(self, counts: int) -> float:
        """The angle that reads `counts`."""
        return self.direction * (counts - self.origin) * RADIANS_PER_COUNT

    def set_turns(self, turns: int, angle: float) -> None:
        """Wind the turn counter so that `angle` lies in the turn `turns`."""
        self.origin += (turns - self.counts(angle) // COUNTS_PER_TURN) * COUNTS_PER_TURN

    def set_offset(self, offset: int, angle: float) -> None:
        """Change the homing offset, keeping `angle` in its turn."""
        turns = self.counts(angle) // COUNTS_PER_TURN
        self.offset, self.origin = offset, self.mount - offset
        self.set_turns(turns, angle)

    def offset_for(self, reading: int, angle: float) -> int:
        """The homing offset with which `angle` reads `reading`."""
        half = COUNTS_PER_TURN // 2
        return max((self.counts(angle) + self.offset - reading + half) % COUNTS_PER_TURN - half, 1 - half)

    def refit_horn(self, reading: int, angle: float) -> None:
        """Take the horn off and put it back so that `angle` reads `reading`."""
        shift = reading - self.counts(angle)
        self.mount += shift
        self.origin += shift
