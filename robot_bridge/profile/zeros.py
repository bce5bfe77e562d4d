"""Corrects a calibration with the zeros that `identify` measured, and keeps a profile in step with it.

A profile's `zero_offset` and `zeros` are what the joints read under its own `calibration`. Whoever corrects that
calibration takes the same angles out of the profile with `under_calibration`, so that no error counts twice.
"""

import logging
import math
from collections.abc import Mapping

import numpy as np

from robot_bridge.calibration.model import Calibration
from robot_bridge.calibration.stored import StoredCalibration, StoredJoint
from robot_bridge.profile.profile import MeasuredZero, Profile
from robot_bridge.robot.settings import RADIANS_PER_COUNT

logger = logging.getLogger(__name__)

HAND_ERROR = math.radians(2)  # What even a full sweep may leave, and the guard always allows for.


def describe_zeros(zeros: Mapping[str, MeasuredZero]) -> str:
    """A sentence that says how far off `zeros` are."""
    each = [
        f"{joint} by {math.degrees(zero.offset):+.1f}° (±{math.degrees(zero.bound):.1f}°)"
        for joint, zero in zeros.items()
    ]
    return f"Measured against gravity, the zeros differ from the calibration's: {', '.join(each)}."


def improves_on(zero: MeasuredZero, zero_bound: float) -> bool:
    """Whether a measured zero is tighter than a calibration's own `zero_bound` (rad), or shows that to be wrong."""
    return zero.bound < zero_bound or abs(zero.offset) > max(zero_bound + HAND_ERROR, zero.bound)


def with_zeros(calibration: Calibration, zeros: Mapping[str, MeasuredZero]) -> Calibration:
    """`calibration` corrected by those of `zeros`, measured under it, that improve on it. Itself if none does."""
    offsets, bounds = np.zeros(len(calibration.zero)), calibration.zero_bounds.copy()
    for index, joint in enumerate(calibration.robot.joint_names):
        if joint in zeros and improves_on(zeros[joint], bounds[index]):
            offsets[index], bounds[index] = zeros[joint].offset, zeros[joint].bound
    return calibration if np.array_equal(bounds, calibration.zero_bounds) else calibration.corrected(offsets, bounds)


def with_measured_zeros(calibration: Calibration, profile: Profile) -> Calibration:
    """`calibration` with the zeros that `profile` measured, and their bounds. Logs what it did, or why not.

    A joint is corrected only if its calibration is still the one under which it was measured.
    """
    joints = calibration.robot.joint_names
    shifts = corrections_since(profile.calibration, calibration)
    zeros = {joint: _moved(zero, shifts[joint]) for joint, zero in profile.zeros.items() if joint in shifts}
    corrected = with_zeros(calibration, zeros)
    for joint, before, after in zip(joints, calibration.zero_bounds, corrected.zero_bounds, strict=True):
        if after != before:
            offset, bound = math.degrees(zeros[joint].offset), math.degrees(after)
            logger.info(f"{joint} reads {offset:+.1f}° (±{bound:.1f}°) at its true zero, which the profile corrects.")
    if changed := [joint for joint in profile.zeros if joint not in shifts]:
        logger.warning(
            f"The profile's zeros for {', '.join(changed)} are not used: they were measured under another "
            "calibration, or on another arm. To measure them again, run: robot-bridge identify"
        )
    elif not profile.zeros and any(0 < bound < math.pi / 2 for bound in calibration.zero_bounds):
        logger.info("The profile has no measured zeros, so the guard allows for all that the calibration leaves open.")
    return corrected


def under_calibration(profile: Profile, calibration: Calibration) -> Profile:
    """The same robot as it reads under `calibration`, such as a run's, which may have had its zeros corrected.

    A joint that has been calibrated anew loses its measured zero, and its `zero_offset` is centred on 0.
    A profile that does not know its own calibration is returned as it is.
    """
    if profile.calibration is None or set(profile.joints) != set(calibration.robot.joint_names):
        return profile
    shifts = corrections_since(profile.calibration, calibration)
    joints = {}
    for joint, estimates in profile.joints.items():
        offset = estimates["zero_offset"]
        joints[joint] = estimates | {"zero_offset": offset.plus(-shifts.get(joint, offset.value))}
    zeros = {joint: _moved(zero, shifts[joint]) for joint, zero in profile.zeros.items() if joint in shifts}
    return profile.model_copy(
        update={"calibration": StoredCalibration.of(calibration), "zeros": zeros, "joints": joints}
    )


def as_run(profile: Profile) -> Profile:
    """The robot as `run` drives it with this profile: with the measured zeros corrected. Train and evaluate on this."""
    if profile.calibration is None:
        return profile
    measured_under = profile.calibration.restored(profile.description(), "the profile")
    return under_calibration(profile, with_zeros(measured_under, profile.zeros))


def corrections_since(earlier: StoredCalibration | None, calibration: Calibration) -> dict[str, float]:
    """For each joint that is calibrated as it was, how much more its zero has been corrected since, in rad."""
    before = earlier.joints if earlier else {}
    return {
        joint: now.zero_correction - before[joint].zero_correction
        for joint, now in StoredCalibration.of(calibration).joints.items()
        if joint in before and _same_sweep(now, before[joint])
    }


def _same_sweep(first: StoredJoint, second: StoredJoint) -> bool:
    """Also compares the zeros before any correction, since a legged robot's offsets change nothing else."""
    moved = (first.zero - second.zero) * RADIANS_PER_COUNT - (first.zero_correction - second.zero_correction)
    same_range = (first.homing_offset, first.low, first.high) == (second.homing_offset, second.low, second.high)
    return same_range and abs(moved) < RADIANS_PER_COUNT


def _moved(zero: MeasuredZero, shift: float) -> MeasuredZero:
    return zero.model_copy(update={"offset": zero.offset - shift})
