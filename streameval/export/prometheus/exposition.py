"""The text of a scrape. Series seldom change, so prometheus-client writes their names only once."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

from prometheus_client.metrics_core import Metric
from prometheus_client.utils import floatToGoString

from streameval.export.prometheus.samples import Labels, Samples
from streameval.export.prometheus.series import Series


class _SeriesText(NamedTuple):
    labels: list[Labels]
    text: str  # with %s for each value


class Exposition:
    """``encode`` is one of prometheus-client's encoders, and `write` gives what it would."""

    def __init__(self, encode: Callable[[Any], bytes]) -> None:
        self._encode = encode
        self._ending = self._encoded([])
        self._templates: dict[Series, _SeriesText] = {}

    def write(self, samples: Samples) -> bytes:
        parts, templates = [], {}
        for series, values in samples.by_series():
            if series.kind == "histogram":
                parts.append(self._without_ending(samples.family(series)))
                continue
            template, labels = self._templates.get(series), list(values)
            if template is None or template.labels != labels:
                lines = self._without_ending(samples.family(series)).replace("%", "%%").split("\n")
                text = "\n".join(map(_without_value, lines))
                template = _SeriesText(labels, text)
            templates[series] = template
            parts.append(template.text % tuple(map(floatToGoString, values.values())))
        self._templates = templates
        return "".join([*parts, self._ending]).encode()

    def _without_ending(self, family: Metric) -> str:
        return self._encoded([family]).removesuffix(self._ending)

    def _encoded(self, families: list[Metric]) -> str:
        return self._encode(SimpleNamespace(collect=lambda: families)).decode()


def _without_value(line: str) -> str:
    return line if line[:1] in ("#", "") else line.rpartition(" ")[0] + " %s"
