"""The ways in which a robot can have left its ranges."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from robot_bridge.compare.thresholds import UNUSUAL, VARIANT
from robot_bridge.profile.parameters import SERVO_PARAMETERS
from robot_bridge.profile.robot_params import RobotParams

NO_LIMIT = 500.0  # rad/s². No motor keeps up with this, so it is as good as none.


@dataclass(frozen=True)
class Cause:
    """One kind of fault.

    Attributes:
        parameter: The one that it changes.
        operation: How an amount acts on it. For `invert` it is one over the value, so that no limit at all is 0.
        steps: The amounts to try, close enough together to interpolate between.
        if_lower: What to tell the owner if the parameter is lower than expected, and `if_higher` if it is higher.
        also: Parameters that change by the same factor.
        probe: The amount whose effect on the motion is looked for in every run.
        handicap: The misfit, in squared standard deviations, by which it must beat a common cause.
    """

    parameter: str
    operation: Literal["scale", "add", "invert"]
    steps: tuple[float, ...]
    if_lower: str
    if_higher: str
    also: tuple[str, ...] = ()
    probe: float | None = None
    handicap: float = 0.0

    @property
    def per_joint(self) -> bool:
        return self.parameter in SERVO_PARAMETERS


@dataclass(frozen=True)
class Adjustment:
    """An amount of one cause, on one joint or else on the whole robot."""

    cause: Cause
    amount: float
    joint: str | None = None

    def applied(self, params: RobotParams) -> RobotParams:
        cause = self.cause
        if cause.operation == "invert":
            value = 1 / self.amount if self.amount * NO_LIMIT > 1 else 0.0
            return params.changed(cause.parameter, value, "replace", self.joint)
        for parameter in (cause.parameter, *cause.also):
            params = params.changed(parameter, self.amount, cause.operation, self.joint)
        return params


_FACTORS = (0.15, 0.25, 0.35, 0.5, 0.7, 1, 1.4, 2)
_WEAK = "A weak motor: heat, wear, a poor cable or another servo type."
_STRONG = "A stronger motor than was measured: another servo type or a higher P gain."
_MOTOR = Cause("stiffness", "scale", _FACTORS, _WEAK, _STRONG, also=("torque_limit",), probe=0.6)

CAUSES = (
    _MOTOR,
    replace(_MOTOR, also=("torque_limit", "damping"), probe=None, handicap=VARIANT),
    replace(_MOTOR, also=(), probe=None, handicap=VARIANT),
    Cause(
        "torque_limit",
        "scale",
        (0.07, 0.1, 0.14, 0.2, 0.28, 0.4, 0.55, 0.75, 1, 1.5),
        "The motor saturates early: it is weak, or its Torque_Limit is low.",
        _STRONG,
    ),
    Cause(
        "friction",
        "scale",
        (0.1, 1, 2, 3.5, 6, 10),
        "The gears run more freely than when they were measured.",
        "Look for a tight screw, a rubbing part, a dragging cable or worn gears.",
        probe=3,
    ),
    Cause(
        "delay",
        "add",
        (-0.03, -0.01, 0, 0.01, 0.02, 0.04, 0.07, 0.11, 0.16),
        "Goals take effect sooner than in the logs that made the profile.",
        "Goals take effect late: look at the adapter's latency timer, a USB hub or a network hop.",
        probe=0.02,
    ),
    Cause(
        "acceleration_limit",
        "invert",
        (0, 1 / 160, 1 / 80, 1 / 39, 1 / 24, 1 / 14, 1 / 7.7, 1 / 4.5, 1 / 2.5),
        "An acceleration limit is on: check the Acceleration and Maximum_Acceleration registers.",
        "The acceleration limit is higher or off: check the Acceleration and Maximum_Acceleration registers.",
        probe=1 / 7.7,
    ),
    Cause(
        "payload",
        "add",
        (-0.2, 0, 0.05, 0.12, 0.25, 0.5, 1),
        "It carries less than when it was measured.",
        "It carries more than when it was measured, such as a camera or a tool.",
        probe=0.15,
    ),
    Cause(
        "damping", "scale", (0.35, 0.65, 1, 1.5, 2.3, 3.5), "Less drag.", "More drag: cold grease?", handicap=UNUSUAL
    ),
    Cause("armature", "scale", (0.4, 1, 2, 4), "Another gear ratio?", "Another gear ratio?", handicap=UNUSUAL),
    Cause(
        "speed_limit",
        "scale",
        (0.1, 0.17, 0.28, 0.45, 0.7, 1, 1.5),
        "A speed limit is on: check the Goal_Velocity register.",
        "The firmware's top speed is higher than was measured.",
        handicap=UNUSUAL,
    ),
    Cause("backlash", "add", (0, 0.02, 0.05, 0.12), "", "Look for a loose horn or worn gears.", handicap=UNUSUAL),
    Cause("mass", "scale", (0.5, 1, 1.5, 2.2), "The links are lighter.", "The links are heavier.", handicap=UNUSUAL),
    Cause("floor_friction", "scale", (0.1, 0.25, 0.5, 1, 2), "A slippery floor.", "A grippy floor.", handicap=UNUSUAL),
)
VOLTAGE = Cause("voltage", "scale", (), "The supply is low: charge or change it.", "The supply is higher.")
LOOP_LATENCY = Cause("loop_latency", "add", (), "The host answers sooner.", "The host answers late: is it busy?")


def causes_for(params: RobotParams) -> list[Cause]:
    """The causes that this robot can have."""
    lacks = {"payload": not params.robot.payload_site, "floor_friction": params.robot.kind != "legged"}
    return [cause for cause in CAUSES if not lacks.get(cause.parameter)]


def amount_at(cause: Cause, place: float) -> float:
    """The amount at a fractional index into `steps`."""
    return float(np.interp(place, range(len(cause.steps)), cause.steps))
