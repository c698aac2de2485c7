"""Questions about many places in one block of JSON Lines, each answered for all of them at once.

NumPy does the work, so other threads run meanwhile. A place past the end matches nothing.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.batch import Ints, Mask
from streameval.formats import arrays

ANY = b"\0"  # in a pattern; JSON has no such byte
QUOTE, _NEWLINE, _SPACE, _ZERO, _MINUS, _PLUS, _POINT, _E = b'"\n 0-+.e'
_KEYWORDS = (b"true", b"false", b"null", b"NaN")
_PADDING = 256
_TILE = 64


def is_digit(content: arrays.Bytes) -> Mask:
    return content - _ZERO < 10


class _Marks:
    """Some of a block's bytes, and all that lie past its end, at one bit each."""

    def __init__(self, marks: Mask) -> None:
        self._bits = np.packbits(marks, bitorder="little")
        self._words = np.ndarray(len(self._bits) - 7, "<u8", self._bits, strides=(1,))

    def count(self) -> int:
        return int(np.bitwise_count(self._bits.view(np.uint64)).sum())

    @cached_property
    def places(self) -> Ints:
        octets = np.flatnonzero(self._bits != 0)
        bits = np.flatnonzero(np.unpackbits(self._bits[octets], bitorder="little").view(bool))
        return octets[bits >> 3] * 8 + (bits & 7)

    def first_from(self, starts: Ints) -> Ints:
        ahead = self._words[starts >> 3]
        ahead >>= (starts & 7).view(np.uint64)
        distance = np.bitwise_count(~ahead & (ahead - 1))  # the zeros below the lowest one
        found: Ints = starts + distance
        if distance.max(initial=0) == 64:
            far = distance == 64
            found[far] = self.places[self.places.searchsorted(starts[far])]
        return found


class Block:
    """Lines that each end in a newline."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._content = np.frombuffer(data, np.uint8)
        self._scratch = np.empty(len(data) - len(data) % 64 + _PADDING, bool)
        self._beyond = len(self._scratch) - len(data)
        controls = self._marks(np.less, _SPACE).places[: -self._beyond]
        newlines = np.flatnonzero(self.at(controls) == _NEWLINE)
        self.bounds: Ints = np.append(0, controls[newlines] + 1)
        self.controls: Ints = np.diff(newlines, prepend=-1)  # in each line
        self._quotes = self._marks(np.equal, QUOTE)

    def _marks(self, test: np.ufunc, byte: int, content: NDArray[Any] | None = None) -> _Marks:
        size = len(self.data)
        test(self._content if content is None else content, byte, out=self._scratch[:size])
        self._scratch[size:] = True
        return _Marks(self._scratch)

    @cached_property
    def _non_digits(self) -> _Marks:
        room = self._scratch[: len(self.data)].view(np.uint8)
        return self._marks(np.greater, 9, np.subtract(self._content, _ZERO, out=room))

    def quotes(self) -> int:
        return self._quotes.count() - self._beyond

    def per_line(self, byte: int) -> Ints:
        return np.diff(self._marks(np.equal, byte).places.searchsorted(self.bounds))

    def lines(self, rows: Ints) -> bytes:
        spans = arrays.spans(self.data, self.bounds[rows], self.bounds[rows + 1])
        return bytes(arrays.content(spans)[: arrays.offsets(spans)[-1]])

    def at(self, places: Ints) -> arrays.Bytes:
        return self._content.take(places, mode="clip")

    def follows(self, starts: Ints, pattern: bytes) -> Mask:
        """Which of the starts have the pattern after them."""
        width, size = len(pattern), len(starts)
        fits: Mask = starts <= len(self.data) - width
        if not fits.any():
            return fits
        # NumPy is slow over short rows, so many lines are compared as one row of words.
        places = np.full(size - size % _TILE + _TILE, starts[fits.argmax()])
        np.minimum(starts, len(self.data) - width, out=places[:size])
        words = arrays.windows(self.data, width)[places].view(np.uint8).view(np.uint64)
        words = words.reshape(-1, width * _TILE // 8)
        wanted = np.frombuffer(pattern * _TILE, np.uint8)
        words ^= wanted.view(np.uint64)
        if ANY in pattern:
            words &= (np.sign(wanted) * np.uint8(255)).view(np.uint64)
        if np.bitwise_or.reduce(words, axis=None):
            wrong = np.flatnonzero(words != 0)
            octets = np.flatnonzero(words.ravel()[wrong].view(np.uint8) != 0)
            rows = (wrong[octets >> 3] * 8 + (octets & 7)) // width
            fits[rows[rows < size]] = False
        return fits

    def value_ends(self, starts: Ints, first: arrays.Bytes) -> Ints:
        """Where the string, number or keyword at each start ends, or else where the block does.

        A string ends at the next quote, even an escaped one or one on another line.
        """
        starts = np.minimum(starts, len(self.data))
        quoted, numeric = first == QUOTE, is_digit(first) | (first == _MINUS)
        ends = np.empty_like(starts)
        for rows, find in (
            (quoted, self._string_ends),
            (numeric, self._number_ends),
            (~(quoted | numeric), self._keyword_ends),
        ):
            if rows.all():
                return find(starts, first)
            if rows.any():
                ends[rows] = find(starts[rows], first[rows])
        return ends

    def _string_ends(self, starts: Ints, first: arrays.Bytes) -> Ints:
        return self._quotes.first_from(starts + 1) + 1

    def _keyword_ends(self, starts: Ints, first: arrays.Bytes) -> Ints:
        ends = np.full(len(starts), len(self.data))
        for keyword in _KEYWORDS:
            if (first == keyword[0]).any():
                np.add(starts, len(keyword), out=ends, where=self.follows(starts, keyword))
        return ends

    def _number_ends(self, starts: Ints, first: arrays.Bytes) -> Ints:
        if (negative := first == _MINUS).any():
            first = self.at(starts := starts + negative)
        ends = self._digits_end(starts)
        ends[(first == _ZERO) & (ends - starts > 1)] = len(self.data)
        after = self.at(ends)
        if (fraction := after == _POINT).any():
            np.copyto(ends, self._digits_end(ends + 1), where=fraction)
            after = self.at(ends)
        if len(exponent := np.flatnonzero(after | 0x20 == _E)):
            sign = self.at(starts := ends[exponent] + 1)
            ends[exponent] = self._digits_end(starts + ((sign == _MINUS) | (sign == _PLUS)))
        return ends

    def _digits_end(self, starts: Ints) -> Ints:
        ends = self._non_digits.first_from(starts)
        ends[ends == starts] = len(self.data)
        return ends
