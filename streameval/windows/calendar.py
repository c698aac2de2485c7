"""The consecutive periods of a report, by prediction time or by row number."""

from collections.abc import Iterator

import numpy as np

from streameval.batch import Array, Floats, Rows, bucket_of, split_buckets
from streameval.columns.times import from_local, to_local
from streameval.errors import InputError
from streameval.summary.sums import run_bounds
from streameval.utils.limits import MAX_PERIODS
from streameval.utils.units import DAY, Span

_WEEK = 7 * DAY
_FIRST_MONDAY = 4 * DAY


class Calendar:
    """Numbers periods. Days and months begin at midnight in the zone, and weeks on a Monday."""

    def __init__(self, span: Span, timezone: str) -> None:
        self.span = span
        self._length = span.rows or span.seconds
        self._origin = _FIRST_MONDAY if span.seconds and span.seconds % _WEEK == 0 else 0
        self._zone = timezone if span.seconds and span.seconds % DAY == 0 else "UTC"

    def numbers(self, places: Floats) -> Floats:
        """The period of each time or row number, as a float that is NaN where there is none."""
        local = to_local(places, self._zone)
        if not self.span.months:
            return bucket_of(local, self._length, self._origin)
        seconds = np.floor(np.nan_to_num(local)).astype(np.int64).astype("datetime64[s]")
        months = seconds.astype("datetime64[M]").astype(np.int64)
        return np.where(np.isnan(local), np.nan, months // self.span.months)

    def number(self, place: float) -> int:
        return int(self.numbers(np.array([place], float))[0])

    def split(self, places: Floats) -> Iterator[tuple[int | None, Rows]]:
        """Rows by period; None for those with no time."""
        return split_buckets(self.numbers(places))

    def check(self, outcomes: int, times: Floats | None, periods: int) -> None:
        """Refuse too many, before outcomes with these times are added to so many ``periods``."""
        count = outcomes // self.span.rows if self.span.rows else periods
        if self.span.seconds and times is not None:
            arriving = np.sort(bucket_of(times[~np.isnan(times)], self.span.seconds))
            count = max(count, len(run_bounds(arriving)) - 1)
        self.check_count(count)

    def check_count(self, count: int) -> None:
        if count > MAX_PERIODS:
            raise InputError(
                f"--every {self.span.name} makes over {MAX_PERIODS:,} periods; choose a longer one"
            )

    def starts(self, periods: Array) -> Array:
        if self.span.months:
            months = (periods * self.span.months).astype("datetime64[M]")
            return from_local(months.astype("datetime64[s]").astype(float), self._zone)
        return from_local(periods * self._length + self._origin, self._zone)

    def start(self, period: int) -> float:
        return self.edges(period)[0]

    def edges(self, period: int) -> tuple[float, float]:
        start, end = self.starts(np.array([period, period + 1])).tolist()
        return start, end
