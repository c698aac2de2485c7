"""Measures what changed between a baseline and the rows since an alert's onset."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from streameval.batch import Array, Batch
from streameval.drift.encoding.baseline_encoding import BaselineEncoding
from streameval.drift.encoding.coded_rows import CodedRows, slice_column
from streameval.drift.encoding.encoder import Encoder
from streameval.drift.signals import tasks
from streameval.drift.signals.blocks import SignalKey, ratio
from streameval.drift.signals.rates import Figure, Rates
from streameval.result import Result
from streameval.status import Contribution, Slice
from streameval.status.slices import VERSION
from streameval.summary import ClassMap, Scoring, Summary

LISTED = 3
_LEAST_SHARE = 0.1
# A slice stands out when it fell this many times as far as the other rows.
_STANDS_OUT = 1.5


def _clear(candidates: int) -> float:
    """The standard errors that none of so many changes is likely to reach by chance."""
    return 3 + math.log10(candidates) / 2


def _result(batch: Batch, positive: str | None = None) -> Result:
    """The names are already matched, even if these few rows share none between their columns."""
    assert batch.label is not None
    names = {name: name for name in batch.label.values}
    return Result(Summary.of(batch, Scoring()), Scoring(), ClassMap(names, names, positive))


def _mean_auc(rankings: Iterable[Batch]) -> Figure:
    results = (_result(batch, "1") for batch in rankings)
    found = [(each.roc_auc, *bounds) for each in results if (bounds := each.interval("roc_auc"))]
    if not found:
        return Figure(math.nan, None)
    value, low, high = np.array(found).T
    # Each row is in the rankings of two classes, so their errors are taken to add up twice.
    scale = math.sqrt(min(len(found), 2)) / len(found)
    below, above = (scale * float(np.linalg.norm(bound - value)) for bound in (low, high))
    mean = float(value.mean())
    return Figure(mean, (max(mean - below, 0.0), min(mean + above, 1.0)))


def measure(key: SignalKey, view: CodedRows, encoding: BaselineEncoding) -> Figure:
    if found := tasks.trials(key, view, encoding):
        counted, failed = found
        event = failed if key.metric == tasks.INVALID_RATE.metric else ~failed
        rates = Rates.of(view.keep(counted), event[counted])
        return rates.first() if counted.any() else Figure(math.nan, None)
    if key.metric == "roc_auc":
        return _mean_auc(encoding.rankings(view))
    result = _result(encoding.batch(view))
    if key.class_name is None:
        return Figure(getattr(result, key.metric), result.interval(key.metric))
    value = result.classes.get(key.class_name, {}).get(key.metric, math.nan)
    return Figure(value, result.class_intervals.get(key.class_name, {}).get(key.metric))


def _contributors(before: Rates, now: Rates, names: Sequence[str]) -> list[Contribution]:
    """The groups whose extra errors are a large part of all the extra errors."""
    extra = (now.rate - before.rate) * now.weight
    clear = np.flatnonzero((now.rise_from(before) > _clear(len(names))) & (extra > 0))
    whole = max(extra.sum(), extra[clear].sum())
    return [
        Contribution(
            names[code],
            float(extra[code] / whole),
            float(1 - before.rate[code]),
            float(1 - now.rate[code]),
        )
        for code in clear.tolist()
        if extra[code] >= _LEAST_SHARE * whole
    ]


def _largest(found: list[Contribution]) -> tuple[Contribution, ...]:
    return tuple(sorted(found, key=lambda each: (-each.share, each.name))[:LISTED])


def classes_behind(
    before: CodedRows, now: CodedRows, encoding: BaselineEncoding
) -> tuple[Contribution, ...]:
    if (tags := encoding.tags.names) and len(before) and len(now):
        old, new = (tasks.tag_rates(rows, "recall", len(tags)) for rows in (before, now))
        return _largest(_contributors(old, new, tags))
    names = encoding.classes.names
    old, new = (Rates.of_errors(rows, rows["truth"], len(names)) for rows in (before, now))
    return _largest(_contributors(_or_whole(old, old.size == 0, before), new, names))


def slices_behind(
    before: CodedRows, now: CodedRows, encoder: Encoder
) -> list[tuple[Slice, Contribution]]:
    """The clearest slice, then the clearest once its rows are left out, and so on.

    So a slice that only overlaps with a failing one is not named.
    """
    found: list[tuple[Slice, Contribution]] = []
    old, new = (Rates.of_errors(rows) for rows in (before, now))
    whole = (new.rate[0] - old.rate[0]) * new.weight[0]
    while len(found) < LISTED and len(now) and len(before):
        candidates = [
            each
            for field in now.slice_fields()
            for each in _standing_out(before, now, *field, encoder)
        ]
        if not candidates:
            break
        _, where, extra, accuracies = max(candidates)
        if extra < _LEAST_SHARE * whole:
            break
        name = f"{where.field}={where.value}"
        found.append((where, Contribution(name, extra, *accuracies)))
        column = slice_column(where.field)
        code = encoder.vocabulary(column).codes[where.value]
        now = now.keep(now.codes(column) != code)
        before = before if where.field == VERSION else before.keep(before.codes(column) != code)
    whole = max(whole, sum(each.share for _, each in found))
    return [(where, replace(each, share=float(each.share / whole))) for where, each in found]


def _standing_out(
    before: CodedRows, now: CodedRows, field: str, column: str, encoder: Encoder
) -> Iterator[tuple[float, Slice, float, tuple[float, float]]]:
    """A field's slices that fell more than its other rows, with their extra errors."""
    values = encoder.vocabulary(column).names
    old, new = (
        Rates.of_errors(rows, rows.codes(column) + 1, len(values) + 1) for rows in (before, now)
    )
    # A value that every row has, and always had, explains nothing.
    if np.count_nonzero(old.weight + new.weight) < 2:
        return
    old = _or_whole(old, (old.size == 0) | (field == VERSION), before)
    rise, errors = new.rate - old.rate, new.rise_from(old)
    extra, others = rise * new.weight, new.weight.sum() - new.weight
    explained = _STANDS_OUT * np.maximum(ratio(extra.sum() - extra, others), 0)
    # The other rows' fall has a sampling error too.
    beyond = errors * ratio(rise - explained, rise) / np.sqrt(1 + ratio(new.weight, others))
    for code in np.flatnonzero(beyond[1:] > _clear(len(values))).tolist():
        accuracies = float(1 - old.rate[code + 1]), float(1 - new.rate[code + 1])
        where = Slice(field, values[code])
        yield float(beyond[code + 1]), where, float(extra[code + 1]), accuracies


def _or_whole(rates: Rates, lacking: Array, baseline: CodedRows) -> Rates:
    """Groups with no baseline of their own are compared with the whole model's."""
    whole = Rates.of_errors(baseline)
    return Rates(*(np.where(lacking, *pair) for pair in zip(whole, rates, strict=True)))


def changed_shares(
    before: CodedRows, now: CodedRows, column: str, names: Sequence[str]
) -> dict[str, tuple[float, float]]:
    """The classes whose share of the rows clearly changed, the largest change first."""
    old, new = (Rates.of_codes(rows, rows[column], len(names)) for rows in (before, now))
    return changed_rates(old, new, names)


def changed_rates(old: Rates, new: Rates, names: Sequence[str]) -> dict[str, tuple[float, float]]:
    clear = np.flatnonzero(abs(new.rise_from(old)) > _clear(len(names))).tolist()
    clear.sort(
        key=lambda code: (-round(float(abs(new.rate[code] - old.rate[code])), 9), names[code])
    )
    return {names[code]: (float(old.rate[code]), float(new.rate[code])) for code in clear[:LISTED]}
