"""Chooses the rows whose other fields are parsed.

Each model's first rows are all taken. After that, each time the count doubles, half as many are.
In a live stream the count fades with time, so a slow model keeps all its rows.
"""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from streameval.batch import Array, Batch, Ints, Mask, Names, Sparse, Table
from streameval.causes.fields import FieldFilter
from streameval.settings import Settings
from streameval.summary import Scoring, decide

# The first rows of a stratum hold this many cells, where a row's fixed cost counts as some.
_FIRST_CELLS, _CELLS_PER_ROW = 400_000, 20
_FIRST_ROWS_WITHOUT_FIELDS = 2048
_LONGEST_STRIDE = 256
_HALF_LIFE_SECONDS = 10
_MODELS_AT_FULL_RATE = 4
_MOST_STRATA = 4096


class Sampler:
    """Shared by a monitor's sources. Only a live one has a ``clock``."""

    def __init__(self, settings: Settings, clock: Callable[[], float] | None = None) -> None:
        self.fields = FieldFilter(settings)
        self.wants_ids = clock is not None or settings.examples
        self._scoring, self._clock = Scoring.of(settings), clock
        # Rows so far, by whether they were live, their model, and whether they were unusual.
        self._seen: Counter[tuple[bool, str | None, bool]] = Counter()
        self._period = 0

    @classmethod
    def of(cls, settings: Settings, clock: Callable[[], float] | None = None) -> "Sampler | None":
        return None if settings.feature == ("none",) else cls(settings, clock)

    def sample(
        self, batch: Batch, width: int, load: Callable[[Ints], Table], backlog: bool = False
    ) -> Batch:
        """Add the column ``sample``. ``load`` parses some rows, which have about so many fields."""
        live = self._clock is not None and not backlog
        self._fade()
        first = _FIRST_CELLS // (width + _CELLS_PER_ROW) if width else _FIRST_ROWS_WITHOUT_FIELDS
        first //= max(len(self._seen) // (4 * _MODELS_AT_FULL_RATE), 1)
        first = max(first // _LONGEST_STRIDE, 1) * _LONGEST_STRIDE
        chosen, strides = [np.zeros(0, int)], [np.zeros(0, int)]
        for model, unusual, rows in self._strata(batch):
            start = self._seen[live, model, unusual]
            self._seen[live, model, unusual] += len(rows)
            for numbers, stride in _picks(start, start + len(rows), first):
                chosen.append(rows[numbers - start])
                strides.append(np.full(len(numbers), stride))
        order = (rows := np.concatenate(chosen)).argsort(stable=True)
        if not len(order):
            return batch
        table = load(rows[order]).replace(stands_for=np.concatenate(strides)[order].astype(float))
        return batch.replace(sample=Sparse.of(batch.size, rows[order], table))

    def _fade(self) -> None:
        period = int(self._clock() // _HALF_LIFE_SECONDS) if self._clock else 0
        if period != self._period:
            halvings, self._period = min(abs(period - self._period), 64), period
            faded = {key: n >> halvings if key[0] else n for key, n in self._seen.items()}
            self._seen = +Counter(faded)
        if len(self._seen) > _MOST_STRATA:
            self._seen = Counter(dict(self._seen.most_common(_MOST_STRATA // 2)))

    def _strata(self, batch: Batch) -> Iterator[tuple[str | None, bool, Ints]]:
        unusual = self._unusual(batch)
        for kind, mask in ((False, ~unusual), (True, unusual)):
            rows = np.flatnonzero(mask)
            if batch.model is None or len(batch.model.values) < 2:
                yield next(iter(batch.model.values if batch.model else ()), None), kind, rows
            elif len(rows):
                yield from ((name, kind, rows[own]) for name, own in batch.model[rows].groups())

    def _unusual(self, batch: Batch) -> Mask:
        """Errors, or before labels the rarer predictions. They are sampled apart, being few."""
        said = decide(batch.select("prediction", "score"), self._scoring).prediction
        if said is None or not said.values:
            return np.zeros(batch.size, bool)
        if batch.label is None or not batch.label.values:
            return np.asarray(said.codes != np.bincount(said.codes[:256] + 1).argmax() - 1)
        if batch.label.values == said.values:
            return np.asarray(batch.label.codes != said.codes)
        codes = {name: code for code, name in enumerate(said.values)}
        truth = batch.label.lookup([codes.get(name, -1) for name in batch.label.values], -1)
        return np.asarray(truth != said.codes)


def _picks(start: int, stop: int, first: int) -> Iterator[tuple[Ints, int]]:
    """One number at a random place in each stride, so that no rhythm in a log biases the sample.

    >>> [(len(numbers), stride) for numbers, stride in _picks(0, 1024, 256)]
    [(256, 1), (128, 2), (128, 4)]
    """
    while start < stop:
        stride = min(2 ** (start // first).bit_length(), _LONGEST_STRIDE)
        end = stop if stride == _LONGEST_STRIDE else min(stop, first * stride)
        strides = np.arange(start // stride, (end - 1) // stride + 1)
        numbers = strides * stride + _scrambled(strides) % stride
        yield numbers[(numbers >= start) & (numbers < end)], stride
        start = end


def _scrambled(numbers: Ints) -> Array:
    bits = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray(bits >> np.uint64(40), np.int64)


def with_origin(
    batch: Batch, file: str, first_serial: int, edited: bool = False, ids: bool = False
) -> Batch:
    """Give the sampled rows what the join does not keep, and the serial that finds them again."""
    if batch.sample is None:
        return batch
    rows, table = batch.sample.present()
    texts = batch.select("id")[rows].id.to_pylist() if ids and batch.id is not None else None
    table = table.replace(
        id=np.array([(each or "").encode() for each in texts or [""] * len(rows)], bytes),
        line=np.full(len(rows), -1) if batch.line is None else batch.line[rows],
        serial=first_serial + rows,
        file=Names.constant(file if batch.line is not None else None, len(rows)),
        edited=np.full(len(rows), edited),
    )
    return batch.replace(sample=Sparse.of(batch.size, rows, table))
