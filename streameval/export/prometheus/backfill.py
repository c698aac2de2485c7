"""A report's periods as OpenMetrics, for ``promtool tsdb create-blocks-from openmetrics``.

The dashboards look back a day for a report's gauges. So a period has a sample just after its start
and on each further day, and a NaN ends a run of periods. Counters rise evenly through each period.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from math import ceil, inf

from prometheus_client.openmetrics.exposition import generate_latest

from streameval.export.prometheus import model_series, series
from streameval.export.prometheus.class_series import MAX_DETAIL_SERIES, ModelView, write_details
from streameval.export.prometheus.exposition import Exposition, sample_names
from streameval.export.prometheus.samples import Labels, Samples
from streameval.metrics import HEADLINE
from streameval.result import Result
from streameval.snapshot import Snapshot
from streameval.status import DriftStatus, ModelStatus

# A scrape would add these, and the dashboards select by them.
TARGET = {"job": "streameval", "instance": "report"}
_DAY_MS, _HOUR_MS = 86_400_000, 3_600_000
_COUNTER_SAMPLES = 96  # in a period, but at most one in five minutes and at least one an hour
# These count since the start of a state, and no panel needs them for a report.
_LEFT_OUT = (series.TRUE_POSITIVES, series.FALSE_POSITIVES, series.FALSE_NEGATIVES)

# A period's start and end in epoch milliseconds, and a gauge's value or a counter's rise in it.
_Figure = tuple[int, int, float]


def openmetrics_lines(snapshot: Snapshot) -> Iterator[str]:
    periods: defaultdict[tuple[float, float, str], list[Result]] = defaultdict(list)
    for result in snapshot.results:
        if result.start is not None and result.end is not None:
            periods[result.start, min(result.end, snapshot.time), result.model].append(result)
    figures: defaultdict[series.Series, defaultdict[Labels, list[_Figure]]]
    figures = defaultdict(lambda: defaultdict(list))
    own_version = version("streameval")
    for (start, end, model), results in sorted(periods.items()):
        samples = _samples(snapshot.models[model], results, start, end)
        samples.set(series.BUILD_INFO, (own_version,), 1)
        for each, values in samples.by_series() if end > start else ():
            for labels, value in values.items():
                if _is_shown(each, labels):
                    figures[each][labels].append((round(start * 1000), round(end * 1000), value))
    exposition = Exposition(generate_latest)
    for each, by_labels in figures.items():
        yield exposition.header(each)
        targeted = replace(each, labels=(*each.labels, *TARGET))
        names = sample_names(targeted, [(*labels, *TARGET.values()) for labels in by_labels])
        points = _counter_points if each.kind == "counter" else _gauge_points
        for name, own in zip(names, by_labels.values(), strict=True):
            yield "".join(f"{name} {value} {time / 1000:.3f}\n" for time, value in points(own))
    yield exposition.ending


def _is_shown(each: series.Series, labels: Labels) -> bool:
    """The intervals that no dashboard shows would double the file."""
    if each in (series.INTERVAL_LOWER, series.INTERVAL_UPPER):
        return labels[-1] in HEADLINE
    return each not in _LEFT_OUT


def _samples(model: ModelStatus, results: list[Result], start: float, end: float) -> Samples:
    """The series of a scrape, as far as one period has them."""
    whole, *slices = results
    labels, samples = (model.name, whole.window or ""), Samples()
    model_series.write_window(samples, whole, labels)
    samples.set(series.PREDICTIONS, labels[:1], whole.predictions)
    samples.set(series.OUTCOMES, labels[:1], whole.outcomes)
    samples.set(series.LABEL_COVERAGE, labels[:1], whole.label_coverage)
    samples.set(series.WINDOW_PREDICTIONS, labels, whole.predictions)
    for key, estimate in (whole.estimates or {}).items():
        samples.set(series.ESTIMATE, (*labels, key), estimate)
    for metric, active in _drifting(model, start, end).items():
        samples.set(series.DRIFT_ACTIVE, (model.name, metric), active)
    # The model's totals choose the classes of the matrix.
    view = ModelView(replace(model, drift=DriftStatus()), {labels[1]: whole})
    view.slices.extend(((*labels, *each.slice), each) for each in slices if each.slice)
    write_details(samples, [view], MAX_DETAIL_SERIES)
    return samples


def _drifting(model: ModelStatus, start: float, end: float) -> dict[str, bool]:
    """For each signal of the whole model's quality, whether an alert overlaps the period."""
    signals = (each for each in model.drift.signals if each.kind == "quality" and not each.slice)
    active = {each.metric: False for each in signals}
    for alert in model.drift.alerts:
        if alert.kind == "quality" and not alert.slice and alert.fired_at is not None:
            over = alert.resolved_at is not None and alert.resolved_at < start
            if alert.fired_at < end and not over:
                active[alert.metric] = True
    return active


def _gauge_points(figures: Sequence[_Figure]) -> Iterator[tuple[float, float | str]]:
    covered = -inf
    for start, end, value in figures:
        if -inf < covered < start:
            yield covered + 1, "NaN"
        # Models whose periods differ share some series.
        yield from ((time, value) for time in range(int(max(start, covered)) + 1, end + 1, _DAY_MS))
        covered = max(covered, end)
    yield covered + 1, "NaN"


def _counter_points(figures: Sequence[_Figure]) -> Iterator[tuple[float, float | str]]:
    total, last_end = 0.0, None
    for start, end, rise in figures:
        hours = (end - start) / _HOUR_MS
        steps = ceil(max(hours, min(_COUNTER_SAMPLES, 12 * hours)))
        for step in range(start == last_end, steps + 1):
            yield start + (end - start) * step // steps, total + rise * step / steps
        total, last_end = total + rise, end
