"""One file against the rows that were counted from the other files of its lineage."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from streameval.batch import Batch, Ints, Mask, Reading
from streameval.batch.arrays import ranges
from streameval.journal.blocks import FILTERED, BlockFile, block_of
from streameval.journal.matching import Unmatched, is_among, keyed, overtaken

_ALIGNING_READINGS = 20
# A comparison that holds more rows than this ends once nothing has matched for an hour.
_MOST_IDLE_ROWS = 1_000_000
_IDLE_SECONDS = 3600.0
_LAST_ADDRESS = 2**63 - 1


class ComparisonState(msgspec.Struct):
    """All that is stored about a comparison."""

    lineage: str
    copy: bool
    related: bool  # the file has shown itself to be a rewrite or a copy
    reordered: bool  # see `Origin`
    by_id: bool = True
    newest: float = -np.inf  # the latest time among the rows of the other files
    readings: int = 0
    last_block: int = 0  # that was looked at
    unmatched: bytes = b""  # addresses, as `_packed` gives them
    replaced: bytes = b""
    repeats: bytes = b""  # unmatched labels that must be given again if the file shows them
    set_aside: dict[str, int] = {}


class Matches(NamedTuple):
    addresses: Ints  # of each row's earlier self, or -1
    edited: Mask  # the rows that must replace theirs
    withdrawn: Mask  # the labels whose earlier selves would otherwise outrank them


class FileComparison:
    def __init__(self, stream: str, state: ComparisonState, blocks: BlockFile) -> None:
        self.state = state
        self._stream, self._blocks = stream, blocks
        self._unmatched: Unmatched | None = None
        self._matched_at = time.monotonic()

    def match(self, batch: Batch, labels: bool) -> Matches:
        unmatched, state = self._load(labels), self.state
        state.readings += bool(batch.size)
        withdrawn = np.zeros(batch.size, bool)
        if not (batch.size and unmatched.rows.size):
            return Matches(np.full(batch.size, -1), withdrawn, withdrawn)
        new = keyed(batch, state.by_id)
        aligning = not state.related and state.readings <= _ALIGNING_READINGS
        if aligning and not new["has_id"].all():
            state.related = unmatched.align(new) or state.reordered
        replaced = _unpacked(state.replaced)
        addresses, edited = unmatched.match(new, state.related, replaced)
        later = withdrawn if batch.time is None else batch.time > np.ceil(state.newest)
        # A later time is a new prediction for the same id.
        if (moved := new["has_id"] & (addresses < 0) & (labels | ~later)).any():
            related = state.related or bool((addresses >= 0).any())
            addresses[moved] = unmatched.match_moved(new.keep(moved), related, replaced, labels)
            edited |= moved & (addresses >= 0)
        if (addresses >= 0).any():
            state.related, self._matched_at = True, time.monotonic()
        if labels:
            withdrawn = edited & (~batch.has("label") | (moved & ~later))
            # All of the file's labels for such an id are withdrawn, so the rest are given again.
            edited |= np.isin(new["subject"], new["subject"][withdrawn])
            edited |= overtaken(new["key"], addresses, edited)
            if not state.copy:
                # A row can be overtaken by one from an earlier reading too.
                edited |= is_among(addresses, repeats := _unpacked(state.repeats))
                counted_at = np.where(edited | (addresses < 0), _LAST_ADDRESS, addresses)
                left = unmatched.left_before(new["key"], counted_at)
                state.repeats = _packed(np.union1d(repeats, left))
            # New labels of the same ids go with the edits, to keep their order.
            edited |= (addresses < 0) & np.isin(new["key"], new["key"][edited])
        if not unmatched.free.any():
            self._unmatched = Unmatched()
        return Matches(addresses, edited, withdrawn)

    def shown(self) -> Callable[[Ints], Mask]:
        """Tells which of the other files' rows, by address, this file has shown so far."""
        last_block, unmatched = self.state.last_block, _unpacked(self.save().unmatched)
        return lambda rows: (block_of(rows) <= last_block) & ~is_among(rows, unmatched)

    def without_repeats(self, reading: Reading) -> Reading:
        """Count as duplicates the records that were rejected or filtered before, too."""
        if not self.state.related:
            return reading
        before = self.state.set_aside

        def fresh(reason: str, count: int) -> int:
            repeats = min(count, before.get(reason, 0))
            before[reason] = before.get(reason, 0) - repeats
            return count - repeats

        rejections = [replace(r, count=fresh(r.reason, r.count)) for r in reading.rejections]
        rest = replace(
            reading,
            rejections=[each for each in rejections if each.count],
            filtered=fresh(FILTERED, reading.filtered),
        )
        return replace(rest, duplicates=reading.records - rest.records)

    def _load(self, labels: bool) -> Unmatched:
        """Also takes in the rows that other files have added since the last call."""
        state, blocks = self.state, self._blocks
        parts, replaced = [], [_unpacked(state.replaced)]
        for block in blocks.written_by_others(state.lineage, self._stream, state.last_block):
            state.set_aside = dict(Counter(state.set_aside) + Counter(block.set_aside))
            are_rows = block.rows.columns.keys() != {"replaces", "address"}
            parts.append(keyed(block.rows if are_rows else block.rows[:0], state.by_id))
            if block.rows.time is not None:
                state.newest = float(np.fmax.reduce(block.rows.time, initial=state.newest))
            if "replaces" in block.rows:
                replaced.append(block.rows["replaces"][block.rows["replaces"] >= 0])
        state.last_block = blocks.last
        if self._unmatched is None:
            kept = blocks.rows_at(_unpacked(state.unmatched))
            parts = [*(keyed(rows, state.by_id) for rows in kept), *parts]
        elif parts:
            parts.insert(0, self._unmatched.remaining())
        else:
            return self._unmatched
        gone = np.unique(np.concatenate(replaced))
        if state.copy:  # It may have been made before an edit, which it must not undo.
            state.replaced = _packed(gone)
        elif len(gone):
            parts = [part.keep(~np.isin(part["address"], gone)) for part in parts]
        self._unmatched, self._matched_at = Unmatched(parts), time.monotonic()
        if not (labels or state.readings or state.copy) and self._unmatched.ids_repeat():
            state.by_id = False
            self.unload()
            return self._load(labels)
        return self._unmatched

    def end_if_idle(self) -> bool:
        """Free the memory of rows that the file evidently no longer holds."""
        large = self._unmatched is not None and self._unmatched.rows.size > _MOST_IDLE_ROWS
        if not large or time.monotonic() - self._matched_at < _IDLE_SECONDS:
            return False
        self._unmatched = Unmatched()
        if not self.state.related:  # A new log took the name.
            self._blocks.delete(self.state.lineage, keep_stream=self._stream)
        return True

    def unload(self) -> None:
        self.save()
        self._unmatched = None

    def save(self) -> ComparisonState:
        if self._unmatched is not None:
            addresses = self._unmatched.rows["address"][self._unmatched.free]
            self.state.unmatched = _packed(addresses)
        return self.state


def _packed(addresses: Ints) -> bytes:
    """Ascending numbers as the first and last of each run.

    >>> _unpacked(_packed(np.array([3, 4, 5, 9])))
    array([3, 4, 5, 9])
    """
    firsts = addresses[np.diff(addresses, prepend=-2) != 1]
    lasts = addresses[np.diff(addresses, append=-2) != 1]
    return np.array([firsts, lasts], "<i8").tobytes()


def _unpacked(packed: bytes) -> Ints:
    firsts, lasts = np.frombuffer(packed, "<i8").reshape(2, -1)
    return ranges(firsts, lasts - firsts + 1)
