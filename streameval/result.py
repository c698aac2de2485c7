"""The figures of one set of outcomes. Every output renders this."""

from __future__ import annotations

import html
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cached_property
from math import isnan, nan
from typing import TYPE_CHECKING, Any

import numpy as np

from streameval.errors import InputError
from streameval.metrics import (
    CATALOGUE,
    HEADLINE,
    Metric,
    ResolvedSummary,
    classification,
    curves,
    intervals,
    ranking,
)
from streameval.metrics.catalogue import RATIOS, SINGLE_LABEL, TOP_K
from streameval.metrics.curves import Curve
from streameval.metrics.operating_points import Cuts, OperatingPoint, target_name, why_no_cuts
from streameval.settings import load_settings
from streameval.status import Interval, Slice, WeakSegment
from streameval.summary import ClassMap, Scoring, Summary
from streameval.tasks import task_of
from streameval.values.classes import class_name

# With more classes than this, the JSON form leaves out the curves of each.
MAX_CURVE_CLASSES = 100


class Result:
    """Each metric key is an attribute, NaN where undefined. Figures are computed when first read.

    ``start`` and ``end`` are epoch seconds, or row numbers for a period of rows. ``withheld``
    says why these outcomes would mislead, and leaves every metric undefined.
    """

    model = "default"
    slice: Slice | None = None
    window: str | None = None
    start: float | None = None
    end: float | None = None
    # Set where earlier outcomes are missing, as in a window that was added at a restart.
    since: float | None = None
    # Set for a period of prediction time. ``estimates`` are label-free, for an immature one.
    predictions: int | None = None
    mature: bool | None = None
    estimates: dict[str, float] | None = None
    versions: dict[str, int] | None = None  # the whole model's predictions, by version
    weak_segments: Sequence[WeakSegment] = ()  # in a report's total for a model
    _withheld: str | None = None
    _notes: Sequence[str] = ()

    def __init__(
        self,
        summary: Summary,
        scoring: Scoring,
        class_map: ClassMap | None = None,
        *,
        model: str = "default",
        slice: Slice | None = None,
        window: str | None = None,
        start: float | None = None,
        end: float | None = None,
        withheld: str | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        summary = summary.without(class_map.nulls) if class_map else summary
        self.summary, self.scoring, self._class_map = summary, scoring, class_map
        self.model, self.slice, self.window = model, slice, window
        self.start, self.end = start, end
        self._withheld, self._notes = withheld, notes

    @cached_property
    def resolved(self) -> ResolvedSummary:
        summary = Summary() if self._withheld else self.summary
        task = task_of(self.scoring)
        return task.resolve(summary, self._class_map or task.class_map(summary))

    @cached_property
    def catalogue(self) -> Mapping[str, Metric]:
        """The metrics of this model's task. Any other is undefined."""
        return task_of(self.scoring).metrics

    if TYPE_CHECKING:

        def __getattr__(self, key: str) -> float: ...

    @property
    def outcomes(self) -> int:
        return self.summary.outcomes

    @property
    def label_coverage(self) -> float | None:
        """The share of a period's predictions that have an outcome."""
        return min(self.outcomes / self.predictions, 1.0) if self.predictions else None

    @property
    def positive(self) -> str | None:
        """The class that binary metrics and a single score belong to."""
        return self.resolved.positive if self.outcomes else None

    @property
    def notes(self) -> list[str]:
        """Why figures are missing, and which option supplies them."""
        return [*(self._reasons if self.outcomes else ()), *self._notes]

    @cached_property
    def _reasons(self) -> list[str]:
        return [self._withheld] if self._withheld else task_of(self.scoring).notes(self.resolved)

    @property
    def majority_accuracy(self) -> float:
        """What always predicting the commonest class would score."""
        return self.resolved.majority_accuracy

    @property
    def metrics(self) -> dict[str, float]:
        return {key: getattr(self, key) for key in {**SINGLE_LABEL, **self.catalogue}}

    def interval(self, key: str) -> Interval | None:
        """One metric's 95% interval, if it is defined and has one."""
        bounds = self.catalogue[key].interval if key in self.catalogue else None
        return None if bounds is None or isnan(getattr(self, key)) else bounds(self.resolved)

    @cached_property
    def accuracy_interval(self) -> Interval | None:
        return self.interval("accuracy")

    @cached_property
    def confidence_intervals(self) -> dict[str, Interval]:
        defined = {k: m.interval for k, m in self.catalogue.items() if not isnan(getattr(self, k))}
        # Several metrics share one.
        found = {each: each(self.resolved) for each in set(defined.values()) if each}
        return {key: bounds for key, each in defined.items() if each and (bounds := found[each])}

    @cached_property
    def classes(self) -> dict[str, dict[str, float]]:
        counts = self.resolved.counts
        fp, fn = counts.predicted - counts.tp, counts.support - counts.tp
        tn = (counts.total - counts.support - fp).clip(min=0)
        totals = {"tp": counts.tp, "fp": fp, "fn": fn, "tn": tn, "support": counts.support}
        rates = RATIOS | {"fpr": classification.false_positive_rate}
        columns = {key: list(map(_count, column.tolist())) for key, column in totals.items()}
        columns |= {
            key: classification.divide(*rate(counts)).tolist() for key, rate in rates.items()
        }
        rankings = self.resolved.class_rankings
        for key, metric in (
            ("roc_auc", ranking.auc),
            ("average_precision", ranking.average_precision),
        ):
            values = dict(zip(rankings.classes, rankings.each(metric).tolist(), strict=True))
            columns[key] = [values.get(name, nan) for name in counts.classes]
        return {
            name: {key: column[place] for key, column in columns.items()}
            for place, name in enumerate(counts.classes)
        }

    @cached_property
    def class_intervals(self) -> dict[str, dict[str, Interval]]:
        """For each class, the 95% intervals of its precision, recall and F1, where defined."""
        counts = self.resolved.counts
        found: dict[str, dict[str, Interval]] = {name: {} for name in counts.classes}
        for key, ratio in RATIOS.items():
            low, high = intervals.per_class(ratio, counts).tolist()
            for place in np.flatnonzero(ratio(counts)[1] > 0).tolist():
                found[counts.classes[place]][key] = (low[place], high[place])
        return found

    @cached_property
    def confusion(self) -> list[dict[str, Any]]:
        return list(self.confusion_cells())

    def confusion_cells(self) -> Iterator[dict[str, Any]]:
        """`confusion` one cell at a time, for a matrix too large to hold as dicts."""
        counts = self.resolved.counts
        names = counts.classes
        for row, column, weight in zip(*(each.data for each in counts.matrix()), strict=True):
            yield {"label": names[row], "prediction": names[column], "count": _count(weight)}

    @cached_property
    def roc_curve(self) -> Curve | None:
        return curves.roc_curve(self.resolved)

    @cached_property
    def pr_curve(self) -> Curve | None:
        return curves.pr_curve(self.resolved)

    def class_curves(self, name: object) -> dict[str, Curve] | None:
        """One class's ``roc_curve`` and ``pr_curve`` against the rest, if it has scores."""
        return curves.class_curves(self.resolved, class_name(name) or "")

    def at(self, *, positive: object = None, **target: float) -> OperatingPoint:
        """The operating point for one of threshold, precision, recall, fpr and flagged.

        ``positive`` names the class, where there is a score for each.

        >>> point = evaluate([0, 1, 0, 1, 1], score=[0.1, 0.2, 0.45, 0.62, 0.9]).at(precision=0.9)
        >>> point.threshold, point.precision, round(point.recall, 2)
        (0.6, 1.0, 0.67)
        """
        if len(target) != 1:
            raise InputError("give one target, such as precision=0.9")
        return self._points(load_settings(at=target).at, class_name(positive))[0]

    @cached_property
    def operating_points(self) -> list[OperatingPoint]:
        """Those of ``--at``, and of a ``--threshold`` that did not make the predictions."""
        targets, threshold = self.scoring.targets, self.scoring.threshold
        if threshold is not None and self.summary.cut_rows < self.outcomes:
            targets = tuple(dict.fromkeys([*targets, ("threshold", threshold)]))
        return self._points(targets, None) if targets else []

    def _points(
        self, targets: Sequence[tuple[str, float]], positive: str | None
    ) -> list[OperatingPoint]:
        if (name := self.resolved.scored_class(positive)) is None:
            note = self._withheld or why_no_cuts(self.resolved, positive)
            return [OperatingPoint(target_name(*each), note=note) for each in targets]
        cuts = Cuts(self.resolved, name)
        return [cuts.at(*each) for each in targets]

    @cached_property
    def calibration_curve(self) -> Curve | None:
        return curves.calibration_curve(self.resolved)

    def to_dict(self, *, confusion: bool = True) -> dict[str, Any]:
        """One entry of ``results`` in the JSON form, with None for what is undefined."""
        return {
            "model": self.model,
            "slice": self.slice and self.slice._asdict(),
            "window": self.window,
            "start": self._edge(self.start),
            "end": self._edge(self.end),
            "since": iso_time(self.since),
            "outcomes": self.outcomes,
            "predictions": self.predictions,
            "label_coverage": self.label_coverage,
            "mature": self.mature,
            "estimates": self.estimates,
            "metrics": _defined(self.metrics),
            "confidence_intervals": {k: list(v) for k, v in self.confidence_intervals.items()},
            **_defined({"majority_accuracy": self.majority_accuracy}),
            "positive": self.positive,
            "classes": {name: _defined(figures) for name, figures in self.classes.items()},
            "class_intervals": {
                name: {key: list(bounds) for key, bounds in found.items()}
                for name, found in self.class_intervals.items()
            },
            **({"confusion": self.confusion} if confusion else {}),
            "roc_curve": self.roc_curve,
            "pr_curve": self.pr_curve,
            "calibration_curve": self.calibration_curve,
            "weak_segments": [
                asdict(each) | {"where": list(each.where)} for each in self.weak_segments
            ],
            "class_curves": self._every_class_curve(),
            "operating_points": [point.to_dict() for point in self.operating_points],
            "notes": self.notes,
        }

    def _every_class_curve(self) -> dict[str, dict[str, Curve] | None] | None:
        """Only for a whole model's total, since they are large."""
        classes = self.resolved.rankings.classes
        if self.slice or self.window or not 1 < len(classes) <= MAX_CURVE_CLASSES:
            return None
        return {name: self.class_curves(name) for name in self.resolved.class_rankings.classes}

    def _edge(self, edge: float | None) -> str | float | None:
        return edge if (self.window or "").endswith("rows") else iso_time(edge)

    def __repr__(self) -> str:
        figures = ", ".join(f"{key}={getattr(self, key):.4f}" for key in HEADLINE)
        return f"Result(outcomes={self.outcomes}, {figures})"

    def _repr_html_(self) -> str:
        rows = [
            (metric.title, f"{value:.4f}", f"{bounds[0]:.4f} to {bounds[1]:.4f}" if bounds else "")
            for key, metric in self.catalogue.items()
            for value, bounds in [(getattr(self, key), self.interval(key))]
            if not isnan(value)
        ]
        body = "".join(
            "<tr>" + "".join(f"<td>{html.escape(cell)}</td>" for cell in row) + "</tr>"
            for row in rows
        )
        head = f"<tr><th>{self.outcomes:,} outcomes</th><th>Value</th><th>95% interval</th></tr>"
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>{notes}"


def _attribute(metric: Metric) -> cached_property[float]:
    def compute(result: Result) -> float:
        own = result.catalogue.get(metric.key)
        return own.compute(result.resolved) if own else nan

    compute.__doc__ = metric.help
    attribute = cached_property(compute)
    attribute.__set_name__(Result, metric.key)
    return attribute


for _metric in (*CATALOGUE.values(), *TOP_K.values()):
    setattr(Result, _metric.key, _attribute(_metric))


def iso_time(time: float | None) -> str | None:
    if time is None:
        return None
    return datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z")


def _count(weight: float) -> float:
    return int(weight) if weight.is_integer() else weight


def _defined(figures: dict[str, float]) -> dict[str, float | None]:
    return {key: None if isnan(value) else value for key, value in figures.items()}
