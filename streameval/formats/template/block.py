"""Questions about many places in one block of JSON Lines, each answered for all of them at once.

NumPy does the work, so other threads run meanwhile. Fetching from the block is the main cost, so
each line's bytes are fetched once, a stretch at a time, and examined in that compact copy.
"""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.batch import Ints, Mask, Rows
from streameval.formats.cells import arrays
from streameval.formats.cells.arrays import Bytes

ANY = b"\0"  # in a pattern; JSON has no such byte
QUOTE, _COMMA, _NEWLINE, _SPACE, _ZERO, _MINUS, _PLUS, _POINT, _E = b'",\n 0-+.e'
_KEYWORDS = (b"true", b"false", b"null", b"NaN")
_WINDOW = 32  # bytes, one for each bit of a uint32
_TILE_BYTES = 4096


def is_digit(content: Bytes) -> Mask:
    return content - _ZERO < 10


def starts_a_number(first: Bytes) -> Mask:
    return np.asarray(is_digit(first) | (first == _MINUS))


class LineBlock:
    """Lines that each end in a newline."""

    def __init__(self, data: bytes, lines: int) -> None:
        self.data = data
        self._content = np.frombuffer(data, np.uint8)
        controls = arrays.rare_positions(self._content < _SPACE)
        self.controls: Ints | int = 1  # in each line
        if len(controls) > lines:
            newlines = np.flatnonzero(self.at(controls) == _NEWLINE)
            controls, self.controls = controls[newlines], np.diff(newlines, prepend=-1)
        self.bounds: Ints = np.zeros(lines + 1, np.int64)
        np.add(controls, 1, out=self.bounds[1:])

    def per_line(self, byte: int) -> Ints:
        return np.diff(self._places(byte).searchsorted(self.bounds))

    def lines(self, rows: Ints) -> bytes:
        return arrays.bytes_of(arrays.spans(self.data, self.bounds[rows], self.bounds[rows + 1]))

    def at(self, places: Ints) -> Bytes:
        return self._content.take(places, mode="clip")

    def commas_from(self, starts: Ints, count: int) -> Ints:
        """A row of the next so many commas for each start. Missing ones are at the block's end."""
        wanted = self._commas.searchsorted(starts)[:, None] + np.arange(count)
        return self._commas.take(wanted, mode="clip")

    def stretches(self, starts: Ints, width: int) -> Bytes:
        """A row of bytes for each start. Past the block's end they are 0."""
        last = len(self.data) - width
        if starts.max() <= last:
            found = arrays.windows(self.data, width)[starts]
        else:
            tail_start, beyond = max(last, 0), np.flatnonzero(starts > last)
            tail = arrays.windows(self.data[tail_start:] + bytes(width), width)
            whole = arrays.windows(self.data, width) if last >= 0 else tail
            found = whole[np.minimum(starts, tail_start)]
            found[beyond] = tail[np.minimum(starts[beyond], len(self.data)) - tail_start]
        return found.view(np.uint8).reshape(-1, width)

    def value_widths(self, starts: Ints) -> NDArray[Any]:
        """The width of the JSON value at each start.

        Anything but a string, a keyword or a number of under 32 bytes has width 0. A string ends at
        the next quote, even an escaped one or one on another line.
        """
        heads = self.stretches(starts, _WINDOW)
        first = heads[:, 0].copy()
        if (numeric := starts_a_number(first)).all():
            return _number_widths(heads, first)
        widths = np.zeros(len(starts), np.int64)
        if (quoted := first == QUOTE).any():
            np.multiply(_next(_bits(heads == QUOTE), 1) + 1, quoted, out=widths)
            if len(long := np.flatnonzero(widths > _WINDOW)):
                closing = self._quotes[self._quotes.searchsorted(starts[long], "right")]
                widths[long] = closing + 1 - starts[long]
            if quoted.all():
                return widths
        if numeric.any():
            np.copyto(widths, _number_widths(heads, first), where=numeric)
        if len(others := np.flatnonzero(~(quoted | numeric))):
            for keyword in _KEYWORDS:
                spelt = np.ascontiguousarray(heads[others, : len(keyword)]).view(f"S{len(keyword)}")
                widths[others[spelt[:, 0] == keyword]] = len(keyword)
        return widths

    @cached_property
    def _quotes(self) -> Ints:
        return self._places(QUOTE)

    @cached_property
    def _commas(self) -> Ints:
        return self._places(_COMMA)

    def _places(self, byte: int) -> Ints:
        return np.append(arrays.rare_positions(self._content == byte), len(self.data))


def mismatches(stretches: Bytes, pattern: bytes) -> Ints:
    """The rows that differ from the pattern. One may be named several times."""
    wanted, fixed = _tiled(pattern)
    # NumPy is slow over short rows, so many are compared as one row of words.
    content = stretches.ravel()
    whole = len(content) - len(content) % len(wanted)
    words, bits = content[:whole].reshape(-1, len(wanted)).view(np.uint64), wanted.view(np.uint64)
    rest = content[whole:]
    wrong = (rest & fixed[: len(rest)] != wanted[: len(rest)]).nonzero()[0] + whole
    # Most columns of words are right in every row, which two passes show without a copy.
    doubts = np.bitwise_or.reduce(words) & ~bits | ~np.bitwise_and.reduce(words) & bits
    if len(columns := (doubts.view(np.uint8) & fixed).nonzero()[0]):
        cells = words.view(np.uint8).take(columns, axis=1)
        tiles, places = (cells != wanted[columns]).nonzero()
        wrong = np.append(wrong, tiles * len(wanted) + columns[places])
    return np.asarray(wrong // len(pattern))


@lru_cache(maxsize=64)
def _tiled(pattern: bytes) -> tuple[Bytes, Bytes]:
    """The pattern, repeated to fill whole words, and the bits of it that are fixed."""
    wanted = np.frombuffer(pattern * 8 * (_TILE_BYTES // len(pattern) // 8 + 1), np.uint8)
    return wanted, np.sign(wanted) * np.uint8(255)


def _bits(marks: Mask) -> NDArray[np.uint32]:
    return np.packbits(marks, bitorder="little").view("<u4")


def _next(bits: NDArray[np.uint32], start: Any) -> Bytes:
    """The first set bit from ``start`` on, or 32 and more for none."""
    ahead = bits >> start
    return np.asarray(np.bitwise_count(~ahead & (ahead - 1)) + start)


def _number_widths(heads: Bytes, first: Bytes) -> Bytes:
    """JSON's grammar: a sign, digits with no leading zero, a fraction and an exponent."""
    others = _bits(heads - _ZERO > 9)
    rows = np.arange(0, heads.size, _WINDOW)

    def at(offsets: Bytes, which: Rows = slice(None)) -> Bytes:
        return heads.take(rows[which] + offsets, mode="clip")

    start = (first == _MINUS).view(np.uint8)
    end = _next(others, start)
    lead = at(start) if start.any() else first
    valid = (end > start) & ((lead != _ZERO) | (end == start + 1))
    after = at(end)
    if (more := after == _POINT).any():
        start = end + more
        end = _next(others, start)
        valid &= (end > start) == more
        after = at(end)
    if len(few := np.flatnonzero(after | 0x20 == _E)):
        sign = at(start := end[few] + 1, few)
        start += (sign == _MINUS) | (sign == _PLUS)
        end[few] = _next(others[few], start)
        valid[few] &= end[few] > start
    return np.asarray(end * (valid & (end < _WINDOW)))
