"""What a user says about logs that do not say it themselves."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypedDict

from robot_bridge.errors import InputError
from robot_bridge.logs.bench_weights import Loads, read_loads
from robot_bridge.logs.checks import RATES
from robot_bridge.logs.units import Units
from robot_bridge.robot.description import Robot, load_robot
from robot_bridge.types import StrPath

SUPPLIES = 3.0, 20.0  # V. No STS servo starts below 4 V or is rated above 14 V.


@dataclass(frozen=True)
class LogConfig:
    """How to read other tools' logs. Everything is optional: a log that needs something asks for it by name.

    Attributes:
        robot: The robot that made them: a built-in one's name, a TOML file or a `Robot`.
        calibration: The robot's calibration file, which turns counts and LeRobot's -100..100 into angles.
        loads: A CSV file of a pendulum bench's weights.
        units: `Units`, or text such as `deg`, `counts,ms` or `goal=rad,position=deg`.
        columns: Which CSV columns are which, as in `{"goal": "sent", "position": "encoder"}` or the text
            `goal=sent,position=encoder`. Keys are `time`, `goal`, `position`, a joint, or `<joint>.goal` and
            `<joint>.position`.
        arm: Which arm to read from a log of two, such as `left`.
        supply: The servos' supply, in V, for logs that did not measure it.
        fps: The rate at which the rows were really taken, in Hz, for logs whose times are only nominal.
    """

    robot: StrPath | Robot | None = None
    calibration: StrPath | None = None
    loads: StrPath | None = None
    units: str | Units | None = None
    columns: str | Mapping[str, str | int] | None = None
    arm: str | None = None
    supply: float | None = None
    fps: float | None = None

    def __post_init__(self) -> None:
        if self.supply is not None and not SUPPLIES[0] <= self.supply <= SUPPLIES[1]:
            raise InputError(f"no servo runs on {self.supply:g} V.\nGive `supply` in volts, such as 5, 7.4 or 12.")
        if self.fps is not None and not RATES[0] <= self.fps <= RATES[1]:
            raise InputError(f"a log cannot have {self.fps:g} rows a second.\nGive `fps` in Hz, such as 30.")

    def robot_or(self, default: str) -> Robot:
        """The robot that was named, or else the built-in one that a format's logs usually come from."""
        return self.named_robot or load_robot(default)

    @cached_property
    def named_robot(self) -> Robot | None:
        """`robot`, loaded."""
        return load_robot(self.robot) if self.robot else None

    @cached_property
    def bench_loads(self) -> Loads | None:
        """`loads`, read."""
        return read_loads(self.loads) if self.loads else None

    @cached_property
    def stated_units(self) -> Units:
        """`units`, parsed."""
        return self.units if isinstance(self.units, Units) else Units.parse(self.units or "")

    @cached_property
    def column_names(self) -> dict[str, str]:
        """`columns`, parsed."""
        if not isinstance(self.columns, str):
            return {key: str(title) for key, title in (self.columns or {}).items()}
        pairs = [entry.partition("=") for entry in self.columns.split(",") if entry.strip()]
        names = {key.strip(): title.strip() for key, _, title in pairs}
        if len(names) < len(pairs) or not all(names.values()):
            raise InputError(
                f"cannot use the columns {self.columns!r}."
                '\nGive each name once, as in `columns="goal=sent,position=encoder"`.'
            )
        return names


class LogOptions(TypedDict, total=False):
    """The fields of `LogConfig`, for commands that also take them one by one."""

    robot: StrPath | Robot | None
    calibration: StrPath | None
    loads: StrPath | None
    units: str | Units | None
    columns: str | Mapping[str, str | int] | None
    arm: str | None
    supply: float | None
    fps: float | None


def with_log_options(config: LogConfig | None, options: LogOptions) -> LogConfig:
    """`config`, or else the defaults, with the fields that were given one by one."""
    return replace(config or LogConfig(), **options)
