"""JSON lines that differ only in their values, read in bulk without holding the interpreter lock.

Most logs come from one line of code, so most lines fit one template. A line is taken here only if
its fixed text is the template's, byte for byte, and each gap holds one valid JSON value with no
escape in it. Such a line is valid JSON with the template's keys, so the result is the general
parser's. Every other line is left to that parser.
"""

import numpy as np

from streameval.batch import Floats, Ints, Mask
from streameval.formats import tokens
from streameval.formats.arrays import Array
from streameval.formats.scan import ANY, QUOTE, Block, is_digit
from streameval.formats.table import Table, example_of
from streameval.formats.template import Place, Template, typical

_MAX_LINE_BYTES = 2**16
_PROBES = 256
_STEADY_SHARE = 0.97
_MAX_STEADY_BYTES = 64


def read(data: bytes, lines: Floats) -> tuple[Table | None, bytes, Floats]:
    """The lines that fit the template of a typical one, and the other lines with their numbers."""
    if (found := typical(data)) is None:
        return None, data, lines
    walk = _Walk(Block(data), *found)
    rows = walk.fitting_rows()
    if 10 * len(rows) < len(lines):
        return None, data, lines
    if len(rows) == len(lines):
        return walk.table(rows, lines), b"", lines[:0]
    rest = np.delete(np.arange(len(lines)), rows)
    return walk.table(rows, lines[rows]), walk.block.lines(rest), lines[rest]


class _Walk:
    """Every line of a block, followed through a template from left to right.

    Seeking where a value ends is the main cost. So a value that has one width on nearly every line
    is taken for part of the fixed text, and the few lines that differ are given up.
    """

    def __init__(self, block: Block, template: Template, example: list[bytes]) -> None:
        self.block, self._template = block, template
        fixed = b"".join(template.pieces)
        self._fits: Mask = block.controls == sum(byte < ord(" ") for byte in fixed)
        self._fits &= np.diff(block.bounds) <= _MAX_LINE_BYTES
        if b"\\" in block.data:
            self._fits &= block.per_line(ord("\\")) == 0
        self._quotes = np.full(len(self._fits), fixed.count(b'"'), np.int32)
        # What must come next on each line, and from where. Each piece begins somewhere in that.
        self._starts, self._pattern = block.bounds[:-1], template.pieces[0]
        self._pieces = [(self._starts, 0)]
        for value, piece in zip(example, template.pieces[1:], strict=True):
            if self._is_steady(value, piece):
                self._pass_steady(value)
            else:
                self._pass_any()
            self._pieces.append((self._starts, len(self._pattern)))
            self._pattern += piece
        self._fits &= block.follows(self._starts, self._pattern)
        self._fits &= self._starts + len(self._pattern) == block.bounds[1:]

    def _is_steady(self, value: bytes, next_piece: bytes) -> bool:
        quoted = value[0] == QUOTE
        if len(value) > (_MAX_STEADY_BYTES if quoted else 1):
            return False
        probes = self._starts[:: len(self._starts) // _PROBES + 1] + len(self._pattern)
        first = self.block.at(probes)
        alike = (first == QUOTE) if quoted else is_digit(first)
        alike &= self.block.at(probes + len(value)) == next_piece[0]
        return bool(np.count_nonzero(alike) >= _STEADY_SHARE * len(probes))

    def _pass_steady(self, value: bytes) -> None:
        if value[0] == QUOTE:
            self._quotes += 2
            self._pattern += b'"%s"' % (ANY * (len(value) - 2))
        else:
            self._fits &= is_digit(self.block.at(self._starts + len(self._pattern)))
            self._pattern += ANY

    def _pass_any(self) -> None:
        self._fits &= self.block.follows(self._starts, self._pattern)
        starts = self._starts + len(self._pattern)
        first = self.block.at(starts)
        self._quotes += (first == QUOTE) * np.uint8(2)
        self._starts, self._pattern = self.block.value_ends(starts, first), b""

    def fitting_rows(self) -> Ints:
        # No fitting line has fewer quotes than expected, so if the total is right, none has more.
        others = np.flatnonzero(~self._fits)
        elsewhere = len(others) and self.block.lines(others).count(b'"')
        if self.block.quotes() - elsewhere != self._quotes.sum() - self._quotes[others].sum():
            self._fits &= self.block.per_line(QUOTE) == self._quotes
        return np.flatnonzero(self._fits)

    def table(self, rows: Ints, lines: Floats) -> Table:
        kept = slice(None) if len(rows) == len(self._fits) else rows
        data, bounds, pieces = self.block.data, self.block.bounds, self._pieces
        values = self._template.values

        def positions(place: Place) -> Ints:
            starts, offset = pieces[place.piece]
            return starts[kept] + (offset + place.offset)

        def load(path: str) -> Array | None:
            return tokens.text_at(data, *map(positions, values[path])) if path in values else None

        texts = (data[slice(*bounds[row : row + 2])] for row in rows[[0, len(rows) // 2, -1]])
        return Table(lines, self._template.keys, load, example_of(map(tokens.parse, texts)))
