"""The limits that an owner sets."""

import math
from dataclasses import dataclass, replace
from typing import TypedDict

from robot_bridge.errors import InputError

MAX_SPEED = 5.24  # rad/s: an STS3215's own top speed, so a policy that the servos can follow is left as it is.
HEAVIEST_PAYLOAD = 5.0  # kg
FARTHEST_TABLE = 2.0  # m


@dataclass(frozen=True)
class SafetyConfig:
    """Limits that hold wherever a policy moves a robot, real or simulated.

    Attributes:
        max_speed: The fastest that any target may move, in rad/s. Only an urgent stop exceeds it.
        table_height: The table's surface above the underside of an arm's base, in m.
        allow_table: Whether the arm may touch the table, as it must to pick things up. It then comes down slowly.
        payload: What the arm's wrist carries, such as a camera, in kg.
    """

    max_speed: float = MAX_SPEED
    table_height: float = 0.0
    allow_table: bool = False
    payload: float = 0.0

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


class SafetyOptions(TypedDict, total=False):
    """The fields of `SafetyConfig`, for commands that also take them one by one."""

    max_speed: float
    table_height: float
    allow_table: bool
    payload: float


def with_options(safety: SafetyConfig | None, options: SafetyOptions) -> SafetyConfig:
    """`safety`, or else the defaults, with the fields that were given one by one."""
    return replace(safety or SafetyConfig(), **options)
