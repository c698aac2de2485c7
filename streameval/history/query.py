"""What is asked of a history."""

from __future__ import annotations

from datetime import date, datetime, time
from math import isnan
from numbers import Real
from typing import NamedTuple

from streameval.errors import InputError
from streameval.metrics import CATALOGUE, HEADLINE
from streameval.metrics.catalogue import TOP_K
from streameval.settings import did_you_mean
from streameval.utils.units import Span, parse_period
from streameval.values.classes import class_name
from streameval.values.times import datetime_time, number_time, text_time

EVERY_FIELD = "*"
_METRICS = {*CATALOGUE, *(metric.key for metric in TOP_K.values())}
_LONGEST_PERIOD = 100 * 366 * 86_400


class HistoryQuery(NamedTuple):
    """The periods that overlap ``start`` up to ``end``, in epoch seconds."""

    every: Span | None = None  # None chooses one that suits the range
    start: float | None = None
    end: float | None = None
    by: str | None = None  # adds the slices of this field
    value: str | None = None  # or only this one of them
    metrics: tuple[str, ...] = HEADLINE  # of a chart

    @classmethod
    def parse(
        cls,
        zone: str,
        every: object = None,
        start: object = None,
        end: object = None,
        by: str | None = None,
        value: object = None,
        metrics: str | None = None,
    ) -> HistoryQuery:
        """From text or Python's values. A time without a zone is in ``zone``."""
        first, last = _time("start", start, zone), _time("end", end, zone)
        if first is not None and last is not None and first >= last:
            raise InputError("start must be before end")
        if value is not None and by in (None, EVERY_FIELD):
            raise InputError("value needs by, to name its field")
        keys = HEADLINE if metrics is None else tuple(metrics.split(","))
        if unknown := [key for key in keys if key not in _METRICS]:
            raise InputError(
                f"there is no metric {unknown[0]!r}; {did_you_mean(unknown[0], CATALOGUE)}"
            )
        return cls(_period(every), first, last, by, class_name(value), keys)


def _period(every: object) -> Span | None:
    if every is None or every == "auto":
        return None
    try:
        span = parse_period(every)
    except ValueError as error:
        raise InputError(f"every cannot be {every!r}: {error}") from None
    if span.rows or span.seconds % 60 or not 60 <= span.seconds <= _LONGEST_PERIOD:
        raise InputError(
            f"every cannot be {every!r}: history is kept by prediction time, in whole minutes; "
            "give a period such as 5m, 1h, 1d, 1w or 1mo"
        )
    return span


def _time(name: str, value: object, zone: str) -> float | None:
    if value is None:
        return None
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        return datetime_time(moment, zone)
    read = (
        number_time(float(value), zone) if isinstance(value, Real) else text_time(str(value), zone)
    )
    if isnan(read):
        raise InputError(
            f"{name} cannot be {value!r}: give an epoch time or ISO 8601, such as 2026-03-01 or "
            "2026-03-01T12:00:00Z (in a URL, write + as %2B)"
        )
    return read
