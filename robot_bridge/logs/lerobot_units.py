"""LeRobot's angles: degrees or -100..100 from the middle of each joint's sweep, and 0..100 for the gripper."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from robot_bridge.bus.registers import COUNTS_PER_TURN
from robot_bridge.calibration.files import read_calibration
from robot_bridge.calibration.model import LAST_COUNT, Calibration, Sweep
from robot_bridge.errors import InputError
from robot_bridge.frames.frame import Frame
from robot_bridge.logs.config import LogConfig
from robot_bridge.logs.encoder_steps import ENOUGH_READINGS, FULL_TURNS, angle_unit, distinct, misfit, sweep_span
from robot_bridge.logs.joints import with_idle_gripper
from robot_bridge.logs.log import Doubt, Log
from robot_bridge.logs.units import AngleUnit, Units, to_radians
from robot_bridge.robot.description import Robot
from robot_bridge.types import Array

OLD_FRAME = Frame(directions={"shoulder_lift": -1}, zeros={"shoulder_lift": math.pi / 2, "elbow_flex": -math.pi / 2})
OLD_NOTE = "This dataset has LeRobot's angles from before June 2025, whose zeros were set by eye."
OTHER_SCALES = 100.0, 180 / math.pi  # To percent: from a share, and after a blanket turn to radians.
UNKNOWN_SWEEPS = Doubt(
    "The readings do not show how far each joint was swept, so a typical arm's sweeps are assumed, and angles may be "
    "10 % off. Give `calibration`.",
    factor=1.2,
)


def in_radians(log: Log, config: LogConfig, *, has_old_names: bool) -> Log:
    """`log`, whose goals and positions are still a dataset's own numbers, in radians."""
    robot, stated = log.robot, config.stated_units
    arm = ~robot.is_gripper
    evident = angle_unit(log.position[:, arm])
    scale, spans = percent_steps(log.position, robot)
    if scale != 1:
        log, stated = overruled(log, "percent", scale, arm, arm), Units()
    unit = _agreed(log, "percent" if spans else evident, stated.position, "deg" if has_old_names else None)
    is_old = unit == "deg" and (has_old_names or _has_old_degrees(log, arm))
    log, gripper_unit, gripper_spans = _with_known_gripper(log, unit)

    if config.calibration and not is_old:
        calibration = read_calibration(config.calibration, robot)
        log = _compared(log, calibration, spans, insisted=stated.position is not None)
        gripper_unit = gripper_unit or (None if unit == "rad" else "percent")
    elif unit == "counts":
        raise InputError(f"{log.source} is in counts, which only a calibration turns into angles.\nGive `calibration`.")
    elif unit == "percent":
        log, calibration = with_sweeps(log, spans | gripper_spans)
    else:
        calibration = calibration_of_spans(robot, gripper_spans)
    if not (evident or spans or has_old_names):
        log = log.noted(f"The dataset's encoder steps do not confirm its stated unit ({unit}).")

    def converted(values: Array, arm_unit: AngleUnit) -> Array:
        angles = to_radians(values, [arm_unit if on_arm else gripper_unit or "rad" for on_arm in arm], calibration)
        if is_old:
            return OLD_FRAME.to_ours(angles, robot.joint_names)
        return np.where(arm, calibration.from_lerobot(values, "degrees"), angles) if arm_unit == "deg" else angles

    goal, position = converted(log.goal, stated.goal or unit), converted(log.position, unit)
    if config.calibration and not is_old:
        goal = goal.clip(*calibration.travel.T)  # As LeRobot or the servo does.
    log = replace(log, goal=goal, position=position).noted(*[OLD_NOTE] if is_old else [])
    if gripper_unit is None and not arm.all():
        return with_idle_gripper(log, "neither its readings nor a calibration give its sweep")
    return log


def percent_steps(readings: Array, robot: Robot) -> tuple[float, dict[int, int]]:
    """The factor that takes an arm's readings to -100..100, and its sweeps. No sweeps if their steps show no such."""
    if angle_unit(readings[:, ~robot.is_gripper]):
        return 1.0, {}
    return _likeliest_scale(robot, lambda scale: _percent_spans(readings * scale, robot))


def _likeliest_scale(robot: Robot, spans_at: Callable[[float], dict[int, int]]) -> tuple[float, dict[int, int]]:
    """Steps that fit one scale may fit another with other sweeps, so the one with the more usual sweeps is taken."""
    if spans := spans_at(1.0):
        return 1.0, spans
    typical = Calibration.typical(robot)
    usual = typical.high - typical.low
    found = [(scale, spans) for scale in OTHER_SCALES if (spans := spans_at(scale))]
    return min(found, key=lambda one: max(abs(n - usual[joint]) for joint, n in one[1].items()), default=(1.0, {}))


def overruled(log: Log, unit: AngleUnit, scale: float, goals: Array, positions: Array) -> Log:
    """`log` with the joints of these two masks multiplied by `scale`, and a note that they are then in `unit`."""
    scaled = replace(log, goal=log.goal * scale**goals, position=log.position * scale**positions)
    shown = ("LeRobot's -100..100" if unit == "percent" else unit) + (f" divided by {scale:.4g}" if scale != 1 else "")
    return scaled.noted(f"Whatever they are called, the readings move in encoder steps of {shown}, and are read so.")


def _percent_spans(readings: Array, robot: Robot) -> dict[int, int]:
    """The counts in the sweep of each arm joint that shows it, or nothing if `readings` are not in -100..100."""
    spans = {}
    for index, joint in enumerate(robot.joints):
        if joint.gripper:
            continue
        if span := sweep_span((readings[:, index] + 100) / 200):
            spans[index] = span
        elif len(distinct(readings[:, index])) >= ENOUGH_READINGS:
            return {}
    return spans


def with_sweeps(log: Log, spans: Mapping[int, int]) -> tuple[Log, Calibration]:
    """The calibration that `spans` imply, and `log` with a word on how well that is known."""
    robot = log.robot
    if all(robot.joints[joint].gripper for joint in spans):
        log = replace(log, doubts=(*log.doubts, UNKNOWN_SWEEPS))
    else:
        found = ", ".join(f"{robot.joint_names[joint]} {span}" for joint, span in spans.items())
        log = log.noted(f"The steps between readings show LeRobot's -100..100, over sweeps of these counts: {found}.")
    return log, calibration_of_spans(robot, spans)


def calibration_of_spans(robot: Robot, spans: Mapping[int, int]) -> Calibration:
    """Only a sweep's length matters, since its middle is the zero. A joint with none in `spans` gets a typical one."""
    typical = Calibration.typical(robot)
    lengths = [spans.get(joint, int(usual)) for joint, usual in enumerate(typical.high - typical.low)]
    sweeps = [Sweep(0, (LAST_COUNT - length) // 2, (LAST_COUNT - length) // 2 + length) for length in lengths]
    return Calibration.from_sweeps(robot, sweeps, "the readings' steps")


def _agreed(log: Log, evident: AngleUnit | None, stated: AngleUnit | None, usual: AngleUnit | None) -> AngleUnit:
    if evident and stated and evident != stated:
        raise InputError(f"{log.source} moves in steps of one count in {evident}, not {stated}.\nLeave `units` out.")
    if not (unit := evident or stated or usual):
        low, high = np.fmin.reduce(log.position, axis=None), np.fmax.reduce(log.position, axis=None)
        raise InputError(
            f"{log.source} does not say what unit it is in. Its readings run from {low:.4g} to {high:.4g}, and not in "
            "the encoder steps of any unit of LeRobot's. They may be simulated or resampled."
            '\nGive `units="rad"`, `units="deg"`, `units="counts"`, or '
            '`units="percent"` for LeRobot\'s -100..100.'
        )
    return unit


def _with_known_gripper(log: Log, arm_unit: AngleUnit) -> tuple[Log, AngleUnit | None, dict[int, int]]:
    """The gripper's unit if it can be told, and its sweep. One that is a share of its sweep is put into 0..100."""
    gripper = next((index for index, joint in enumerate(log.robot.joints) if joint.gripper), None)
    if gripper is None or arm_unit == "counts":
        return log, arm_unit, {}
    readings = log.position[:, gripper]
    if unit := angle_unit(readings[:, None]):
        return log, unit, {}
    scale, spans = _likeliest_scale(
        log.robot, lambda scale: {gripper: span} if (span := sweep_span(readings * scale / 100)) else {}
    )
    if spans:
        scales = np.where(np.arange(len(log.robot.joints)) == gripper, scale, 1)
        return replace(log, goal=log.goal * scales, position=log.position * scales), "percent", spans
    return log, "rad" if arm_unit == "rad" and not (np.abs(readings) > math.pi).any() else None, {}


def _compared(log: Log, calibration: Calibration, spans: Mapping[int, int], *, insisted: bool) -> Log:
    """Refuses a calibration with other sweeps than those that the dataset was recorded with."""
    own = calibration.high - calibration.low
    odd = [j for j, span in spans.items() if span != own[j] and misfit(log.position[:, [j]], 200 / own[j]) == math.inf]
    if not odd:
        return log
    difference = f"{log.robot.joint_names[odd[0]]} sweeps {spans[odd[0]]} counts in it, and {own[odd[0]]} in the file"
    if not insisted:
        raise InputError(
            f"{log.source} was recorded with another calibration: {difference}."
            "\nLeave `calibration` out, since the dataset shows its own sweeps."
        )
    return log.noted(f"The dataset's encoder steps do not confirm the calibration: {difference}.")


def _has_old_degrees(log: Log, arm: Array) -> bool:
    """Old LeRobot divided a turn by 4096, not 4095, and its zeros put the lift or the elbow past today's range."""
    old, new = (misfit(log.position[:, arm], FULL_TURNS["deg"] / counts) for counts in (COUNTS_PER_TURN, LAST_COUNT))

    def beyond_range(angles: Array) -> float:
        return float(np.nansum(np.abs(angles - angles.clip(*log.robot.limits.T))[:, arm]))

    angles = np.radians(log.position)
    return old < new and beyond_range(OLD_FRAME.to_ours(angles, log.robot.joint_names)) < beyond_range(angles)
