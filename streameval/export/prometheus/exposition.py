"""The text of a scrape. prometheus-client takes ten times as long over each sample."""

import re
from collections.abc import Callable, Collection, Iterable
from functools import cache
from itertools import chain, starmap
from types import SimpleNamespace
from typing import Any

from prometheus_client.metrics_core import Metric
from prometheus_client.utils import floatToGoString

from streameval.export.prometheus.samples import Labels, Samples, empty_family
from streameval.export.prometheus.series import Series

_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})
_NEEDS_ESCAPE = re.compile(r'[\\\n"]')
_LEAST_WITH_EXPONENT = 1e6  # Under this, Python and Go write a number alike.


class Exposition:
    """``encode`` is one of prometheus-client's encoders, and `write` gives what it would."""

    def __init__(self, encode: Callable[[Any], bytes]) -> None:
        self._encode = encode
        self.ending = self._encoded([])
        self.header = cache(lambda series: self._text(empty_family(series)))

    def write(self, samples: Samples) -> bytes:
        parts = []
        for series, values in samples.by_series():
            if series.kind == "histogram":
                parts.append(self._text(samples.family(series)))
                continue
            written = repr if max(values.values()) < _LEAST_WITH_EXPONENT else floatToGoString
            lines = zip(sample_names(series, values), map(written, values.values()), strict=True)
            parts += self.header(series), "\n".join(map(" ".join, lines)), "\n"
        return "".join([*parts, self.ending]).encode()

    def _text(self, family: Metric) -> str:
        return self._encoded([family]).removesuffix(self.ending)

    def _encoded(self, families: list[Metric]) -> str:
        return self._encode(SimpleNamespace(collect=lambda: families)).decode()


def sample_names(series: Series, labels: Collection[Labels]) -> Iterable[str]:
    """The start of each sample's line, such as ``name{model="fraud"}``."""
    if _NEEDS_ESCAPE.search("".join(chain.from_iterable(labels))):
        labels = [tuple(value.translate(_ESCAPES) for value in each) for each in labels]
    pairs = ",".join(f'{name}="{{{series.labels.index(name)}}}"' for name in sorted(series.labels))
    return starmap((series.name + "{{" + pairs + "}}" if pairs else series.name).format, labels)
