"""The text of a scrape. Series seldom change, so prometheus-client writes their names only once."""

from collections.abc import Callable
from itertools import takewhile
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
                template = self._template(series, labels, template or _SeriesText([], ""))
            templates[series] = template
            parts.append(template.text % tuple(map(floatToGoString, values.values())))
        self._templates = templates
        return "".join([*parts, self._ending]).encode()

    def _template(self, series: Series, labels: list[Labels], last: _SeriesText) -> _SeriesText:
        """Classes come and go in short windows, so only the lines that ``last`` lacks are made."""
        lines = dict(zip(last.labels, _split(last.text)[1], strict=True))
        new = Samples()
        for each in (missing := [each for each in labels if each not in lines]):
            new.set(series, each, 0)
        head, made = _split(self._without_ending(new.family(series)).replace("%", "%%"))
        lines.update(zip(missing, (line.rpartition(" ")[0] + " %s" for line in made), strict=True))
        return _SeriesText(labels, "\n".join([*head, *map(lines.__getitem__, labels), ""]))

    def _without_ending(self, family: Metric) -> str:
        return self._encoded([family]).removesuffix(self._ending)

    def _encoded(self, families: list[Metric]) -> str:
        return self._encode(SimpleNamespace(collect=lambda: families)).decode()


def _split(text: str) -> tuple[list[str], list[str]]:
    """A family's opening comments, and its samples."""
    lines = text.split("\n")[:-1]
    head = list(takewhile(lambda line: line.startswith("#"), lines))
    return head, lines[len(head) :]
