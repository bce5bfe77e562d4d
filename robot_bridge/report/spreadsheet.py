"""CSV in which users' text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence

import numpy as np

from robot_bridge.types import Array

_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_text(columns: Sequence[str], rows: Iterable[Sequence[object]] | Array) -> str:
    """A table as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, columns))
    if isinstance(rows, np.ndarray):
        np.savetxt(text, rows, "%.10g", ",", "\r\n")
    else:
        writer.writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell
