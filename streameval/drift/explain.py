"""Says what changed between a baseline and the rows since an alert's onset."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from streameval.batch import Batch
from streameval.drift.frame import Key, ratio
from streameval.drift.lens import Lens
from streameval.drift.rows import VERSION, Array, Encoder, Rows, totals
from streameval.result import Result
from streameval.status import Contribution, Explanation, Interval
from streameval.summary import ClassMap, Scoring, Summary

_LISTED = 3
_LEAST_SHARE = 0.1
_TITLES = {"accuracy": "Accuracy", "f1_macro": "Macro F1", "roc_auc": "AUC", "recall": "Recall"}


class Figure(NamedTuple):
    value: float
    interval: Interval | None

    def __str__(self) -> str:
        bounds = " ({:.3g} to {:.3g})".format(*self.interval) if self.interval else ""
        return f"{self.value:.3g}{bounds}"


class Rates(NamedTuple):
    """How often something happens in each of several groups of rows."""

    weight: Array
    rate: Array
    size: Array  # independent rows of equal weight that would say as much

    @classmethod
    def of(cls, rows: Rows, event: Array, codes: Array | None = None, groups: int = 1) -> Rates:
        codes = np.zeros(len(rows), np.int8) if codes is None else codes
        weight = rows.weights() if "weight" in rows else None
        sums = totals(2 * codes.astype(np.int32) + event, weight, 2 * groups).reshape(-1, 2)
        total = sums.sum(axis=1).astype(float)
        size = total if weight is None else ratio(total**2, totals(codes, weight**2, groups))
        return cls(total, ratio(sums[:, 1], total), size)

    @classmethod
    def shares(cls, rows: Rows, codes: Array, groups: int) -> Rates:
        """Each code's share of all the rows."""
        weight = rows.weights()
        total = np.bincount(codes, weight, groups)
        size = ratio(weight.sum() ** 2, (weight**2).sum())
        return cls(total, ratio(total, total.sum()), np.full(groups, size))

    def rise_from(self, before: Rates) -> Array:
        """The rise in each rate, in standard errors."""
        both = self.size + before.size
        pooled = ratio(self.rate * self.size + before.rate * before.size, both)
        error = np.sqrt(pooled * (1 - pooled) * ratio(both, self.size * before.size))
        return ratio(self.rate - before.rate, error)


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


def measure(key: Key, view: Rows, lens: Lens) -> Figure:
    if key.metric == "roc_auc":
        return _mean_auc(lens.rankings(view))
    result = _result(lens.batch(view))
    if key.class_name is None:
        return Figure(getattr(result, key.metric), result.interval(key.metric))
    recall = result.classes.get(key.class_name, {}).get("recall", math.nan)
    return Figure(recall, result.class_intervals.get(key.class_name, {}).get("recall"))


def _culprits(before: Rates, now: Rates, names: Sequence[str | None]) -> list[Contribution]:
    """The groups whose extra errors are a large part of all the extra errors."""
    extra = (now.rate - before.rate) * now.weight
    extra[[name is None for name in names]] = 0
    clear = np.flatnonzero((now.rise_from(before) > _clear(len(names))) & (extra > 0))
    whole = max(extra.sum(), extra[clear].sum())
    return [
        Contribution(
            str(names[code]),
            float(extra[code] / whole),
            float(1 - before.rate[code]),
            float(1 - now.rate[code]),
        )
        for code in clear.tolist()
        if extra[code] >= _LEAST_SHARE * whole
    ]


def _largest(found: list[Contribution]) -> tuple[Contribution, ...]:
    return tuple(sorted(found, key=lambda each: (-each.share, each.name))[:_LISTED])


def classes_behind(before: Rows, now: Rows, lens: Lens) -> tuple[Contribution, ...]:
    names = lens.classes.names
    old, new = (Rates.of(rows, rows["wrong"], rows["truth"], len(names)) for rows in (before, now))
    return _largest(_culprits(_or_whole(old, old.size == 0, before), new, names))


def slices_behind(before: Rows, now: Rows, encoder: Encoder) -> tuple[Contribution, ...]:
    found = []
    for field, column in now.slice_fields():
        names = [None, *(f"{field}={value}" for value in encoder.vocabulary(column).names)]
        old, new = (Rates.of(r, r["wrong"], r.codes(column) + 1, len(names)) for r in (before, now))
        # A value that every row has, and always had, explains nothing.
        if np.count_nonzero(old.weight + new.weight) > 1:
            found += _culprits(
                _or_whole(old, (old.size == 0) | (field == VERSION), before), new, names
            )
    return _largest(found)


def _or_whole(rates: Rates, lacking: Array, baseline: Rows) -> Rates:
    """Groups with no baseline of their own are compared with the whole model's."""
    whole = Rates.of(baseline, baseline["wrong"])
    return Rates(*(np.where(lacking, *pair) for pair in zip(whole, rates, strict=True)))


def changed_shares(
    before: Rows, now: Rows, column: str, names: Sequence[str]
) -> dict[str, tuple[float, float]]:
    """The classes whose share of the rows clearly changed, the largest change first."""
    old, new = (Rates.shares(rows, rows[column], len(names)) for rows in (before, now))
    clear = np.flatnonzero(abs(new.rise_from(old)) > _clear(len(names))).tolist()
    clear.sort(
        key=lambda code: (-round(float(abs(new.rate[code] - old.rate[code])), 9), names[code])
    )
    return {names[code]: (float(old.rate[code]), float(new.rate[code])) for code in clear[:_LISTED]}


def since(unit: str, onset: int, time: float | None) -> str:
    # Times outside the calendar's years cannot be printed.
    dated = time is not None and 0 <= time < 2**37
    when = f" ({datetime.fromtimestamp(time or 0, UTC):%Y-%m-%d %H:%M:%S} UTC)" if dated else ""
    return f"since about {unit} {onset:,}{when}"


def describe_shares(shares: dict[str, tuple[float, float]]) -> str:
    return ", ".join(f"{name} from {old:.1%} to {new:.1%}" for name, (old, new) in shares.items())


def sentences(key: Key, before: Figure, now: Figure, facts: Explanation) -> Iterator[str]:
    subject = _TITLES[key.metric]
    subject += f" of class {key.class_name}" if key.class_name is not None else ""
    subject += f" where {key.slice.field}={key.slice.value}" if key.slice else ""
    onset = since("outcome", facts.onset_outcome or 0, facts.onset_time)
    verb = "fell" if now.value < before.value else "went"
    yield f"{subject} {verb} from {before} to {now} {onset}."
    for title, metric, found in (
        ("Classes", "recall", facts.classes),
        ("Slices", "accuracy", facts.slices),
    ):
        parts = (
            f"{each.name} ({each.share:.0%}; {metric} {each.baseline:.3g} to {each.current:.3g})"
            for each in found
        )
        if found:
            yield f"{title} with most of the extra errors: {', '.join(parts)}."
    if facts.class_mix:
        yield f"The mix of true classes changed: {describe_shares(facts.class_mix)}."
    if facts.label_coverage:
        yield from coverage_sentence(*facts.label_coverage)


def coverage_sentence(before: float, now: float) -> Iterator[str]:
    if abs(now - before) >= 0.05:
        yield f"Label coverage went from {before:.0%} to {now:.0%}."
