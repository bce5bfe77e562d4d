"""A table that the terminal and a page can both show."""

from collections.abc import Sequence
from typing import NamedTuple


class ResultTable(NamedTuple):
    """Rows of cells under their columns' titles. The `caption` says how to read them."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""
