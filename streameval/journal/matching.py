"""Pair the rows of a rewritten file with the rows that were counted from it before.

Rows with an id are paired by it. Others are paired by their values, but only once the file has
shown itself to be a rewrite, since a new log of few classes repeats the values of the last.
"""

from collections.abc import Sequence
from functools import cached_property
from math import log2

import numpy as np

from streameval.batch import Array, Batch, Ints, Mask, Table
from streameval.batch.arrays import ranges
from streameval.batch.multiset import Multiset
from streameval.journal.hashing import hash_rows

# A run of rows is evidence of a rewrite if chance would repeat it less than once in 2**24 files.
EVIDENCE_BITS = 24
_EVIDENCE_ROWS = 8
_SAME_LABELS = 0.9  # the share that shows labels at other times to be the same labels


def keyed(batch: Batch, by_id: bool) -> Table:
    """What rows are paired by: an equal ``key`` is the same row, unedited if ``content`` is too."""
    subject, identity, output, _, values, slices = hash_rows(batch)
    has_id = (subject != 0) & by_id
    columns = {
        "key": np.where(has_id, identity, values),
        # Without an id, a slice field added since would make every row look new.
        "content": values + slices * has_id,
        "subject": subject,
        "output": output.astype(np.uint32),
        "has_id": has_id,
        "timed": batch.has("time"),
    }
    return Table(batch.size, columns).replace(address=batch.get("address"))


class Unmatched:
    """Counted rows that a file has not shown yet, oldest first. Each is paired at most once."""

    def __init__(self, parts: Sequence[Table] = ()) -> None:
        self.rows = Table.concat([keyed(Batch(0, address=np.zeros(0, int)), True), *parts])
        self.free = np.ones(self.rows.size, bool)
        self._order = np.argsort(self.rows["key"])
        self._keys = self.rows["key"][self._order]

    def remaining(self) -> Table:
        return self.rows.keep(self.free)

    def ids_repeat(self) -> bool:
        """Whether the ids name something else than rows, such as users."""
        keys = self._keys[self.rows["has_id"][self._order]]
        return 2 * int(np.count_nonzero(keys[1:] == keys[:-1])) > len(keys)

    def match(self, new: Table, by_value: bool, replaced: Ints) -> tuple[Ints, Mask]:
        """The address of each new row's earlier self or -1, and which of them are edited.

        A row at a ``replaced`` address has been edited already, so it pairs only with its equal.
        """
        old = self._free_with(new["key"])
        old = old[self.rows["has_id"][old] | by_value]
        found = _pair(self.rows["content"], old, new["content"])
        self.free[found[found >= 0]] = False
        edited = new["has_id"] & (found < 0)
        old = old[self.free[old] & ~np.isin(self.rows["address"][old], replaced)]
        found[edited] = _pair(self.rows["key"], old, new["key"][edited])
        paired = found >= 0
        self.free[found[paired]] = False
        found[paired] = self.rows["address"][found[paired]]
        return found, edited & paired

    def left_before(self, keys: Array, addresses: Ints) -> Ints:
        """The addresses of the rows that have one of these keys, and lie before its address."""
        if not (rows := self.rows[self._free_with(keys)]).size:
            return addresses[:0]
        order = np.lexsort((addresses, keys))
        last = order[keys[order].searchsorted(rows["key"], "right") - 1]
        return np.asarray(rows["address"][rows["address"] < addresses[last]])

    def _free_with(self, keys: Array) -> Ints:
        rows = np.sort(self._order[ranges(*equal_ranges(self._keys, np.unique(keys)))])
        return rows[self.free[rows]]

    def match_moved(self, new: Table, related: bool, replaced: Ints, labels: bool = False) -> Ints:
        """For rows whose time or version may have been edited, their earlier self's address or -1.

        A file that is not yet known to be ``related`` may be another run on the same ids, unless
        every pair has the same prediction and scores, or nearly every pair the same label.
        """
        order, subjects = self._by_subject
        old = np.sort(order[ranges(*equal_ranges(subjects, np.unique(new["subject"])))])
        old = old[self.free[old] & ~np.isin(self.rows["address"][old], replaced)]
        found = _pair(self.rows["subject"], old, new["subject"])
        paired = found >= 0
        outputs = new["output"][paired]
        same = outputs == self.rows["output"][found[paired]]
        if labels:
            related = related or bool(same.sum() >= _SAME_LABELS * len(same))
        if not (related or (same.all() and len(np.unique(outputs)) > 1)):
            return np.full(new.size, -1)
        self.free[found[paired]] = False
        found[paired] = self.rows["address"][found[paired]]
        return found

    @cached_property
    def _by_subject(self) -> tuple[Ints, Array]:
        order = np.argsort(self.rows["subject"])
        return order, self.rows["subject"][order]

    def align(self, new: Table) -> bool:
        """Whether rows with no id show a rewrite. Rows that it has trimmed off are given up."""
        counts = equal_ranges(self._keys, new["key"])[1]
        if (start := self._start_of(new["key"], counts)) is not None:
            self.free[:start] &= self.rows["has_id"][:start] | self.rows["timed"][:start]
            return True
        # Reordered. By chance, under 37% of rows can equal a row that was counted just once.
        unique = int(np.count_nonzero(counts == 1))
        return unique >= _EVIDENCE_ROWS and 2 * unique > min(new.size, self.rows.size)

    def _start_of(self, keys: Array, counts: Ints) -> int | None:
        """Where ``keys`` begin among the counted rows, by a run that occurs there just once."""
        size = self.rows.size
        bits = np.cumsum(np.log2(size / np.maximum(counts, 1)))
        counted = self.rows["key"].tobytes()
        for first in (0, *(2**power for power in range((len(keys) - 1).bit_length()))):
            needed = (bits[first - 1] if first else 0) + log2(size) + EVIDENCE_BITS
            end = int(np.searchsorted(bits, needed)) + 1
            if end <= len(keys) and counts[first:end].all():
                run = keys[first:end].tobytes()
                if (at := counted.find(run)) >= 0 and counted.find(run, at + 1) < 0:
                    return max(0, at // keys.itemsize - first)
        return None


def equal_ranges(ordered: Array, keys: Array) -> tuple[Ints, Ints]:
    low = np.searchsorted(ordered, keys)
    return low, np.searchsorted(ordered, keys, "right") - low


def is_among(values: Array, ordered: Array) -> Mask:
    """
    >>> is_among(np.array([1, 5, 9]), np.array([4, 5]))
    array([False,  True, False])
    """
    found = values <= ordered[-1] if len(ordered) else np.zeros(len(values), bool)
    found[found] = ordered[np.searchsorted(ordered, values[found])] == values[found]
    return found


def _pair(values: Array, rows: Ints, wanted: Array) -> Ints:
    """For the nth occurrence of each wanted value, the nth of ``rows`` that has it, or -1."""
    rows = rows[np.argsort(values[rows], stable=True)]
    return np.append(rows, -1)[Multiset(values[rows]).take(wanted)]


def overtaken(keys: Array, addresses: Ints, edited: Mask) -> Mask:
    """Unedited rows that follow a row with their key which was, or will be, counted later.

    The last label of an id wins, so these must be given again.

    >>> overtaken(np.array([7, 7, 8]), np.array([0, 1, 2]), np.array([True, False, False]))
    array([False,  True, False])
    """
    same = (addresses >= 0) & ~edited
    order = np.argsort(keys, stable=True)
    group = np.searchsorted(keys[order], keys[order])
    rank = np.where(same, np.searchsorted(np.sort(addresses), addresses), len(keys))
    rank = rank[order] + group * (len(keys) + 1)
    late = np.zeros(len(keys), bool)
    late[order] = rank < np.maximum.accumulate(rank)
    return late & same
