"""Whether an arm's sweeps can be believed, judged against the spans between its real stops."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from robot_bridge.calibration.model import (
    LAST_COUNT,
    UNKNOWN_ZERO,
    Calibration,
    CalibrationError,
    Sweep,
    stop_span,
    turns_freely,
    zero_bound,
    zero_bound_of_span,
)
from robot_bridge.robot.description import Joint, Robot

NOTABLE_BOUND = math.radians(2.5)  # Any calibration by hand is about this good.
NOTABLE_GRIPPER_BOUND = math.radians(8)  # Well swept jaws differ by this much, mostly at the open end.
TOO_SHORT = 0.75  # Share of the span between the stops.
GRIPPER_TOO_SHORT = 0.25  # Its zero is its closed stop, which nearly every sweep reaches.
TOO_LONG = math.radians(40)  # Beyond the stops.
TOO_LONG_FOR_MODEL = math.radians(60)  # Where only the model's range is known, which the stops lie beyond.
ZERO_MOVES = "Calibrating a joint moves its zero, which your LeRobot datasets, and policies trained on them, rely on."
UNLESS_RELIED_ON = "If no LeRobot dataset or policy of yours relies on its present zero"


class SweepFault(NamedTuple):
    """What is wrong with one joint's sweep. With a `fatal` doubt, nothing may move."""

    message: str
    fatal: bool


def doubt_about(joint: Joint, sweep: Sweep) -> SweepFault | None:
    """The doubt about a stored sweep. A freely turning joint may go without one: see `unknown_zeros`."""
    if not sweep.is_swept:
        cause = "has no range: it was never swept, or its sweep crossed the encoder's seam"
        return None if turns_freely(joint) else SweepFault(f"{joint.name} {cause}", fatal=True)
    if not 0 <= sweep.range_min < sweep.range_max <= LAST_COUNT:
        return SweepFault(f"{joint.name} has the impossible range {sweep.range_min} to {sweep.range_max}", fatal=True)
    return None if zero_bound(joint, sweep) == UNKNOWN_ZERO else doubt_about_span(joint, sweep.span)


def doubt_about_span(joint: Joint, swept: float) -> SweepFault | None:
    """The doubt about a sweep of `swept` radians."""
    expected = stop_span(joint)
    reference = "its stops are {:.0f}° apart" if joint.stop_span else "the model's range is {:.0f}°"
    facts = f"{joint.name} was swept over {math.degrees(swept):.0f}°, and {reference.format(math.degrees(expected))}"
    if swept > expected + (TOO_LONG if joint.stop_span else TOO_LONG_FOR_MODEL):
        return SweepFault(f"{facts}: the sweep crossed the encoder's seam, or the horn slips", fatal=True)
    if swept < (GRIPPER_TOO_SHORT if joint.gripper or turns_freely(joint) else TOO_SHORT) * expected:
        return SweepFault(facts, fatal=True)
    bound = zero_bound_of_span(joint, swept)
    if bound > (NOTABLE_GRIPPER_BOUND if joint.gripper else NOTABLE_BOUND):
        amount = f"{math.degrees(bound):.0f}°" if joint.stop_span else f"{math.degrees(bound):.0f}° or more"
        return SweepFault(f"{facts}, so its zero may be off by {amount}", fatal=False)
    return None


def doubts_about(robot: Robot, sweeps: Sequence[Sweep]) -> dict[Joint, SweepFault]:
    """The joints whose sweeps are in doubt."""
    pairs = zip(robot.joints, sweeps, strict=True)
    return {joint: doubt for joint, sweep in pairs if (doubt := doubt_about(joint, sweep))}


def is_every_joint(robot: Robot, joints: Sequence[Joint]) -> bool:
    """Whether these are all the joints that LeRobot sweeps."""
    return all(joint in joints or turns_freely(joint) for joint in robot.joints)


def recalibration(robot: Robot, joints: Iterable[Joint], port: str | None) -> str:
    """The shell command that calibrates these joints again, and no others."""
    chosen = list(joints)
    if is_every_joint(robot, chosen):
        return robot.command("calibrate", port=port)
    return robot.command("calibrate", *(word for joint in chosen for word in ("--joint", joint.name)), port=port)


def checked(robot: Robot, sweeps: Sequence[Sweep], source: str, port: str | None = None) -> Calibration:
    """The calibration, with its mild doubts as warnings. Raises CalibrationError if any is fatal.

    Args:
        source: Where the sweeps come from, for messages.
        port: The arm's port, for the commands that messages suggest.
    """
    doubts = doubts_about(robot, sweeps)
    fatal = {joint: doubt.message for joint, doubt in doubts.items() if doubt.fatal}
    command = recalibration(robot, doubts, port)
    if fatal and not any(sweep.is_swept for sweep in sweeps):
        restore = robot.command("calibrate", "--restore", "FILE", port=port)
        raise CalibrationError(
            f"the {robot.title} is not calibrated: in {source}, no joint has a range.\nRun: {command}\n"
            f"Or load this arm's LeRobot file into its servos: {restore}",
            servos=[joint.id for joint in fatal],
        )
    if fatal:
        raise CalibrationError(
            f"the {robot.title} is not calibrated: in {source}, {'; '.join(d.message for d in doubts.values())}.\n"
            f"{ZERO_MOVES} To redo only what is at fault, run: {command}",
            servos=[joint.id for joint in fatal],
        )
    warnings = [
        f"{doubt.message}. {UNLESS_RELIED_ON}, run: {recalibration(robot, [joint], port)}"
        for joint, doubt in doubts.items()
    ]
    return Calibration.from_sweeps(robot, sweeps, source, warnings)


def unknown_zeros(calibration: Calibration, angles: Sequence[float], port: str | None) -> list[str]:
    """For each joint whose zero is wherever it was held, one line by which the owner can check it at `angles`."""
    robot, lines = calibration.robot, []
    for joint, bound, angle in zip(robot.joints, calibration.zero_bounds, angles, strict=True):
        if bound == UNKNOWN_ZERO:
            at_zero = joint.zero_pose or "it stands as in the model"
            lines.append(
                f"The zero of {joint.name} is wherever it was held during calibration: "
                f"it reads {round(math.degrees(angle))}° now. Simulation expects that at 0° {at_zero}. "
                f"{UNLESS_RELIED_ON}, give it a true one: {recalibration(robot, [joint], port)}"
            )
    return lines
