"""Lines through an `Unwrapper`, and what came of them. Lines count from 0."""

from types import SimpleNamespace

import numpy as np

from streameval.formats.platforms import Unwrapper
from streameval.formats.rejections import RejectionCounts
from streameval.settings import load_settings


def unwrapper(role="predictions", **options):
    settings = load_settings(**options)
    return Unwrapper(settings, role, settings.format, detect=True)


def unwrap(*lines, through=None, last=True, **options):
    through, counts = through or unwrapper(**options), RejectionCounts()
    data = b"".join((line if isinstance(line, bytes) else line.encode()) + b"\n" for line in lines)
    numbers = np.arange(data.count(b"\n"), dtype=float)
    parts = [through.unwrap(data, numbers, counts, 2**16)]
    if last:
        parts.append(through.flush(numbers[-1], counts, torn=True))
    return SimpleNamespace(
        data=b"".join(text for text, _ in parts),
        lines=np.concatenate([places for _, places in parts]),
        rejections=list(counts.by_reason.values()),
        filtered=counts.filtered,
        name=through.name,
    )
