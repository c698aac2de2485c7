"""The figures that an explanation gives for tags, and for shares of outcomes."""

from __future__ import annotations

import math

import numpy as np

from streameval.batch import Array
from streameval.drift.encoding import tag_bits
from streameval.drift.encoding.baseline_encoding import BaselineEncoding
from streameval.drift.encoding.coded_rows import CodedRows, mistake_column
from streameval.drift.signals.blocks import Blocks, SignalKey, ratio
from streameval.drift.signals.rates import Rates
from streameval.drift.signals.tasks import INVALID_RATE, tag_totals
from streameval.status import Interval


def trials(
    key: SignalKey, view: CodedRows, encoding: BaselineEncoding
) -> tuple[Array, Array] | None:
    """The rows that one of these signals counts, and those that fail. None for other signals."""
    if key.class_name is not None and (code := encoding.tags.codes.get(key.class_name)) is not None:
        own, other = (tag_bits.has_tag(view, side, code) for side in tag_bits.SIDES[key.metric])
        return own, ~other
    if key.metric in encoding.mistakes:
        marks = view.codes(mistake_column(key.metric))
        return marks >= 0, marks > 0
    return None


def figure(
    key: SignalKey, view: CodedRows, counted: Array, failed: Array
) -> tuple[float, Interval | None]:
    if not counted.any():
        return math.nan, None
    event = failed if key.metric == INVALID_RATE.metric else ~failed
    return Rates.of(view.keep(counted), event[counted]).first()


def tag_rates(view: CodedRows, metric: str, tags: int) -> Rates:
    """How often each tag's recall or precision fails."""
    weight, failed = (each[0, 0] for each in tag_totals(Blocks(view, len(view)), metric, tags))
    weights = view.weights()
    size = weight * ratio(weights.sum(), np.square(weights).sum())
    return Rates(weight, ratio(failed, weight), size)
