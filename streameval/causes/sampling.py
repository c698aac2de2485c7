"""Chooses the rows whose other fields are parsed.

A backlog of known size is sampled evenly. Otherwise each model's first rows are all taken, and then
half as many each time the count doubles. A live count fades, so a slow model keeps all its rows.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from streameval.batch import Array, Batch, Ints, Mask, Names, Sparse, Table
from streameval.causes.fields import FieldFilter
from streameval.settings import Settings
from streameval.status import SourceStatus
from streameval.summary import Scoring, decide

# A stratum of a backlog gives this many cells, where a row's fixed cost counts as some.
_CELLS, _CELLS_PER_ROW = 1_000_000, 20
_MOST_ROWS, _EXAMPLE_ROWS = 20_000, 2048  # the latter if there are no other fields
_UNSIZED_PARTS = 3  # a stream of unknown length begins with one such part of that
_LONGEST_STRIDE = 256
_HALF_LIFE_SECONDS = 10
_MOST_STRATA = 4096


class Sampler:
    """Shared by a monitor's sources. Only a live one has a ``clock``."""

    def __init__(self, settings: Settings, clock: Callable[[], float] | None = None) -> None:
        self.fields = FieldFilter(settings)
        self.wants_ids = clock is not None or settings.examples
        self._scoring, self._clock = Scoring.of(settings), clock
        # Rows so far, by whether they were live, their model, and whether they were unusual.
        self._seen: Counter[tuple[bool, str | None, bool]] = Counter()
        self._period = self._backlog_rows = self._backlog_bytes = 0

    @classmethod
    def of(cls, settings: Settings, clock: Callable[[], float] | None = None) -> "Sampler | None":
        return None if settings.feature == ("none",) else cls(settings, clock)

    def expect(self, sources: Iterable[SourceStatus]) -> None:
        """Note the size of the backlog, before it is read."""
        behind = (each.bytes_behind or 0 for each in sources if each.role == "predictions")
        self._backlog_bytes = sum(behind)

    def sample(
        self,
        batch: Batch,
        width: int,
        load: Callable[[Ints], Table],
        backlog: bool = False,
        row_bytes: float = math.inf,
    ) -> Batch:
        """Add the column ``sample``. ``load`` parses some rows, which have about so many fields."""
        live = self._clock is not None and not backlog
        self._fade()
        strata = [((live, model, kind), rows) for model, kind, rows in self._strata(batch)]
        self._seen.update({key: len(rows) for key, rows in strata})
        self._backlog_rows += 0 if live else batch.size
        # How many times the rows so far the backlog will come to.
        growth = 0.0 if live else self._backlog_bytes / row_bytes / self._backlog_rows
        wanted = min(_CELLS // (width + _CELLS_PER_ROW), _MOST_ROWS) if width else _EXAMPLE_ROWS
        wanted = max(wanted // math.isqrt(len(self._seen) // 2 or 1), _LONGEST_STRIDE)
        chosen, strides = [np.zeros(0, int)], [np.zeros(0, int)]
        for key, rows in strata:
            start, stop = self._seen[key] - len(rows), self._seen[key]
            for first, end, stride in _strides(start, stop, wanted, growth):
                chosen.append(rows[(numbers := _picks(first, end, stride)) - start])
                strides.append(np.full(len(numbers), stride))
        order = (rows := np.concatenate(chosen)).argsort(stable=True)
        if not len(order):
            return batch
        table = load(rows[order]).replace(stands_for=np.concatenate(strides)[order].astype(float))
        return batch.replace(sample=Sparse(batch.size, rows[order], table))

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


def _strides(start: int, stop: int, wanted: int, growth: float) -> Iterator[tuple[int, int, int]]:
    """Runs of a stratum's rows, each with the number of rows that give one.

    >>> list(_strides(0, 900, 900, 0)), list(_strides(0, 900, 900, 5))
    ([(0, 300, 1), (300, 600, 2), (600, 900, 4)], [(0, 900, 5)])
    """
    if growth >= 0.5 and start < stop:  # Less means that the size was wrong, as for gzip.
        yield start, stop, min(math.ceil(stop * max(growth, 1) / wanted), _LONGEST_STRIDE)
        return
    first = wanted // _UNSIZED_PARTS
    while start < stop:
        stride = min(2 ** (start // first).bit_length(), _LONGEST_STRIDE)
        end = stop if stride == _LONGEST_STRIDE else min(stop, first * stride)
        yield start, end, stride
        start = end


def _picks(start: int, stop: int, stride: int) -> Ints:
    """One number at a random place in each stride, so that no rhythm in a log biases the sample."""
    strides = np.arange(start // stride, (stop - 1) // stride + 1)
    numbers = strides * stride + _scrambled(strides) % stride
    return np.asarray(numbers[(numbers >= start) & (numbers < stop)])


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
    rows, table = batch.sample.rows, batch.sample.table
    names = np.zeros(len(rows), "S1")
    if ids and batch.id is not None:
        from streameval.batch.arrow import from_numpy

        texts = batch.id.take(from_numpy(rows)).to_pylist()
        names = np.array([(each or "").encode() for each in texts], bytes)
    table = table.replace(
        id=names,
        line=np.full(len(rows), -1) if batch.line is None else batch.line[rows],
        serial=first_serial + rows,
        file=batch.file[rows].compact()
        if batch.file
        else Names.constant(file if batch.line is not None else None, len(rows)),
        edited=np.full(len(rows), edited),
    )
    return batch.replace(sample=Sparse(batch.size, rows, table))
