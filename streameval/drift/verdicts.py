"""The state of the watchers, in the plain records that outputs render."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from streameval.drift.calibration import HINT
from streameval.drift.frame import Key
from streameval.drift.incidents import MAX_ALERTS
from streameval.drift.panel import MAX_SLICE_CELLS
from streameval.drift.predictions import PredictionWatcher
from streameval.drift.quality import MAX_VERSIONS, QualityWatcher
from streameval.drift.rows import VERSION, slice_column
from streameval.drift.watcher import FIRST_BASELINE_ROWS, Watcher
from streameval.status import Signal, Slice


def _paging(watcher: Watcher) -> Iterator[Key]:
    # With one version, its signals only repeat the model's.
    several_versions = len(watcher.encoder.vocabulary(slice_column(VERSION))) > 1
    for incident in watcher.incidents.open:
        if incident.announced:
            for key in filter(watcher.is_active, incident.members):
                is_version = key.slice is not None and key.slice.field == VERSION
                if incident.shows(key) or (is_version and several_versions):
                    yield key


def signals(watcher: Watcher) -> Iterator[Signal]:
    """One for each metric and slice. All the classes' recalls are one signal with no baseline."""
    paging = {(key.metric, key.slice) for key in _paging(watcher)}
    baselines: dict[tuple[str, Slice | None], float | None] = {}
    for bank in watcher.banks.values():
        baselines |= bank.baselines
    for (metric, where), baseline in baselines.items():
        if metric != HINT:
            shown = baseline if watcher.kind == "quality" else None
            yield Signal(metric, where, (metric, where) in paging, shown, watcher.kind)


def baseline(quality: QualityWatcher, predictions: PredictionWatcher) -> dict[str, Any]:
    """What ``baseline show`` prints."""
    settings, given = quality.settings, quality.progress.given
    whole = [bank for bank in quality.banks.values() if bank.groups is None]
    values = {k: value for b in whole for k, value in zip(b.keys, b.values, strict=True)}
    return {
        "source": (settings.baseline or "given") if given else "learned",
        "outcomes": len(quality.baseline),
        "growing": quality.is_growing(),
        "since_outcome": quality.progress.origin,
        "predictions": len(predictions.baseline),
        "detector": settings.drift_detector,
        "tolerance": settings.drift_tolerance,
        "metrics": {k.metric: v for k, v in values.items() if not k.class_name and not k.variant},
        "recall": {key.class_name: value for key, value in values.items() if key.class_name},
        "slices": sum(len(bank.groups.slices) for bank in quality.banks.values() if bank.groups),
    }


def notes(quality: QualityWatcher, predictions: PredictionWatcher) -> Iterator[str]:
    if quality.grouped:
        yield (
            "The rows are grouped by label, so their order is not that of time and drift is not "
            "judged. Give --time-field, or log them as they happen."
        )
    elif predictions.grouped:
        yield "Predictions come in long runs of one class, so prediction drift is not judged."
    if predictions.progress.given and not quality.progress.given:
        yield (
            "The baseline file has too few labels, so quality is judged against the first "
            f"{FIRST_BASELINE_ROWS} or more outcomes."
        )
    for bank in quality.banks.values():
        narrowed = len(bank.baselines) == len(bank.groups.slices) if bank.groups else False
        if bank.groups and narrowed and "model" in quality.banks:
            yield (
                f"Each {bank.groups.slices[0].field} is watched on accuracy alone, as it has too "
                f"few rows of a class, or values × classes is over {MAX_SLICE_CELLS:,}."
            )
    if len(quality.versions) == MAX_VERSIONS:
        yield f"Only {MAX_VERSIONS} versions are watched for drift at once."
    if forgotten := quality.incidents.forgotten + predictions.incidents.forgotten:
        yield f"{forgotten:,} older alerts are not listed; {MAX_ALERTS} of each kind are kept."
