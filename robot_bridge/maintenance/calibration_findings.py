"""Whether the robot is calibrated, and whether its pose agrees."""

from collections.abc import Iterator, Sequence

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.calibration.model import LAST_COUNT, Calibration, turns_freely
from robot_bridge.maintenance.findings import Finding
from robot_bridge.maintenance.survey import Servo
from robot_bridge.runtime.safety.readiness import PAST_CALIBRATION, PAST_MODEL

PAST_STOPS = 0.3  # rad: an SO-101's wrist stops lie 0.22 beyond its model's range.


def misplaced(calibration: Calibration, counts: Sequence[int]) -> dict[int, str]:
    """By ID, the joints whose readings lie where the calibration says that they cannot be."""
    robot, faults = calibration.robot, {}
    angles = calibration.to_radians(np.array(counts) & LAST_COUNT)
    for joint, angle, travel in zip(robot.joints, angles, calibration.travel, strict=True):
        if robot.kind != "arm":
            (low, high), tolerance = joint.range, PAST_MODEL
        elif turns_freely(joint) and travel[0] < joint.range[0] - PAST_STOPS:
            (low, high), tolerance = joint.range, PAST_STOPS
        else:
            (low, high), tolerance = travel, PAST_CALIBRATION
        if not low - tolerance <= angle <= high + tolerance:
            faults[joint.id] = (
                f"{joint.name} reads {np.degrees(angle):.0f}°, outside its range of "
                f"{np.degrees(low):.0f}° to {np.degrees(high):.0f}°"
            )
    return faults


def check_pose(calibration: Calibration, servos: Sequence[Servo]) -> Iterator[Finding]:
    positions = {servo.id: servo[reg.PRESENT_POSITION] for servo in servos}
    for servo, fault in misplaced(calibration, [positions[servo] for servo in calibration.robot.ids]).items():
        cure = f"Its zero in {calibration.source} is wrong, or its horn has slipped. Run: robot-bridge calibrate"
        yield Finding(servo=servo, code="calibration_mismatch", message=f"{fault}.\n{cure}")


def calibration_notes(calibration: Calibration) -> Iterator[str]:
    yield from calibration.warnings
    for joint, sweep in zip(calibration.robot.joints, calibration.sweeps or (), strict=False):
        if not sweep.is_swept:
            yield (
                f"{joint.name} was not swept, as is usual with LeRobot, so its zero is wherever it was held. "
                "robot-bridge calibrate takes the zero from its stops."
            )
