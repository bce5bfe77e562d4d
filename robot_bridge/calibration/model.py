"""Encoder counts to radians and back, and to LeRobot's units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from robot_bridge.bus.registers import COUNTS_PER_TURN
from robot_bridge.errors import InputError
from robot_bridge.robot.description import Joint, Robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT
from robot_bridge.types import Array

LAST_COUNT = COUNTS_PER_TURN - 1
MIDDLE = COUNTS_PER_TURN // 2
LEROBOT_DEGREES_PER_COUNT = 360 / LAST_COUNT
UNKNOWN_ZERO = np.pi
SPAN_SCATTER = np.radians(2.5)  # Full sweeps of different arms differ by this much.

LeRobotUnits = Literal["degrees", "percent"]


class CalibrationError(InputError):
    """`code` is `uncalibrated` or `calibration_mismatch`, as `doctor` reports it for the `servos`."""

    def __init__(self, message: str, code: str = "uncalibrated", servos: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.code, self.servos = code, tuple(servos)


class Sweep(NamedTuple):
    """One joint's calibration in LeRobot's terms, in counts. The servo itself applies the offset."""

    homing_offset: int
    range_min: int
    range_max: int

    @property
    def is_swept(self) -> bool:
        return (self.range_min, self.range_max) not in ((0, LAST_COUNT), (0, 0))


class DuckConfig(BaseModel):
    """What we use of the Duck runtime's duck_config.json."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    start_paused: bool = False
    imu_upside_down: bool = False
    phase_frequency_factor_offset: float = Field(0.0, gt=-1, lt=2)
    joints_offsets: dict[str, float] = {}


def turns_freely(joint: Joint) -> bool:
    """Whether the joint comes near a full turn, like wrist_roll, which LeRobot does not sweep."""
    return joint.range[1] - joint.range[0] > np.radians(300)


@dataclass(frozen=True, eq=False)
class Calibration:
    """angle = (count - zero) * 2 pi / 4096. Arrays are (..., joints).

    Nothing wraps, just as the servo never takes the short way across its encoder's seam.

    Attributes:
        zero_bounds: How far each zero may be off, in rad, on top of the 2° or so of any calibration by hand. It is 0
            after a full sweep, and `UNKNOWN_ZERO` for a joint whose zero is wherever it was held.
        zero_corrections: What has been added to each zero since it was measured against gravity, in rad.
    """

    robot: Robot
    zero: Array
    low: Array  # The counts between which the servo accepts goals.
    high: Array
    source: str
    zero_bounds: Array
    zero_corrections: Array
    warnings: tuple[str, ...] = ()
    sweeps: tuple[Sweep, ...] | None = None
    duck: DuckConfig | None = None

    @classmethod
    def from_sweeps(cls, robot: Robot, sweeps: Sequence[Sweep], source: str, warnings: Sequence[str] = ()) -> Self:
        low, high = np.array([sweep[1:] if sweep.is_swept else (0, LAST_COUNT) for sweep in sweeps]).T
        zero = np.array([_zero_of(joint, *ends) for joint, *ends in zip(robot.joints, low, high, strict=True)])
        bounds = np.array([zero_bound(joint, sweep) for joint, sweep in zip(robot.joints, sweeps, strict=True)])
        return cls(robot, zero, low, high, source, bounds, np.zeros(len(zero)), tuple(warnings), tuple(sweeps))

    @classmethod
    def typical(cls, robot: Robot) -> Self:
        """That of a well calibrated robot, for simulating one whose own is not known."""
        if robot.kind != "arm":
            return cls.from_offsets(robot)
        return cls.from_sweeps(robot, [_full_sweep(joint) for joint in robot.joints], "a typical calibration")

    @classmethod
    def from_offsets(cls, robot: Robot, offsets: Mapping[str, float] | None = None, source: str = "no offsets") -> Self:
        """The Duck's convention: the servo's angle, which is 0 at count 2048, is the joint's plus its offset."""
        radians = np.array([(offsets or {}).get(name, 0.0) for name in robot.joint_names])
        low = np.zeros(len(radians), int)
        zero = MIDDLE + radians / RADIANS_PER_COUNT
        return cls(robot, zero, low, low + LAST_COUNT, source, np.zeros(len(zero)), np.zeros(len(zero)))

    def corrected(self, offsets: Array, bounds: Array) -> Self:
        """The same with measured zeros: `offsets` are the angles that it reads at the true zeros, within `bounds`."""
        zero = self.zero + offsets / RADIANS_PER_COUNT
        return replace(self, zero=zero, zero_bounds=bounds, zero_corrections=self.zero_corrections + offsets)

    @cached_property
    def travel(self) -> Array:
        """Shape (joints, 2): the angles that the servos accept."""
        return self.to_radians(np.array([self.low, self.high])).T

    @cached_property
    def limits(self) -> Array:
        """Shape (joints, 2): the model's range, cut to what the servos accept."""
        return np.clip(self.robot.limits, self.travel[:, :1], self.travel[:, 1:])

    def to_radians(self, counts: Array) -> Array:
        return (counts - self.zero) * RADIANS_PER_COUNT

    def to_speed(self, counts_per_second: Array) -> Array:
        return counts_per_second * RADIANS_PER_COUNT

    def to_counts(self, radians: Array) -> Array:
        """The nearest counts that the servos accept."""
        nearest = np.rint(radians / RADIANS_PER_COUNT + self.zero).astype(int)
        return np.minimum(np.maximum(nearest, self.low), self.high)

    def to_lerobot(self, radians: Array, units: LeRobotUnits) -> Array:
        """Degrees from mid-range, or -100..100 over the range. A gripper is always 0..100."""
        origin, scale, least, most = self._lerobot_scales[units]
        return np.clip((radians / RADIANS_PER_COUNT + self.zero - origin) * scale, least, most)

    def from_lerobot(self, values: Array, units: LeRobotUnits) -> Array:
        origin, scale, least, most = self._lerobot_scales[units]
        return self.to_radians(np.clip(values, least, most) / scale + origin)

    @cached_property
    def _lerobot_scales(self) -> dict[str, Array]:
        """Rows: the count at 0, units per count, and the bounds that LeRobot clamps to."""
        middle, span, ones = (self.low + self.high) / 2, self.high - self.low, np.ones(len(self.low))
        is_gripper = [joint.gripper for joint in self.robot.joints]
        gripper = [self.low, 100 / span, 0 * ones, 100 * ones]
        degrees = [middle, LEROBOT_DEGREES_PER_COUNT * ones, -np.inf * ones, np.inf * ones]
        percent = [middle, 200 / span, -100 * ones, 100 * ones]
        return {"degrees": np.where(is_gripper, gripper, degrees), "percent": np.where(is_gripper, gripper, percent)}


def stop_span(joint: Joint) -> float:
    """Radians from one hard stop to the other."""
    return joint.stop_span or joint.range[1] - joint.range[0]


def zero_bound(joint: Joint, sweep: Sweep) -> float:
    """The zero is the middle of the sweep, so one that fell short at one end moves it by half as much."""
    if not sweep.is_swept:
        return UNKNOWN_ZERO
    shortfall = stop_span(joint) - (sweep.range_max - sweep.range_min) * RADIANS_PER_COUNT
    if abs(shortfall) <= SPAN_SCATTER:
        return 0.0
    return max(shortfall, 0.0) if joint.gripper else abs(shortfall) / 2


def _full_sweep(joint: Joint) -> Sweep:
    """As LeRobot makes it, which leaves out a joint that turns freely."""
    if turns_freely(joint):
        return Sweep(0, 0, LAST_COUNT)
    half = round(stop_span(joint) / RADIANS_PER_COUNT / 2)
    return Sweep(0, MIDDLE - half, MIDDLE + half)


def _zero_of(joint: Joint, low: int, high: int) -> float:
    """A gripper's sweep starts at its closed stop. Any other sweep is centred on the model's range."""
    if joint.gripper:
        return low - joint.range[0] / RADIANS_PER_COUNT
    centre = 0.0 if turns_freely(joint) else sum(joint.range) / 2
    return (low + high) / 2 - centre / RADIANS_PER_COUNT
