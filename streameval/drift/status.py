"""The state of the detectors, in the plain records that outputs render."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from streameval.drift.detection.detector import FIRST_BASELINE_ROWS, Detector
from streameval.drift.detection.incidents import MAX_ALERTS
from streameval.drift.detection.predictions import PredictionDetector
from streameval.drift.detection.quality import MAX_VERSIONS, QualityDetector
from streameval.drift.detection.signal_plan import MAX_SLICE_CELLS
from streameval.drift.encoding.coded_rows import VERSION, slice_column
from streameval.drift.signals.blocks import Key
from streameval.drift.signals.score_hints import HINT
from streameval.status import Signal, Slice


def _paging(detector: Detector) -> Iterator[Key]:
    # With one version, its signals only repeat the model's.
    several_versions = len(detector.encoder.vocabulary(slice_column(VERSION))) > 1
    for incident in detector.incidents.open:
        if incident.announced:
            for key in filter(detector.is_active, incident.members):
                is_version = key.slice is not None and key.slice.field == VERSION
                if incident.shows(key) or (is_version and several_versions):
                    yield key


def signals(detector: Detector) -> Iterator[Signal]:
    """One for each metric and slice. All the classes' recalls are one signal with no baseline."""
    paging = {(key.metric, key.slice) for key in _paging(detector)}
    baselines: dict[tuple[str, Slice | None], float | None] = {}
    for group in detector.groups.values():
        baselines |= group.baselines
    for (metric, where), baseline in baselines.items():
        if metric != HINT:
            shown = baseline if detector.kind == "quality" else None
            yield Signal(metric, where, (metric, where) in paging, shown, detector.kind)


def baseline(quality: QualityDetector, predictions: PredictionDetector) -> dict[str, Any]:
    """What ``baseline show`` prints."""
    settings, given = quality.settings, quality.progress.given
    whole = [group for group in quality.groups.values() if group.slicing is None]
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
        "slices": sum(
            len(group.slicing.slices) for group in quality.groups.values() if group.slicing
        ),
    }


def notes(quality: QualityDetector, predictions: PredictionDetector) -> Iterator[str]:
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
    for group in quality.groups.values():
        narrowed = len(group.baselines) == len(group.slicing.slices) if group.slicing else False
        if group.slicing and narrowed and "model" in quality.groups:
            yield (
                f"Each {group.slicing.slices[0].field} is watched on accuracy alone, as it has too "
                f"few rows of a class, or values × classes is over {MAX_SLICE_CELLS:,}."
            )
    if len(quality.versions) == MAX_VERSIONS:
        yield f"Only {MAX_VERSIONS} versions are watched for drift at once."
    if forgotten := quality.incidents.forgotten + predictions.incidents.forgotten:
        yield f"{forgotten:,} older alerts are not listed; {MAX_ALERTS} of each kind are kept."
