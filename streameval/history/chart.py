"""The light form of a history, for the page and the HTML report: headline figures by period."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from math import isnan
from typing import Any

import numpy as np

from streameval.history.retention import focus
from streameval.metrics import HEADLINE
from streameval.result import Result
from streameval.snapshot import Snapshot
from streameval.status import Band
from streameval.summary import Summary

# A version leads once it makes this share of a period's predictions. An even split has no leader.
_LEADING_SHARE = 2 / 3


def chart(
    periods: Iterable[Result],
    bands: Callable[[Sequence[Result]], Iterable[Band]],
    metrics: Sequence[str],
) -> dict[str, Any]:
    """Times are epoch seconds, or row numbers for periods of rows."""
    points, seen = {}, []
    for period in periods:
        points[period.start] = _point(copy(period), metrics)  # A copy keeps no figures alive.
        seen.append(_Outline(period))
    for band in bands(seen):
        if band.start in points:
            figures = {"expected": band.expected, "low": band.low, "high": band.high}
            points[band.start]["bands"][band.metric] = figures
    return {"points": list(points.values()), "versions": list(_version_changes(seen))}


def report_chart(
    snapshot: Snapshot, model: str, timezone: str = "UTC", metrics: Sequence[str] = HEADLINE
) -> dict[str, Any]:
    """The chart of a report's periods."""
    whole = (each for each in snapshot.results if each.model == model and not each.slice)
    periods = [each for each in whole if each.start is not None]
    every, extent = None, None
    if periods:
        every = periods[0].window
        starts, ends, rows = np.array(
            [(each.start, each.end, each.predictions or each.outcomes) for each in periods], float
        ).T
        extent = {
            "start": float(starts[0]),
            "end": float(ends[-1]),
            "focus": list(focus(starts, ends, rows)),
            "since": None,
            "resolutions": [{"every": every, "since": None}],
        }
    bands = snapshot.models[model].drift.bands
    about = {"model": model, "every": every, "timezone": timezone, "extent": extent}
    return {**about, **chart(periods, lambda _: bands, metrics)}


class _Outline(Result):
    """A period without its summary, of which thousands would take too much memory."""

    def __init__(self, period: Result) -> None:
        super().__init__(Summary(), period.scoring, start=period.start, end=period.end)
        self._outcomes, self.versions = period.outcomes, period.versions

    @property
    def outcomes(self) -> int:
        return self._outcomes


def _point(period: Result, keys: Sequence[str]) -> dict[str, Any]:
    metrics = {key: getattr(period, key) for key in keys}
    same = () if period.scoring.multilabel else ("accuracy", "f1_micro")
    intervals = {
        key: period.accuracy_interval if key in same else period.interval(key) for key in keys
    }
    return {
        "start": period.start,
        "end": period.end,
        "predictions": period.predictions,
        "outcomes": period.outcomes,
        "label_coverage": period.label_coverage,
        "mature": period.mature,
        "metrics": {key: None if isnan(value) else value for key, value in metrics.items()},
        "confidence_intervals": {key: list(each) for key, each in intervals.items() if each},
        "estimates": period.estimates or {},
        "bands": {},
    }


def _version_changes(periods: Iterable[Result]) -> Iterator[dict[str, Any]]:
    """Where a version first appears, and where an earlier leader leads again."""
    seen: set[str] = set()
    leaders: list[str] = []
    for period in periods:
        if not (versions := period.versions):
            continue
        changed = [name for name in versions if name not in seen] if seen else []
        seen.update(versions)
        most = max(versions, key=versions.__getitem__)
        if versions[most] >= _LEADING_SHARE * sum(versions.values()) and leaders[-1:] != [most]:
            changed += [most] if most in leaders else []
            leaders.append(most)
        yield from ({"time": period.start, "version": name} for name in changed)
