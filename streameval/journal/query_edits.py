"""Pair a query's edited rows with the counted rows that they take the place of."""

import numpy as np

from streameval.batch import Batch, Ints, Mask, Origin, Reading
from streameval.journal.blocks import QUERY_LINE, BlockFile
from streameval.journal.matching import Unmatched, keyed

_NONE = np.zeros(0, np.int64)


class ReplacedRows:
    """One chunk may give several readings, and each counted row is paired at most once."""

    def __init__(self, origin: Origin, blocks: BlockFile) -> None:
        self.origin = origin
        lines = np.array(origin.replaced_lines)
        self._rows = Batch.concat(list(blocks.rows_of_lines(origin.lineage, lines)))
        self._unmatched = Unmatched([keyed(self._rows, by_id=True)])
        self._unread_line = min(origin.next_lines)

    def match(self, batch: Batch) -> tuple[Ints, Mask, Batch]:
        """Each row's earlier address or -1, which rows are edited, and the unedited earlier rows.

        Those have taken their new lines, by which their next edit will name them.
        """
        if not (batch.size and self._rows.size):
            return np.full(batch.size, -1), np.zeros(batch.size, bool), Batch(0)
        new = keyed(batch, by_id=True)
        addresses, edited = self._unmatched.match(new, True, _NONE)
        if (moved := new["has_id"] & (addresses < 0)).any():
            addresses[moved] = self._unmatched.match_moved(new.keep(moved), True, _NONE)
            edited |= moved & (addresses >= 0)
        same = (addresses >= 0) & ~edited
        unchanged = self._rows[self._rows["address"].searchsorted(addresses[same])]
        return addresses, edited, unchanged.replace(line=batch["line"][same], address=None)

    def set_aside(self, reading: Reading) -> Batch:
        """Call it after `match`, for the rows whose edits were filtered or rejected.

        They stay counted, so they take their new lines too, in case they are restored.
        """
        self._unread_line += reading.records
        if not (self._rows.size and (reading.filtered or reading.rejections)):
            return Batch(0)
        places = np.searchsorted(self.origin.replaced_lines or (), self._rows[QUERY_LINE])
        lines = np.take(self.origin.next_lines, places)
        left = self._unmatched.free & (lines < self._unread_line)
        self._unmatched.free &= ~left
        return self._rows.replace(line=lines, address=None)[left]
