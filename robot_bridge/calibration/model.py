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
# How far a full sweep may fall short of the usual span, as prints differ, or exceed it, as the stops give when pressed.
SHORT_SCATTER, LONG_SCATTER = np.radians(3), np.radians(8)
NEARLY_A_TURN, WHOLE_ENCODER = np.radians(300), np.radians(355)

LeRobotUnits = Literal["degrees", "percent"]


class CalibrationError(InputError):
    """A calibration that cannot be used.

    Attributes:
        code: `uncalibrated` or `calibration_mismatch`, as `doctor` reports it.
        servos: The IDs at fault.
    """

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
        """Whether it has a range. The whole encoder is what a servo holds until it is given one."""
        return (self.range_min, self.range_max) not in ((0, LAST_COUNT), (0, 0))

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and the highest goal that the servo accepts."""
        return (self.range_min, self.range_max) if self.is_swept else (0, LAST_COUNT)

    @property
    def span(self) -> float:
        """From one end to the other, in rad."""
        return (self.range_max - self.range_min) * RADIANS_PER_COUNT


class DuckConfig(BaseModel):
    """What we use of the Duck runtime's duck_config.json."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    start_paused: bool = False
    imu_upside_down: bool = False
    phase_frequency_factor_offset: float = Field(0.0, gt=-1, lt=2)
    joints_offsets: dict[str, float] = {}
    imu_type: str = Field("bno055", exclude=True)  # Only forks of the runtime have it.
    expression_features: object = Field(None, exclude=True)  # A slip in it must not keep a Duck from walking.

    @property
    def expressions(self) -> list[str]:
        """The features that it turns on, such as eyes, antennas and speaker."""
        features = self.expression_features
        return [name for name, is_on in features.items() if is_on] if isinstance(features, dict) else []


def wrapped(counts: int) -> int:
    """The same turn of the shaft, the short way round: from -2048 to 2047 counts."""
    return (counts + MIDDLE) % COUNTS_PER_TURN - MIDDLE


def turns_freely(joint: Joint) -> bool:
    """Whether the joint comes near a full turn, like wrist_roll, which LeRobot does not sweep."""
    return joint.width > NEARLY_A_TURN


@dataclass(frozen=True, eq=False)
class Calibration:
    """What ties a robot's encoder counts to its joint angles: angle = direction * (count - zero) * 2 pi / 4096.

    Arrays are (..., joints). Nothing wraps, just as the servo never takes the short way across its encoder's seam.

    Attributes:
        zero: The count at angle 0.
        low: The lowest count that the servo accepts as a goal.
        high: The highest.
        source: Where it comes from, for messages.
        zero_bounds: How far each zero may be off, in rad, on top of the 2° or so of any calibration by hand. It is 0
            after a full sweep, and `UNKNOWN_ZERO` for a joint whose zero is wherever it was held.
        zero_corrections: What has been added to each zero since it was measured against gravity, in rad.
        warnings: What the owner should know before the robot moves.
        sweeps: An arm's calibration as its servos hold it.
        duck: The duck_config.json that a legged robot's comes from.
    """

    robot: Robot
    zero: Array
    low: Array
    high: Array
    source: str
    zero_bounds: Array
    zero_corrections: Array
    warnings: tuple[str, ...] = ()
    sweeps: tuple[Sweep, ...] | None = None
    duck: DuckConfig | None = None

    @classmethod
    def from_sweeps(cls, robot: Robot, sweeps: Sequence[Sweep], source: str, warnings: Sequence[str] = ()) -> Self:
        """An arm's, from one sweep for each joint. `checks.checked` judges the sweeps first."""
        low, high = np.array([sweep.limits for sweep in sweeps]).T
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
        zero = self.zero + self._directions * offsets / RADIANS_PER_COUNT
        return replace(self, zero=zero, zero_bounds=bounds, zero_corrections=self.zero_corrections + offsets)

    @cached_property
    def _directions(self) -> Array:
        return self.robot.directions

    @cached_property
    def _radians_per_count(self) -> Array:
        return self._directions * RADIANS_PER_COUNT

    @cached_property
    def travel(self) -> Array:
        """Shape (joints, 2): the angles that the servos accept."""
        return np.sort(self.to_radians(np.array([self.low, self.high])).T)

    @cached_property
    def limits(self) -> Array:
        """Shape (joints, 2): the model's range, cut to what the servos accept."""
        return np.clip(self.robot.limits, self.travel[:, :1], self.travel[:, 1:])

    def to_radians(self, counts: Array) -> Array:
        """The angles at these counts."""
        return (counts - self.zero) * self._radians_per_count

    def to_speed(self, counts_per_second: Array) -> Array:
        """The joints' speeds in rad/s."""
        return counts_per_second * self._radians_per_count

    def to_counts(self, radians: Array) -> Array:
        """The nearest counts that the servos accept."""
        nearest = np.rint(radians / self._radians_per_count + self.zero).astype(int)
        return np.minimum(np.maximum(nearest, self.low), self.high)

    def to_lerobot(self, radians: Array, units: LeRobotUnits) -> Array:
        """Degrees from mid-range, or -100..100 over the range. A gripper is always 0..100."""
        gain, bias = lerobot_scale(self.robot, self.travel, units)
        return np.clip(gain * radians + bias, *_lerobot_bounds(self.robot, units))

    def from_lerobot(self, values: Array, units: LeRobotUnits) -> Array:
        """The reverse of `to_lerobot`."""
        gain, bias = lerobot_scale(self.robot, self.travel, units)
        return (np.clip(values, *_lerobot_bounds(self.robot, units)) - bias) / gain


def lerobot_scale(robot: Robot, travel: Array, units: LeRobotUnits) -> tuple[Array, Array]:
    """Each joint's gain and bias, so that LeRobot's value is `gain * radians + bias`.

    `travel` is `Calibration.travel`. LeRobot's values rise with the count, so a reversed joint's gain is negative.
    """
    low, high = travel.T
    is_gripper = robot.is_gripper
    arm_gain = LEROBOT_DEGREES_PER_COUNT / RADIANS_PER_COUNT if units == "degrees" else 200 / (high - low)
    gain = robot.directions * np.where(is_gripper, 100 / (high - low), arm_gain)
    at_lowest_count = np.where(robot.directions > 0, low, high)
    return gain, -gain * np.where(is_gripper, at_lowest_count, (low + high) / 2)


def stop_span(joint: Joint) -> float:
    """Radians from one hard stop to the other, or the model's range if the description does not say."""
    return joint.stop_span or joint.width


def zero_bound(joint: Joint, sweep: Sweep) -> float:
    """How far the zero that `sweep` gives may be off, in rad: see `Calibration.zero_bounds`."""
    # A sweep that crosses the encoder's seam runs from nearly 0 to nearly 4095, wherever the stops are.
    crossed_the_seam = turns_freely(joint) and sweep.span > min(stop_span(joint) + LONG_SCATTER, WHOLE_ENCODER)
    return UNKNOWN_ZERO if crossed_the_seam or not sweep.is_swept else zero_bound_of_span(joint, sweep.span)


def zero_bound_of_span(joint: Joint, swept: float) -> float:
    """Likewise, for a sweep of `swept` radians.

    All of the error may be at one end. That moves the middle by half as much, and a gripper's closed end by all of it.
    """
    excess = swept - stop_span(joint)
    most_excess = LONG_SCATTER if joint.stop_span else np.inf  # Stops lie beyond a model's range, by any amount.
    if -SHORT_SCATTER <= excess <= most_excess:
        return 0.0
    return abs(excess) if joint.gripper else abs(excess) / 2


def _lerobot_bounds(robot: Robot, units: LeRobotUnits) -> tuple[Array, Array]:
    """What LeRobot clamps its values to."""
    most = np.inf if units == "degrees" else 100.0
    return np.where(robot.is_gripper, 0.0, -most), np.where(robot.is_gripper, 100.0, most)


def _full_sweep(joint: Joint) -> Sweep:
    """As LeRobot makes it, which leaves out a joint that turns freely."""
    if turns_freely(joint):
        return Sweep(0, 0, LAST_COUNT)
    half = round(stop_span(joint) / RADIANS_PER_COUNT / 2)
    return Sweep(0, MIDDLE - half, MIDDLE + half)


def _zero_of(joint: Joint, low: int, high: int) -> float:
    """A gripper's sweep starts at its closed stop. Any other sweep is centred on the model's range."""
    counts_per_radian = joint.direction / RADIANS_PER_COUNT
    if joint.gripper:
        closed = high if joint.reversed else low
        return closed - joint.range[0] * counts_per_radian
    centre = 0.0 if turns_freely(joint) else sum(joint.range) / 2
    return (low + high) / 2 - centre * counts_per_radian
