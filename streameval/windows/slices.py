"""The windows of a model's slices.

Work on a summary has a fixed cost, so the slices of a field share their windows, 32 to a stack.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from math import inf

import numpy as np

from streameval.batch import Batch, NameDictionary, group_rows
from streameval.result import Result
from streameval.status import Slice
from streameval.summary import Summary
from streameval.summary.histogram import GROUPS
from streameval.summary.stack import GROUP, SummaryStack
from streameval.utils import codec
from streameval.utils.codec import Changes
from streameval.utils.units import Span
from streameval.values.classes import natural_order
from streameval.windows.consumer import BUFFERED, Context, WindowOptions, Windows
from streameval.windows.slice_results import SliceResult, StackFigures
from streameval.windows.stored_buffer import StoredBuffer
from streameval.windows.stored_slices import VALUES, stack_name, stacked

StackKey = tuple[str, int]  # the field, and which of its stacks


class SliceWindows(Windows[StackKey, SummaryStack]):
    """``select`` gives rows with the slices that count them."""

    def __init__(
        self,
        options: WindowOptions,
        bins: int,
        fields: Collection[str],
        select: Callable[[Batch], Batch],
    ) -> None:
        super().__init__(options, SummaryStack, bins, StoredBuffer(scores_per_row=16))
        self._fields, self._select = fields, select
        self._values: defaultdict[str, NameDictionary] = defaultdict(NameDictionary)
        self._stored_values: dict[str, int] = {}
        self._slices: list[tuple[Slice, StackKey, int]] = []
        self._figures: dict[tuple[StackKey, Span | None], StackFigures] = {}

    def names(self) -> list[Slice]:
        return [key for key, _, _ in self._in_order()]

    def _in_order(self) -> list[tuple[Slice, StackKey, int]]:
        """Each slice, with its stack and its group there."""
        if len(self._slices) != sum(map(len, self._values.values())):
            slices = (
                (Slice(field, value), (field, code // GROUPS), code % GROUPS)
                for field, values in self._values.items()
                for code, value in enumerate(values.names)
            )
            self._slices = sorted(slices, key=lambda each: slice_order(each[0]))
        return self._slices

    def add_outcomes(self, outcomes: Batch, now: float) -> None:
        if outcomes.slices:
            super().add_outcomes(outcomes, now)

    def add_summaries(
        self, parts: Mapping[Slice | None, Summary], time: float, now: float, period: int | None
    ) -> None:
        by_stack: defaultdict[StackKey, dict[int, Summary]] = defaultdict(dict)
        for key in filter(None, parts):
            number, group = divmod(self._values[key.field].code(key.value), GROUPS)
            by_stack[key.field, number][group] = parts[key]
        for stack, summaries in by_stack.items():
            self[stack].add_summary(SummaryStack.of_summaries(summaries), time, now, period)

    def _kept(self, outcomes: Batch) -> Batch:
        rows = self._select(outcomes)
        return super()._kept(rows).replace(slices=rows.slices)

    def _by_set(self, outcomes: Batch) -> Iterator[tuple[StackKey, Batch]]:
        bare = outcomes.replace(slices={}, time=None)
        for field, column in outcomes.slices.items():
            if field not in self._fields:  # Restored rows may have one that is no longer kept.
                continue
            numbers, groups = np.divmod(self._values[field].encode(column), GROUPS)
            grouped = bare.replace(**{GROUP: groups.astype(np.int8)})
            for number, rows in group_rows(numbers):
                if number >= 0:
                    yield (field, number), grouped[rows]

    def _read(self, context: Context, now: float) -> Iterator[Result]:
        windows = {key: list(self._windows(key, context, now)) for key in self.sets}
        periods = {
            key: [
                (StackFigures(stack, self._scoring, context), name, edges)
                for stack, name, edges in self._periods(key)
            ]
            for key in self.sets
        }
        for key, stack, group in self._in_order():
            since = context.sliced_since.get(key.field, -inf)
            for figures, span, began in windows.get(stack, ()):
                result = SliceResult(figures, group, key, span.name if span else None)
                yield self._placed(result, span, now, max(since, began))
            for figures, name, edges in periods.get(stack, ()):
                if figures.outcomes[group]:
                    result = SliceResult(figures, group, key, name)
                    result.start, result.end = edges
                    yield result

    def compute_headlines(self) -> None:
        """Now, and not when they are first read. Totals are seldom read."""
        for (_, span), figures in self._figures.items():
            for group in range(GROUPS) if span else ():
                figures.listed(group)

    def _windows(
        self, key: StackKey, context: Context, now: float
    ) -> Iterator[tuple[StackFigures, Span | None, float]]:
        for stack, span, since in self[key].summaries(now):
            kept = self._figures.get((key, span))
            if kept is None or kept.stack is not stack or kept.context is not context:
                kept = self._figures[key, span] = StackFigures(stack, self._scoring, context)
            yield kept, span, since

    def _name(self, key: StackKey) -> str:
        return stack_name(*key)

    def changes(self) -> Changes:
        changes = super().changes()
        for field, values in self._values.items():
            if len(values) != self._stored_values.get(field, 0):
                self._stored_values[field] = len(values)
                changes |= codec.nest(VALUES, codec.nest(field, {"": codec.encode(values.names)}))
        return changes

    def restore(self, entries: Mapping[str, bytes]) -> None:
        """Slices of a field that is no longer kept are deleted, as they would go stale."""
        self._unstored = stacked(entries)
        if self._unstored:
            entries = {k: v for k, v in {**entries, **self._unstored}.items() if v is not None}
        parts = codec.unnest(entries)
        self.buffer.restore(parts.pop(BUFFERED, {}))
        for field, stored in codec.unnest(parts.pop(VALUES, {})).items():
            if field not in self._fields:
                self._unstored |= codec.nest(VALUES, codec.nest(field, {"": None}))
                continue
            values = self._values[field] = NameDictionary(codec.decode(stored[""]))
            self._stored_values[field] = len(values)
            for key in ((field, number) for number in range(-(-len(values) // GROUPS))):
                if own := parts.pop(self._name(key), None):
                    self[key].restore(own, self._options.latest())
        for name, stored in parts.items():
            self._unstored |= codec.nest(name, dict.fromkeys(stored))


def slice_order(key: Slice | None) -> tuple[object, ...]:
    return () if key is None else (key.field, natural_order(key.value))
