"""A report as one HTML file, with the views of the live page, that opens with no network."""

import os
from collections import defaultdict
from copy import copy
from pathlib import Path
from typing import Any

import msgspec

from streameval.errors import SettingsError
from streameval.history import report_chart
from streameval.result import Result
from streameval.snapshot import Snapshot
from streameval.status import ModelStatus
from streameval.web import views
from streameval.web.decision_views import comparisons_view
from streameval.web.document import report_document
from streameval.web.timeline import timeline_view

# Every period opens, so all the periods of all models share these amounts of detail.
CURVE_POINTS = 40_000
TABLE_ROWS = 100_000
# Thresholds and intervals are most of the work of a period.
MAX_FULL_PERIODS = 1000
_MIN_CURVE_POINTS = 12
_MIN_TABLE_ROWS = 10


def write_html(snapshot: Snapshot, path: str | os.PathLike[str]) -> None:
    by_model = defaultdict(list)
    for result in snapshot.results:
        by_model[result.model].append(result)
    overview = views.overview(snapshot, live=False)
    detail = _period_detail(sum(1 for each in snapshot.results if each.window and not each.slice))
    names = [model["name"] for model in overview["models"]]
    models = [_model(snapshot, snapshot.models[name], by_model[name], detail) for name in names]
    document = report_document({"overview": overview, "models": models})
    try:
        # The policy holds hashes of the scripts, which are taken over "\n" line ends.
        Path(path).write_text(document, encoding="utf-8", newline="\n")
    except OSError as error:
        raise SettingsError(f"cannot write --html {path}: {error.strerror}") from None


def _period_detail(periods: int) -> views.Detail:
    rows = max(_MIN_TABLE_ROWS, TABLE_ROWS // max(periods, 1))
    points = max(_MIN_CURVE_POINTS, CURVE_POINTS // max(periods, 1))
    mistakes = min(rows, views.FULL_DETAIL.mistakes)
    return views.Detail(points, rows, mistakes, brief=periods > MAX_FULL_PERIODS)


def _model(
    snapshot: Snapshot, status: ModelStatus, results: list[Result], detail: views.Detail
) -> dict[str, Any]:
    total, *periods = (result for result in results if not result.slice)
    slices = defaultdict(list)
    for result in results:
        if result.slice:
            slices[result.window, result.start].append(result)
    timeline = None
    if periods:
        timeline = timeline_view(report_chart(snapshot, status.name, status.timezone, metrics=()))
        by_start = {period.start: period for period in periods}
        for at, point in enumerate(timeline["periods"]):
            # Copies, so that the figures of thousands of periods are not kept.
            period = copy(by_start[point["start"]])
            parts = list(map(copy, slices[period.window, period.start]))
            view = views.result_view(period, parts, status, detail)
            timeline["periods"][at] = msgspec.Raw(msgspec.json.encode(point | _shortened(view)))
    return {
        "model": views.model_view(status),
        "total": views.result_view(total, slices[None, None], status),
        "comparisons": comparisons_view(snapshot.comparisons, status.name),
        "timeline": timeline,
    }


def _shortened(value: Any) -> Any:
    """Shares keep seven decimals, which halves the file. Thresholds may need all their digits."""
    if isinstance(value, float):
        return round(value * 1e7) / 1e7 if 0.001 < value < 1 else value
    if isinstance(value, dict):
        return {k: item if k == "thresholds" else _shortened(item) for k, item in value.items()}
    return list(map(_shortened, value)) if isinstance(value, (list, tuple)) else value
