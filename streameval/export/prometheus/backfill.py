"""A report's periods as OpenMetrics, for ``promtool tsdb create-blocks-from openmetrics``.

A query sees only samples of the last five minutes, so each period's figures are repeated that
often, from just after its start up to its end. Counters rise evenly through each period.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from prometheus_client.openmetrics.exposition import generate_latest

from streameval.export.prometheus import model_series, series
from streameval.export.prometheus.class_series import MAX_DETAIL_SERIES, ModelView, write_details
from streameval.export.prometheus.samples import Samples
from streameval.metrics import HEADLINE
from streameval.result import Result
from streameval.snapshot import Snapshot
from streameval.status import ClassCounts, DriftStatus, ModelStatus

# A scrape would add these, and the dashboards select by them.
TARGET = {"job": "streameval", "instance": "report"}
_STEP_SECONDS = 300
_FIRST_SAMPLE_SECONDS = 0.001

_Edges = tuple[float, float]


class _MetricFamily(NamedTuple):
    is_counter: bool
    # By the text that names a series: its gauge's value in each period, or its counter's rise.
    values: defaultdict[str, dict[_Edges, float]]


def openmetrics_lines(snapshot: Snapshot) -> Iterator[str]:
    periods: defaultdict[tuple[str, _Edges], list[Result]] = defaultdict(list)
    for result in snapshot.results:
        if result.start is not None and result.end is not None:
            periods[result.model, (result.start, result.end)].append(result)
    families: dict[str, _MetricFamily] = {}
    for (model, edges), results in sorted(periods.items(), key=lambda each: each[0][1]):
        for header, is_counter, name, value in _rendered(_samples(snapshot.models[model], results)):
            family = families.setdefault(header, _MetricFamily(is_counter, defaultdict(dict)))
            family.values[name][edges] = value
    for header, family in families.items():
        yield header
        for name, values in family.values.items():
            yield from _series_lines(name, values, family.is_counter, snapshot.time)
    yield "# EOF\n"


def _samples(model: ModelStatus, results: list[Result]) -> Samples:
    """The series of a scrape, as far as one period has them."""
    whole, *slices = results
    labels, samples = (model.name, whole.window or ""), Samples()
    samples.set(series.BUILD_INFO, (version("streameval"),), 1)
    model_series.write_window(samples, whole, labels)
    samples.set(series.PREDICTIONS, labels[:1], whole.predictions)
    samples.set(series.OUTCOMES, labels[:1], whole.outcomes)
    samples.set(series.LABEL_COVERAGE, labels[:1], whole.label_coverage)
    samples.set(series.WINDOW_PREDICTIONS, labels, whole.predictions)
    for key, estimate in (whole.estimates or {}).items():
        samples.set(series.ESTIMATE, (*labels, key), estimate)
    for metric, active in _drifting(model, whole).items():
        samples.set(series.DRIFT_ACTIVE, (model.name, metric), active)
    # The model's totals choose the classes of the matrix, and its counters are written here.
    view = ModelView(replace(model, drift=DriftStatus()), {labels[1]: whole})
    view.slices.extend(((*labels, *each.slice), each) for each in slices if each.slice)
    write_details(samples, [view], MAX_DETAIL_SERIES)
    for name in model.class_counts if samples.has(series.TRUE_POSITIVES) else ():
        figures = whole.classes.get(name) or vars(ClassCounts())
        samples.set(series.TRUE_POSITIVES, (model.name, name), figures["tp"])
        samples.set(series.FALSE_POSITIVES, (model.name, name), figures["fp"])
        samples.set(series.FALSE_NEGATIVES, (model.name, name), figures["fn"])
    return samples


def _drifting(model: ModelStatus, period: Result) -> dict[str, bool]:
    """For each signal of the whole model's quality, whether an alert overlaps the period."""
    assert period.start is not None
    assert period.end is not None
    signals = (each for each in model.drift.signals if each.kind == "quality" and not each.slice)
    active = {each.metric: False for each in signals}
    for alert in model.drift.alerts:
        if alert.kind == "quality" and not alert.slice and alert.fired_at is not None:
            over = alert.resolved_at is not None and alert.resolved_at < period.start
            if alert.fired_at < period.end and not over:
                active[alert.metric] = True
    return active


def _rendered(samples: Samples) -> Iterator[tuple[str, bool, str, float]]:
    """Each sample's header, whether it is a counter, the text that names it, and its value."""
    for family in samples.families():
        # Only the dashboards' intervals are kept, since the others would double the file.
        family.samples = [
            each._replace(labels=each.labels | TARGET)
            for each in family.samples
            if "_interval_" not in each.name or each.labels["metric"] in HEADLINE
        ]
        registry: Any = SimpleNamespace(collect=[family].copy)
        help, kind, *lines, _, _ = generate_latest(registry).decode().split("\n")
        for line, sample in zip(lines, family.samples, strict=True):
            name = line.rpartition(" ")[0]
            yield f"{help}\n{kind}\n", family.type == "counter", name, sample.value


def _series_lines(
    name: str, values: dict[_Edges, float], is_counter: bool, now: float
) -> Iterator[str]:
    total, written = 0.0, -np.inf
    for (start, end), value in values.items():
        end = min(end, now)
        steps = np.arange(start, end, _STEP_SECONDS)
        times = np.append(np.maximum(steps, start + _FIRST_SAMPLE_SECONDS), end).round(3)
        # Models whose periods differ share some series.
        times = np.unique(times[times > max(written, start)])
        if is_counter:
            levels = (total + value * (times - start) / (end - start)).tolist()
            total += value
        else:
            levels = [value] * len(times)
        yield "".join(
            f"{name} {v!r} {t:.3f}\n" for v, t in zip(levels, times.tolist(), strict=True)
        )
        written = times.max(initial=written)
