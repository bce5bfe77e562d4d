"""Plain CSV: a time column, and a goal and a position column for each joint."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.logs.config import LogConfig
from robot_bridge.logs.csv_body import body_columns, body_values, with_body
from robot_bridge.logs.csv_columns import AngleColumns, angle_columns, time_columns
from robot_bridge.logs.csv_units import agreed_unit, in_radians
from robot_bridge.logs.joints import with_idle_gripper
from robot_bridge.logs.layouts import widen
from robot_bridge.logs.log import Log
from robot_bridge.logs.repairs import repaired
from robot_bridge.logs.table import Block, Table, words
from robot_bridge.logs.titles import ANGLE_WORDS, MEASURED_WORDS, is_frame_count, is_sending_time
from robot_bridge.logs.units import SECONDS, TIME_UNITS
from robot_bridge.logs.unpack import log_name
from robot_bridge.types import Array

EXPECTED = 'time, goal and position columns (name an unusual time column with `columns="time=NAME"`)'
EPISODE_TITLES = (["episode"], ["episode", "index"])
LOOKALIKE = 0.3  # A signal that differs from the goal by less than this share of its spread could be the goal.
EVEN_WITHIN = 1e-3  # s: what rounding to milliseconds leaves. Few real loops are this steady for a whole log.


class _Rows(NamedTuple):
    """What was read, in the file's own units."""

    lines: Array
    times: Array  # (rows, 2): when the row was read, and when its goal was sent, in s.
    episodes: Array
    angles: Array  # (rows, columns): goals, then positions.
    body: Array  # (rows, columns): a walker's IMU and foot switches, if the file has them.


def read_csv(path: Path, config: LogConfig) -> list[Log]:
    """The log in a CSV file, or one for each episode if it has a column of those."""
    table = Table(path, lambda cells: _is_header(cells, config), EXPECTED)
    of_the_row = [place for place, title in enumerate(table.columns) if is_sending_time(title) or _is_episode(title)]
    widen(table, time_columns(table.columns, config) + of_the_row)
    columns = angle_columns(table.columns, path, config)
    robot, rows = columns.robot, _read_rows(table, columns, config)
    goal, position = np.zeros((2, len(rows.lines), len(robot.joints)))
    goal[:, list(columns.goals)], position[:, list(columns.positions)] = np.hsplit(rows.angles, 2)
    t, goal_t = rows.times.T
    whole = Log(log_name(path), str(path), robot, t, goal_t, goal, position, robot.settings, notes=columns.notes)
    whole = in_radians(whole, columns, config).noted(
        f"CSV logs record no servo settings, so those of the {robot.title}'s description are assumed."
    )
    if robot.kind == "bench" and config.bench_loads:
        whole = replace(whole, load=config.bench_loads.only())
    elif robot.source == "pendulum":
        whole = whole.noted("No `loads` was given, so the pendulum model's own weight is assumed.")
    whole = with_body(whole, table.columns, rows.body)
    if len(columns.goals) < len(robot.joints):
        whole = with_idle_gripper(whole, "the log has no columns for it")
    if is_frame_count(table.columns[time_columns(table.columns, config)[0]]):
        whole = replace(whole, nominal_rate=config.fps)
    if table.cut_line:
        whole = whole.noted(f"Line {table.cut_line} of {whole.name} is cut off, and was left out.")

    episodes = np.split(np.arange(len(t)), np.flatnonzero(np.abs(np.diff(rows.episodes)) > 0) + 1)
    return [
        _episode(whole, chosen, rows.lines[chosen], f"-{number:03}" if len(episodes) > 1 else "")
        for number, chosen in enumerate(episodes)
    ]


def _episode(whole: Log, rows: Array, lines: Array, suffix: str) -> Log:
    log = replace(whole.rows(rows, restart=False), name=whole.name + suffix)
    log = repaired(log, lambda row: f"line {lines[row]}")
    is_even = np.abs(log.t - np.linspace(0, log.t[-1], len(log.t))).max() < EVEN_WITHIN
    return replace(log, nominal_rate=round((len(log.t) - 1) / log.t[-1], 1)) if is_even else log


def _is_episode(title: str) -> bool:
    return words(title) in EPISODE_TITLES


def _is_header(cells: list[str], config: LogConfig) -> bool:
    titles = [cell for cell in cells if any(map(str.isalpha, cell)) or cell.isdecimal()]
    return len(titles) >= 3 and bool(time_columns(cells, config))


def _read_rows(table: Table, columns: AngleColumns, config: LogConfig) -> _Rows:
    titles = table.columns
    time, *others = time_columns(titles, config)
    if others:
        raise InputError(
            f"{table.path} has several time columns: {', '.join(titles[place] for place in (time, *others))}."
            f'\nSay which, as in `columns="time={"_".join(words(titles[time]))}"`.'
        )
    sent = next((place for place, title in enumerate(titles) if is_sending_time(title)), time)
    episode = [place for place, title in enumerate(titles) if _is_episode(title)][:1]
    places = [title.place for title in (*columns.goals.values(), *columns.positions.values())]
    body = [place for own in body_columns(titles, columns.robot).values() for place in own]
    parts: list[_Rows] = []
    for block in table.blocks():
        if not parts and "goal" not in config.column_names:
            _check_no_other_goal(table, block, columns)
        t = _seconds(table, block, time, config)
        goal_t = t if sent == time else _seconds(table, block, sent, config)
        times = np.column_stack([t, np.where(np.isnan(goal_t), t, goal_t)])
        episodes = table.numbers(block, episode).sum(axis=1)
        parts.append(
            _Rows(np.array(block.lines), times, episodes, table.numbers(block, places), body_values(table, block, body))
        )
    return _Rows(*map(np.concatenate, zip(*parts, strict=True)))


def _seconds(table: Table, block: Block, place: int, config: LogConfig) -> Array:
    """With no unit, numbers are seconds: in any other unit, the checks find the sample rate absurd."""
    if table.has_clock_times(block, place):
        return table.clock_seconds(block, place)
    title = table.columns[place]
    if is_frame_count(title):
        if not config.fps:
            raise InputError(f"{table.path} has no times, only {title!r}.\nGive the rows' rate as `fps`.")
        return table.numbers(block, [place])[:, 0] / config.fps
    stated = next((TIME_UNITS[word] for word in words(title) if word in TIME_UNITS), None)
    unit = agreed_unit(str(table.path), title, stated, config.stated_units.time)
    return table.numbers(block, [place])[:, 0] * SECONDS[unit or "s"]


def _check_no_other_goal(table: Table, block: Block, columns: AngleColumns) -> None:
    """A logger may keep a plan under `target`, and what it really sent under a name of its own."""
    goal = table.numbers(block, [title.place for title in columns.goals.values()])
    for name, titles in columns.others.items():
        if (ANGLE_WORDS | MEASURED_WORDS).intersection(name.split("_")):
            continue
        try:
            other = table.numbers(block, [titles[joint].place for joint in columns.goals])
        except InputError:
            continue
        rows = (np.abs(goal) < 1e9).all(axis=1) & (np.abs(other) < 1e9).all(axis=1)
        if not rows.any():
            continue
        spread = np.abs(goal[rows] - np.median(goal[rows], axis=0)).mean()
        if 0 < np.abs(other - goal)[rows].mean() < LOOKALIKE * spread:
            chosen = "_".join(next(iter(columns.goals.values())).signal)
            raise InputError(
                f"{table.path} has two signals that look like the goal, {chosen} and {name}.\nSay which was sent to "
                f'the servos: `columns="goal={chosen}"` or `columns="goal={name}"`.'
            )
