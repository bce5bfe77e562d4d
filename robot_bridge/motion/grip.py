"""A jaw that has closed on something keeps a grip that it can sustain."""

import numpy as np
from numpy.typing import ArrayLike

from robot_bridge.motion.config import STRONGEST_GRIP
from robot_bridge.motion.servo_batch import ServoBatch
from robot_bridge.types import Array

GRIP_VOLTS = 2.0  # On the motor. Heat goes with their square.
BELOW_OVERLOAD = 0.03
GRIP_TIME = 0.25  # s of pushing without moving
STILL = 0.035  # rad: more than the gears' play.
SLIP = 0.15  # rad that the jaw may close further before it counts as free again


def grip_duty(voltage: ArrayLike, grip: float | None = None) -> Array:
    """The share of full duty with which a jaw holds: `grip`, or else what gives GRIP_VOLTS at this supply `voltage`."""
    return np.asarray(np.minimum(grip or GRIP_VOLTS / np.asarray(voltage), STRONGEST_GRIP))


def grip_error(servos: ServoBatch, grip: float | None = None) -> Array:
    """How far past an object each jaw's target stays, in rad. It is infinite for other joints."""
    is_jaw = servos.robot.is_gripper
    duty = np.minimum(grip_duty(servos.voltage, grip), servos.overload_duty - BELOW_OVERLOAD)
    return np.where(is_jaw, servos.error_for(duty), np.inf)


class Grip:
    """Limits the grip of a batch of robots. All arrays are (robots, joints).

    Args:
        servos: Their supply and settings.
        grip: `SafetyConfig.grip`.

    Attributes:
        gripping: Which jaws hold something.
        is_idle: Whether none of them holds anything or pushes.
    """

    def __init__(self, servos: ServoBatch, grip: float | None = None) -> None:
        self.gripping = np.zeros(servos.shape, bool)
        self._pushed_for, self._pushed_at, self._inwards = np.zeros((3, *servos.shape))
        self.is_idle = True
        self._error = self._usual_error = grip_error(servos, grip)
        self._usual_voltage = servos.voltage

    def follow_supply(self, voltage: float) -> None:
        """Press no harder than before, though the supply has risen to `voltage`."""
        self._error = self._usual_error * np.minimum(self._usual_voltage / max(voltage, 1.0), 1.0)

    def reset(self, robots: Array | slice) -> None:
        """Forget what these robots hold."""
        self.gripping[robots], self._pushed_for[robots] = False, 0.0

    def limit(self, wanted: Array, previous: Array, position: Array, seconds: float) -> Array:
        """`wanted`, with a gripping jaw's target just past the object, so that the limit outlives this program.

        `previous` has been the target for `seconds`.
        """
        error = previous - position
        pushing = np.abs(error) >= self._error
        if self.is_idle and not np.count_nonzero(pushing):
            return wanted
        moved = np.abs(position - self._pushed_at)
        inwards = np.where(self.gripping, self._inwards, np.sign(error))
        goes_on = pushing & (inwards == self._inwards) & (moved <= STILL)
        self._pushed_for = np.where(goes_on & ~self.gripping, self._pushed_for + seconds, 0.0)
        self._pushed_at = np.where(goes_on | self.gripping, self._pushed_at, position)
        self._inwards = inwards

        self.gripping = (self.gripping & (moved <= SLIP)) | (self._pushed_for >= GRIP_TIME)
        if not np.count_nonzero(self.gripping):  # As while a jaw trails its target.
            self.is_idle = not np.count_nonzero(pushing)
            return wanted
        # The guard may hold back a target that is to open, so a grip lasts until the push has really eased.
        self.gripping &= (inwards * (wanted - position) > self._error) | (inwards * error > self._error + STILL)
        self.is_idle = not (pushing | self.gripping).any()
        return np.where(self.gripping, position + inwards * np.where(self.gripping, self._error, 0), wanted)
