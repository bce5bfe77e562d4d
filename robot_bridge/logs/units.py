"""The units that other tools log in, and how they become radians and seconds."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypeVar, get_args

import numpy as np

from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError
from robot_bridge.logs.table import words
from robot_bridge.types import Array

AngleUnit = Literal["rad", "deg", "counts", "percent"]
TimeUnit = Literal["s", "ms", "us", "ns"]
UnitT = TypeVar("UnitT", AngleUnit, TimeUnit)


def _spellings(units: dict[UnitT, str]) -> dict[str, UnitT]:
    return {word: unit for unit in units for word in f"{unit} {units[unit]}".split()}


ANGLE_UNITS: dict[str, AngleUnit] = _spellings(
    {"rad": "rads radian radians", "deg": "degs degree degrees °", "counts": "count ticks steps", "percent": "pct %"}
)
TIME_UNITS: dict[str, TimeUnit] = _spellings(
    {
        "s": "sec secs second seconds",
        "ms": "msec millis milliseconds",
        "us": "μs usec micros microseconds",
        "ns": "nanoseconds",
    }
)
SECONDS: dict[TimeUnit, float] = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
RADIANS: dict[AngleUnit, float] = {"rad": 1.0, "deg": math.pi / 180}


@dataclass(frozen=True)
class Units:
    """The units of a log that does not state its own.

    Attributes:
        goal: `rad`, `deg`, `counts`, or `percent` for LeRobot's -100..100.
        position: Likewise.
        time: `s`, `ms`, `us` or `ns`.
    """

    goal: AngleUnit | None = None
    position: AngleUnit | None = None
    time: TimeUnit | None = None

    def __post_init__(self) -> None:
        if {self.goal, self.position} - {None, *get_args(AngleUnit)} or self.time not in (None, *SECONDS):
            raise _unusable(self)

    @classmethod
    def parse(cls, text: str) -> Self:
        """From text such as `deg`, `counts,ms` or `goal=rad,position=deg`."""
        angles: dict[str, AngleUnit] = {}
        time = None
        for entry in filter(None, map(words, re.sub(r"\s*=\s*", "=", text).replace(",", " ").split())):
            *roles, unit = entry
            if unit in TIME_UNITS and roles in ([], ["time"]) and time is None:
                time = TIME_UNITS[unit]
            elif unit in ANGLE_UNITS and roles in ([], ["goal"], ["position"]):
                stated = dict.fromkeys(roles or ("goal", "position"), ANGLE_UNITS[unit])
                if stated.keys() & angles.keys():
                    raise _unusable(text)
                angles |= stated
            else:
                raise _unusable(text)
        return cls(angles.get("goal"), angles.get("position"), time)


def _unusable(units: object) -> InputError:
    return InputError(
        f"cannot use the units {units!r}.\nGive one of rad, deg, counts and percent, and if need be one of s, ms, us "
        'and ns, as in `units="deg,ms"`. Where goals and positions differ, give `units="goal=rad,position=deg"`.'
    )


def to_radians(values: Array, units: Sequence[AngleUnit], calibration: Calibration) -> Array:
    """`values` of shape (rows, joints), each joint's in its own unit. Only counts and percent use `calibration`."""
    angles = np.empty_like(values)
    for unit in set(units):
        if unit in RADIANS:
            converted = values * RADIANS[unit]
        elif unit == "counts":
            converted = calibration.to_radians(values)
        else:
            converted = calibration.from_lerobot(values, "percent")
        joints = [joint for joint, its_unit in enumerate(units) if its_unit == unit]
        angles[:, joints] = converted[:, joints]
    return angles
