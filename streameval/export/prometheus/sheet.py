"""The samples of one scrape. An undefined value is no sample, and no series appears twice."""

import math
from collections import defaultdict
from collections.abc import Iterator

from prometheus_client.metrics_core import Metric

from streameval.export.prometheus.series import ALL, Series

Labels = tuple[str, ...]

_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})
_HELP_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n"})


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
                names = _label_names(series, ending)
                for labels, value in samples.items():
                    named = dict(zip(names, labels, strict=True))
                    family.add_sample(series.name + ending, named, value)
            if family.samples:
                yield family

    def text(self) -> str:
        """The text format, written here because prometheus-client takes several times as long."""
        written = _WrittenLabels()
        lines = []
        for series, endings in self._samples.items():
            if endings:
                lines.append(f"# HELP {series.name} {series.help.translate(_HELP_ESCAPES)}\n")
                lines.append(f"# TYPE {series.name} {series.kind}\n")
            for ending, samples in endings.items():
                name, names = series.name + ending, _label_names(series, ending)
                lines += [f"{name}{written[names, key]} {v!r}\n" for key, v in samples.items()]
        return "".join(lines)


class _WrittenLabels(dict[tuple[Labels, Labels], str]):
    """Each set of labels is escaped once, however many series share it."""

    def __missing__(self, key: tuple[Labels, Labels]) -> str:
        pairs = [f'{name}="{value.translate(_ESCAPES)}"' for name, value in zip(*key, strict=True)]
        text = self[key] = "{" + ",".join(pairs) + "}" if pairs else ""
        return text


def empty_family(series: Series) -> Metric:
    return Metric(series.name.removesuffix("_total"), series.help, series.kind)


def _label_names(series: Series, ending: str) -> Labels:
    return (*series.labels, "le") if ending == "_bucket" else series.labels
