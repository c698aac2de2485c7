"""The samples of one scrape. An undefined value is no sample, and no series appears twice."""

import math
from collections import defaultdict
from collections.abc import Iterator

from prometheus_client.metrics_core import Metric

from streameval.export.prometheus.series import ALL, Series

Labels = tuple[str, ...]


class Sheet:
    def __init__(self) -> None:
        # By series and by the ending of a histogram's sample, which is "" for other kinds.
        self._samples: dict[Series, dict[str, dict[Labels, float]]] = {
            series: defaultdict(dict) for series in ALL
        }

    def set(self, series: Series, labels: Labels, value: float | None, ending: str = "") -> None:
        if value is not None and math.isfinite(value):
            self._samples[series][ending][labels] = float(value)

    def add(self, series: Series, labels: Labels, value: float) -> None:
        self.set(series, labels, self._samples[series][""].get(labels, 0) + value)

    def families(self) -> Iterator[Metric]:
        for series, endings in self._samples.items():
            family = empty_family(series)
            for ending, samples in endings.items():
                name = series.name + ending
                names = (*series.labels, "le") if ending == "_bucket" else series.labels
                for labels, value in samples.items():
                    family.add_sample(name, dict(zip(names, labels, strict=True)), value)
            if family.samples:
                yield family


def empty_family(series: Series) -> Metric:
    return Metric(series.name.removesuffix("_total"), series.help, series.kind)
