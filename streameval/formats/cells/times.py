"""A column of times. Arrow reads the common forms in bulk, and `text_time` the rest."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.batch import Floats, Mask
from streameval.columns.times import from_local, number_times
from streameval.formats.cells import arrays, convert
from streameval.formats.cells.arrays import Array
from streameval.formats.usual_names import normalised
from streameval.settings.schema import Settings
from streameval.values.numbers import is_number
from streameval.values.times import LATEST_SECONDS, text_time

_DATE = r"\d{4}-\d\d-\d\d"
_CLOCK = r"[T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?"
_ZONED = rf"^{_DATE}{_CLOCK}(Z|[+-]\d\d(:?\d\d)?)$"
_LOCAL = rf"^{_DATE}({_CLOCK})?$"
_EPOCH = r"^\d+(\.\d*)?([eE]\+?\d+)?$"
_WHOLE_SECONDS = r"^[^:]*:[0-5]\d:[0-5]\d([^:.,\d]|$)"
_MANY_TIMES = 100
_SPREADSHEET_DAY = re.compile(r"4\d{4}[.,]\d{4,}|4[4-7]\d{3}")
_YEAR_LAST = re.compile(r"\d\d?[/.-]\d\d?[/.-]\d\d")
_NUMERIC_DATE = re.compile(
    r"(\d\d?)[/.-](\d\d?)[/.-](\d{4})(?:,?[ T](\d\d?)(:[\d:.,]+)(?: ?([AP])M)?)?(.*)", re.I | re.S
)
DAY_FIRST = "day first"
DATE_ORDERS = (DAY_FIRST, "month first")
_YEAR = re.compile(r"(19|20)\d\d(\.0+)?")
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_YEAR_1973 = 1e8


@dataclass(frozen=True)
class TimeParser:
    zone: str
    layout: str | None  # for strptime
    small_numbers: bool  # whether a number may be a time in the early 1970s
    date_order: str | None = None  # of dates such as 04/03/2025

    @classmethod
    def of(cls, settings: Settings, name: str, column: Array, given: bool) -> TimeParser:
        # A field that is merely called "time" may hold a latency.
        doubtful = normalised(name) in ("time", "date") or _SPREADSHEET_DAY.fullmatch(
            _first(column)
        )
        small_numbers = (given or not doubtful) and not _holds_years(name, column)
        return cls(settings.timezone, settings.time_format, small_numbers)

    def read(self, column: Array) -> Floats:
        """Each cell's time, or NaN."""
        if pa.types.is_date(column.type):
            column = column.cast(pa.timestamp("s"))
        if pa.types.is_timestamp(column.type):
            return self._from_timestamps(column)
        in_bulk = self.layout is None
        if in_bulk and str(column.type).startswith(("int", "uint", "double")):
            return self._from_numbers(convert.numbers(column))
        text = convert.as_text(column)
        times, unread = np.full(len(text), np.nan), arrays.filled(text)
        if in_bulk and unread.any():
            text = _standard(text, first := int(unread.argmax()))
            # Most columns have one form throughout, and then need no pattern matching.
            for pattern, parse in self._forms():
                if re.match(pattern.encode(), text[first].as_py()):
                    with suppress(ValueError):
                        return parse(text, unread)
            for pattern, parse in self._forms():
                rows = unread & convert.matching(text, pattern)
                with suppress(ValueError):
                    times[rows] = parse(text, rows)[rows]
                    unread &= ~rows
        if np.count_nonzero(unread) > _MANY_TIMES:
            times[unread] = self._by_hour(text, unread)
            unread &= np.isnan(times)
        times[unread] = convert.each_distinct(text, unread, self._read_one)
        return times

    def _by_hour(self, text: Array, rows: Mask) -> Floats:
        """Times that end in minutes and seconds, with each distinct hour read once. Else NaN."""
        times, clocked = np.full(len(text), np.nan), rows & convert.matching(text, _WHOLE_SECONDS)
        bounds, data = arrays.offsets(text), arrays.content(text).copy()
        colons = (bounds[:-1] + arrays.to_numpy(pc.find_substring(text, ":"), np.int32))[clocked]
        digits = colons[:, None] + (1, 2, 4, 5)
        seconds = (data[digits] - ord("0")) @ (600, 60, 10, 1)
        data[digits] = ord("0")
        hours = convert.each_distinct(arrays.cut(data, bounds), clocked, self._read_hour)
        times[clocked] = hours + seconds
        return times[rows]

    def _read_hour(self, text: str) -> float:
        """NaN unless the zeros are minutes and seconds, and the clocks do not change meanwhile."""
        start, late = map(self._read_one, (text, text.replace(":00:00", ":59:58", 1)))
        return start if late - start == 59 * 60 + 58 else np.nan

    def _forms(self) -> list[tuple[str, Callable[[Array, Mask], Floats]]]:
        def timestamps(zone: str | None) -> Callable[[Array, Mask], Floats]:
            kind = pa.timestamp("ns", zone)
            return lambda text, rows: self._from_timestamps(arrays.only(text, rows).cast(kind))

        return [
            (_ZONED, timestamps("UTC")),
            (_LOCAL, timestamps(None)),
            (_EPOCH, lambda text, rows: self._from_numbers(convert.cast_numbers(text, rows))),
        ]

    def _from_timestamps(self, column: Array) -> Floats:
        seconds: Floats = arrays.to_numpy(column, np.int64, np.nan) / _PER_SECOND[column.type.unit]
        if column.type.unit != "ns":  # which reach only three centuries
            seconds[np.abs(seconds) > LATEST_SECONDS / 2] = np.nan
        return from_local(seconds, self.zone) if column.type.tz is None else seconds

    def _from_numbers(self, values: Floats) -> Floats:
        times = number_times(values, self.zone)
        return times if self.small_numbers else np.where(times >= _YEAR_1973, times, np.nan)

    def _read_one(self, text: str) -> float:
        if self.date_order and (date := _NUMERIC_DATE.fullmatch(text)):
            text = _year_first(date, self.date_order)
        time = text_time(text, self.zone, self.layout)
        return time if self.small_numbers or time >= _YEAR_1973 or not is_number(text) else np.nan

    def explain(self, cell: bytes) -> str:
        """Why a cell is not a time, and what to do."""
        if self.layout is not None:
            return f"a time does not fit --time-format {self.layout}"
        text = cell.decode(errors="replace").strip()
        if _SPREADSHEET_DAY.fullmatch(text):
            return (
                "a time looks like a spreadsheet's count of days; save it as ISO 8601 text, "
                "or give --time-field if it is in seconds"
            )
        if _YEAR.fullmatch(text):
            return "a time looks like a year; give --time-format %Y"
        if _YEAR_LAST.match(text):
            return (
                "a time could have its day or its month first; "
                "give --time-format, such as '%d/%m/%Y %H:%M'"
            )
        return "a value is not an ISO 8601 or epoch time; give --time-format or --time-field"


def date_orders(column: Array) -> list[str]:
    """The orders of day and month that some date in the column needs."""
    if not _NUMERIC_DATE.fullmatch(_first(column).strip()):
        return []
    text, day = convert.as_text(column), r"(1[3-9]|2\d|3[01])"
    patterns = (rf"^\s*{day}[/.-]\d\d?[/.-]\d{{4}}", rf"^\s*\d\d?[/.-]{day}[/.-]\d{{4}}")
    return [
        o for o, p in zip(DATE_ORDERS, patterns, strict=True) if convert.matching(text, p).any()
    ]


def _year_first(date: re.Match[str], order: str) -> str:
    first, second, year, hour, clock, half, zone = date.groups()
    day, month = (first, second) if order == DAY_FIRST else (second, first)
    if half:
        hour = int(hour) % 12 + 12 * (half.upper() == "P")
    return f"{year}-{month:0>2}-{day:0>2}" + (f" {hour:0>2}{clock}" if clock else "") + zone


def _holds_years(name: str, column: Array) -> bool:
    """A count of seconds or steps passes through the same numbers, but does not repeat them."""
    if not _YEAR.fullmatch(_first(column)):
        return False
    values = convert.distinct_cells(column)[1]
    repeats = len(values) < len(column) or "year" in name.lower()
    return repeats and all(
        _YEAR.fullmatch(each.decode(errors="replace")) for each in values if each
    )


def _first(column: Array) -> str:
    head = convert.as_text(column.slice(0, 20)).to_pylist()
    return str(next(filter(None, head), b""), errors="replace")


def _standard(text: Array, first: int) -> Array:
    """Respell BigQuery's " UTC", and the comma in Python's log times, so that Arrow reads them."""
    example = text[first].as_py()
    if example.endswith(b" UTC"):
        return pc.replace_substring(text, " UTC", "Z")
    return pc.replace_substring(text, ",", ".") if re.search(rb"\d,\d+$", example) else text
