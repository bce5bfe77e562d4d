"""Tables with a row for each servo, or a list of joints in a cell, read as ones with a column for each joint."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from robot_bridge.errors import InputError
from robot_bridge.logs.table import Row, Table, words

SERVO_WORDS = {"id", "servo", "motor", "joint", "axis", "actuator", "channel", "name"}
NUMBER_WORDS = {"index", "idx", "number", "num", "no"}
MOST_SERVOS = 64
SAMPLED_ROWS = 4 * MOST_SERVOS
_LIST = re.compile(r"\s*\[(.*)\]\s*", re.DOTALL)


def widen(table: Table, shared: Sequence[int]) -> None:
    """Give `table` one column for each joint and signal. The columns at `shared`, such as the time, are no joint's."""
    sample = list(islice(table.rows, SAMPLED_ROWS))
    table.rows = chain(sample, table.rows)
    if not sample:
        return
    if lengths := {place: len(_items(cell)) for place, cell in enumerate(sample[0][1]) if _LIST.fullmatch(cell)}:
        table.rows = _spread(table, table.rows, table.columns, lengths)
        table.columns = [
            f"{title}_{item}" if place in lengths else title
            for place, title in enumerate(table.columns)
            for item in range(lengths.get(place, 1))
        ]
        return
    for place in (place for place, title in enumerate(table.columns) if _names_a_servo(title)):
        servos = list(dict.fromkeys(filter(None, (_servo(cells[place]) for _, cells in sample))))
        if 1 < len(servos) <= min(MOST_SERVOS, len(sample) / 2):
            signals = [
                column
                for column, title in enumerate(table.columns)
                if title and column not in shared and not _names_a_servo(title)
            ]
            table.rows = _pivoted(table, table.rows, place, servos, shared, signals)
            table.columns = [
                *(table.columns[column] for column in shared),
                *(f"{table.columns[column]} {servo}" for servo in servos for column in signals),
            ]
            return


def _names_a_servo(title: str) -> bool:
    said = set(words(title)) - NUMBER_WORDS
    return bool(said) and said <= SERVO_WORDS


def _servo(cell: str) -> str:
    """A spreadsheet may show the ID 3 as 3.0."""
    return re.sub(r"[.,]0+$", "", cell.strip())


def _items(cell: str) -> list[str]:
    """The values of a list as Python, JSON or NumPy prints it."""
    return cell.strip().strip("[]").replace(",", " ").split()


def _spread(table: Table, rows: Iterator[Row], titles: list[str], lengths: dict[int, int]) -> Iterator[Row]:
    for line, cells in rows:
        for place, length in sorted(lengths.items(), reverse=True):
            items = _items(cells[place]) or [""] * length
            if len(items) != length:
                raise InputError(
                    f"{table.path}, line {line}: {cells[place][:40]!r} under {titles[place]!r} is not a list of "
                    f"{length} numbers like the rest.\nFix that line."
                )
            cells[place : place + 1] = items
        yield line, cells


def _pivoted(
    table: Table, rows: Iterator[Row], place: int, servos: list[str], shared: Sequence[int], signals: list[int]
) -> Iterator[Row]:
    """One row for each round of the servos, at the time of its first. A servo that a round lacks is blank."""
    turns = {servo: turn for turn, servo in enumerate(servos)}
    joined: Row | None = None
    last_turn = 0
    for line, cells in rows:
        if (turn := turns.get(_servo(cells[place]))) is None:
            raise InputError(
                f"{table.path}, line {line}: servo {cells[place][:40]!r} is not among those that the log starts with, "
                f"{', '.join(servos)[:100]}.\nFix that line, or start the log where every servo has rows."
            )
        if joined is None or turn <= last_turn:
            yield from [joined] if joined else []
            joined = line, [cells[column] for column in shared] + [""] * (len(servos) * len(signals))
        first, last_turn = len(shared) + turn * len(signals), turn
        joined[1][first : first + len(signals)] = [cells[column] for column in signals]
    yield from [joined] if joined else []
