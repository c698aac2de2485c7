"""A report as one HTML file, with the views of the live page, that opens with no network."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from streameval.errors import SettingsError
from streameval.export.descriptions import period_name
from streameval.result import Result
from streameval.snapshot import Snapshot
from streameval.status import ModelStatus
from streameval.web import views
from streameval.web.document import report_document

# Every period is charted, but each one that can be opened holds its own curves and tables.
MAX_OPENABLE_PERIODS = 200
MAX_PERIOD_CLASS_ROWS = 100_000
MAX_PERIOD_SLICE_ROWS = 5_000


def write_html(snapshot: Snapshot, path: str | os.PathLike[str]) -> None:
    by_model = defaultdict(list)
    for result in snapshot.results:
        by_model[result.model].append(result)
    overview = views.overview(snapshot)
    names = [model["name"] for model in overview["models"]]
    models = [_model(snapshot.models[name], by_model[name], len(names)) for name in names]
    document = report_document({"overview": overview, "models": models})
    try:
        # The policy holds hashes of the scripts, which are taken over "\n" line ends.
        Path(path).write_text(document, encoding="utf-8", newline="\n")
    except OSError as error:
        raise SettingsError(f"cannot write --html {path}: {error.strerror}") from None


def _model(status: ModelStatus, results: list[Result], model_count: int) -> dict[str, Any]:
    total, *periods = (result for result in results if not result.slice)
    slices = defaultdict(list)
    for result in results:
        if result.slice:
            slices[result.window, result.start].append(result)
    room = min(
        MAX_OPENABLE_PERIODS,
        MAX_PERIOD_CLASS_ROWS // max(1, len(total.classes)),
        MAX_PERIOD_SLICE_ROWS // max(1, len(slices[None, None])),
    )
    openable = periods[-max(1, room // model_count) :]
    named = [("all", total), *((period_name(period), period) for period in openable)]
    by_rows = any(str(period.window).endswith("rows") for period in periods[:1])
    model = views.model_view(status)
    if len(openable) < len(periods):
        model["notes"].append(
            f"Every period is charted, and the last {len(openable):,} of {len(periods):,} can be "
            "opened. --json has the figures of all."
        )
    return {
        "model": model,
        "windows": [[name, "All" if result is total else name] for name, result in named],
        "results": {
            name: views.result_view(result, slices[result.window, result.start], status)
            for name, result in named
        },
        "history": {
            "axis": "rows" if by_rows else "time",
            "every": periods[0].window if periods else None,
            "points": [
                views.point(period, position)
                for period in periods
                if (position := period.end if by_rows else period.start) is not None
            ],
        },
    }
