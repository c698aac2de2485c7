"""The series that multiply with classes and slices, within one limit for the process.

A model's detail of one kind is exported whole or not at all, since a sum over some of its classes
would be a wrong number. What is left out is never computed, and is counted in `dropped_series`.
"""

import heapq
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product

from streameval.export.prometheus import series
from streameval.export.prometheus.samples import Samples
from streameval.result import Result
from streameval.status import ModelStatus
from streameval.values.answers import INVALID
from streameval.values.classes import printable

MAX_DETAIL_SERIES = 100_000
CONFUSION_CLASSES = 15
OTHER = "(other)"
_FROM_SCORES = ("roc_auc", "average_precision")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelView:
    """One model's status and its results in live windows."""

    status: ModelStatus
    windows: dict[str, Result] = field(default_factory=dict)
    slices: list[tuple[tuple[str, ...], Result]] = field(default_factory=list)  # with their labels


@dataclass(frozen=True)
class _SeriesBudget:
    model: ModelView
    name: str
    most_series: int
    write: Callable[[Samples, ModelView], None]


def write_details(samples: Samples, models: Iterable[ModelView], limit: int) -> None:
    details = [detail for model in models for detail in _details(model)]
    # Pooling needs the counters. After them the smallest go first, so one model starves no other.
    details.sort(key=lambda detail: (detail.name != "class_counters", detail.most_series))
    room = limit
    for detail in details:
        model = detail.model.status.name
        if detail.most_series <= room:
            room -= detail.most_series
            detail.write(samples, detail.model)
        else:
            samples.set(series.DROPPED_SERIES, (model, detail.name), detail.most_series)
            _warn_once(model, detail.name, limit)


@lru_cache(maxsize=2048)
def _warn_once(model: str, detail: str, limit: int) -> None:
    logger.warning(
        "/metrics leaves out the %s of model %s, to stay under %s series of classes and slices; "
        "fewer --window or --by options make room",
        *(detail.replace("_", " "), printable(model), f"{limit:,}"),
    )


def _details(model: ModelView) -> Iterator[_SeriesBudget]:
    drift, windows = model.status.drift, len(model.windows)
    classes = len(model.status.class_counts)
    tagged = any(result.scoring.multilabel for result in model.windows.values())
    cells = 0 if tagged else min(classes, CONFUSION_CLASSES + 1) ** 2
    rates = sum(len(outlook.class_rates) for outlook in drift.outlooks.values())
    signals = sum(signal.slice is not None for signal in drift.signals)
    scored = any(result.resolved.rankings.classes for result in model.windows.values())
    figures = len(series.CLASS_METRICS) - (0 if scored else len(_FROM_SCORES))
    for name, most_series, write in (
        ("class_counters", classes * 3, _write_counters),
        ("class_metrics", classes * windows * figures, _write_classes),
        ("class_rates", rates, _write_class_rates),
        ("confusion", cells * windows, _write_confusion),
        ("slice_metrics", len(model.slices) * (len(series.SLICE_METRICS) + 1), _write_slices),
        ("slice_baselines", signals * 2, _write_quiet_slices),
    ):
        yield _SeriesBudget(model, name, most_series, write)


def _write_counters(samples: Samples, model: ModelView) -> None:
    for name, counts in model.status.class_counts.items():
        labels = (model.status.name, name)
        samples.set(series.TRUE_POSITIVES, labels, counts.tp)
        samples.set(series.FALSE_POSITIVES, labels, counts.fp)
        samples.set(series.FALSE_NEGATIVES, labels, counts.fn)


def _write_classes(samples: Samples, model: ModelView) -> None:
    for window, result in model.windows.items():
        for name, figures in result.classes.items():
            labels = (model.status.name, window, name)
            for key, each in series.CLASS_METRICS.items():
                samples.set(each, labels, figures[key])


def _write_class_rates(samples: Samples, model: ModelView) -> None:
    for window, outlook in model.status.drift.outlooks.items():
        for name, rate in outlook.class_rates.items():
            samples.set(series.PREDICTED_CLASS, (model.status.name, window, name), rate)


def _write_confusion(samples: Samples, model: ModelView) -> None:
    # Ranked over the model's whole life, so that the series do not churn with each window.
    sizes = {name: each.tp + each.fp + each.fn for name, each in model.status.class_counts.items()}
    shown = set(heapq.nlargest(CONFUSION_CLASSES, sizes, key=sizes.__getitem__))
    for window, result in model.windows.items():
        if result.scoring.multilabel:
            return
        counts = result.resolved.counts
        pooled = [name if name in shown or name == INVALID else OTHER for name in counts.classes]
        names = sorted(set(pooled))
        cells = counts.pooled_matrix([names.index(name) for name in pooled], len(names))
        # With the zeros, a table built from the series has the same rows as columns.
        for pair, count in zip(product(names, repeat=2), cells.flat, strict=True):
            samples.set(series.CONFUSION, (model.status.name, window, *pair), count)


def _write_slices(samples: Samples, model: ModelView) -> None:
    for labels, result in model.slices:
        if result.outcomes:
            samples.set(series.SLICE_OUTCOMES, labels, result.outcomes)
            for key, each in series.SLICE_METRICS.items():
                samples.set(each, labels, getattr(result, key))


def _write_quiet_slices(samples: Samples, model: ModelView) -> None:
    for signal in model.status.drift.signals:
        if signal.slice is not None and signal.kind == "quality" and not signal.active:
            labels = (model.status.name, signal.metric, *signal.slice)
            # Adding keeps the 1 of an active signal that shares the series.
            samples.add(series.SLICE_DRIFT_ACTIVE, labels, 0)
            samples.set(series.SLICE_BASELINE, labels, signal.baseline)
