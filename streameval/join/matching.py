"""Which records repeat, and which label goes to which prediction. Nothing here has state.

Each function takes every retained and new row of some ids, oldest first, with one ``group`` number
for each id. Ids that occur once, which is nearly all of them, skip the costly sorts.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from streameval.batch import Floats, Ints, Mask, order_of
from streameval.join.arrays import Array, changes_in, spread
from streameval.join.table import BACKLOG, TIMED, Table, same

# These say when and where a prediction was read, so a repeat may differ in them.
_NOT_CONTENT = ("serial", "at", "timing")


class Links(NamedTuple):
    """Pairs of a label and a prediction that it is for, in the order of the labels."""

    label: Ints
    prediction: Ints
    early: Mask  # the label precedes every use of its id, so it goes to the first

    def keep(self, mask: Mask) -> "Links":
        if mask.all():
            return self
        return Links(self.label[mask], self.prediction[mask], self.early[mask])


def _all_differ(numbers: Ints) -> bool:
    seen = np.zeros(numbers.max(initial=0) + 1, bool)
    seen[numbers] = True
    return bool(np.count_nonzero(seen) == len(numbers))


def _sharing(keys: Ints) -> Ints:
    """The positions of the keys that occur more than once."""
    ordered = np.sort(keys)
    repeated: Ints = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return repeated
    return np.flatnonzero(repeated.take(repeated.searchsorted(keys), mode="clip") == keys)


def _leaders(*keys: Array) -> Ints:
    """For each row, the position of the first row with the same keys."""
    order = np.lexsort(keys[::-1])
    starts = changes_in(*(key[order] for key in keys))
    leaders = np.empty(len(order), np.int64)
    leaders[order] = order[starts][np.cumsum(starts) - 1]
    return leaders


def _scorers(predictions: Table) -> Array:
    return np.asarray(predictions["group"] << 16 | predictions["model"])


def _event_times(rows: Table) -> Floats:
    return np.where(rows["timing"] == TIMED, rows["at"], -np.inf)


def screen_predictions(predictions: Table) -> tuple[Mask, Mask]:
    """The rows that repeat an earlier one, and those that contradict it.

    One model version makes one prediction for an id at a time. With no time, it makes only one.
    """
    repeats, conflicts = np.zeros((2, predictions.size), bool)
    if _all_differ(predictions["group"]):
        return repeats, conflicts
    keys = _scorers(predictions) << 16 | (predictions["version"] + 1)
    shared = _sharing(keys)
    if not len(shared):
        return repeats, conflicts
    rows, keys = predictions.take(shared), keys[shared]
    times = _event_times(rows)
    first_times = times[_leaders(keys)]
    times = np.where(np.isinf(times) | np.isinf(first_times), first_times, times)
    leaders = _leaders(keys, times)
    later = (leaders != np.arange(rows.size)) & (rows["row"] < 0)
    alike = np.ones(rows.size, bool)
    for name, column in rows.worth_storing().items():
        if name not in _NOT_CONTENT:
            alike &= same(column, column[leaders])
    repeats[shared], conflicts[shared] = later & alike, later & ~alike
    return repeats, conflicts


def link(
    predictions: Table, labels: Table, groups: int, private: Collection[int]
) -> tuple[Links, Mask]:
    """Give each label to every model's latest prediction before it; say which cannot be placed.

    ``private`` lists the models that take only the labels of their own sources.
    """
    scorers, times = _scorers(predictions), _event_times(predictions)
    order = order_of(scorers)
    new_scorer = changes_in(scorers[order])
    if reused := not new_scorer.all():
        order = np.lexsort((times, scorers))
    # Each model that scored an id has a run of the sorted predictions.
    firsts = order[new_scorer]
    runs_of_group = np.bincount(predictions["group"][firsts], minlength=groups)
    first_run = np.cumsum(runs_of_group) - runs_of_group
    label, run = spread(first_run[labels["group"]], runs_of_group[labels["group"]])
    if private or "scope" in labels:
        scope, model = labels["scope"][label], predictions["model"][firsts[run]]
        serves = (scope == model) | ((scope < 0) & ~np.isin(model, list(private)))
        label, run = label[serves], run[serves]
    aims = np.where(np.isnan(labels["aim"]), labels["at"], labels["aim"])[label]
    early = aims < times[firsts[run]]
    unplaced = np.zeros(labels.size, bool)
    if not reused:
        return Links(label, firsts[run], early), unplaced

    # A use of an id is its predictions at one time, which are by different versions.
    uses = np.flatnonzero(changes_in(scorers[order], times[order]))
    first_use = np.flatnonzero(new_scorer[uses])[run]
    sorted_uses = _pairs(np.cumsum(new_scorer)[uses] - 1, times[order[uses]])
    use = np.maximum(sorted_uses.searchsorted(_pairs(run, aims), "right") - 1, first_use)
    undated = (labels["timing"] == BACKLOG) & ~labels["inline"]
    unplaced[label[undated[label] & (use > first_use)]] = True
    which, places = spread(uses[use], np.diff(uses, append=len(order))[use])
    links = Links(label[which], order[places], early[which])
    return links.keep(~unplaced[links.label]), unplaced


def _pairs(major: Ints, minor: Floats) -> Array:
    """Two sort keys as one array: NumPy orders complex numbers by real, then imaginary part."""
    pairs = np.empty(len(major), np.complex128)
    pairs.real, pairs.imag = major, minor
    return pairs


def left_over(
    predictions: Table, verdicts: Table, labels: Table, links: Links, horizons: Floats, gone: bool
) -> Mask:
    """The links whose label only seems early, because an earlier use of its id has expired.

    ``horizons`` is how far each prediction's model has expired, and ``gone`` whether any has.
    """
    rows = labels["row"][links.label]
    firm = ~links.early | ((rows >= 0) & (verdicts["label_row"][links.prediction] == rows))
    horizons = horizons[links.prediction]
    suspect = labels["inline"][links.label] | (labels["at"][links.label] <= horizons)
    if gone:
        # A label that has matched before dates from the oldest prediction that it still serves.
        served = np.full(labels.size, np.inf)
        np.minimum.at(served, links.label[firm], predictions["at"][links.prediction[firm]])
        served = served[links.label]
        met_before = predictions["arrival"][links.prediction] < 0
        outlived = np.isinf(served) | (served <= horizons) | met_before
        suspect |= (labels["entry"][links.label] >= 0) & outlived
    return np.asarray(suspect & ~firm)


def repeated_labels(labels: Table, links: Links) -> Mask:
    """The new labels that say nothing new.

    With a time, that is any copy. With none, it is a copy of the label just before it that goes
    to the same predictions, so a change back to an earlier class still counts.
    """
    repeats = np.zeros(labels.size, bool)
    if _all_differ(labels["group"]):
        return repeats
    keys = (labels["group"] << 16 | (labels["scope"] + 1)) << 1 | labels["inline"]
    shared = _sharing(keys)
    if not len(shared):
        return repeats
    rows, keys = labels.take(shared), keys[shared]
    times, content = _event_times(rows), (rows["label"], rows["weight"])
    copies = _leaders(keys, times, *content) != np.arange(rows.size)
    # Sums of sines of different whole numbers differ, so one number stands for a set of targets.
    targets = np.bincount(links.label, np.sin(links.prediction + 1), labels.size)[shared]
    order = np.lexsort((times, keys))
    in_a_row = np.empty(rows.size, bool)
    in_a_row[order] = ~changes_in(*(key[order] for key in (keys, times, targets, *content)))
    repeats[shared] = np.where(np.isinf(times), in_a_row, copies) & (rows["row"] < 0)
    return repeats


def choose(predictions: Table, labels: Table, links: Links) -> tuple[Ints, Ints]:
    """For each prediction, its first label and the one that wins in the end, or -1.

    The first is what one record at a time would give: the winner among those read before the
    prediction, or else the first to be read after it.
    """
    winner = np.full(predictions.size, -1)
    winner[links.prediction] = links.label
    if np.count_nonzero(winner >= 0) == len(links.label):
        return winner, winner
    contested = _sharing(links.prediction)
    label, prediction = links.label[contested], links.prediction[contested]
    ranked = np.lexsort((label, labels["at"][label], ~labels["inline"][label]))
    first = winner.copy()
    # Where a position is assigned several times, the last value stays.
    first[prediction[::-1]] = label[::-1]
    label, prediction = label[ranked], prediction[ranked]
    winner[prediction] = label
    waiting = labels["arrival"][label] < np.maximum(predictions["arrival"][prediction], 0)
    first[prediction[waiting]] = label[waiting]
    return first, winner
