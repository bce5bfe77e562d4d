"""Whether the robot is calibrated, and whether its pose agrees."""

from collections.abc import Iterator, Sequence

import numpy as np

from robot_bridge.bus import registers as reg
from robot_bridge.calibration.checks import recalibration
from robot_bridge.calibration.model import LAST_COUNT, Calibration, turns_freely
from robot_bridge.maintenance.findings import Problem
from robot_bridge.maintenance.survey import SurveyedServo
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


def check_pose(calibration: Calibration, servos: Sequence[SurveyedServo], port: str) -> Iterator[Problem]:
    """A problem for each joint that is `misplaced`."""
    robot, positions = calibration.robot, {servo.id: servo[reg.PRESENT_POSITION] for servo in servos}
    faults = misplaced(calibration, [positions[servo] for servo in robot.ids])
    command = recalibration(robot, [joint for joint in robot.joints if joint.id in faults], port)
    for servo, fault in faults.items():
        cure = f"Its zero in {calibration.source} is wrong, or its horn has slipped. Run: {command}"
        yield Problem(servo=servo, code="calibration_mismatch", message=f"{fault}.\n{cure}")


def calibration_notes(calibration: Calibration) -> Iterator[str]:
    """What is worth knowing of a calibration that can be used."""
    yield from calibration.warnings
    robot = calibration.robot
    if robot.kind == "arm" and (unjudged := [joint.name for joint in robot.joints if not joint.stop_span]):
        yield (
            f"The description gives no stop_span for {', '.join(unjudged)}. Their sweeps are judged against the "
            "model's range, so one that stopped short of the real stops may go unnoticed."
        )
