"""Plain CSV: a time column, and a goal and a position column for each joint."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from robot_bridge.calibration.files import read_calibration
from robot_bridge.calibration.model import Calibration
from robot_bridge.errors import InputError
from robot_bridge.logs.bench_weights import Loads
from robot_bridge.logs.checks import checked
from robot_bridge.logs.joints import with_idle_gripper
from robot_bridge.logs.log import Log
from robot_bridge.logs.table import Table, words
from robot_bridge.logs.units import ANGLE_UNITS, RADIANS, SECONDS, Units
from robot_bridge.logs.unpack import log_name
from robot_bridge.robot.description import BUILT_IN, Robot, load_robot
from robot_bridge.types import Array, StrPath

TIME_WORDS = {"t", "time", "timestamp", "stamp", "elapsed"}
GOAL_WORDS = {"goal", "goals", "target", "command", "commanded", "cmd", "desired", "action"}
POSITION_WORDS = {"position", "positions", "pos", "angle", "q", "measured", "actual", "present", "state", "observation"}
UnitT = TypeVar("UnitT", str, float)
_EXPECTED = "time, goal and position columns, such as t_s, elbow_flex_goal_deg, elbow_flex_position_deg"


class _Column(NamedTuple):
    place: int
    role: str  # "goal" or "position"
    joint: str  # The rest of the title, in lower case with no separators.
    unit: str | None


def read_csv(path: Path, robot: Robot | None, units: Units, loads: Loads | None, calibration: StrPath | None) -> Log:
    table = Table(path, _is_header, _EXPECTED)
    found = _angle_columns(table.columns)
    robot = robot or max(map(load_robot, BUILT_IN), key=lambda known: len(_of_robot(found, known)))
    goals, positions = (_pick(table, _of_robot(found, robot), robot, role) for role in ("goal", "position"))
    time, seconds = _time_column(table, units)
    lines, numbers = table.read([time, *(column.place for column in (*goals.values(), *positions.values()))])
    calibrated = read_calibration(calibration, robot) if calibration else None
    goal, position = (
        _radians(table, columns, values, units, robot, calibrated)
        for columns, values in zip((goals, positions), np.hsplit(numbers[:, 1:], 2), strict=True)
    )
    t = numbers[:, 0] * seconds
    weighed = loads is not None or robot.source != "pendulum"
    log = Log(
        name=log_name(path),
        source=str(path),
        robot=robot,
        t=t,
        goal_t=t,
        goal=goal,
        position=position,
        settings=robot.settings,
        load=loads.only() if loads and robot.kind == "bench" else None,
        notes=(
            f"CSV logs record no servo settings, so those of the {robot.title}'s description are assumed.",
            *(() if weighed else ("No --loads was given, so the pendulum model's own weight is assumed.",)),
        ),
    )
    if len(goals) < len(robot.joints):
        log = with_idle_gripper(log, "the log has no columns for it")
    return checked(log, lambda row: f"line {lines[row]}")


def _is_header(cells: list[str]) -> bool:
    return bool(_time_columns(cells)) and len({column.role for column in _angle_columns(cells)}) == 2


def _time_columns(titles: Sequence[str]) -> list[int]:
    pieces = [set(words(title)) for title in titles]
    return [place for place, piece in enumerate(pieces) if piece and piece <= TIME_WORDS | SECONDS.keys()]


def _time_column(table: Table, units: Units) -> tuple[int, float]:
    """Its place and its unit. With no unit it is seconds: in any other, `checked` finds the sample rate absurd."""
    first, *others = _time_columns(table.columns)
    if others:
        raise InputError(f"{table.path} has {len(others) + 1} time columns.\nKeep one, and rename the others.")
    stated = next((SECONDS[word] for word in words(table.columns[first]) if word in SECONDS), None)
    return first, _agreed(table, first, stated, units.seconds or stated or 1.0)


def _angle_columns(titles: Sequence[str]) -> list[_Column]:
    columns = []
    for place, pieces in enumerate(map(words, titles)):
        role = "goal" if GOAL_WORDS.intersection(pieces) else "position"
        unit = next((ANGLE_UNITS[word] for word in pieces if word in ANGLE_UNITS), None)
        joint = [word for word in pieces if not (word in GOAL_WORDS or word in POSITION_WORDS or word in ANGLE_UNITS)]
        if GOAL_WORDS.intersection(pieces) or POSITION_WORDS.intersection(pieces):
            columns.append(_Column(place, role, "".join(joint), unit))
    return columns


def _of_robot(columns: Sequence[_Column], robot: Robot) -> list[tuple[int, _Column]]:
    """The columns that name a joint of `robot`, each with that joint. A lone joint needs no name."""
    joints = {"": 0} if len(robot.joints) == 1 else {}
    for index, joint in enumerate(robot.joints):
        joints |= {_angle_columns([f"{name} goal"])[0].joint: index for name in (joint.name, *joint.aliases)}
    return [(joints[column.joint], column) for column in columns if column.joint in joints]


def _pick(table: Table, named: list[tuple[int, _Column]], robot: Robot, role: str) -> dict[int, _Column]:
    """One column of this role for each joint. Only a gripper may be left out."""
    picked = {}
    for index, joint in enumerate(robot.joints):
        both = [column for owner, column in named if owner == index]
        matches = [column for column in both if column.role == role]
        if len(matches) == 1:
            picked[index] = matches[0]
        elif matches:
            titles = " and ".join(repr(table.columns[column.place]) for column in matches[:4])
            raise InputError(f"{table.path} has several {role} columns for {joint.name}: {titles}.\nKeep one.")
        elif both or not joint.gripper:
            raise InputError(
                f"{table.path} has no {role} column for {joint.name} of the {robot.title}.\nAdd one, named like "
                f"{joint.name}_{role}_deg, or name the robot that made the log with --robot."
            )
    return picked


def _agreed(table: Table, place: int, stated: UnitT | None, given: UnitT | None) -> UnitT:
    title = table.columns[place]
    if stated and given and stated != given:
        raise InputError(f"{table.path}: --units contradicts the column {title!r}.\nCorrect one of them.")
    if not (unit := stated or given):
        raise InputError(
            f"{table.path} does not say what unit {title!r} is in.\nGive --units rad, deg, counts or percent, "
            f"or put the unit in the header, as in {title}_deg."
        )
    return unit


def _radians(
    table: Table,
    columns: dict[int, _Column],
    values: Array,
    units: Units,
    robot: Robot,
    calibration: Calibration | None,
) -> Array:
    """Shape (rows, joints). Each column may have a unit of its own."""
    logged = np.zeros((len(values), len(robot.joints)))
    logged[:, list(columns)] = values
    by_joint = {joint: _agreed(table, column.place, column.unit, units.angle) for joint, column in columns.items()}
    if calibration is None and robot.kind == "bench":
        calibration = Calibration.from_offsets(robot)
    angles = np.zeros_like(logged)
    for unit in set(by_joint.values()):
        if unit in RADIANS:
            converted = logged * RADIANS[unit]
        elif calibration is None:
            raise InputError(
                f"{table.path} is in {unit}, which only a calibration turns into angles.\nGive --calibration."
            )
        else:
            converted = (
                calibration.to_radians(logged) if unit == "counts" else calibration.from_lerobot(logged, "percent")
            )
        joints = [joint for joint, its_unit in by_joint.items() if its_unit == unit]
        angles[:, joints] = converted[:, joints]
    return angles
