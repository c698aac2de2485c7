"""Numbers, names and tables for a terminal.

Users' text only ever travels as `rich.text.Text` with control characters spelt out, so it cannot
act as markup or escape codes. Names fold to fit; numbers are never cut.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from streameval.status import Interval
from streameval.values.classes import printable

_UNDEFINED = "-"
_GAP = 2
_NARROWEST_NAME = 16

Renderable = Text | Table
TableCell = str | Text


class Terminal(Console):
    def on_broken_pipe(self) -> None:
        """rich would exit with 1, which is the code of a failed gate."""
        raise BrokenPipeError


def show(block: Renderable, console: Console) -> None:
    if isinstance(block, Text):
        # A piped sentence stays on one line, so that grep finds it and a path is in one piece.
        console.print(block, soft_wrap=not console.is_terminal)
        return
    # Better to overflow a narrow terminal than to lose a column.
    least = sum((column.min_width or 0) + _GAP for column in block.columns) - _GAP
    if least > console.width:
        block.width = least
    console.print(block, crop=False)


def table(header: Sequence[str], rows: Sequence[Sequence[TableCell]], names: int = 1) -> Table:
    """The first ``names`` columns hold text, and the rest numbers."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for position, (title, width) in enumerate(zip(header, _widths(header, rows), strict=True)):
        if position < names:
            grid.add_column(text(title), overflow="fold", min_width=min(width, _NARROWEST_NAME))
        else:
            grid.add_column(text(title), justify="right", no_wrap=True, min_width=width)
    for row in rows:
        grid.add_row(*map(text, row))
    return grid


def unfolded_width(header: Sequence[str], rows: Sequence[Sequence[TableCell]]) -> int:
    return sum(_widths(header, rows)) + _GAP * (len(header) - 1)


def _widths(header: Sequence[str], rows: Sequence[Sequence[TableCell]]) -> list[int]:
    columns = zip(header, *rows, strict=True)
    return [max(cell_len(text(cell).plain) for cell in column) for column in columns]


def text(value: TableCell, style: str = "") -> Text:
    return value if isinstance(value, Text) else Text(printable(value), style)


def heading(title: str) -> Iterator[Renderable]:
    yield Text()
    yield text(title, "bold")


def notes(sentences: Iterable[str]) -> Iterator[Renderable]:
    for note in dict.fromkeys(sentences):
        yield Text.assemble(("Note: ", "yellow"), text(note))


def figure(value: float | None) -> str:
    if value is None or math.isnan(value):
        return _UNDEFINED
    return f"{value:.1e}" if 0 < abs(value) < 5e-5 else f"{value:.4f}"


def bounds(interval: Interval | None, digits: int = 4) -> str:
    return "" if interval is None else f"{interval[0]:.{digits}f} to {interval[1]:.{digits}f}"


def amount(value: float) -> str:
    """Weighted counts need not be whole."""
    return f"{value:,.0f}" if float(value).is_integer() else f"{value:,.2f}"


def counted(count: float, noun: str) -> str:
    return f"{amount(count)} {noun}{'' if count == 1 else 's'}"
