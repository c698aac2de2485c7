"""Every row up to a limit, and past it a random sample, which is thinnest in the commonest classes.

A row is kept if its key is low enough for its class. So the sample is spread over all the rows,
and two models keep the same ids. Rows are only appended: a retraction is a marked row that
cancels the earlier ones with its serial.
"""

from collections.abc import Callable, Mapping

import numpy as np
from msgspec import Struct

from streameval.batch import Array, Batch, Mask, Names, bincount
from streameval.utils import codec
from streameval.utils.codec import Changes

RETRACTED = "retracted"

_LEVELS = "levels"
_HIGHEST_KEY = np.uint64(2**64 - 1)
# Smaller chunks are merged, so that a slow stream is not stored in thousands of them.
_CHUNK_ROWS = 1 << 14


class FrozenSample(Struct, frozen=True):
    chunks: tuple[Batch, ...]
    levels: Mapping[str, int]  # by label: one row in 2**level is kept

    def rows(self) -> Batch:
        """Once rows are thinned, ``stands_for`` says how many each one represents."""
        rows = _standing(Batch.concat(self.chunks))
        if self.levels and rows.size:
            codes = Names.filled(rows.label, "", rows.size).codes
            by_label = np.exp2(_label_levels(rows, self.levels), dtype=float)
            return rows.replace(stands_for=by_label[codes])
        return rows

    def covers(self, keys: Array) -> Mask:
        """Which keys are kept whatever their class."""
        return np.asarray(keys <= _HIGHEST_KEY >> np.uint8(max(self.levels.values(), default=0)))


class Sample:
    def __init__(self) -> None:
        self._chunks: list[Batch] = []
        self._levels: dict[str, int] = {}
        self._stored: list[Batch] = []
        self.size = 0

    def frozen(self) -> FrozenSample:
        return FrozenSample(tuple(self._chunks), self._levels)

    def add(self, rows: Batch, limit: int, useful: Callable[[Batch], Mask] | None = None) -> None:
        """Add `sampled` rows. At the limit, those not ``useful`` go first, if they are most."""
        if not rows.size:
            return
        self.size += rows.size
        while self._chunks and self._chunks[-1].size < min(2 * rows.size, _CHUNK_ROWS):
            rows = Batch.concat([self._chunks.pop(), rows])
        self._chunks.append(rows)
        if self.size > limit:
            rows = _standing(Batch.concat(self._chunks))
            if useful and 2 * np.count_nonzero(kept := useful(rows)) < rows.size:
                rows = rows[kept]
            while rows.size > 0.75 * limit:
                self._halve_commonest(rows)
                rows = self.sampled(rows)
            self._chunks, self.size = [rows], rows.size

    def sampled(self, rows: Batch, among: Mask | None = None) -> Batch:
        """The rows that are kept, at today's rates."""
        if self._levels:
            highest = _HIGHEST_KEY >> _label_levels(rows, self._levels)
            kept = rows["key"] <= (
                highest if rows.label is None else highest.take(rows.label.codes)
            )
            if RETRACTED in rows:  # It may lack the id that its row's key came from.
                kept |= rows[RETRACTED]
            among = kept if among is None else kept & among
        return rows if among is None else rows.keep(among)

    def _halve_commonest(self, rows: Batch) -> None:
        label = Names.filled(rows.label, "", rows.size)
        counts = bincount(label.codes, size=len(label.values))
        # Each class tends to a share by the square root of its size, so a large one keeps enough.
        excess = counts / np.exp2(_label_levels(rows, self._levels), dtype=float)
        names = (label.values[code] for code in np.flatnonzero(2 * excess > excess.max()))
        self._levels = self._levels | {name: self._levels.get(name, 0) + 1 for name in names}

    def changes(self) -> Changes:
        stored, self._stored = self._stored, list(self._chunks)
        changes: Changes = {str(place): None for place in range(len(self._chunks), len(stored))}
        for place, chunk in enumerate(self._chunks):
            if place >= len(stored) or stored[place] is not chunk:
                changes[str(place)] = codec.encode(chunk.to_plain())
        return changes | {_LEVELS: codec.encode(self._levels)} if changes else changes

    def deletions(self) -> Changes:
        return dict.fromkeys([_LEVELS, *map(str, range(len(self._stored)))])

    def restore(self, entries: Mapping[str, bytes]) -> None:
        if entries:
            self._levels = codec.decode(entries[_LEVELS])
            places = map(str, range(len(entries) - 1))
            self._chunks = [Batch.from_plain(codec.decode(entries[place])) for place in places]
            self._stored, self.size = list(self._chunks), sum(map(len, self._chunks))


def _label_levels(rows: Batch, levels: Mapping[str, int]) -> Array:
    names = ("",) if rows.label is None else rows.label.values
    return np.array([levels.get(name, 0) for name in names], np.uint8)


def _standing(rows: Batch) -> Batch:
    """Of the rows that share a retracted serial, only the last can stand."""
    if (retracted := rows.get(RETRACTED)) is None:
        return rows
    serials = rows["serial"]
    involved = np.flatnonzero(np.isin(serials, serials[retracted]))[::-1]
    last = involved[np.unique(serials[involved], return_index=True)[1]]
    kept = np.ones(rows.size, bool)
    kept[involved] = False
    kept[last] = ~retracted[last]
    return rows.replace(**{RETRACTED: None})[kept]
