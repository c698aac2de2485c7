"""JSON lines that differ only in their values, read in bulk without holding the interpreter lock.

Most logs come from one line of code, so most lines fit one template. A line is taken here only if
its fixed text is the template's, byte for byte, and each gap holds one valid JSON value with no
escape in it. Such a line is valid JSON with the template's keys, so the result is the general
parser's. Every other line is left to that parser.
"""

import numpy as np

from streameval.batch import Floats, Ints, Mask
from streameval.formats import arrays, tokens
from streameval.formats.arrays import Array, Bytes
from streameval.formats.scan import ANY, QUOTE, Block, is_digit, misfits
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
        # What must come next on each line, and from where.
        self._starts, self._pattern = block.bounds[:-1], template.pieces[0]
        self._pieces = [(self._starts, 0)]  # where each begins: so far past these starts
        # The text of steady values, by the piece before them: where it is, and then what it is.
        self._unfetched: dict[int, slice] = {}
        self._steady: dict[int, Bytes] = {}
        for value, piece in zip(example, template.pieces[1:], strict=True):
            if self._is_steady(value, piece):
                self._pass_steady(value)
            else:
                self._pass_any()
            self._pieces.append((self._starts, len(self._pattern)))
            self._pattern += piece
        self._fits &= self._compare() == block.bounds[1:]

    def _is_steady(self, value: bytes, next_piece: bytes) -> bool:
        quoted = value[0] == QUOTE
        if not (2 < len(value) <= _MAX_STEADY_BYTES if quoted else len(value) == 1):
            return False
        probes = self._starts[:: len(self._starts) // _PROBES + 1] + len(self._pattern)
        first = self.block.at(probes)
        alike = (first == QUOTE) if quoted else is_digit(first)
        alike &= self.block.at(probes + len(value)) == next_piece[0]
        return bool(np.count_nonzero(alike) >= _STEADY_SHARE * len(probes))

    def _pass_steady(self, value: bytes) -> None:
        quote = b'"' if value[0] == QUOTE else b""
        start, width = len(self._pattern) + len(quote), len(value) - 2 * len(quote)
        self._unfetched[len(self._pieces) - 1] = slice(start, start + width)
        self._pattern += quote + ANY * width + quote
        if quote:
            self._quotes += 2

    def _pass_any(self) -> None:
        starts = self._compare()
        widths, quoted = self.block.value_widths(starts)
        self._fits &= widths > 0
        self._quotes += quoted * np.uint8(2)
        self._starts, self._pattern = starts + widths, b""

    def _compare(self) -> Ints:
        """Hold each line to the pattern, and give where that ends."""
        stretches = self.block.stretches(self._starts, len(self._pattern))
        self._fits[misfits(stretches, self._pattern)] = False
        for gap, span in self._unfetched.items():
            self._steady[gap] = stretches[:, span]
            if self._pattern[span.start - 1] != QUOTE:
                self._steady[gap] = digits = self._steady[gap].copy()
                self._fits &= is_digit(digits[:, 0])
        self._unfetched = {}
        return self._starts + len(self._pattern)

    def fitting_rows(self) -> Ints:
        # No fitting line has fewer quotes than expected, so if the total is right, none has more.
        others = np.flatnonzero(~self._fits)
        elsewhere = len(others) and self.block.lines(others).count(b'"')
        if self.block.count(QUOTE) - elsewhere != self._quotes.sum() - self._quotes[others].sum():
            self._fits &= self.block.per_line(QUOTE) == self._quotes
        return np.flatnonzero(self._fits)

    def table(self, rows: Ints, lines: Floats) -> Table:
        kept = slice(None) if len(rows) == len(self._fits) else rows
        data, bounds = self.block.data, self.block.bounds

        def positions(place: Place) -> Ints:
            starts, offset = self._pieces[place.piece]
            return starts[kept] + (offset + place.offset)

        def load(path: str) -> Array | None:
            if path not in self._template.values:
                return None
            start, end = self._template.values[path]
            if end.offset or start.piece not in self._steady:
                return tokens.text_at(data, positions(start), positions(end))
            text = self._steady[start.piece]
            return arrays.of_one_width(text.view(f"V{text.shape[1]}")[kept, 0])

        texts = (data[slice(*bounds[row : row + 2])] for row in rows[[0, len(rows) // 2, -1]])
        return Table(lines, self._template.keys, load, example_of(map(tokens.parse, texts)))
