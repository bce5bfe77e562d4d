"""NVIDIA SAGE's logs of an SO-101: a folder with `control.csv` and `state_motor.csv`, row for row."""

from pathlib import Path

import numpy as np
from pydantic_core import from_json

from robot_bridge.bus.registers import AMPERES_PER_STEP
from robot_bridge.errors import InputError
from robot_bridge.files import read_text
from robot_bridge.logs.config import LogConfig
from robot_bridge.logs.joints import joint_order
from robot_bridge.logs.log import Log
from robot_bridge.logs.repairs import repaired
from robot_bridge.logs.table import Block, Table
from robot_bridge.logs.unpack import log_name
from robot_bridge.robot.description import Robot
from robot_bridge.robot.settings import RADIANS_PER_COUNT
from robot_bridge.types import Array

FILES = ("control.csv", "control.csv.gz", "state_motor.csv", "state_motor.csv.gz")
TORQUE_PER_STEP = 0.022814  # SAGE's "torque" is the current register, either raw or times this.
GRIPPER_SWEEP = 1515 * RADIANS_PER_COUNT  # The published logs' speed registers give 1503 to 1523 counts.
SAME_TICK = 0.015  # s. SAGE ticks every 20 ms, and gives both files' rows the tick's start.


def is_sage(folder: Path) -> bool:
    """Whether `folder` holds either of SAGE's files."""
    return folder.is_dir() and any((folder / name).is_file() for name in FILES)


def read_sage(folder: Path, config: LogConfig) -> list[Log]:
    """The one log in a SAGE folder."""
    robot = config.robot_or("so101")
    listing = folder / "joint_list.txt"
    order = joint_order(robot, read_text(listing).split() if listing.is_file() else robot.joint_names, listing)
    _, goal_t, goals = _read_table(folder, "control", len(order))
    lines, t, states = _read_table(folder, "state_motor", len(order))
    rows = min(len(t), len(goal_t))
    # A logger that was killed leaves one file longer, and the rows that both have still belong together.
    if len(t) != len(goal_t) and not abs(t[rows - 1] - goal_t[rows - 1]) < SAME_TICK:
        raise InputError(
            f"{folder} has {len(goal_t)} rows in control.csv but {len(t)} in state_motor.csv."
            "\nTheir times do not match either. Check that both are from one run."
        )
    log = Log(
        name=log_name(folder),
        source=str(folder),
        robot=robot,
        t=t[:rows],
        goal_t=goal_t[:rows],
        goal=_radians(goals["positions"][:rows, order], robot),
        position=_radians(states["positions"][:rows, order], robot),
        settings=robot.settings,
        current=_amperes(states["torques"][:rows, order]) if "torques" in states else None,
    )
    if len(t) != len(goal_t):
        log = log.noted(f"One of the files of {log.name} is cut off, so both are read up to line {lines[rows - 1]}.")
    return [repaired(log, lambda row: f"line {lines[row]}")]


def _radians(positions: Array, robot: Robot) -> Array:
    """Arm joints are radians already. The gripper runs from 0, closed, to 1."""
    for index, joint in enumerate(robot.joints):
        if joint.gripper:
            positions[:, index] = joint.range[0] + positions[:, index] * GRIPPER_SWEEP
    return positions


def _amperes(torques: Array) -> Array | None:
    steps = np.abs(np.nan_to_num(torques, posinf=0, neginf=0)).clip(max=2**15)
    if not steps.any():
        return None
    return AMPERES_PER_STEP * (steps if (steps == steps.round()).all() else steps / TORQUE_PER_STEP)


def _read_table(folder: Path, stem: str, joints: int) -> tuple[Array, Array, dict[str, Array]]:
    """Line numbers, seconds, and the columns of lists that we use."""
    path = folder / f"{stem}.csv"
    if not path.is_file() and not (path := folder / f"{stem}.csv.gz").is_file():
        raise InputError(f"{folder} has no {stem}.csv.\nA SAGE log needs both control.csv and state_motor.csv.")
    table = Table(path, lambda cells: {"timestamp", "positions"} <= set(map(str.casefold, cells)), "SAGE's columns")
    column = {title.casefold(): index for index, title in enumerate(table.columns)}
    lines, times = [], []
    lists: dict[str, list[Array]] = {name: [] for name in ("positions", "torques") if name in column}
    for block in table.blocks():
        lines.append(np.array(block.lines))
        times.append(table.numbers(block, [column["timestamp"]])[:, 0] * 1e-6)
        for name, parts in lists.items():
            parts.append(_lists(table, block, column[name], joints))
    return np.concatenate(lines), np.concatenate(times), {name: np.concatenate(parts) for name, parts in lists.items()}


def _lists(table: Table, block: Block, column: int, joints: int) -> Array:
    cells = [row[column] for row in block.rows]
    if (values := _parse(cells, joints)) is not None:
        return values
    line, cell = next(pair for pair in zip(block.lines, cells, strict=True) if _parse([pair[1]], joints) is None)
    raise InputError(
        f"{table.path}, line {line}: {cell[:60]!r} is not a list of {joints} numbers."
        "\nFix that line, or name the right `robot`."
    )


def _parse(cells: list[str], joints: int) -> Array | None:
    try:
        # Python prints `nan` and `inf` in a list, which JSON spells otherwise.
        values = np.array(from_json(f"[{','.join(cells)}]".replace("nan", "NaN").replace("inf", "Infinity")), float)
    except (ValueError, TypeError, OverflowError):
        return None
    return values if values.shape == (len(cells), joints) else None
