"""The history chart's data, from what `streameval.history` gives for a chart."""

from math import ceil, floor, log
from typing import Any

from streameval.history.view import USUAL_PERIODS
from streameval.utils.units import Span, format_time, parse_period

_MIN_LIVE_SECONDS = 300
NO_HISTORY = {"axis": "time", "periods": [], "note": "No prediction with a time has been read yet."}

Range = tuple[float, float]


def period_between(start: float, end: float) -> Span:
    """The charted period nearest to this length, as days and months vary.

    >>> period_between(0, 23 * 3600).name, period_between(0, 28 * 86_400).name
    ('1d', '1mo')
    """
    return min(USUAL_PERIODS, key=lambda span: abs(log(_length(span) / (end - start))))


def _length(span: Span) -> float:
    return span.rows or span.seconds


def home_range(extent: dict[str, Any], now: float | None) -> Range:
    """The range that holds the data. It reaches to the present if that leaves the data half of
    the chart, so that a silence shows as a gap."""
    start, end = extent["focus"]
    if now is None:
        return start, end
    end = ceil((now if end < now < end + (end - start) else end) / 60) * 60
    return min(floor(start / 60) * 60, end - _MIN_LIVE_SECONDS), end


def timeline_view(
    chart: dict[str, Any], covers: Range | None = None, now: float | None = None
) -> dict[str, Any]:
    """``covers`` is the range that the chart was asked for, if not all of it."""
    if (extent := chart["extent"]) is None:
        return NO_HISTORY
    home = home_range(extent, now)
    whole = min(extent["start"], home[0]), max(extent["end"], home[1])
    return {
        "axis": "rows" if parse_period(chart["every"]).rows else "time",
        "every": chart["every"],
        "extent": whole,
        "home": home,
        "covers": covers or whole,
        "resolutions": [
            [_length(parse_period(each["every"])), each["since"]] for each in extent["resolutions"]
        ],
        "periods": [_period(point, whole) for point in chart["points"]],
        "versions": chart["versions"],
        "note": extent["since"] and f"the history begins at {format_time(extent['since'])}",
    }


def _period(point: dict[str, Any], extent: Range) -> dict[str, Any]:
    kept = ("start", "end", "outcomes", "predictions", "label_coverage", "mature", "metrics")
    return {key: point[key] for key in kept} | {
        # The first and the last period may reach far past the data.
        "middle": (max(point["start"], extent[0]) + min(point["end"], extent[1])) / 2,
        "intervals": point["confidence_intervals"],
        "estimates": point.get("estimates") or {},
        "expected": {key: [band["low"], band["high"]] for key, band in point["bands"].items()},
    }
