"""The limits that an owner sets."""

import math
from dataclasses import dataclass, replace
from typing import Self, TypedDict

from robot_bridge.errors import InputError

MAX_SPEED = 5.24  # rad/s: an STS3215's own top speed, so a policy that the servos can follow is left as it is.
HEAVIEST_PAYLOAD = 5.0  # kg
FARTHEST_TABLE = 2.0  # m
WEAKEST_GRIP, STRONGEST_GRIP = 0.03, 0.22  # Of full duty. LeRobot sets the gripper's overload trip to 0.25.


@dataclass(frozen=True)
class SafetyConfig:
    """Limits that hold wherever a policy moves a robot, real or simulated.

    Attributes:
        max_speed: The fastest that any target may move, in rad/s. Only an urgent stop exceeds it.
        table_height: The table's surface above the underside of an arm's base, in m.
        allow_table: Whether the arm may touch the table, as it must to pick things up. It then comes down slowly.
        payload: What the arm's wrist carries, such as a camera, in kg.
        grip: The duty, as a share of full, with which a jaw goes on holding. By default the policy's, or else 2 V.
    """

    max_speed: float = MAX_SPEED
    table_height: float = 0.0
    allow_table: bool = False
    payload: float = 0.0
    grip: float | None = None

    def __post_init__(self) -> None:
        if not 0 < self.max_speed < math.inf:
            raise InputError(f"max speed cannot be {self.max_speed}.\nGive a number above 0, in rad/s.")
        if not abs(self.table_height) <= FARTHEST_TABLE:
            raise InputError(
                f"the table cannot be {self.table_height} m high.\nGive metres above the underside of the base."
            )
        if not 0 <= self.payload <= HEAVIEST_PAYLOAD:
            raise InputError(
                f"the payload cannot be {self.payload:g} kg.\nGive 0 to {HEAVIEST_PAYLOAD:g} kg: a 40 g camera is 0.04."
            )
        if self.grip is not None and not WEAKEST_GRIP <= self.grip <= STRONGEST_GRIP:
            raise InputError(
                f"the grip cannot be {self.grip:g}.\nGive a share of full duty from {WEAKEST_GRIP:g} to "
                f"{STRONGEST_GRIP:g}. Above that, the servo overheats or trips its overload protection."
            )

    def with_default_grip(self, grip: float | None) -> Self:
        """These limits with a contract's `grip`, unless the owner has set one."""
        return replace(self, grip=self.grip or grip)


class SafetyOptions(TypedDict, total=False):
    """The fields of `SafetyConfig`, for commands that also take them one by one."""

    max_speed: float
    table_height: float
    allow_table: bool
    payload: float
    grip: float | None


def with_options(safety: SafetyConfig | None, options: SafetyOptions) -> SafetyConfig:
    """`safety`, or else the defaults, with the fields that were given one by one."""
    return replace(safety or SafetyConfig(), **options)
