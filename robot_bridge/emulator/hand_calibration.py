"""An arm's calibration as its owner made it with LeRobot: hold each joint still, then sweep it from stop to stop."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robot_bridge.calibration.model import LAST_COUNT, MIDDLE, Sweep, stop_span, turns_freely
from robot_bridge.calibration.stored import StoredCalibration
from robot_bridge.emulator.options import Build, JointCalibration
from robot_bridge.emulator.url import Setting
from robot_bridge.errors import InputError
from robot_bridge.robot.description import Joint, Robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT

LARGEST_HOMING_OFFSET = 1500  # Counts. It depends on how the horn happened to be fitted.
HOLDING_SCATTER = 100  # Counts between the middle of a joint and where a careful owner holds it.
FULL_SWEEP_MISSES = 2  # Counts by which even a careful sweep misses each stop.

# How real owners calibrate, after 15 public files: six are unusable, and ten leave the wrist roll unswept.
UNUSABLE_SHARE = 6 / 15
UNSWEPT_ROLL_SHARE = 10 / 15
SHORT_SWEEP_SHARE = 0.4  # Of joints. The shortest usable sweeps in those files miss a sixth of the span.
LARGEST_MISSED_SHARE = 1 / 6
FORGOTTEN_SPAN = math.radians(4)
FAR_TOO_SHORT_SHARE = 0.32  # Of the span, missed.


class CalibratedJoint(NamedTuple):
    """What calibrating one joint left behind.

    Attributes:
        sweep: What LeRobot stored in the servo.
        zero: The count that the servo really reads at angle 0.
    """

    sweep: Sweep
    zero: int


def stops_of(joint: Joint) -> tuple[float, float]:
    """An arm joint's hard stops, in rad. A gripper's start where it is closed; others lie evenly about the middle."""
    low = joint.range[0] if joint.gripper else _middle(joint) - stop_span(joint) / 2
    return low, low + stop_span(joint)


def calibrate_by_hand(robot: Robot, build: Build, settings: Sequence[Setting]) -> list[CalibratedJoint]:
    """Each of an arm's joints, calibrated as `build` and the `JointCalibration` settings say."""
    seed = build.seed or 0
    if build.calibration == "owner":
        habits = _draw_owner(robot, np.random.default_rng([seed, 1]))
    else:
        habits = [JointCalibration() for _ in robot.joints]
    for setting in settings:
        for joint, habit in zip(robot.joints, habits, strict=True):
            if setting.name in JointCalibration.model_fields and setting.target in (None, joint.name):
                setattr(habit, setting.name, setting.value)
    rng = np.random.default_rng(seed)
    return [_calibrate(joint, habit, rng) for joint, habit in zip(robot.joints, habits, strict=True)]


def calibrated_as(stored: StoredCalibration) -> list[CalibratedJoint]:
    """Each joint as it was when a profile was measured. Empty if that did not keep what the servos held."""
    joints = [
        CalibratedJoint(Sweep(joint.homing_offset, joint.low, joint.high), round(joint.zero))
        for joint in stored.joints.values()
        if joint.homing_offset is not None
    ]
    return joints if len(joints) == len(stored.joints) else []


def _middle(joint: Joint) -> float:
    return 0.0 if turns_freely(joint) else sum(joint.range) / 2


def _counts(angle: float) -> int:
    return round(angle / RADIANS_PER_COUNT)


def _calibrate(joint: Joint, habit: JointCalibration, rng: np.random.Generator) -> CalibratedJoint:
    homing_offset = int(rng.integers(-LARGEST_HOMING_OFFSET, LARGEST_HOMING_OFFSET))
    scatter = 0 if turns_freely(joint) else int(rng.integers(-HOLDING_SCATTER, HOLDING_SCATTER + 1))
    held = _counts(_middle(joint)) - scatter if habit.held_at is None else _counts(habit.held_at)
    zero = MIDDLE - joint.direction * held
    low_stop, high_stop = stops_of(joint)
    low = _counts(low_stop + habit.short_low) + (0 if joint.gripper else FULL_SWEEP_MISSES)
    high = _counts(high_stop - habit.short_high) - FULL_SWEEP_MISSES
    if low >= high:
        raise InputError(
            f"short_low and short_high leave nothing of {joint.name}'s sweep.\n"
            f"Keep their sum under {stop_span(joint):.2f} rad."
        )
    low, high = sorted(zero + joint.direction * end for end in (low, high))
    swept = not turns_freely(joint) if habit.swept is None else habit.swept
    crossed_the_seam = low < 0 or high > LAST_COUNT
    if crossed_the_seam or not swept:
        low, high = 0, LAST_COUNT
    return CalibratedJoint(Sweep(homing_offset, low, high), zero)


def _draw_owner(robot: Robot, rng: np.random.Generator) -> list[JointCalibration]:
    habits = [_draw_usable(joint, rng) for joint in robot.joints]
    with_stops = [index for index, joint in enumerate(robot.joints) if not (joint.gripper or turns_freely(joint))]
    if with_stops and rng.random() < UNUSABLE_SHARE:
        for index in rng.choice(with_stops, size=rng.integers(1, 3)):
            habits[index] = _draw_unusable(robot.joints[index], rng)
    return habits


def _draw_usable(joint: Joint, rng: np.random.Generator) -> JointCalibration:
    if turns_freely(joint):
        if rng.random() < UNSWEPT_ROLL_SHARE:
            return JointCalibration(held_at=rng.uniform(*joint.range))
        return JointCalibration(swept=True)
    if rng.random() >= SHORT_SWEEP_SHARE:
        return JointCalibration()
    missed = stop_span(joint) * LARGEST_MISSED_SHARE * rng.random() ** 2  # Most miss only a little.
    share_at_low_end = rng.choice([0.0, 1.0, rng.random()])
    return JointCalibration(short_low=missed * share_at_low_end, short_high=missed * (1 - share_at_low_end))


def _draw_unusable(joint: Joint, rng: np.random.Generator) -> JointCalibration:
    """Forgotten, far too short, or held at a stop so that the sweep crosses the encoder's seam."""
    span = stop_span(joint)
    mistakes = [
        JointCalibration(short_low=(span - FORGOTTEN_SPAN) / 2, short_high=(span - FORGOTTEN_SPAN) / 2),
        JointCalibration(short_high=FAR_TOO_SHORT_SHARE * span),
        JointCalibration(held_at=rng.choice(stops_of(joint))),
    ]
    return mistakes[rng.integers(len(mistakes))]
