"""Which periods are kept, at each resolution.

Age is counted back from a model's latest predictions, not from the clock, so a log that ended long
ago keeps its last day by the minute. A few stray timestamps do not count as the latest.
"""

from collections.abc import Mapping, Sequence
from math import ceil, inf
from typing import NamedTuple

import msgspec
import numpy as np

from streameval.batch import Array, Floats, Ints
from streameval.batch.arrays import distinct
from streameval.history.table import FIRST_PERIOD, LAST_PERIOD, PeriodTable
from streameval.history.tabulate import SLICE_BINS, WHOLE_BINS
from streameval.settings import Settings
from streameval.summary.delays import DelayHistogram
from streameval.summary.sums import run_bounds
from streameval.utils.limits import MAX_SLICE_HISTOGRAMS
from streameval.utils.units import DAY, parse_span
from streameval.windows import Calendar

MINUTE = 60
_STRAY_ROWS, _STRAY_SHARE = 20, 0.001

Tables = dict[bool, list[PeriodTable]]  # by whether they are of slices


class Tier(NamedTuple):
    calendar: Calendar
    block: int  # periods that are stored together
    step: int  # periods that expire together
    steps_kept: int
    whole_bins: int
    slice_bins: int
    slice_histograms: int  # the most slices × classes that keep per-class scores

    @property
    def name(self) -> str:
        return self.calendar.span.name

    def bins(self, sliced: bool) -> int:
        return self.slice_bins if sliced else self.whole_bins

    def numbers(self, minutes: Ints) -> Ints:
        return self.calendar.numbers((minutes * MINUTE).astype(float)).astype(np.int64)

    def rolled_up(
        self, tables: list[PeriodTable], sliced: bool, first: int, end: int
    ) -> PeriodTable:
        """Tables of minutes as one table of this tier's periods, from ``first`` up to ``end``."""
        first, end = self._minute(first), self._minute(end)
        parts = [table.between(first, end) for table in tables]
        if sliced:
            parts = [part.within_histograms(self.slice_histograms) for part in parts]
        renumber = None if self.calendar.span.seconds == MINUTE else self.numbers
        return PeriodTable.merge(parts, self.bins(sliced), renumber)

    def _minute(self, period: int) -> int:
        if period in (FIRST_PERIOD, LAST_PERIOD):
            return period
        return ceil(self.calendar.start(period) / MINUTE)


def summed_for(tiers: Sequence[Tier], tables: Tables) -> Tables:
    """With all the minutes that share their period in each tier summed under the first of them."""

    def first_minutes(minutes: Ints) -> Ints:
        starts = [tier.calendar.starts(tier.numbers(minutes)) for tier in tiers]
        return np.asarray(np.ceil(np.max(starts, axis=0) / MINUTE), np.int64)

    # Fields stay apart, since a tier's limit on histograms is for each table.
    by_field: dict[str | None, list[PeriodTable]] = {}
    for table in (*tables[False], *tables[True]):
        key = table.slices[0]
        by_field.setdefault(key.field if key else None, []).append(table)
    summed: Tables = {False: [], True: []}
    for field, parts in by_field.items():
        bins = max(tier.bins(field is not None) for tier in tiers)
        summed[field is not None].append(PeriodTable.merge(parts, bins, first_minutes))
    return summed


def tiers_of(settings: Settings) -> tuple[Tier, ...]:
    """From the finest to the coarsest."""
    minutes, hours, days = (Calendar(parse_span(n), settings.timezone) for n in ("1m", "1h", "1d"))
    kept = ceil(settings.history / DAY)
    return (
        Tier(minutes, 60, 60, 24, 256, 64, 500),
        Tier(hours, 24, 24, min(35, kept), WHOLE_BINS, 128, 2_500),
        Tier(days, 16, 1, kept, WHOLE_BINS, SLICE_BINS, MAX_SLICE_HISTOGRAMS),
    )


class Extent(msgspec.Struct):
    """The times that one model's history covers. Stored under these field names."""

    first: float = inf
    last: float = -inf
    rows: dict[str, dict[int, int]] = {}  # by tier and step
    # By tier, its first period, once any has been dropped. It only rises, so no period is partial.
    since: dict[str, int] = {}
    delays: DelayHistogram = msgspec.field(default_factory=DelayHistogram)  # of first labels
    last_label: float = -inf

    def copy(self) -> "Extent":
        rows = {name: dict(counts) for name, counts in self.rows.items()}
        return Extent(self.first, self.last, rows, dict(self.since), self.delays, self.last_label)

    def first_period(self, tier: Tier) -> int:
        return self.since.get(tier.name, FIRST_PERIOD)

    def merge(self, other: "Extent") -> None:
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        for name, counts in other.rows.items():
            self._count(name, counts)
        for name, period in other.since.items():
            self.since[name] = max(period, self.since.get(name, period))
        self.delays = self.delays.merged(other.delays)
        self.last_label = max(self.last_label, other.last_label)

    def note_labels(self, predicted_at: Floats, known_at: Floats) -> None:
        delays = known_at - predicted_at
        if not (timed := ~np.isnan(delays)).all():
            delays, known_at = delays[timed], known_at[timed]
        self.delays = self.delays.merged(DelayHistogram.of(delays))
        self.last_label = float(known_at.max(initial=self.last_label))

    def count(self, tier: Tier, periods: Ints, rows: Array) -> None:
        starts = run_bounds(steps := periods // tier.step)[:-1]
        steps, places = distinct(steps.take(starts))
        counts = np.bincount(places, np.add.reduceat(rows, starts)).astype(int).tolist()
        self._count(tier.name, dict(zip(steps.tolist(), counts, strict=True)))

    def _count(self, tier: str, counts: Mapping[int, int]) -> None:
        own = self.rows.setdefault(tier, {})
        for step, count in counts.items():
            own[step] = own.get(step, 0) + count

    def expire(self, tier: Tier, by_age: bool = True) -> None:
        """Without ``by_age``, drop only what must go whatever other rows there may be."""
        rows, since = self.rows.get(tier.name, {}), self.first_period(tier)
        if not (steps := sorted(step for step in rows if (step + 1) * tier.step > since)):
            return
        # However the rows are spread, there is room for the open step and one of strays.
        oldest = steps[-tier.steps_kept - 2 :][0]
        if by_age:
            _, latest = _without_strays(np.array([rows[step] for step in steps]))
            oldest = max(oldest, steps[latest] - tier.steps_kept)
        if oldest > steps[0]:
            self.since[tier.name] = oldest * tier.step
        self.rows[tier.name] = {step: rows[step] for step in steps if step >= oldest}


def _without_strays(rows: Array) -> tuple[int, int]:
    """The first and last position that is left once a few rows are taken off each end."""
    running, total = rows.cumsum(), int(rows.sum())
    few = min(max(_STRAY_ROWS, _STRAY_SHARE * total), total / 3)
    last = int(running.searchsorted(total - few))
    return min(int(running.searchsorted(few, "right")), last), last


def focus(starts: Floats, ends: Floats, rows: Array) -> tuple[float, float]:
    """The range of some ascending periods, less a few rows that lie far from the rest.

    >>> starts = np.array([0.0, 500, 501, 502])
    >>> focus(starts, starts + 1, np.array([1, 5, 900, 2]))
    (500.0, 503.0)
    """
    first, last = _without_strays(rows)
    length = ends[last] - starts[first]
    near = (ends >= starts[first] - length) & (starts <= ends[last] + length)
    return float(starts[near][0]), float(ends[near][-1])
