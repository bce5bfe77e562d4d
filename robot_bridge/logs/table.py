"""Delimited text as people and spreadsheets save it: any common separator, titles, empty rows, decimal commas."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from robot_bridge.errors import InputError
from robot_bridge.logs.checks import MAX_ROWS, NotALog
from robot_bridge.logs.unpack import unpack
from robot_bridge.types import Array

MAX_TABLE_BYTES = 256 * 2**20
MAX_LINE_LENGTH = 2**14
MAX_TITLE_LINES = 100
SEPARATORS = ",;\t| "
_BLOCK_CELLS = 50_000
_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "-"}
_NUMBER = re.compile(r"(?<![\w^])\d")
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")


class Block(NamedTuple):
    """Consecutive rows of a table, with their line numbers."""

    lines: list[int]
    rows: list[list[str]]


def words(title: str) -> list[str]:
    """A column's title in lower-case pieces: `goalPosition (deg)` gives goal, position, deg."""
    return re.findall(r"[^\W_]+|[°%]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).casefold())


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


class Table:
    """The rows under the first line that `is_header` accepts. They can be read once."""

    def __init__(self, path: Path, is_header: Callable[[list[str]], bool], expected: str) -> None:
        self.path = path
        self._text = io.TextIOWrapper(io.BytesIO(unpack(path, MAX_TABLE_BYTES)), "utf-8-sig", errors="replace")
        for number, line in enumerate(islice(self._lines(), MAX_TITLE_LINES), 1):
            for separator in SEPARATORS:
                titles = [cell.strip() for cell in next(_reader([line.lstrip("#")], separator), [])]
                if is_header(titles):
                    while not titles[-1]:
                        titles.pop()
                    self.columns, self._separator, self._header_line = titles, separator, number
                    self._take_units_row(is_header)
                    return
        raise NotALog(f"{path} has no header with {expected}.\nCheck that it is the right file, saved as UTF-8 CSV.")

    def blocks(self) -> Iterator[Block]:
        rows, count = self._rows(), 0
        while numbered := list(islice(rows, _BLOCK_CELLS // len(self.columns) + 1)):
            count += len(numbered)
            if count > MAX_ROWS:
                raise InputError(f"{self.path} has over the limit of {MAX_ROWS:,} rows.\nSplit it into shorter logs.")
            yield Block([line for line, _ in numbered], [row for _, row in numbered])
        if not count:
            raise InputError(f"{self.path} has a header but no rows.\nRecord or copy it again.")

    def read(self, columns: Sequence[int]) -> tuple[Array, Array]:
        """Every row's line number, and its numbers in `columns`. An empty cell gives NaN."""
        parts = [(np.array(block.lines), self.numbers(block, columns)) for block in self.blocks()]
        return np.concatenate([lines for lines, _ in parts]), np.concatenate([numbers for _, numbers in parts])

    def numbers(self, block: Block, columns: Sequence[int]) -> Array:
        """Shape (rows, columns)."""
        cells = [row[column] for row in block.rows for column in columns]
        try:
            values = list(map(float, cells))
        except ValueError:
            values = self._typed_numbers(
                block, columns, [normalize("NFKC", c).strip().replace("−", "-") for c in cells]
            )
        return np.array(values).reshape(-1, len(columns))

    def _take_units_row(self, is_header: Callable[[list[str]], bool]) -> None:
        """Loggers often put units on a line of their own, under the titles."""
        start, line = self._text.tell(), next(self._lines(), "")
        units = [*next(_reader([line], self._separator), []), *[""] * len(self.columns)]
        titles = [
            title if "".join(words(title)).endswith("".join(words(unit))) else f"{title} {unit.strip()}"
            for title, unit in zip(self.columns, units, strict=False)
        ]
        if is_header(titles) and not _NUMBER.search(line):
            self.columns, self._header_line = titles, self._header_line + 1
        else:
            self._text.seek(start)

    def _typed_numbers(self, block: Block, columns: Sequence[int], cells: list[str]) -> list[float]:
        """A comma is a decimal mark if some cell proves it to be one and no cell has a point."""
        proven = any("," in cell and not _COULD_BE_THOUSANDS.fullmatch(cell) for cell in cells)
        decimal_comma = proven and not any("." in cell for cell in cells)
        values: list[float] = []
        try:
            for cell in cells:
                missing = cell.casefold() in _MISSING
                values.append(np.nan if missing else float(cell.replace(",", ".") if decimal_comma else cell))
        except ValueError:
            row, column = divmod(len(values), len(columns))
            fault = "could be read in two ways" if "," in cell else "is not a number"
            raise InputError(
                f"{self.path}, line {block.lines[row]}: {cell[:40]!r} under {self.columns[columns[column]]!r} {fault}."
                "\nWrite plain numbers such as 1234.5, with no thousands separators or units."
            ) from None
        return values

    def _lines(self) -> Iterator[str]:
        while line := self._text.readline(MAX_LINE_LENGTH):
            if len(line) == MAX_LINE_LENGTH:
                raise InputError(
                    f"{self.path} has a line of over {MAX_LINE_LENGTH:,} characters.\nCheck that it is a CSV file."
                )
            yield line

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        reader, width = _reader(islice(self._lines(), 3 * MAX_ROWS), self._separator), len(self.columns)
        try:
            for row in reader:
                line = self._header_line + reader.line_num
                if not any(map(str.strip, row)) or row[0].startswith("#") or row[:width] == self.columns:
                    continue
                if len(row) < width or any(map(str.strip, row[width:])):
                    raise InputError(
                        f"{self.path}, line {line}: {len(row)} cells under a header of {width}."
                        "\nThe file may be cut off: fix or delete that line."
                    )
                yield line, row
        except csv.Error as error:
            line = self._header_line + reader.line_num
            raise InputError(f"{self.path}, line {line}: {error}.\nLook for an unclosed quote above it.") from None
        if self._text.read(1):
            raise InputError(f"{self.path} has over the limit of {3 * MAX_ROWS:,} lines.\nSplit it into shorter logs.")
