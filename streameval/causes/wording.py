"""How a field changed, and what caused an alert, in words and in bins for a chart."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from streameval.batch import Array, Floats
from streameval.causes.binning import MISSING, UNNAMED, Binned, in_words, values_in_words
from streameval.status import Bin, FeatureShift, Segment, Slice
from streameval.status.causes import Change

_CHART_BINS = 8
_NAMED_FEATURES = _NAMED_VALUES = 3
_LEVELS = np.arange(1, 20) / 20
_LEAST_FACTOR = 1.5

# A period's values of one field, and their weights.
Numbers = tuple[Array, Floats]


def percent(share: float) -> str:
    return f"{share:.1%}" if 0.0005 <= min(share, 1 - share) < 0.01 else f"{share:.0%}"


def describe(
    binned: Binned, field: int, old: Floats, new: Floats, numbers: Sequence[Numbers] | None
) -> tuple[Change, str]:
    """``old`` and ``new`` are the shares of rows in each of the field's slots."""
    change, start = new - old, binned.first_number
    largest = max(abs(change).max(), abs(change[start:].cumsum()).max(initial=0))

    def rows(slot: int) -> str:
        return f"in {percent(new[slot])} of rows, from {percent(old[slot])}"

    if abs(change[MISSING]) >= 0.6 * largest:
        return "missing", f"missing {rows(MISSING)}"
    slot = int(change.argmax())
    value = "a rare value" if slot == UNNAMED else binned.condition(field, slot, slot).get("value")
    if value and slot != UNNAMED and new[slot] >= 0.98:
        return "constant", f"constant at {value}"
    scaled = _factor(*numbers) if numbers and min(old[start:].sum(), new[start:].sum()) > 0.5 else 0
    if -1.25 < scaled < -0.8:
        return "rescaled", "negated"
    if value and slot >= start and change[slot] >= 0.8 * largest:
        return "constant" if new[slot] > 4 * old[slot] else "shifted", f"{value} {rows(slot)}"
    if scaled:
        return "rescaled", f"rescaled by about {scaled:g}"
    fresh = [each for each in np.argsort(-new).tolist() if old[each] < new[each] / 50]
    if value and slot in fresh:
        names = [binned.condition(field, each, each).get("value") for each in fresh]
        listed = ", ".join(list(filter(None, names))[:_NAMED_VALUES])
        return "new value", f"a new value ({listed}) in {percent(new[fresh].sum())} of rows"
    if value and slot < start:
        return "shifted", f"{value} {rows(slot)}"
    if numbers and min(old[start:].sum(), new[start:].sum()) > 0:
        before, after = (f"{_quantiles(*each, 0.5):.3g}" for each in numbers)
        if before != after:
            return "shifted", f"shifted from a median of {before} to {after}"
    slot = int(abs(change).argmax())
    return "shifted", f"{values_in_words(binned.condition(field, slot, slot))} {rows(slot)}"


def _quantiles(values: Array, weights: Floats, levels: Floats | float) -> Array:
    order = values.argsort()[: np.count_nonzero(~np.isnan(values))]
    below = weights[order].cumsum()
    return np.asarray(values[order[below.searchsorted(levels * below[-1])]], float)


def _factor(before: Numbers, after: Numbers) -> float:
    """The number that the values were multiplied by, or 0 if none accounts for the change."""
    old, new = (_quantiles(*each, _LEVELS) for each in (before, after))
    if old[0] == old[-1] or not new.any():
        return 0.0
    for sign, ordered in ((1, new), (-1, -new[::-1])):
        factor = abs(ordered).mean() / abs(old).mean()
        misfit = abs(ordered / factor - old).mean() / abs(old - old.mean()).mean()
        if misfit < 0.35 and (sign < 0 or not 1 / _LEAST_FACTOR < factor < _LEAST_FACTOR):
            plain = float(f"{factor:.1g}")
            return sign * (plain if abs(plain / factor - 1) < 0.15 else float(f"{factor:.2g}"))
    return 0.0


def bins_for_chart(binned: Binned, field: int, old: Floats, new: Floats) -> tuple[Bin, ...]:
    """Numeric ranges in order, then the texts that changed most, the rest, and missing."""
    slots, mass = binned.slots_of(field), (old + new) / 2
    numeric = [slot for slot in slots if slot >= binned.first_number]
    runs: list[list[int]] = []
    for slot in numeric:
        full = not runs or max(mass[runs[-1]].sum(), mass[slot]) >= 1 / _CHART_BINS
        runs += [[]] if full or len(numeric) <= _CHART_BINS else []
        runs[-1].append(slot)
    texts = sorted(slots[len(numeric) : -2], key=lambda slot: -abs(new[slot] - old[slot]))
    runs += [*([slot] for slot in texts[:_CHART_BINS]), [UNNAMED, *texts[_CHART_BINS:]], [MISSING]]
    return tuple(
        Bin(
            values_in_words(binned.condition(field, run[0], run[-1])),
            float(old[run].sum()),
            float(new[run].sum()),
        )
        for run in runs
        if mass[run].sum() > 0
    )


def sentences(
    segments: Sequence[Segment],
    features: Sequence[FeatureShift],
    metric: str,
    everywhere: bool,
    within: Slice | None,
) -> Iterator[str]:
    """``within`` is the alert's slice, if only its rows were searched."""
    scope = f"{within.field}={within.value}" if within else ""

    def fall(segment: Segment) -> str:
        return f"{segment.text} ({metric} {segment.baseline:.2f} to {segment.current:.2f})"

    where = segments[0].where if segments else None
    inside = [each for each in features if each.where == where]
    others = [each for each in features if each.where != where]
    if others:
        yield f"Since the onset, {_clauses(others, placed=True)}."
    for first in segments[:1]:
        errors = f"extra errors in {scope}" if within else "extra errors"
        text = f"{percent(first.share)} of the {errors} have {fall(first)}"
        yield f"{text}, where {_clauses(inside)}." if inside else f"{text}."
    for other in segments[1:]:
        yield f"Another {percent(other.share)} have {fall(other)}."
    if everywhere:
        extent = f"throughout {scope}: no narrower" if within else "everywhere: no"
        unmoved = "" if features else ", and no input moved more than usual"
        yield f"The fall is {extent} segment holds it{unmoved}."


def _clauses(features: Sequence[FeatureShift], placed: bool = False) -> str:
    alike: dict[tuple[str, str], list[FeatureShift]] = {}
    for each in features[:_NAMED_FEATURES]:
        place = f"where {in_words(each.where)}, " if placed and each.where else ""
        alike.setdefault((place, each.text), []).append(each)
    clauses = []
    for (place, text), (*others, last) in alike.items():
        names = " and ".join(filter(None, (", ".join(each.field for each in others), last.field)))
        verbs = ("has", "have") if last.change == "new value" else ("is", "are")
        clauses.append(f"{place}{names} {verbs[bool(others)]} {text}")
    return "; ".join(clauses)
