"""Whether an arm's swept ranges can be believed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from robot_bridge.calibration.model import LAST_COUNT, Calibration, CalibrationError, Sweep, turns_freely
from robot_bridge.robot.description import Joint, Robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT

# Owners' SO-101 sweeps run from 22 degrees under the model's range to 26 over it.
NOTABLY_SHORT = math.radians(8)
TOO_SHORT = 0.75  # Share of the model's range.
TOO_SHORT_WITH_KNOWN_ZERO = 0.25
TOO_LONG = math.radians(60)


class Doubt(NamedTuple):
    message: str
    fatal: bool


def doubt_about(joint: Joint, sweep: Sweep) -> Doubt | None:
    if not sweep.is_swept:
        return None if turns_freely(joint) else Doubt(f"{joint.name} has no range", True)
    if not 0 <= sweep.range_min < sweep.range_max <= LAST_COUNT:
        return Doubt(f"{joint.name} has the impossible range {sweep.range_min} to {sweep.range_max}", True)
    return doubt_about_span(joint, (sweep.range_max - sweep.range_min) * RADIANS_PER_COUNT)


def doubt_about_span(joint: Joint, swept: float) -> Doubt | None:
    """Hold a sweep of `swept` radians against the model's range."""
    expected = joint.range[1] - joint.range[0]
    facts = f"{joint.name} was swept over {math.degrees(swept):.0f}° of the model's {math.degrees(expected):.0f}°"
    if swept > expected + TOO_LONG:
        return Doubt(f"{facts}: the sweep crossed the encoder's seam, or the horn slips", True)
    if joint.gripper or turns_freely(joint):
        if swept < TOO_SHORT_WITH_KNOWN_ZERO * expected:
            return Doubt(facts, True)
        if joint.gripper:
            return None
    elif swept < TOO_SHORT * expected:
        return Doubt(facts, True)
    if swept < expected - NOTABLY_SHORT:
        return Doubt(f"{facts}, so its zero may be off by {math.degrees(expected - swept) / 2:.0f}°", False)
    return None


def checked(robot: Robot, sweeps: Sequence[Sweep], source: str) -> Calibration:
    """The calibration, with its mild doubts as warnings. Raises CalibrationError if any is grave."""
    doubts = {j.id: doubt for j, sweep in zip(robot.joints, sweeps, strict=True) if (doubt := doubt_about(j, sweep))}
    if fatal := {servo: doubt.message for servo, doubt in doubts.items() if doubt.fatal}:
        faults = "; ".join(fatal.values()) if any(sweep.is_swept for sweep in sweeps) else "no joint has a range"
        raise CalibrationError(
            f"the {robot.title} is not calibrated: in {source}, {faults}.\nRun: robot-bridge calibrate "
            "(or, to load this arm's LeRobot file into its servos: robot-bridge calibrate --restore FILE)",
            servos=list(fatal),
        )
    warnings = [f"{doubt.message}. To sweep it fully, run: robot-bridge calibrate" for doubt in doubts.values()]
    return Calibration.from_sweeps(robot, sweeps, source, warnings)
