"""Small batches are buffered, since most work on a batch has a fixed cost."""

from typing import Generic, TypeVar

from streameval.batch.table import Table

T = TypeVar("T", bound=Table)

# Each batch takes some memory however few its rows.
MOST_BATCHES = 512


class BatchBuffer(Generic[T]):
    """
    >>> buffer = BatchBuffer(Table, capacity=3)
    >>> buffer.add(Table(2)), buffer.add(Table(2)), buffer.take().size, buffer.take().size
    (False, True, 4, 0)
    """

    def __init__(self, kind: type[T], capacity: int) -> None:
        self._kind, self.capacity = kind, capacity
        self.batches: list[T] = []
        self.load = 0

    def __bool__(self) -> bool:
        return bool(self.batches)

    def add(self, batch: T, load: int | None = None) -> bool:
        """Whether the buffer is now full. A batch's ``load`` is `load_of` unless it is given."""
        if batch.size:
            self.batches.append(batch)
            self.load += self.load_of(batch) if load is None else load
        return self.load >= self.capacity or len(self.batches) >= MOST_BATCHES

    def load_of(self, batch: T) -> int:
        return batch.size

    def take(self) -> T:
        batches, self.batches, self.load = self.batches, [], 0
        return self._kind.concat(batches)
