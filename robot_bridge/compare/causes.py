"""The ways in which a robot can have left its ranges."""

import math
from dataclasses import dataclass, replace

import numpy as np

from robot_bridge.compare.thresholds import ON_FLOOR, PLAIN, UNUSUAL, VARIANT
from robot_bridge.profile.parameters import SERVO_PARAMETERS
from robot_bridge.profile.robot_params import Operation, RobotParams
from robot_bridge.types import Array

NO_LIMIT = 500.0  # rad/s². No motor keeps up with this, so it is as good as none.


@dataclass(frozen=True)
class Cause:
    """One kind of fault.

    Attributes:
        parameter: The one that it changes.
        operation: How a step acts on it.
        steps: The sizes from which a fit may start.
        if_lower: What to tell the owner if the parameter is lower than expected, and `if_higher` if it is higher.
            Empty if that is no fault.
        also: Parameters that change by the same factor.
        least: The smallest change from the profile that is worth naming: of its logarithm if it is scaled, and of
            one over it if it is replaced.
        handicap: The extra evidence that it needs, in squared standard deviations.
    """

    parameter: str
    operation: Operation
    steps: tuple[float, ...]
    if_lower: str
    if_higher: str
    also: tuple[str, ...] = ()
    least: float = 0.2
    handicap: float = PLAIN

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


_FACTORS = (0.2, 0.35, 0.5, 0.7, 0.85, 1.3, 1.8)
_WEAK = "A weak motor: heat, wear, a poor cable or another servo type."
_STRONG = "A stronger motor than was measured: another servo type or a higher P gain."
_GEARS = "Check that the servo has the same gear ratio."
_MOTOR = Cause("stiffness", "scale", _FACTORS, _WEAK, _STRONG, also=("torque_limit",))

CAUSES = (
    _MOTOR,
    replace(_MOTOR, also=("torque_limit", "damping"), handicap=VARIANT),
    replace(_MOTOR, also=(), handicap=VARIANT),
    Cause(
        "torque_limit",
        "scale",
        (0.07, 0.1, 0.14, 0.2, 0.28, 0.4, 0.48, 0.57, 0.68, 0.8),
        "The motor saturates early: it is weak, or its Torque_Limit is low.",
        "",
    ),
    Cause(
        "friction",
        "scale",
        (0.3, 1.6, 2.2, 3, 4.5, 7),
        "The gears run more freely than when they were measured.",
        "Look for a tight screw, a rubbing part, a dragging cable or worn gears.",
        least=0.55,
        handicap=0.0,
    ),
    Cause(
        "delay",
        "add",
        (-0.025, -0.01, 0.006, 0.012, 0.02, 0.03, 0.045, 0.07, 0.11, 0.16),
        "Goals take effect sooner than in the logs that made the profile.",
        "Goals take effect late: look at the adapter's latency timer, a USB hub or a network hop.",
        least=0.008,
    ),
    Cause(
        "acceleration_limit",
        "replace",
        (NO_LIMIT, 120, 60, 39, 24, 16, 11, 7.7, 5.5, 3.8, 2.5),
        "An acceleration limit is on: check the Acceleration and Maximum_Acceleration registers.",
        "The acceleration limit is higher or off: check the Acceleration and Maximum_Acceleration registers.",
        least=1 / 70,
    ),
    Cause(
        "payload",
        "add",
        (-0.2, -0.08, 0.05, 0.1, 0.17, 0.3, 0.5, 1),
        "It carries less than when it was measured.",
        "It carries more than when it was measured, such as a camera or a tool.",
        least=0.04,
        handicap=0.0,
    ),
    Cause(
        "damping",
        "scale",
        (0.4, 0.65, 1.5, 2.2, 3.5),
        "Less drag.",
        "More drag: cold grease?",
        (),
        0.35,
        handicap=UNUSUAL,
    ),
    Cause("armature", "scale", (0.4, 2, 4), _GEARS, _GEARS, least=0.55, handicap=UNUSUAL),
    Cause(
        "speed_limit",
        "scale",
        (0.1, 0.17, 0.28, 0.45, 0.7, 1.5),
        "A speed limit is on: check the Goal_Velocity register.",
        "The firmware's top speed is higher than was measured.",
        handicap=UNUSUAL,
    ),
    Cause(
        "backlash", "add", (0.02, 0.05, 0.12), "", "Look for a loose horn or worn gears.", (), 0.015, handicap=UNUSUAL
    ),
    Cause("mass", "scale", (0.6, 1.4, 2), "The links are lighter.", "The links are heavier.", handicap=UNUSUAL),
)
VOLTAGE = Cause(
    "voltage",
    "scale",
    (),
    "The supply is low: charge or change it.",
    "The supply is higher.",
    ("stiffness", "torque_limit"),
)
LOOP_LATENCY = Cause("loop_latency", "add", (), "The host answers sooner.", "The host answers late: is it busy?")


def causes_for(params: RobotParams) -> list[Cause]:
    """The causes that this robot can have."""
    causes = [cause for cause in CAUSES if cause.parameter != "payload" or params.robot.payload_site]
    if params.robot.kind != "legged":
        return causes
    # Errors in the floor's push can look like anything but friction.
    return [
        cause if cause.parameter == "friction" else replace(cause, handicap=cause.handicap + ON_FLOOR)
        for cause in causes
    ]
