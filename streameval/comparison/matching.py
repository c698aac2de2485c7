"""Make two arms' outcomes comparable: pair them by id, or give them the same mix of times."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from streameval.batch import Array, Batch, Floats, Ints, Mask, Names, order_of
from streameval.comparison.consumer import READING_STEP_SECONDS
from streameval.summary.sums import run_bounds
from streameval.summary.tags import FOUND, true_tags
from streameval.values.classes import match_classes

# Time is cut into strata that each hold this many outcomes of the smaller arm.
_STRATUM_ROWS = 50
_MOST_STRATA = 1000
_NEARLY_ALL = 0.95
_PROBE_ROWS = 1 << 16


class Matched(Struct, frozen=True):
    """If ``paired``, the two tables have the same ids in the same order, with equal weights.

    ``weight`` includes what a row stands for, and evens out the times.
    """

    champion: Batch
    candidate: Batch
    paired: bool
    note: str | None = None


def match(champion: Batch, candidate: Batch, coverage: Callable[[int], float]) -> Matched:
    """``coverage`` gives the share of the first or second arm's predictions that have a label."""
    first, second = _same_ids(champion, candidate)
    shared = _stands_for(champion, candidate, first, second)
    note = None
    if len(first) and 2 * shared.sum() >= min(outcome_count(champion), outcome_count(candidate)):
        a, b = champion[first], candidate[second]
        agree, by_chance = _labels_agree(a, b)
        if 1 - agree.mean() <= (1 - by_chance) / 2:
            if "stands_for" in a or "stands_for" in b:
                a, b = a.replace(stands_for=shared), b.replace(stands_for=shared)
            a = _weighted(a)
            return Matched(a.keep(agree), b.replace(weight=a.weight).keep(agree), True)
        note = "The two share ids, but with different labels, so they are not taken as pairs."
    return _same_times(*_labels_of_equal_age(champion, candidate, coverage), note)


def outcome_count(rows: Batch) -> int:
    return int(rows["stands_for"].sum()) if "stands_for" in rows else rows.size


def _stands_for(a: Batch, b: Batch, first: Ints, second: Ints) -> Floats:
    """A pair is in both samples if it is in the thinner one."""
    shared = np.ones(len(first))
    for rows, picked in ((a, first), (b, second)):
        if "stands_for" in rows:
            np.maximum(shared, rows["stands_for"][picked], out=shared)
    return shared


def _weighted(rows: Batch, factor: Floats | None = None) -> Batch:
    parts = [each for each in (rows.weight, rows.get("stands_for"), factor) if each is not None]
    return rows.replace(
        weight=np.prod(parts, axis=0) if len(parts) > 1 else next(iter(parts), None)
    )


def _same_ids(a: Batch, b: Batch) -> tuple[Ints, Ints]:
    """The rows of each that pair up."""
    none = np.zeros(0, np.int64)
    if a.size == b.size and np.array_equal(a["key"], b["key"]):
        return np.arange(a.size), np.arange(a.size)
    if min(a.size, b.size) > _PROBE_ROWS:  # The lowest keys quickly show that no ids are shared.
        low = [keys[keys < np.uint64(2**56)] for keys in (a["key"], b["key"])]
        if not np.isin(low[0], low[1]).any():
            return none, none
    keys = np.concatenate([a["key"], b["key"]])
    order = order_of((keys >> (len(keys).bit_length() + 1)).view(np.int64))
    keys = keys[order]
    if (keys[1:] < keys[:-1]).any():  # Some differ only in the bits that were dropped.
        again = np.argsort(keys, stable=True)
        order, keys = order[again], keys[again]
    same = keys[1:] == keys[:-1]
    if (same[1:] & same[:-1]).any():
        order, same = _nearest_in_time(order, keys, np.concatenate([a["time"], b["time"]]), a.size)
    in_second = order >= a.size
    at = np.flatnonzero(same & (in_second[1:] != in_second[:-1]))
    pairs = order[at], order[at + 1]
    partner = np.full(a.size, -1)
    partner[np.minimum(*pairs)] = np.maximum(*pairs) - a.size
    first = np.flatnonzero(partner >= 0)
    return first, partner[first]


def _nearest_in_time(order: Ints, keys: Array, times: Floats, split: int) -> tuple[Ints, Mask]:
    """For ids that are used again: a new order, and which rows in it pair with the next."""
    in_second = order >= split
    bounds = run_bounds(keys ^ in_second)
    use = np.arange(len(keys)) - np.repeat(bounds[:-1], np.diff(bounds))
    times = np.nan_to_num(times[order])
    again = np.lexsort((in_second, use, times, keys))
    apart = (keys[1:] != keys[:-1]) | (in_second[again][1:] == in_second[again][:-1])
    # Where times are equal, the nth use by one arm goes with the nth use by the other.
    gaps = np.diff(times[again]) + 1e-9 * (np.diff(use[again]) != 0)
    gaps = np.concatenate([[np.inf], np.where(apart, np.inf, gaps), [np.inf]])
    return order[again], (gaps[1:-1] < gaps[:-2]) & (gaps[1:-1] <= gaps[2:])


def _labels_agree(a: Batch, b: Batch) -> tuple[Mask, float]:
    """Which pairs have one label, and the share that would if the ids were unrelated."""
    if FOUND in a:
        first, second = (np.add(*(tags.hashes() for tags in true_tags(rows))) for rows in (a, b))
        counts = np.unique(first, return_counts=True)[1]
        return first == second, float(np.square(counts / a.size).sum())
    own, other = (Names.filled(rows.label, "", rows.size) for rows in (a, b))
    matched = match_classes(other.values, own.values)
    codes = {name: code for code, name in enumerate(own.values)}
    agree = own.codes == other.lookup([codes.get(matched[name], -1) for name in other.values], -1)
    return agree, float(np.square(np.bincount(own.codes) / a.size).sum())


def _labels_of_equal_age(
    a: Batch, b: Batch, coverage: Callable[[int], float]
) -> tuple[Batch, Batch]:
    """If one arm's labels lag, leave out the other's newer ones.

    Predictions of the same time have then waited equally long.
    """
    if "label_time" not in a or "label_time" not in b:
        return a, b
    ends = [np.fmax.reduce(rows["label_time"]) + READING_STEP_SECONDS for rows in (a, b)]
    if (
        not abs(ends[0] - ends[1]) > READING_STEP_SECONDS
        or coverage(np.argmin(ends).item()) > _NEARLY_ALL
    ):
        return a, b
    return a.keep(~(a["label_time"] > min(ends))), b.keep(~(b["label_time"] > min(ends)))


def _same_times(a: Batch, b: Batch, note: str | None) -> Matched:
    """Weight each stratum as Mantel and Haenszel do, so one that only one arm served drops out."""
    spans = np.array(
        [[f.reduce(rows["time"], initial=np.nan) for f in (np.fmin, np.fmax)] for rows in (a, b)]
    )
    if np.isnan(spans).any():
        untimed = "The predictions have no time, so both are assumed to have had the same traffic."
        return Matched(_weighted(a), _weighted(b), False, note or untimed)
    start, end = spans[:, 0].max(), spans[:, 1].min()
    a, b = (rows.keep(~((rows["time"] < start) | (rows["time"] > end))) for rows in (a, b))
    times = np.sort(min(a, b, key=len)["time"])
    step = max(_STRATUM_ROWS, len(times) // _MOST_STRATA)
    # NaN sorts last, so rows with no time get a stratum of their own.
    edges = np.unique(np.append(times[step : len(times) - step // 2 : step], np.inf))
    strata = [edges.searchsorted(rows["time"], "right") for rows in (a, b)]
    sizes = [
        np.bincount(at, rows.get("stands_for"), len(edges) + 1)
        for at, rows in zip(strata, (a, b), strict=True)
    ]
    both = np.maximum(sizes[0] + sizes[1], 1)
    factors = [(other / both).take(at) for at, other in zip(strata, sizes[::-1], strict=True)]
    a, b = (_weighted(rows, f).keep(f > 0) for rows, f in zip((a, b), factors, strict=True))
    return Matched(a, b, False, note)
