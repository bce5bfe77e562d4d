"""The ways in which a robot can have left its ranges."""

import math
from dataclasses import dataclass, replace

import numpy as np

from robot_bridge.profile.parameters import SERVO_PARAMETERS
from robot_bridge.profile.ranges import FOLLOW_THE_SUPPLY
from robot_bridge.profile.robot_params import Operation
from robot_bridge.types import Array

NO_LIMIT = 500.0  # rad/s². No motor keeps up with this, so it is as good as none.
# By how much a fault must lower the fit's cost, if it is a common one, a less common one or a rare one.
COMMON, UNCOMMON, RARE = 10.0, 13.0, 20.0


@dataclass(frozen=True)
class Cause:
    """One kind of fault.

    Attributes:
        parameter: The one that it changes.
        operation: How a step acts on it.
        steps: The sizes from which a fit may start.
        if_lower: What to tell the owner if the parameter is lower than expected, and `if_higher` if it is higher.
            Empty if that is no fault.
        least: The smallest change from the profile that is worth naming: of its logarithm if it is scaled, and of
            one over it if it is replaced.
        evidence: How much it needs.
        also: Parameters that change by the same factor.
    """

    parameter: str
    operation: Operation
    steps: tuple[float, ...]
    if_lower: str
    if_higher: str
    least: float = 0.2
    evidence: float = UNCOMMON
    also: tuple[str, ...] = ()

    @property
    def per_joint(self) -> bool:
        return self.parameter in SERVO_PARAMETERS

    def matters(self, value: float, usual: float) -> bool:
        """Whether `value` is far enough from the `usual` one to be named."""
        if not (self.if_higher if value > usual else self.if_lower):
            return False
        if self.operation == "replace":
            return abs(1 / value - 1 / usual) >= max(self.least, 0.2 / usual)
        return abs(value - usual if self.operation == "add" else math.log(value / usual)) >= self.least

    def amounts(self, value: float) -> Array:
        """What each step adds to a parameter that has this `value`, or else to its logarithm."""
        steps = np.array(self.steps)
        return steps if self.operation == "add" else np.log(steps / (value if self.operation == "replace" else 1))


_WEAK = "The motor is weak: look for heat, wear, a poor cable or another type of servo."
_STRONG = "The motor is stronger than when it was measured: is it another type, or is its P gain higher?"
_STALLS = "The motor runs out of torque early: it is weak, or its Torque_Limit register is low."
_RUBS = "Look for a tight screw, a rubbing part, a dragging cable or worn gears."
_LATE = "Goals take effect late: look at the adapter's latency timer, a USB hub or a network hop."
_RAMP = "Check the servos' Acceleration and Maximum_Acceleration registers."
_CARRIES = "It carries more than when it was measured, such as a camera or a tool."
_GEARS = "Check that the servo has the same gear ratio as when it was measured."
_SLOW = "A speed limit is on: check the Goal_Velocity register."
_DELAYS = -0.025, -0.01, 0.006, 0.012, 0.02, 0.03, 0.045, 0.07, 0.11, 0.16  # s
_RAMPS = NO_LIMIT, 120, 60, 39, 24, 16, 11, 7.7, 5.5, 3.8, 2.5  # rad/s²
_PAYLOADS = -0.2, -0.08, 0.05, 0.1, 0.17, 0.3, 0.5, 1  # kg
_MOTOR = Cause("stiffness", "scale", (0.2, 0.35, 0.5, 0.7, 0.85, 1.3, 1.8), _WEAK, _STRONG, also=("torque_limit",))

CAUSES = (
    _MOTOR,
    replace(_MOTOR, also=("torque_limit", "damping"), evidence=UNCOMMON + 2),  # A hot winding.
    replace(_MOTOR, also=(), evidence=UNCOMMON + 2),  # Another P gain.
    Cause("torque_limit", "scale", (0.07, 0.1, 0.14, 0.2, 0.28, 0.4, 0.48, 0.57, 0.68, 0.8), _STALLS, ""),
    Cause("friction", "scale", (0.3, 1.6, 2.2, 3, 4.5, 7), "The gears run more freely now.", _RUBS, 0.55, COMMON),
    Cause("delay", "add", _DELAYS, "Goals take effect sooner than when it was measured.", _LATE, 0.008),
    Cause("acceleration_limit", "replace", _RAMPS, _RAMP, _RAMP, 1 / 70),
    Cause("payload", "add", _PAYLOADS, "It carries less than when it was measured.", _CARRIES, 0.04, COMMON),
    Cause("damping", "scale", (0.4, 0.65, 1.5, 2.2, 3.5), "There is less drag.", "Is the grease cold?", 0.35, RARE),
    Cause("armature", "scale", (0.4, 2, 4), _GEARS, _GEARS, 0.55, RARE),
    Cause("speed_limit", "scale", (0.1, 0.17, 0.28, 0.45, 0.7, 1.5), _SLOW, "Is it another type of servo?", 0.2, RARE),
    Cause("backlash", "add", (0.02, 0.05, 0.12), "", "Look for a loose horn or worn gears.", 0.015, RARE),
    Cause("mass", "scale", (0.6, 1.4, 2), "The links are lighter.", "The links are heavier.", evidence=RARE),
)
# A log states these two outright.
VOLTAGE = Cause("voltage", "scale", (), "Charge or change the supply.", "Is it another supply?", also=FOLLOW_THE_SUPPLY)
LOOP_LATENCY = Cause("loop_latency", "add", (), "The loop is quicker now.", "The computer answers late: is it busy?")
