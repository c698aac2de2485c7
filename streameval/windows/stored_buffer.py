"""A buffer whose rows are stored as they are, so that a few rows rewrite no summary."""

from collections.abc import Mapping

from streameval.batch import Batch, BatchBuffer
from streameval.utils import codec
from streameval.utils.codec import Changes

# Summarising costs about as much for one row as for a thousand, so rows are buffered until there
# are many or someone reads them.
MOST_BUFFERED_ROWS = 1 << 18


class StoredBuffer(BatchBuffer[Batch]):
    """``scores_per_row`` class scores take as much of its capacity as one more row."""

    def __init__(self, scores_per_row: int, capacity: int = MOST_BUFFERED_ROWS) -> None:
        super().__init__(Batch, capacity)
        self._scores_per_row = scores_per_row
        self._stored_batches = 0  # each is the entry with its number
        self._entries = 0  # which may be more, after rows were taken

    def load_of(self, batch: Batch) -> int:
        return batch.size * (1 + len(batch.score_classes) // self._scores_per_row)

    def take(self) -> Batch:
        self._stored_batches = 0
        return super().take()

    def unstored(self) -> list[Batch]:
        return self.batches[self._stored_batches :]

    def changes(self) -> Changes:
        stored = self._stored_batches
        changes: Changes = {str(number): None for number in range(stored, self._entries)}
        if fresh := self.unstored():
            self.batches[stored:] = [rows := Batch.concat(fresh)]
            changes[str(stored)] = codec.encode(rows.to_plain())
        self._stored_batches = self._entries = len(self.batches)
        return changes

    def restore(self, entries: Mapping[str, bytes]) -> None:
        """The next `changes` store the rows afresh, since the release left empty entries."""
        self._entries = len(entries)
        for number in range(len(entries)):
            self.add(Batch.from_plain(codec.decode(entries[str(number)])))
