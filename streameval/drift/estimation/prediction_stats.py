"""What each window's predictions say before their labels arrive.

Class rates are exact. Score quantiles and estimates come from a bounded sample in which each class
is about equally common, so a rare class is not lost. A window's old edge is exact to 1/60 of it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from streameval.batch import WINDOW_BUCKETS, Array, bincount, bucket_of, split_buckets
from streameval.drift.detection.signal_plan import SignalPlan
from streameval.drift.encoding import tag_bits
from streameval.drift.encoding.coded_rows import CodedRows, draws
from streameval.drift.encoding.encoder import Encoder
from streameval.drift.estimation.calibration import score_column
from streameval.status import PredictionStats
from streameval.utils.units import Span
from streameval.values.lists import NO_TAGS

QUANTILES = (0.01, 0.1, 0.5, 0.9, 0.99)
_WINDOW_SAMPLE, _TOTAL_SAMPLE = 4_096, 32_768


def _padded_sum(counts: Iterable[Array]) -> Array:
    parts = list(counts)
    total = np.zeros(max(map(len, parts), default=0))
    for part in parts:
        total[: len(part)] += part
    return total


class PredictionBucket(NamedTuple):
    rows: int
    counts: Array  # the weight of each predicted class
    tags: Array  # and of each predicted tag
    sample: CodedRows  # every row whose priority is under the limit
    limit: float = math.inf

    @classmethod
    def of(cls, rows: CodedRows) -> PredictionBucket:
        counts = bincount(rows["prediction"], rows.get("weight"))
        return cls(len(rows), counts, tag_bits.predicted_weights(rows), rows)

    def thinned(self, size: int, limit: float = math.inf) -> PredictionBucket:
        """With at most twice ``size`` rows in its sample, none of them at or over ``limit``."""
        sample, limit = self.sample, min(limit, self.limit)
        if "priority" not in sample:
            return self
        if limit < self.limit:
            sample = sample.keep(sample["priority"] < limit)
        if len(sample) > 2 * size:
            limit = float(np.partition(sample["priority"], size)[size])
            sample = sample.keep(sample["priority"] < limit)
        return self if sample is self.sample else self._replace(sample=sample, limit=limit)

    def plus(self, other: PredictionBucket, size: int) -> PredictionBucket:
        other = other.thinned(size, self.limit)
        sample = CodedRows.concat([self.thinned(size, other.limit).sample, other.sample])
        counts = _padded_sum([self.counts, other.counts])
        rows, tags = self.rows + other.rows, _padded_sum([self.tags, other.tags])
        return PredictionBucket(rows, counts, tags, sample, other.limit).thinned(size)

    def weighted_sample(self) -> CodedRows:
        if self.limit == math.inf or "share" not in self.sample:
            return self.sample
        rows_each = np.maximum(self.sample["share"] / self.limit, 1)
        return self.sample.replace(weight=self.sample.weights() * rows_each)


def prioritised(rows: CodedRows, start: int, counts: Array) -> CodedRows:
    """The rows with a place in the queue for samples. Those of rare classes come earlier."""
    if "score" not in rows and "confidence" not in rows:
        return rows
    share = np.maximum(counts / (counts.sum() or 1), 1e-4).astype(np.float32)
    share = share.take(rows["prediction"])
    priority = draws(start, len(rows)).astype(np.float32)
    priority *= share
    priority *= np.float32(2**-32)
    return rows.replace(share=share, priority=priority)


class PredictionWindow:
    """Buckets of a span of time or of rows; with no span, one bucket of everything."""

    def __init__(self, span: Span | None) -> None:
        self.span = span
        self.buckets: dict[int, PredictionBucket] = {}
        self._width = math.inf
        if span:
            self._width = span.seconds / WINDOW_BUCKETS or -(-span.rows // WINDOW_BUCKETS)

    def _oldest(self, count: int, now: float) -> int:
        if self.span is None:
            return 0
        start = now - self.span.seconds if self.span.seconds else count - self.span.rows
        return round(start / self._width)

    def add(self, whole: PredictionBucket, times: Array, count: int, now: float) -> None:
        """``times`` are NaN for backlog, and ``count`` is the stream's length with these rows."""
        oldest, before = self._oldest(count, now), len(self.buckets)
        if self.span is None:
            self._add(0, whole)
            return
        places = times if self.span.seconds else np.arange(count - whole.rows, count)
        if (places >= oldest * self._width).any():
            for number, rows in split_buckets(bucket_of(places, self._width)):
                if number is not None and number >= oldest:
                    part = whole.sample[rows]
                    self._add(number, whole if part is whole.sample else PredictionBucket.of(part))
        if len(self.buckets) > before:
            size = self._sample_size()
            self.buckets = {n: b.thinned(size) for n, b in self.buckets.items() if n >= oldest}

    def _sample_size(self) -> int:
        if self.span is None:
            return _TOTAL_SAMPLE
        return _WINDOW_SAMPLE >> min(len(self.buckets), WINDOW_BUCKETS).bit_length()

    def _add(self, number: int, bucket: PredictionBucket) -> None:
        if "priority" not in bucket.sample:
            bucket = bucket._replace(sample=CodedRows(), limit=math.inf)
        held, size = self.buckets.get(number), self._sample_size()
        kept = held.plus(bucket, size) if held else bucket.thinned(size)
        self.buckets[number] = kept._replace(sample=kept.sample.detached())

    def current(self, count: int, now: float) -> list[PredictionBucket]:
        oldest = self._oldest(count, now)
        return [bucket for number, bucket in self.buckets.items() if number >= oldest]

    def parts(self) -> dict[str, Any]:
        return {
            f"{number}/{each.rows}/{len(each.sample)}": (
                *(number, each.rows, each.counts, each.sample.columns, each.limit, each.tags),
            )
            for number, each in self.buckets.items()
        }

    def restore(self, parts: Iterable[Any]) -> None:
        for number, rows, counts, sample, limit, *more in parts:
            tags = more[0] if more else np.zeros(0)  # Format 1 has none.
            self.buckets[number] = PredictionBucket(rows, counts, tags, CodedRows(sample), limit)


def stats_of(
    buckets: list[PredictionBucket], encoder: Encoder, plan: SignalPlan | None
) -> PredictionStats:
    counts = _padded_sum(bucket.counts for bucket in buckets)
    predictions, total = sum(bucket.rows for bucket in buckets), counts.sum()
    if not total:
        return PredictionStats(predictions)
    classes = encoder.classes.names
    rates = dict(zip(classes, (counts / total).tolist(), strict=False))
    rates |= dict.fromkeys(classes[len(counts) :], 0.0)
    if encoder.scoring.multilabel:
        tags = encoder.predicted_tags.names
        shares = _padded_sum([np.zeros(len(tags)), *(each.tags for each in buckets)]) / total
        rates = {NO_TAGS: rates.get(NO_TAGS, 0.0), **dict(zip(tags, shares.tolist(), strict=False))}
    sample = CodedRows.concat([bucket.weighted_sample() for bucket in buckets])
    rates = {} if sample.undecided() else rates
    column = score_column(sample) if len(sample) else None
    if column is None:
        return PredictionStats(predictions, rates)
    scores = sample[column]
    sample = sample[scores.argsort()[: np.count_nonzero(~np.isnan(scores))]]
    below = sample.weights().cumsum()
    found = sample[column][below.searchsorted(np.multiply(QUANTILES, below[-1]))]
    # Going through text drops the digits that float32 never had.
    quantiles = {str(q): float(str(score)) for q, score in zip(QUANTILES, found, strict=True)}
    return PredictionStats(
        predictions, rates, quantiles, plan.estimate(sample, column) if plan else {}
    )
