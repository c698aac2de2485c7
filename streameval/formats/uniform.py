"""JSON lines that differ only in their values, read in bulk without holding the interpreter lock.

Most logs come from one line of code, so most lines fit one template. A line is taken here only if
its fixed text is the template's, byte for byte, and each gap holds one valid JSON value with no
escape in it. Such a line is valid JSON with the template's keys, so the result is the general
parser's. Every other line is left to that parser.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.batch import Floats, Ints, Mask
from streameval.formats import arrays, cells, tokens
from streameval.formats.arrays import Array
from streameval.formats.table import Table, example_of
from streameval.formats.template import MAX_LINE_BYTES, WORD, Place, Template, typical

_JSON_NUMBER = r"^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$"
_KEYWORDS = (b"true", b"false", b"null", b"NaN")
_QUOTE, _COMMA, _NEWLINE, _SPACE, _ZERO = b'",\n 0'
_SCAN_BYTES = 2**20


def read(data: bytes, lines: Floats) -> tuple[Table | None, bytes, Floats]:
    """The lines that fit the template of a typical one, and the other lines with their numbers."""
    template = typical(data)
    if template is None:
        return None, data, lines
    block = _Block(data, template)
    fits = block.check()
    if 10 * np.count_nonzero(fits) < len(lines):
        return None, data, lines
    rows = block.rows[fits]
    table = block.table(fits, lines[rows])
    rest = np.delete(np.arange(len(lines)), rows) if len(rows) < len(lines) else rows[:0]
    return table, block.lines(rest), lines[rest]


def _is_digit(content: NDArray[np.uint8]) -> Mask:
    return content - _ZERO < 10


@dataclass
class _Block:
    data: bytes
    template: Template
    numbers: dict[Place, Floats] = field(default_factory=dict)  # of gaps that hold nothing else

    def __post_init__(self) -> None:
        size = len(self.data)
        # A line that does not fit may send us looking past the end.
        self.data = b"".join([self.data, bytes(MAX_LINE_BYTES + WORD)])  # join lets threads run
        self.content = np.frombuffer(self.data, np.uint8)
        self.words = np.ndarray(len(self.data) - WORD, np.uint64, self.data, strides=(1,))
        pieces, self.quotes = [np.array([-1])], 0
        for start in range(0, size, _SCAN_BYTES):
            piece = self.content[start : min(start + _SCAN_BYTES, size)]
            marks = piece < _SPACE
            marks |= piece == _COMMA
            pieces.append(np.flatnonzero(marks) + start)
            self.quotes += int(np.count_nonzero(piece == _QUOTE))
        separators = np.concatenate(pieces)
        ending = self.content.take(separators) == _NEWLINE
        ending[0] = True
        ends = np.flatnonzero(ending)
        self.bounds = separators[ends] + 1
        plausible = np.diff(ends) == self.template.separators
        plausible &= np.diff(self.bounds) <= 16 * MAX_LINE_BYTES
        if b"\\" in self.data:
            plausible &= self._per_line(ord("\\")) == 0
        # The lines with the right number of separators, and each one's separators as a column.
        self.rows = np.flatnonzero(plausible)
        self.grid = separators.take(
            ends[self.rows] + np.arange(self.template.separators + 1)[:, None]
        )

    def _per_line(self, byte: int) -> Ints:
        return np.asarray(np.diff(np.flatnonzero(self.content == byte).searchsorted(self.bounds)))

    def _at(self, places: list[Place]) -> Ints:
        separators, offsets = np.array(places).T
        positions: Ints = self.grid[separators]
        positions += offsets[:, None]
        return positions

    def lines(self, rows: Ints) -> bytes:
        spans = arrays.spans(self.data, self.bounds[rows], self.bounds[rows + 1])
        return bytes(arrays.content(spans)[: arrays.offsets(spans)[-1]])

    def check(self) -> Mask:
        """Which of ``rows`` fit the template."""
        template = self.template
        words = self.words[self._at(template.word_places)]
        words ^= template.words
        words &= template.masks
        starts = self._at([start for start, _ in template.gaps])
        ends = self._at([end for _, end in template.gaps])
        fits: Mask = (np.bitwise_or.reduce(words) == 0) & (ends > starts).all(axis=0)
        if not fits.all():
            self.rows, self.grid = self.rows[fits], self.grid[:, fits]
            starts, ends, fits = starts[:, fits], ends[:, fits], fits[fits]
        first, last = self.content.take(starts), self.content.take(ends - 1)
        quoted = first == _QUOTE
        valid = quoted & (last == _QUOTE) & (ends - starts > 1)
        for gap in np.flatnonzero(~quoted.all(axis=1)).tolist():
            valid[gap] |= self._unquoted(template.gaps[gap][0], starts[gap], ends[gap], first[gap])
        fits &= valid.all(axis=0)
        return self._without_inner_quotes(
            fits, template.quotes + 2 * quoted.sum(axis=0, dtype=np.uint8).astype(int)
        )

    def _without_inner_quotes(self, fits: Mask, expected: Ints) -> Mask:
        # No fitting line has fewer quotes than expected, so if the total is right, none has more.
        others = np.delete(np.arange(len(self.bounds) - 1), self.rows[fits])
        if self.quotes - (len(others) and self.lines(others).count(b'"')) == expected[fits].sum():
            return fits
        return np.asarray(fits & (self._per_line(_QUOTE)[self.rows] == expected))

    def _unquoted(self, gap: Place, starts: Ints, ends: Ints, first: NDArray[Any]) -> Mask:
        """Which of these values are numbers or keywords."""
        lengths = ends - starts
        if lengths.max() == 1:
            return _is_digit(first)
        numeric = _is_digit(first) | (first == ord("-"))
        valid = self._numbers(gap, starts, ends, numeric) if numeric.any() else numeric
        if not numeric.all():
            words = self.words[starts]
            for keyword in _KEYWORDS:
                mask = (1 << 8 * len(keyword)) - 1
                same = words & mask == int.from_bytes(keyword, "little")
                valid |= same & (lengths == len(keyword))
        return valid

    def _numbers(self, gap: Place, starts: Ints, ends: Ints, numeric: Mask) -> Mask:
        text = arrays.spans(self.data, starts, ends)
        try:
            values = cells.cast_numbers(text, numeric)
        except ValueError:
            return cells.matching(text, _JSON_NUMBER)
        if numeric.all():
            self.numbers[gap] = values
        # Arrow also takes 01, -.5, 1., 1.e5 and -inf, which JSON does not.
        lead = starts + (self.content.take(starts) == ord("-"))
        first, second = self.content.take(lead), self.content.take(lead + 1)
        valid = numeric & _is_digit(first) & _is_digit(self.content.take(ends - 1))
        valid &= (first != _ZERO) | ~_is_digit(second)
        content = arrays.content(text)
        letters = np.flatnonzero(content > ord("9"))
        after_point = letters[(content[letters - 1] == ord(".")) & (letters > 0)]
        valid[np.searchsorted(arrays.offsets(text), after_point - 1, "right") - 1] = False
        return valid

    def table(self, fits: Mask, lines: Floats) -> Table:
        kept = slice(None) if fits.all() else fits
        values, data, grid = self.template.values, self.data, self.grid

        def load(path: str) -> Array | None:
            if path not in values:
                return None
            starts, ends = (grid[separator][kept] + offset for separator, offset in values[path])
            return tokens.text_at(data, starts, ends)

        numbers = {p: self.numbers[at][kept] for p, (at, _) in values.items() if at in self.numbers}
        rows = self.rows[kept]
        texts = (data[slice(*self.bounds[row : row + 2])] for row in rows[[0, len(rows) // 2, -1]])
        example = example_of(map(tokens.parse, texts))
        return Table(lines, self.template.keys, load, example, numbers=numbers)
