"""The units that other tools log in. They are read from a log or stated by the user, and never guessed."""

import math
from typing import NamedTuple

from robot_bridge.errors import InputError
from robot_bridge.logs.table import words

ANGLE_UNITS = {
    **dict.fromkeys(("rad", "rads", "radian", "radians"), "rad"),
    **dict.fromkeys(("deg", "degs", "degree", "degrees", "°"), "deg"),
    **dict.fromkeys(("counts", "count", "ticks", "steps"), "counts"),
    **dict.fromkeys(("percent", "%"), "percent"),
}
SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "μs", "usec", "micros", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nanoseconds"), 1e-9),
}
RADIANS = {"rad": 1.0, "deg": math.pi / 180}


class Units(NamedTuple):
    angle: str | None = None
    seconds: float | None = None  # In one unit of time.


def parse_units(text: str | None) -> Units:
    """`deg`, `deg,ms` and the like."""
    given = words(text or "")
    angles = {ANGLE_UNITS[word] for word in given if word in ANGLE_UNITS}
    times = {SECONDS[word] for word in given if word in SECONDS}
    if len(angles) > 1 or len(times) > 1 or set(given) - ANGLE_UNITS.keys() - SECONDS.keys():
        raise InputError(
            f"cannot use the units {text!r}.\nGive one of rad, deg, counts and percent, and if need be one of s, ms, "
            "us and ns, as in --units deg,ms."
        )
    return Units(next(iter(angles), None), next(iter(times), None))
