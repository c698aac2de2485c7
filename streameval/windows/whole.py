"""The windows of a whole model."""

from collections.abc import Iterator, Mapping
from copy import copy

from streameval.batch import Batch
from streameval.result import Result
from streameval.status import Slice
from streameval.summary import FULL_BINS, Summary
from streameval.utils import codec
from streameval.utils.units import Span
from streameval.windows.consumer import BUFFERED, Context, WindowOptions, Windows
from streameval.windows.stored_buffer import StoredBuffer

_NAME = "null"


class WholeWindows(Windows[None, Summary]):
    def __init__(self, options: WindowOptions) -> None:
        buffer = StoredBuffer(64 if options.scoring.multilabel else 256, capacity=20_000)
        super().__init__(options, Summary, FULL_BINS, buffer)
        self._latest: dict[Span | None, tuple[Context, Result]] = {}

    def total(self) -> Summary:
        """Without the rows that are still buffered."""
        return self[None].total.summary()

    def add_summaries(
        self, parts: Mapping[Slice | None, Summary], time: float, now: float, period: int | None
    ) -> None:
        if None in parts:
            self[None].add_summary(parts[None], time, now, period)

    def _by_set(self, outcomes: Batch) -> Iterator[tuple[None, Batch]]:
        yield None, outcomes.replace(slices={}, time=None)

    def _read(self, context: Context, now: float) -> Iterator[Result]:
        for summary, span, since in self[None].summaries(now):
            kept = self._latest.get(span)
            if kept is not None and kept[0] is context and kept[1].summary is summary:
                result = copy(kept[1])
            else:
                result = context.result(summary, self._scoring, window=span and span.name)
            self._latest[span] = context, result
            yield self._placed(result, span, now, since)
        for summary, name, (start, end) in self._periods(None):
            yield context.result(summary, self._scoring, window=name, start=start, end=end)

    def _name(self, key: None) -> str:
        return _NAME

    def restore(self, entries: Mapping[str, bytes]) -> None:
        parts = codec.unnest(entries)
        self.buffer.restore(parts.get(BUFFERED, {}))
        if _NAME in parts:
            self[None].restore(parts[_NAME], self._options.latest())
