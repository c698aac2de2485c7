"""The samples of one scrape. An undefined value is no sample, and no series appears twice."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from prometheus_client.metrics_core import Metric
from prometheus_client.utils import floatToGoString

from streameval.export.prometheus.series import ALL, Series

Labels = tuple[str, ...]


class HistogramSample(NamedTuple):
    bounds: Sequence[float]  # upper ends, without +Inf
    counts: Sequence[float]  # not cumulative, and one more than the bounds
    sum: float


class Samples:
    """Grouped by family and then by labels, as OpenMetrics requires, in any order of writing."""

    def __init__(self) -> None:
        self._values: dict[Series, dict[Labels, float]] = {series: {} for series in ALL}
        self._histograms: dict[Series, dict[Labels, HistogramSample]] = {}

    def set(self, series: Series, labels: Labels, value: float | None) -> None:
        if value is not None and math.isfinite(value):
            self._values.setdefault(series, {})[labels] = float(value)

    def add(self, series: Series, labels: Labels, value: float) -> None:
        self.set(series, labels, self._values[series].get(labels, 0) + value)

    def set_histogram(self, series: Series, labels: Labels, histogram: HistogramSample) -> None:
        self._histograms.setdefault(series, {})[labels] = histogram

    def by_series(self) -> Iterator[tuple[Series, Mapping[Labels, float]]]:
        """The series that have samples, with their values. A histogram has none."""
        return (
            (s, values) for s, values in self._values.items() if values or s in self._histograms
        )

    def families(self) -> Iterator[Metric]:
        return (self.family(series) for series, _ in self.by_series())

    def family(self, series: Series) -> Metric:
        family, name = empty_family(series), series.name
        for labels, value in self._values[series].items():
            family.add_sample(name, dict(zip(series.labels, labels, strict=True)), value)
        for labels, (bounds, counts, total) in self._histograms.get(series, {}).items():
            named = dict(zip(series.labels, labels, strict=True))
            for bound, count in zip((*bounds, math.inf), accumulate(counts), strict=True):
                family.add_sample(f"{name}_bucket", named | {"le": floatToGoString(bound)}, count)
            family.add_sample(f"{name}_count", named, sum(counts))
            family.add_sample(f"{name}_sum", named, total)
        return family


def empty_family(series: Series) -> Metric:
    return Metric(series.name.removesuffix("_total"), series.help, series.kind)
