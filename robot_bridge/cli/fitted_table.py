"""A table that fits its console. Rich alone would narrow the widest column, and so break names in two."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Column, Table

COLUMN_GAP = 2


@dataclass(frozen=True)
class FittedTable:
    """Where it is too wide, the columns' titles wrap first, then the cells, and only then is a word broken."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str | None = None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        widths = self._widths(options.max_width - COLUMN_GAP * (len(self.columns) - 1))
        columns = [
            Column(title, max_width=width, overflow="fold") for title, width in zip(self.columns, widths, strict=True)
        ]
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for row in self.rows:
            table.add_row(*row)
        if self.title:
            yield self.title
        yield from (table, "")

    def _widths(self, room: int) -> list[int]:
        texts = list(zip(self.columns, *self.rows, strict=True))
        widths = [_longest(column, "\n") for column in texts]
        whole_words = [_longest(column, None) for column in texts]
        whole_cells = [max(word, _longest(column[1:], "\n")) for word, column in zip(whole_words, texts, strict=True)]
        for least in whole_cells, whole_words:
            while sum(widths) > room:
                spare = [width - needed for width, needed in zip(widths, least, strict=True)]
                if max(spare) <= 0:
                    break
                widths[spare.index(max(spare))] -= 1
        return widths


def _longest(texts: Iterable[str], separator: str | None) -> int:
    return max((cell_len(part) for text in texts for part in text.split(separator)), default=0)
