"""The state of the detectors, in the plain records that outputs render."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from streameval.drift.band import describe
from streameval.drift.detection.detector import Detector
from streameval.drift.detection.incidents import MAX_ALERTS
from streameval.drift.detection.learner import FIRST_BASELINE_ROWS
from streameval.drift.detection.predictions import PredictionDetector
from streameval.drift.detection.quality import MAX_VERSIONS, QualityDetector
from streameval.drift.detection.signal_plan import MAX_SLICE_CELLS
from streameval.drift.encoding.coded_rows import slice_column
from streameval.drift.encoding.tag_bits import MAX_WATCHED_TAGS
from streameval.drift.signals.blocks import SignalKey
from streameval.drift.signals.score_hints import HINT
from streameval.result import Result
from streameval.status import Band, Pattern, Signal, Slice
from streameval.status.slices import VERSION
from streameval.utils.text import encodable

_WHOLE_MODEL = (SignalKey("accuracy"), SignalKey("f1_macro"), SignalKey("roc_auc"))


def _paging(detector: Detector) -> Iterator[tuple[SignalKey, int]]:
    # With one version, its signals only repeat the model's.
    several_versions = len(detector.encoder.vocabulary(slice_column(VERSION))) > 1
    for incident in detector.incidents.open:
        if incident.announced:
            for key in filter(detector.tests.is_active, incident.members):
                is_version = key.slice is not None and key.slice.field == VERSION
                if incident.shows(key) or (is_version and several_versions):
                    yield key, incident.alert.fired_at_outcome


def signals(detector: Detector) -> Iterator[Signal]:
    """One for each metric and slice. A class metric is one signal, with no baseline."""
    paging = {(key.metric, key.slice): alert for key, alert in _paging(detector)}
    baselines: dict[tuple[str, Slice | None], float | None] = {}
    for group in detector.groups.values():
        baselines |= group.baselines
    for (metric, where), baseline in baselines.items():
        # Most models never give an invalid answer, so that signal shows only once it is of use.
        unused = metric == "invalid_rate" and not baseline and (metric, where) not in paging
        if metric != HINT and not unused:
            shown = baseline if detector.kind == "quality" else None
            alert = paging.get((metric, where))
            yield Signal(metric, where, alert is not None, shown, detector.kind, alert)


def patterns(quality: QualityDetector) -> Iterator[Pattern]:
    for key in _WHOLE_MODEL:
        yield from describe.patterns(quality.tests.band, key)


def bands(quality: QualityDetector, results: Sequence[Result], windows: bool) -> Iterator[Band]:
    """The expected range of each window or period, given the whole model's results."""
    periods = [
        (each, *_times(quality, each, windows))
        for each in results
        if each.outcomes and (each.window or each.start is not None)
    ]
    for key in _WHOLE_MODEL:
        if key in quality.tests.band.index and (group := quality.tests.group_of(key)):
            yield from describe.bands(
                quality.tests.band, key, group.trials_per_row[group.index[key]], periods
            )


def _times(
    quality: QualityDetector, result: Result, window: bool
) -> tuple[float | None, float | None]:
    if not window:
        timed = quality.live or not (quality.settings.every and quality.settings.every.rows)
        return (result.start, result.end) if timed else (None, None)
    # A window's outcomes are the latest ones, however late their labels were.
    end = quality.recent.time_at(quality.judged)
    return quality.tests.band.history.time_at(quality.judged - result.outcomes + 1) or end, end


def baseline(quality: QualityDetector, predictions: PredictionDetector) -> dict[str, Any]:
    """What ``baseline show`` prints."""
    settings, given = quality.settings, quality.progress.given
    whole = [group for group in quality.groups.values() if group.slicing is None]
    values = {k: value for b in whole for k, value in zip(b.keys, b.values, strict=True)}
    return {
        "source": encodable(settings.baseline or "given") if given else "learned",
        "outcomes": len(quality.baseline),
        "growing": quality.is_growing(),
        "since_outcome": quality.progress.origin,
        "predictions": len(predictions.baseline),
        "detector": settings.drift_detector,
        "tolerance": settings.drift_tolerance,
        "metrics": {
            k.metric: v
            for k, v in values.items()
            if not k.class_name and not k.variant and (v or k.metric != "invalid_rate")
        },
        "recall": {
            key.class_name: value for key, value in values.items() if key.metric == "recall"
        },
        "precision": {k.class_name: v for k, v in values.items() if k.metric == "precision"},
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
        slices = group.slicing.slices if group.slicing else []
        has_classes = quality.plan and len(quality.plan.encoding.watched) > 1
        if len(group.baselines) == len(slices) and has_classes and "model" in quality.groups:
            yield (
                f"Each {slices[0].field} is watched on accuracy alone, as it has too "
                f"few rows of a class, or values × classes is over {MAX_SLICE_CELLS:,}."
            )
    if len(quality.encoder.tags) == MAX_WATCHED_TAGS:
        yield f"Only the first {MAX_WATCHED_TAGS:,} tags to occur have signals of their own."
    if len(quality.versions) == MAX_VERSIONS:
        yield f"Only {MAX_VERSIONS} versions are watched for drift at once."
    if forgotten := quality.incidents.forgotten + predictions.incidents.forgotten:
        yield f"{forgotten:,} older alerts are not listed; {MAX_ALERTS} of each kind are kept."
