"""CSV as loggers and spreadsheets save it: titles above the header, empty rows, comments and a cut last line."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, NamedTuple
from unicodedata import normalize

import numpy as np
from pydantic import FailFast, TypeAdapter

from robot_bridge.errors import InputError
from robot_bridge.logs.checks import MAX_ROWS, NotALog
from robot_bridge.logs.unpack import unpack
from robot_bridge.types import Array

MAX_TABLE_BYTES = 256 * 2**20
MAX_LINE_LENGTH = 2**14
MAX_TITLE_LINES = 100
_BLOCK_CELLS = 50_000
_LINES_AT_ONCE = 256
_RECENT_LINES = 30
_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "-"}
_NUMBER = re.compile(r"(?<![\w^])\d")
_TIME_OF_DAY = re.compile(r"\d:\d\d:\d\d")
_SWAP_MARKS = str.maketrans(",.", ".,")
_PLAIN_NUMBERS = TypeAdapter(Annotated[list[float], FailFast()])  # Three times as quick as `float`.


Row = tuple[int, list[str]]
"""A line's number, and its cells."""


class Block(NamedTuple):
    """Consecutive rows of a table, with their line numbers."""

    lines: Sequence[int]
    rows: Sequence[list[str]]


def words(title: str) -> list[str]:
    """A column's title in lower-case pieces: `goalPosition2 (deg)` gives goal, position, 2, deg."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", normalize("NFKC", title))
    return re.findall(r"[^\W\d_]+|\d+|[°%]", spaced.casefold())


class Table:
    """The rows under the first line that `is_header` accepts. They can be read once.

    Args:
        path: A UTF-8 file, perhaps gzipped. Its header shows whether commas, semicolons or tabs separate the cells.
        is_header: Whether a line's cells are the columns' titles.
        expected: Those titles in words, for the error that there are none.
        may_be_cut: Leave out a last line that is cut off, and give its number as `cut_line`.

    Attributes:
        columns: The titles.
        rows: Those that have not been read yet. Whoever rearranges them also sets `columns`.
    """

    def __init__(
        self, path: Path, is_header: Callable[[list[str]], bool], expected: str, *, may_be_cut: bool = True
    ) -> None:
        self.path = path
        self.cut_line: int | None = None
        self._first_time: datetime | None = None
        content = unpack(path, MAX_TABLE_BYTES)
        self._text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors="replace")
        self._find_header(is_header, expected)
        self._headers = [self.columns, ["\ufeff" + self.columns[0], *self.columns[1:]]]  # As joined files repeat them.
        self._take_units_row(is_header)
        self.rows = self._rows(len(self.columns))
        self._last_line = self._cut_last_line(content) if may_be_cut else None
        # Spreadsheets separate with semicolons exactly where the comma is the decimal mark.
        self._has_decimal_commas = self._separator == ";" and bool(re.search(rb";-?\d+,\d|\d,\d+;", content))

    def blocks(self) -> Iterator[Block]:
        """The rows, some thousands at a time."""
        count = 0
        while numbered := list(islice(self.rows, _BLOCK_CELLS // len(self.columns) + 1)):
            count += len(numbered)
            if count > MAX_ROWS:
                raise InputError(f"{self.path} has over the limit of {MAX_ROWS:,} rows.\nSplit it into shorter logs.")
            yield Block(*zip(*numbered, strict=True))
        if not count:
            raise InputError(f"{self.path} has a header but no rows.\nRecord or copy it again.")

    def read(self, columns: Sequence[int]) -> tuple[Array, Array]:
        """Every row's line number, and its numbers in `columns`."""
        parts = [(np.array(block.lines), self.numbers(block, columns)) for block in self.blocks()]
        return np.concatenate([lines for lines, _ in parts]), np.concatenate([numbers for _, numbers in parts])

    def numbers(self, block: Block, columns: Sequence[int]) -> Array:
        """Shape (rows, columns). An empty cell gives NaN."""
        cells = [row[column] for row in block.rows for column in columns]
        if self._has_decimal_commas:
            cells = [cell.translate(_SWAP_MARKS) for cell in cells]
        try:
            values = _PLAIN_NUMBERS.validate_python(cells)
        except ValueError:
            values = []
            try:
                values.extend(map(_typed_number, cells))
            except ValueError:
                row, column = divmod(len(values), len(columns))
                example = "1234,5" if self._has_decimal_commas else "1234.5"
                raise self._bad_cell(
                    block,
                    row,
                    columns[column],
                    f"is not a number.\nWrite plain numbers such as {example}, with no thousands separators or units.",
                ) from None
        return np.fromiter(values, float, len(values)).reshape(len(block.rows), len(columns))

    def has_clock_times(self, block: Block, column: int) -> bool:
        """Whether `column` holds times of day rather than numbers."""
        return self._first_time is not None or any(":" in row[column] for row in block.rows[:_RECENT_LINES])

    def clock_seconds(self, block: Block, column: int) -> Array:
        """ISO 8601 times, with or without a date, as seconds since the table's first. An empty cell gives NaN."""
        seconds = np.full(len(block.rows), np.nan)
        for index, row in enumerate(block.rows):
            if cell := row[column].strip():
                try:
                    moment = _moment(cell)
                    self._first_time = self._first_time or moment
                    seconds[index] = (moment - self._first_time).total_seconds()
                except (ValueError, TypeError):  # The second is from a time with a zone less one without.
                    fault = (
                        "is not an ISO time like the rest.\nWrite seconds, or times such as 2026-01-05T09:00:00.120."
                    )
                    raise self._bad_cell(block, index, column, fault) from None
        return seconds

    def _bad_cell(self, block: Block, row: int, column: int, fault: str) -> InputError:
        cell, title = block.rows[row][column][:40], self.columns[column]
        return InputError(f"{self.path}, line {block.lines[row]}: {cell!r} under {title!r} {fault}")

    def _cells(self, line: str) -> list[str]:
        return next(csv.reader([line], delimiter=self._separator, skipinitialspace=True), [])

    def _find_header(self, is_header: Callable[[list[str]], bool], expected: str) -> None:
        first = ""
        for number, line in enumerate(islice(self._lines(), MAX_TITLE_LINES), 1):
            first = first or line.strip()
            self._separator = max("\t;,", key=line.count)
            self.columns = [cell.strip() for cell in self._cells(line.lstrip("#"))]
            if is_header(self.columns):
                while not self.columns[-1]:
                    self.columns.pop()
                self._header_line = number
                return
        raise NotALog(
            f"{self.path} has no header with {expected}. It begins {first[:200]!r}."
            "\nCheck that it is the right file, saved as UTF-8 with commas, semicolons or tabs between the cells."
        )

    def _take_units_row(self, is_header: Callable[[list[str]], bool]) -> None:
        """Loggers often put units on a line of their own, under the titles."""
        start, line = self._text.tell(), next(self._lines(), "")
        units = [*self._cells(line), *[""] * len(self.columns)]
        titles = [
            title if "".join(words(title)).endswith("".join(words(unit))) else f"{title} {unit.strip()}"
            for title, unit in zip(self.columns, units, strict=False)
        ]
        if is_header(titles) and not _NUMBER.search(line):
            self.columns, self._header_line = titles, self._header_line + 1
            self._headers.append(units[: len(titles)])
        else:
            self._text.seek(start)

    def _cut_last_line(self, content: bytes) -> int | None:
        """The last line's number, if it lacks cells, or stops inside its last one."""
        whole = content.rstrip(b"\r\n")
        *recent, last = whole[-_RECENT_LINES * MAX_LINE_LENGTH :].splitlines()[-_RECENT_LINES:]
        is_cut = len(self._cells(last[:MAX_LINE_LENGTH].decode(errors="replace"))) < len(self.columns)
        if whole == content and len(recent) > 1:
            *usual, length = (len(line.rpartition(self._separator.encode())[2]) for line in (*recent, last))
            is_quoted = last.endswith(b'"')
            is_cut |= last.count(b'"') % 2 == 1 or (length < min(usual) and not is_quoted)
        return max(whole.count(b"\n"), whole.count(b"\r")) + 1 if is_cut else None

    def _lines(self, at_once: int = 1) -> Iterator[str]:
        return chain.from_iterable(self._batches_of_lines(at_once))

    def _batches_of_lines(self, size: int) -> Iterator[list[str]]:
        lines = iter(partial(self._text.readline, MAX_LINE_LENGTH), "")
        while batch := list(islice(lines, size)):
            if MAX_LINE_LENGTH in map(len, batch):
                raise InputError(
                    f"{self.path} has a line of over {MAX_LINE_LENGTH:,} characters.\nCheck that it is a CSV file."
                )
            yield batch

    def _rows(self, width: int) -> Iterator[Row]:
        lines, headers = self._lines(_LINES_AT_ONCE), self._headers
        allowed = islice(lines, 3 * MAX_ROWS)
        reader, line = csv.reader(allowed, delimiter=self._separator, skipinitialspace=True), self._header_line
        try:
            for row in reader:
                line, began = self._header_line + reader.line_num, line + 1
                if len(row) == width and row[0][:1].isalnum() and row not in headers and began != self._last_line:
                    yield line, row  # Nearly every row is this plain.
                    continue
                if not any(map(str.strip, row)) or row[:width] in headers:
                    continue
                if row[0].startswith("#") and _is_comment(row, width):
                    continue
                if began == self._last_line:
                    self.cut_line = began
                elif len(row) < width or any(map(str.strip, row[width:])):
                    raise InputError(
                        f"{self.path}, line {began}: {len(row)} cells under a header of {width}.\nFix that line."
                    )
                else:
                    yield line, row
        except csv.Error as error:
            raise InputError(f"{self.path}, line {line + 1}: {error}.\nLook for an unclosed quote.") from None
        if next(lines, None):
            raise InputError(f"{self.path} has over the limit of {3 * MAX_ROWS:,} lines.\nSplit it into shorter logs.")


def _is_comment(row: list[str], width: int) -> bool:
    """A spreadsheet's errors, such as `#REF!`, start with the same sign, but stand in a row of data."""
    return row[0].startswith("# ") or len(row) < width or not any(map(str.strip, row[1:]))


def _typed_number(cell: str) -> float:
    plain = normalize("NFKC", cell).strip().replace("−", "-")
    return np.nan if plain.casefold() in _MISSING else float(plain)


def _moment(cell: str) -> datetime:
    if not (time_of_day := _TIME_OF_DAY.search(cell)):
        raise ValueError("a time with no seconds would be read as hours and minutes")
    has_date = time_of_day.start() > 1
    return datetime.fromisoformat(cell if has_date else f"1970-01-01T{'0' * (1 - time_of_day.start())}{cell}")
