"""CSV in which users' text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from robot_bridge.files import write_atomically
from robot_bridge.types import Array, StrPath

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(path: StrPath, columns: Sequence[str], rows: Iterable[Sequence[object]] | Array) -> Path:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers are left alone."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, columns))
    if isinstance(rows, np.ndarray):
        np.savetxt(text, rows, "%.10g", ",", "\r\n")
    else:
        writer.writerows(map(_inert, row) for row in rows)
    return write_atomically(path, text.getvalue().encode(errors="replace"))


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell
