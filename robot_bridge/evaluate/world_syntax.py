"""Worlds and sweeps as users give them: as Python values, or as texts such as `torque_limit=1.86,mass=1.1`.

In a text, a comma always separates and a decimal always takes a point.
"""

import difflib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import TypeAlias

from robot_bridge.errors import InputError
from robot_bridge.evaluate.worlds import REGISTERS, Change, Scale, Shift, World, register_error
from robot_bridge.profile.parameters import PARAMETERS, WORLD_PARAMETERS
from robot_bridge.profile.robot_params import Operation

Value: TypeAlias = float | tuple[float, float] | Scale | Shift | str
"""What a parameter becomes: a number in SI units, a span to draw from, a factor, a shift, or one of those as text."""
Sweeps: TypeAlias = Mapping[str, Iterable[Value]] | str | Sequence[str]
Worlds: TypeAlias = Mapping[str, Mapping[str, Value]] | str | Sequence[str]

ALIASES = {"kp": "stiffness", "latency": "loop_latency", "mass_scale": "mass", "supply_voltage": "voltage"}
SIGNS: dict[str, Operation] = {"x": "scale", "×": "scale", "*": "scale", "+": "add"}
BUILT_IN_WORLDS = {
    "weak-motors": "torque_limit=x0.6",
    "uneven-motors": "torque_limit=x0.45..0.75",
    "worn": "friction=x2,backlash=+0.02",
    "flat-battery": "voltage=x0.85",
    "laggy": "loop_latency=+20ms",
    "heavy": "mass=x1.2",
    "loaded": "payload=+0.2",
    "slippery": "floor_friction=0.3",
    "noisy": "position_noise=0.01,speed_noise=0.5,gyro_noise=0.1,accelerometer_noise=0.5,action_noise=0.01",
    "jittery": "loop_jitter=20ms",
    "tilted-imu": "imu_pitch=-0.16",
    "late-imu": "imu_delay=+30ms",
    "tail-heavy": "com_x=-0.02",
    "uphill": "slope=0.05",
    "rough": "floor_roughness=0.01",
    "pushed": "push=0.3",
    "lerobot-acceleration": "acceleration=254",
    "factory-acceleration": "acceleration=50",
}
SPAN = ".."
MILLISECOND = 0.001


def read_sweeps(sweeps: Sweeps) -> list[World]:
    """One world for each value of each sweep."""
    if isinstance(sweeps, Mapping):
        return [world for key, values in sweeps.items() for world in _sweep(key, values)]
    return [world for text in _texts(sweeps, "sweeps") for world in _parse_sweep(text)]


def read_worlds(worlds: Worlds) -> list[World]:
    """Worlds that are given by name with their changes, or each as a built-in world's name or a text."""
    if not isinstance(worlds, Mapping):
        return [_parse_world(text) for text in _texts(worlds, "worlds")]
    if not all(isinstance(changes, Mapping) and changes for changes in worlds.values()):
        raise InputError(
            "each scenario in `worlds` needs a name and changes.\nWrite them like {'tired': {'voltage': 6.5}}."
        )
    return [World(name, tuple(_change(*pair) for pair in changes.items())) for name, changes in worlds.items()]


def parameter_name(written: str) -> str:
    """A parameter's own name, from any letter case, hyphens or an alias."""
    name = written.strip().casefold().replace("-", "_")
    return ALIASES.get(name, name)


def _texts(given: str | Sequence[str], argument: str) -> Sequence[str]:
    texts = [given] if isinstance(given, str) else list(given)
    if not all(isinstance(text, str) for text in texts):
        raise InputError(f"cannot read `{argument}`.\nGive one mapping, or a list of texts.")
    return texts


def _parse_world(text: str) -> World:
    """A built-in world's name, or `[NAME:]parameter=value,parameter=value`."""
    text = text.strip()
    if "=" not in text:
        if (name := text.casefold().replace("_", "-")) not in BUILT_IN_WORLDS:
            known = ", ".join(BUILT_IN_WORLDS)
            raise InputError(f"unknown scenario {text!r}.\nUse one of {known}, or such as torque_limit=1.86.")
        return World(name, _parse_world(BUILT_IN_WORLDS[name]).changes, built_in=True)
    name, _, listed = text.rpartition(":")
    parts = [part.partition("=") for part in listed.split(",") if part.strip()]
    if bare := [key.strip() for key, equals, _ in parts if not equals]:
        raise InputError(
            f"{bare[0]!r} in {text!r} has no parameter: a comma starts the next change.\n"
            "Write a decimal with a point, like 6.5. For a scenario with each of several values, use `sweeps`."
        )
    return World(name.strip() or listed, tuple(_change(key, value) for key, _, value in parts))


def _parse_sweep(text: str) -> list[World]:
    """`parameter=value,value,...`."""
    key, _, listed = (part.strip() for part in text.partition("="))
    values = [value.strip() for value in listed.split(",") if value.strip()]
    if not values or "=" in listed:
        raise InputError(f"cannot read the sweep {text!r}.\nWrite one parameter a sweep, like torque_limit=3.23,1.86.")
    worlds = _sweep(key, values)
    first = worlds[0].changes[0]
    always_whole = first.parameter in REGISTERS and first.operation != "scale"
    shows_a_point = "." in listed.replace(SPAN, "")
    if re.search(r"\d,\d", listed) and not shows_a_point and not always_whole:
        separate, joined = re.sub(r"(\d+)", r"\1.0", listed), re.sub(r"(\d+),(\d+)", r"\1.\2", listed)
        raise InputError(
            f"{key}={listed} is ambiguous: a comma between digits may separate values or be a decimal comma.\n"
            f"Write decimal points: {key}={separate} or {key}={joined}"
        )
    return worlds


def _sweep(key: str, values: Iterable[Value]) -> list[World]:
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str | Scale | Shift) else []
    if not listed:
        raise InputError(f"the sweep of {key} has no list of values.\nWrite it like {{'torque_limit': [3.23, 1.86]}}.")
    return [World(f"{key}={_as_text(key, value)}", (_change(key, value),)) for value in listed]


def _as_text(key: str, value: Value) -> str:
    """A value as the command line would give it. Python's shortest form of a number reads back exactly."""
    if isinstance(value, str):
        return value.strip()
    ends = [end for end in value if end is not None] if isinstance(value, tuple | list) else [value]
    if len(ends) not in (1, 2) or not all(isinstance(end, Real) for end in ends):
        raise InputError(f"{key} cannot be {value!r}.\nGive a number, a (low, high), a Scale or a Shift.")
    sign = "x" if isinstance(value, Scale) else "+" if isinstance(value, Shift) else ""
    return sign + SPAN.join(str(end).removesuffix(".0") for end in ends)


def _change(key: str, value: Value) -> Change:
    """`key` is `[joint.]parameter`, and a value's text is `[x|+]number[..number][ms]`."""
    target, parameter = _parameter(key.strip())
    text = _as_text(key, value)
    whole = f"{key.strip()}={text}"
    operation = SIGNS.get(text[:1].casefold(), "replace")
    unsigned = text if operation == "replace" else text[1:]
    written = [end.strip() for end in unsigned.split(SPAN, 1)]
    ends = [_number(end, whole) for end in written]
    if operation == "scale" and min(ends) < 0:
        raise InputError(f"{whole} scales by a negative factor.\nUse a factor of 0 or more.")
    if parameter in REGISTERS and operation != "scale" and (fractions := [end for end in ends if end % 1]):
        raise register_error(parameter, fractions[0])
    if any(end.endswith("ms") for end in written):
        if operation == "scale" or parameter in REGISTERS or PARAMETERS[parameter].unit != "s":
            raise InputError(f"{'a factor' if operation == 'scale' else parameter} is not a time.\nLeave out the ms.")
        bare = [number for end, number in zip(written, ends, strict=True) if not end.endswith("ms")]
        if any(0 < abs(number) <= PARAMETERS[parameter].highest for number in bare):
            raise InputError(f"one end of {whole} could be seconds or ms.\nWrite both in one unit, like 10ms..30ms.")
        ends = [end * MILLISECOND for end in ends]
    return Change(parameter, target, operation, min(ends), max(ends))


def _parameter(key: str) -> tuple[str | None, str]:
    """The joint or link that `key` names, if any, and its parameter."""
    target, _, written = key.rpartition(".")
    parameter = parameter_name(written)
    if parameter not in (known := [*PARAMETERS, *REGISTERS]):
        advice = difflib.get_close_matches(parameter, known, cutoff=0.7) or known
        raise InputError(f"unknown parameter {parameter!r}.\nUse one of {', '.join(advice)}.")
    if target and parameter in WORLD_PARAMETERS:
        raise InputError(f"{parameter} belongs to the whole robot.\nLeave out {target!r}.")
    return target or None, parameter


def _number(written: str, whole: str) -> float:
    try:
        number = float(written.removesuffix("ms"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"cannot read {whole!r}.\nWrite a value like 1.86, x0.5, +20ms or 1.4..1.9.")
    return number
