"""The units of a CSV file's angles: from its titles, or else from the user."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from robot_bridge.calibration.files import read_calibration
from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError
from robot_bridge.logs.config import LogConfig
from robot_bridge.logs.csv_columns import AngleColumns
from robot_bridge.logs.encoder_steps import angle_unit, sweep_span
from robot_bridge.logs.lerobot_units import calibration_of_spans, overruled, percent_steps, with_sweeps
from robot_bridge.logs.log import Log
from robot_bridge.logs.titles import Title
from robot_bridge.logs.units import AngleUnit, UnitT, to_radians
from robot_bridge.types import Array

LARGEST_RADIANS, LARGEST_DEGREES = 6.3, 360


def agreed_unit(source: str, title: str, stated: UnitT | None, given: UnitT | None) -> UnitT | None:
    """The unit that a column's title has `stated`, or the user has `given`. Both must not differ."""
    if stated and given and stated != given:
        raise InputError(f"{source}: `units` contradicts the column {title!r}.\nCorrect one of them.")
    return stated or given


def in_radians(log: Log, columns: AngleColumns, config: LogConfig) -> Log:
    """`log`, whose angles are still the file's own numbers, in radians. Each column may have a unit of its own."""
    robot, given = log.robot, config.stated_units
    goal_units = _units(log, columns, columns.goals, given.goal)
    position_units = _units(log, columns, columns.positions, given.position)
    on_arm = ~robot.is_gripper
    scale, arm_spans = percent_steps(log.position, robot) if robot.kind == "arm" else (1.0, {})
    shown = "percent" if arm_spans else angle_unit(log.position[:, on_arm]) if robot.kind == "arm" else None
    if shown and (scale != 1 or all(position_units[joint] != shown for joint in np.flatnonzero(on_arm))):
        # Owners take LeRobot's -100..100 for degrees, and the reverse. The steps are proof, so they overrule a title.
        mistaken = on_arm | _jaws_like_the_arm(log, shown, scale)
        goals_too = mistaken & np.equal(goal_units, position_units)
        log = overruled(log, shown, scale, goals_too, mistaken)
        goal_units = [shown if wrong else unit for wrong, unit in zip(goals_too, goal_units, strict=True)]
        position_units = [shown if wrong else unit for wrong, unit in zip(mistaken, position_units, strict=True)]
    spans = _gripper_spans(log, columns, position_units)
    for joint in spans:
        if columns.goals[joint].unit is None and goal_units[joint] == position_units[joint]:
            goal_units[joint] = "percent"
        position_units[joint] = "percent"
    _check_counts(log.source, log.goal, goal_units)
    _check_counts(log.source, log.position, position_units)
    used = {*goal_units, *position_units}
    if config.calibration:
        calibration = read_calibration(config.calibration, robot)
    elif robot.kind == "bench" and "percent" not in used:
        calibration = Calibration.from_offsets(robot)
    elif "counts" in used or ("percent" in used and robot.kind != "arm"):
        unit = "counts" if "counts" in used else "percent"
        raise InputError(f"{log.source} is in {unit}, which only a calibration turns into angles.\nGive `calibration`.")
    elif any("percent" in (goal_units[joint], position_units[joint]) for joint in np.flatnonzero(on_arm)):
        log, calibration = with_sweeps(log, arm_spans | spans)
    else:
        calibration = calibration_of_spans(robot, spans)
    goal, position = (
        to_radians(log.goal, goal_units, calibration),
        to_radians(log.position, position_units, calibration),
    )
    return replace(log, goal=goal, position=position)


def _jaws_like_the_arm(log: Log, unit: AngleUnit, scale: float) -> Array:
    """Which joints are a gripper whose own steps show `unit` too, once they are multiplied by `scale`."""

    def shows_it(readings: Array) -> bool:
        shown = angle_unit(readings[:, None]) or ("percent" if sweep_span(readings / 100) else None)
        return shown == unit

    columns = zip(log.robot.joints, scale * log.position.T, strict=True)
    return np.array([joint.gripper and shows_it(readings) for joint, readings in columns])


def _check_counts(source: str, values: Array, units: Sequence[AngleUnit]) -> None:
    """2.347 is a thousands separator's work, or an angle in another unit."""
    counts = values[:, [unit == "counts" for unit in units]]
    if (odd := counts[(np.abs(counts) < LARGEST_RADIANS) & (counts != counts.round())]).size:
        raise InputError(
            f"{source} is in counts, but holds {odd[0]:g}.\nWrite whole counts with no thousands separators, or "
            "correct the unit."
        )


def _gripper_spans(log: Log, columns: AngleColumns, units: Sequence[AngleUnit]) -> dict[int, int]:
    """The sweep of a gripper whose steps show 0..100. LeRobot's is so even where its other joints are in degrees."""
    spans = {}
    for joint, title in columns.positions.items():
        readings = log.position[:, joint]
        may_be_percent = units[joint] == "percent" or (units[joint] == "deg" and title.unit is None)
        if log.robot.joints[joint].gripper and may_be_percent and not angle_unit(readings[:, None]):
            spans[joint] = sweep_span(readings / 100)
    return {joint: span for joint, span in spans.items() if span}


def _units(log: Log, columns: AngleColumns, titles: dict[int, Title], given: AngleUnit | None) -> list[AngleUnit]:
    """The unit of each joint. One that the file leaves out holds zeros, which any unit would do for."""
    units: list[AngleUnit] = ["rad"] * len(log.robot.joints)
    every_title = (*columns.goals.values(), *columns.positions.values())
    # Where some titles state no unit, the user's is for those.
    fills_gaps = any(title.unit is None for title in every_title)
    for joint, title in titles.items():
        unit = (title.unit or given) if fills_gaps else agreed_unit(log.source, title.text, title.unit, given)
        if unit is None:
            raise _unit_question(log, title)
        units[joint] = unit
    return units


def _unit_question(log: Log, title: Title) -> InputError:
    ranges = [_range(values) for values in (log.goal, log.position)]
    goal, position = (_likely_unit(ends) for ends in ranges)
    if log.robot.kind == "arm" and percent_steps(log.position, log.robot)[1]:
        goal, position = "percent" if goal == position else goal, "percent"
    likely = goal if goal == position else f"goal={goal},position={position}"
    (goal_low, goal_high), (low, high) = ranges
    return InputError(
        f"{log.source} does not say what unit {title.text!r} is in. Its goals run from {goal_low:.4g} to "
        f"{goal_high:.4g}, and its positions from {low:.4g} to {high:.4g}.\nGive rad, deg, counts, or percent for "
        f'LeRobot\'s -100..100: perhaps `units="{likely}"`.'
    )


def _range(values: Array) -> tuple[float, float]:
    return float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))


def _likely_unit(ends: Sequence[float]) -> AngleUnit:
    largest = max(map(abs, ends))
    return "rad" if largest < LARGEST_RADIANS else "deg" if largest < LARGEST_DEGREES else "counts"
