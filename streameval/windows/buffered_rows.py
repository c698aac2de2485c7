"""Rows that are in no summary yet. They are stored as they are, so a few rewrite no summary.

The stored form is one numbered list: each window set's held rows, then those in no set yet.
"""

from collections.abc import Collection, Mapping, Sequence

from streameval.batch import Batch, BatchBuffer
from streameval.utils import codec
from streameval.utils.codec import Changes


class BufferedRows(BatchBuffer[Batch]):
    def __init__(self, capacity: int, classes_per_row: int) -> None:
        super().__init__(Batch, capacity)
        self._classes_per_row = classes_per_row
        # How many of the batches are stored, after how many sets, in how long a list.
        self._stored_batches = self._stored_sets = self._stored_length = 0

    def add(self, batch: Batch, load: int | None = None) -> bool:
        # Scores count as further rows, though lightly: each class adds to the cost of a flush too.
        each = 1 + len(batch.score_classes) // self._classes_per_row
        return super().add(batch, batch.size * each)

    def take(self) -> Batch:
        self._stored_batches = 0
        return super().take()

    def changes(self, held: Sequence[Batch | None]) -> Changes:
        """``held`` has each set's rows, or None if they are as they were."""
        fresh = {number: rows for number, rows in enumerate(held) if rows is not None}
        first, stored = len(held), self._stored_batches
        if first != self._stored_sets:
            fresh |= enumerate(self.batches[:stored], first)
        if stored < len(self.batches):
            fresh[first + stored] = Batch.concat(self.batches[stored:])
            self.batches[stored:] = [fresh[first + stored]]
        length = first + len(self.batches)
        changes: Changes = {str(number): None for number in range(length, self._stored_length)}
        self._stored_batches, self._stored_sets = len(self.batches), first
        self._stored_length = length
        return changes | {str(n): codec.encode(rows.to_plain()) for n, rows in fresh.items()}

    def restore(self, entries: Mapping[str, bytes], fields: Collection[str]) -> None:
        for number in range(len(entries)):
            rows = Batch.from_plain(codec.decode(entries[str(number)]))
            self.add(rows.replace(slices={f: c for f, c in rows.slices.items() if f in fields}))
        # Empty entries were skipped, so the list is stored afresh.
        self._stored_length = len(entries)
