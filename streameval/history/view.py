"""One model's history as it was at one moment. It is read a block at a time, with no lock."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from math import inf, nextafter
from typing import Any, NamedTuple

import numpy as np

from streameval.batch import Ints
from streameval.errors import InputError
from streameval.history.archive import ArchiveReader, TableAddress, by_block, shards, with_slices
from streameval.history.chart import chart
from streameval.history.intake import Intake
from streameval.history.query import EVERY_FIELD, HistoryQuery
from streameval.history.results import PeriodContext
from streameval.history.retention import Extent, Tier, focus
from streameval.history.summaries import TableSummaries
from streameval.history.table import FIRST_PERIOD, LAST_PERIOD, PeriodTable
from streameval.result import Result, iso_time
from streameval.status import Slice
from streameval.utils.units import Span, parse_period
from streameval.windows import Calendar

MOST_POINTS = 400
USUAL_PERIODS = tuple(map(parse_period, ("1m", "5m", "15m", "1h", "3h", "6h", "1d", "1w", "1mo")))
_NO_CLASS_SCORES = (
    "History keeps no per-class scores for this many slices and classes at this resolution, so "
    "AUC and the other score metrics are missing."
)

_Slices = Sequence[Slice | None]


class _Plan(NamedTuple):
    """The periods to give, and the range of a tier's periods that they are made of."""

    calendar: Calendar
    tier: Tier
    first: int
    end: int


class HistoryView:
    def __init__(
        self,
        intake: Intake,
        reader: ArchiveReader,
        context: PeriodContext,
        timezone: str,
        began: float | None,
    ) -> None:
        self._unflushed, self._reader, self._context = intake, reader, context
        self.model, self.timezone = context.model_context.model, timezone
        self._began = began
        # Outcomes of later predictions are in the tables, but do not count yet.
        self.counted_until = inf

    @cached_property
    def _intake(self) -> Intake:
        self._unflushed.flush()
        return self._unflushed

    @property
    def _extent(self) -> Extent:
        return self._intake.extent

    def extent(self) -> dict[str, Any] | None:
        """The times that hold data, and from when each resolution is kept."""
        days = self._intake.tiers[-1]
        if not (rows := sorted(self._extent.rows.get(days.name, {}).items())):
            return None
        numbers, counts = np.array(rows).T
        starts, ends = days.calendar.starts(numbers), days.calendar.starts(numbers + 1)
        start, end = max(self._extent.first, starts[0]), nextafter(self._extent.last, inf)
        low, high = focus(starts, ends, counts)
        return {
            "start": float(start),
            "end": end,
            "focus": [float(max(low, start)), min(high, end)],
            "since": self._began,
            "resolutions": [
                {"every": tier.name, "since": self._kept_since(tier)} for tier in self._intake.tiers
            ],
        }

    def chart(self, query: HistoryQuery) -> dict[str, Any]:
        """The whole model's headline figures. With no range, that of the data without strays."""
        extent = self.extent()
        if extent and query.start is None and query.end is None:
            query = query._replace(start=extent["focus"][0], end=extent["focus"][1])
        query = query._replace(every=self._every(query), by=None)
        assert query.every
        about = {"model": self.model, "every": query.every.name, "timezone": self.timezone}
        points = chart(self.results(query), self._context.bands, query.metrics)
        return {**about, "extent": extent, **points}

    def results(self, query: HistoryQuery, totals: bool = False) -> Iterator[Result]:
        """The whole model's periods, then the slices'. A bad query raises at once.

        With ``totals``, the periods follow their sums, which have no window.
        """
        plan, groups = self._plan(query), self._groups(query)

        def read() -> Iterator[Result]:
            for shard, slices in groups:
                if totals:
                    yield from self._totals(plan, shard, slices, described=False)
                for table in self._periods(plan, shard, slices):
                    yield from self._results(table, plan, plan.calendar.edges)

        return read()

    def total(self, query: HistoryQuery) -> list[Result]:
        """The sum of the query's periods: that of the whole model, then each slice's."""
        plan = self._plan(query)
        return [each for group in self._groups(query) for each in self._totals(plan, *group)]

    def _kept_since(self, tier: Tier) -> float | None:
        period = self._extent.since.get(tier.name)
        return None if period is None else tier.calendar.start(period)

    def _tier(self, every: Span) -> Tier:
        tiers = reversed(self._intake.tiers)
        return next(tier for tier in tiers if every.seconds % tier.calendar.span.seconds == 0)

    def _every(self, query: HistoryQuery) -> Span:
        if query.every:
            return query.every
        start = max(self._extent.first, -inf if query.start is None else query.start)
        if query.start is not None and query.end is not None:
            length = query.end - query.start
        else:
            length = min(self._extent.last, inf if query.end is None else query.end) - start
        for every in USUAL_PERIODS:
            tier = self._tier(every)
            since = None if tier is self._intake.tiers[-1] else self._kept_since(tier)
            if length <= MOST_POINTS * every.seconds and (since is None or since <= start):
                return every
        return every

    def _plan(self, query: HistoryQuery) -> _Plan:
        every = self._every(query)
        calendar, tier = Calendar(every, self.timezone), self._tier(every)
        first, end = self._extent.first_period(tier), LAST_PERIOD
        # A range is cut to the data, since a far date may be more than a calendar can hold.
        low, high = sorted((min(self._extent.first, 2.0**32), max(self._extent.last, 0.0)))
        if query.start is not None and query.start > high:
            first = LAST_PERIOD if query.start > high + 2 * every.seconds else first
        if query.start is not None and query.start > low and first != LAST_PERIOD:
            first = max(first, tier.calendar.number(calendar.start(calendar.number(query.start))))
        if query.end is not None and query.end < low - 2 * every.seconds:
            end = FIRST_PERIOD
        elif query.end is not None and query.end <= high:
            last = calendar.number(query.end - 1e-6)
            end = tier.calendar.number(calendar.start(last + 1))
        since, days = self._kept_since(tier), self._intake.tiers[-1]
        if tier is not days and since is not None and query.end is not None and query.end <= since:
            raise InputError(
                f"periods of {every.name} are kept only from {iso_time(since)}; "
                "ask for longer ones, such as every=1d"
            )
        return _Plan(calendar, tier, first, end)

    @cached_property
    def slices(self) -> list[Slice]:
        known = self._reader.slices
        for table in self._intake.tables[True]:
            known = with_slices(known, table)
        return known

    def _groups(self, query: HistoryQuery) -> list[tuple[int, _Slices]]:
        """Each shard with its slices that are wanted."""
        groups: list[tuple[int, _Slices]] = [(0, [None])]
        if query.by is None:
            return groups
        fields = sorted({key.field for key in self.slices} | {*self._context.fields})
        if query.by not in (EVERY_FIELD, *fields):
            known = f"its fields are {fields}" if fields else "give --by to add one"
            raise InputError(f"the model {self.model!r} is not sliced by {query.by!r}; {known}")
        for shard, slices in shards(self.slices):
            wanted = (key for key in slices if query.by in (EVERY_FIELD, key.field))
            if own := [key for key in wanted if query.value in (None, key.value)]:
                groups.append((shard, own))
        return groups

    def _blocks(
        self, plan: _Plan, shard: int, slices: _Slices, renumber: Callable[[Ints], Ints] | None
    ) -> Iterator[PeriodTable]:
        """One table for each block in the range, in order."""
        tier, wanted, sliced = plan.tier, set(slices), shard > 0
        tables = [table.of_slices(wanted) for table in self._intake.tables[sliced]]
        recent = dict(by_block(tier.rolled_up(tables, sliced, plan.first, plan.end), tier))
        stored = (b.number for b in self._reader.blocks if (b.tier, b.shard) == (tier.name, shard))
        for number in sorted({*stored, *recent}):
            if (number + 1) * tier.block > plan.first and number * tier.block < plan.end:
                parts = self._reader.blocks.get(TableAddress(tier.name, shard, number), ())
                loaded = (self._reader.load(part).between(plan.first, plan.end) for part in parts)
                tables = [table.of_slices(wanted) for table in loaded]
                tables += [recent[number]] if number in recent else []
                counted = [part for table in tables for part in self._counted(table, tier)]
                yield PeriodTable.merge(counted, tier.bins(sliced), renumber)

    def _counted(self, table: PeriodTable, tier: Tier) -> list[PeriodTable]:
        if (until := self.counted_until) == inf:
            return [table]
        first = FIRST_PERIOD if until == -inf else tier.calendar.number(until)
        return [table.between(end=first), table.between(first).without_outcomes()]

    def _periods(self, plan: _Plan, shard: int, slices: _Slices) -> Iterator[PeriodTable]:
        """Tables of whole periods, in order."""
        if plan.calendar.span == plan.tier.calendar.span:
            yield from self._blocks(plan, shard, slices, None)
            return

        def renumber(periods: Ints) -> Ints:
            return plan.calendar.numbers(plan.tier.calendar.starts(periods)).astype(np.int64)

        # The last period of a block may go on in the next.
        last = PeriodTable()
        for table in self._blocks(plan, shard, slices, renumber):
            if table:
                first, end = table.periods()[[0, -1]].tolist()
                yield last.between(end=first)
                table = PeriodTable.merge([last.between(first), table], plan.tier.bins(shard > 0))
                yield table.between(end=end)
                last = table.between(end)
        yield last

    def _totals(
        self, plan: _Plan, shard: int, slices: _Slices, described: bool = True
    ) -> Iterator[Result]:
        total = PeriodTable()
        for table in self._blocks(plan, shard, slices, np.zeros_like):
            total = PeriodTable.merge([total, table], plan.tier.bins(shard > 0))
        start, end = self._extent.first, nextafter(self._extent.last, inf)
        if plan.first > FIRST_PERIOD and total:
            start = plan.tier.calendar.start(plan.first)
        if plan.end < LAST_PERIOD and total:
            end = plan.tier.calendar.start(plan.end)
        for result in self._results(total, plan, lambda _: (start, end)):
            result.window = None
            yield result if described else self._context.result(result.summary, result.slice)

    def _results(
        self, table: PeriodTable, plan: _Plan, edges: Callable[[int], tuple[float, float]]
    ) -> Iterator[Result]:
        context, summaries = self._context, TableSummaries(table)
        mature_until, kept = context.mature_until(self._extent), self._kept_since(plan.tier)
        sliced_since = context.model_context.sliced_since
        notes = [_NO_CLASS_SCORES] if table.lacks_class_scores else []
        spans = {period: edges(period) for period in table.periods().tolist()}
        for row, period, key in summaries:
            result = context.result(summaries.summary(row), key, notes)
            result.window = plan.calendar.span.name
            start, end = result.start, result.end = spans[period]
            context.describe(result, mature_until, summaries, row)
            beginnings = kept, self._began, key and sliced_since.get(key.field)
            result.since = max((t for t in beginnings if t and start < t < end), default=None)
            if result.predictions or result.outcomes:
                yield result
