"""Which records repeat, and which label goes to which prediction. Nothing here has state.

Each function takes every retained and new row of some ids, oldest first, with one ``group`` number
for each id. Ids that occur once, which is nearly all of them, skip the costly sorts.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from streameval.batch import Array, Floats, Ints, Mask, order_of
from streameval.join.arrays import changes_in, spread
from streameval.join.rows import BACKLOG, TIMED, JoinRows, same

# These say when and where a prediction was read, so a repeat may differ in them.
_NOT_CONTENT = ("serial", "at", "timing", "reuse", "revised")
# A shadow logs a request a little before or after the version that answers it.
SAME_USE_SECONDS = 60.0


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


def _model_keys(predictions: JoinRows) -> Ints:
    return np.asarray(predictions["group"] << 16 | predictions["model"])


def _version_keys(predictions: JoinRows) -> Ints:
    return np.asarray(_model_keys(predictions) << 16 | (predictions["version"] + 1))


def _event_times(rows: JoinRows) -> Floats:
    return np.where(rows["timing"] == TIMED, rows["at"], -np.inf)


def _alike(rows: JoinRows, others: Ints) -> Mask:
    """Which predictions have the same content as the row that ``others`` gives for them."""
    alike = np.ones(rows.size, bool)
    for name, column in rows.worth_storing().items():
        if name not in _NOT_CONTENT:
            alike &= same(column, column[others])
    return alike


def edits(predictions: JoinRows) -> tuple[Ints, Ints, Ints]:
    """The stored predictions that are edited, their edits, and the edits that change nothing.

    An edit replaces the latest stored row with its id and model, and its earlier version and time.
    """
    own_times, given = _event_times(predictions), ~np.isnan(predictions["earlier_time"])
    version = np.where(given, predictions["earlier_version"], predictions["version"])
    keys = _version_keys(predictions.replace(version=version))
    times = np.where(given, predictions["earlier_time"], own_times)
    order = np.lexsort((times, keys))
    previous = np.empty(predictions.size, np.int64)
    starts = changes_in(keys[order], times[order])
    previous[order] = np.where(starts, order, np.roll(order, 1))
    follows_stored = (predictions["row"] < 0) & (predictions["row"][previous] >= 0)
    revised, alike = predictions["revised"] & follows_stored, _alike(predictions, previous)
    alike &= own_times == times
    new = np.flatnonzero(revised & ~alike)
    return previous[new], new, np.flatnonzero(revised & alike)


def screen_predictions(predictions: JoinRows) -> tuple[Mask, Mask, Mask]:
    """The new rows that repeat an earlier one, that contradict it, and that reuse its id untimed.

    One model version makes one prediction for an id at a time. With no time, it makes only one
    until the wait of that one is over.
    """
    repeats, conflicts, reuses = np.zeros((3, predictions.size), bool)
    if _all_differ(predictions["group"]):
        return repeats, conflicts, reuses
    keys = _version_keys(predictions)
    shared = _sharing(keys)
    if not len(shared):
        return repeats, conflicts, reuses
    rows, keys = predictions[shared], keys[shared]
    times, closed, new = _event_times(rows), rows["closed"], rows["row"] < 0
    untimed = np.isinf(times)
    first_times = times[_leaders(keys, closed)]
    times = np.where((untimed | np.isinf(first_times)) & ~closed, first_times, times)
    times[untimed & closed] = np.inf
    leaders = _leaders(keys, times)
    later, alike = (leaders != np.arange(rows.size)) & new, _alike(rows, leaders)
    repeats[shared], conflicts[shared] = later & alike, later & ~alike
    reuses[shared] = new & untimed & np.isin(keys, keys[closed])
    return repeats, conflicts, reuses


def link(
    predictions: JoinRows, labels: JoinRows, groups: int, private: Collection[int]
) -> tuple[Links, Mask]:
    """Give each label to every model's latest prediction before it; say which cannot be placed.

    ``private`` lists the models that take only the labels of their own sources.
    """
    versioned = labels["version"] >= 0
    if not versioned.any() or _all_differ(predictions["group"]):
        return _link(predictions, _model_keys(predictions), labels, groups, private)
    # A label that names a version looks for that version's latest prediction.
    by_version = np.unique(_version_keys(predictions), return_inverse=True)[1]
    parts, unplaced = [], np.zeros(labels.size, bool)
    for picked, scorers in ((~versioned, _model_keys(predictions)), (versioned, by_version)):
        links, unplaced[picked] = _link(predictions, scorers, labels.keep(picked), groups, private)
        parts.append(links._replace(label=np.flatnonzero(picked)[links.label]))
    label, prediction, early = map(np.concatenate, zip(*parts, strict=True))
    order = order_of(label)
    return Links(label[order], prediction[order], early[order]), unplaced


def _link(
    predictions: JoinRows, scorers: Ints, labels: JoinRows, groups: int, private: Collection[int]
) -> tuple[Links, Mask]:
    """``scorers`` has one number, ordered by id, for each model or version that scored an id."""
    times = np.where(predictions["reuse"], predictions["at"], _event_times(predictions))
    order = order_of(scorers)
    new_scorer = changes_in(scorers[order])
    if reused := not new_scorer.all():
        order = np.lexsort((times, scorers))
    # Each scorer has a run of the sorted predictions.
    firsts = order[new_scorer]
    runs_of_group = np.bincount(predictions["group"][firsts], minlength=groups)
    first_run = np.cumsum(runs_of_group) - runs_of_group
    label, run = spread(first_run[labels["group"]], runs_of_group[labels["group"]])
    if private or "scope" in labels:
        scope, model = labels["scope"][label], predictions["model"][firsts[run]]
        serves = (scope == model) | ((scope < 0) & ~np.isin(model, list(private)))
        label, run = label[serves], run[serves]
    if "version" in labels:
        wanted, version = labels["version"][label], predictions["version"][firsts[run]]
        serves = (wanted == version) | (wanted < 0) | (version < 0)
        label, run = label[serves], run[serves]
    aims = np.where(np.isnan(labels["aim"]), labels["at"], labels["aim"])[label]
    early = aims < times[firsts[run]]
    unplaced = np.zeros(labels.size, bool)
    if not reused:
        return Links(label, firsts[run], early), unplaced

    uses = _use_starts(new_scorer, times[order], predictions["version"][order])
    first_use = np.flatnonzero(new_scorer[uses])[run]
    sorted_uses = _pairs(np.cumsum(new_scorer)[uses] - 1, times[order[uses]])
    use = np.maximum(sorted_uses.searchsorted(_pairs(run, aims), "right") - 1, first_use)
    undated = (labels["timing"] == BACKLOG) & ~labels["inline"]
    unplaced[label[undated[label] & (use > first_use)]] = True
    which, places = spread(uses[use], np.diff(uses, append=len(order))[use])
    links = Links(label[which], order[places], early[which])
    return links.keep(~unplaced[links.label]), unplaced


def _use_starts(new_scorer: Mask, times: Floats, versions: Array) -> Ints:
    """Where each use of an id begins, among each scorer's predictions in order of time.

    A use is predictions by different versions at about one time. Two by one version are parted at
    the longest gap between them.
    """
    moved = changes_in(times)
    starts = new_scorer.copy()
    starts[1:] |= times[1:] > times[:-1] + SAME_USE_SECONDS
    if (moved & ~starts).any():
        keys = np.cumsum(starts) << 16 | (versions + 1)
        order = order_of(keys)
        again = np.flatnonzero(~changes_in(keys[order]))
        pair, place = spread(order[again - 1] + 1, order[again] - order[again - 1])
        pair, place = pair[moved[place]], place[moved[place]]
        longest_first = np.lexsort((times[place - 1] - times[place], pair))
        starts[place[longest_first[changes_in(pair)]]] = True
    return np.flatnonzero(starts)


def _pairs(major: Ints, minor: Floats) -> Array:
    """Two sort keys as one array: NumPy orders complex numbers by real, then imaginary part."""
    pairs = np.empty(len(major), np.complex128)
    pairs.real, pairs.imag = major, minor
    return pairs


def left_over(
    predictions: JoinRows, entries: JoinRows, labels: JoinRows, links: Links, horizons: Floats
) -> Mask:
    """The links whose label only seems early, because an earlier use of its id is forgotten.

    ``horizons`` gives each prediction the time up to which earlier uses may be forgotten.
    """
    rows = labels["row"][links.label]
    firm = ~links.early | ((rows >= 0) & (entries["label_row"][links.prediction] == rows))
    horizons = horizons[links.prediction]
    suspect = labels["inline"][links.label] | (labels["at"][links.label] <= horizons)
    if (gone := horizons > -np.inf).any():
        # A label that has matched before dates from the oldest prediction that it still serves.
        served = np.full(labels.size, np.inf)
        np.minimum.at(served, links.label[firm], predictions["at"][links.prediction[firm]])
        served = served[links.label]
        met_before = predictions["arrival"][links.prediction] < 0
        outlived = np.isinf(served) | (served <= horizons) | met_before
        suspect |= (labels["entry"][links.label] >= 0) & outlived & gone
    return np.asarray(suspect & ~firm)


def withdrawn(labels: JoinRows, links: Links, blank: Mask) -> Mask:
    """The stored labels that a blank from their file withdraws: those for its use of the id."""
    target = np.full(labels.size, -1)
    target[links.label] = links.prediction
    stored = (labels["row"] >= 0) & ~labels["inline"]
    keys = labels["group"], labels["scope"], labels["source"], target
    leaders = _leaders(*keys), _leaders(*keys, labels["file"])
    of_source, of_file = (np.isin(each, each[blank]) for each in leaders)
    return np.asarray(stored & np.where(labels["file"] == 0, of_source, of_file))  # 0 in format 1


def _positions(labels: JoinRows) -> Ints:
    """The order of labels in their source. An edit ranks with the last label from its own file.

    The source delivers again any unchanged lines of the id that follow the edited one.
    """
    positions = np.arange(labels.size)
    if "revised" in labels and "file" in labels:
        order = np.lexsort((labels["file"], labels["group"]))
        starts = changes_in(labels["group"][order], labels["file"][order])
        original = starts | ~labels["revised"][order] | labels["inline"][order]
        positions[order] = order[np.maximum.accumulate(np.where(original, positions, 0))]
    return positions


def repeated_labels(labels: JoinRows, links: Links, by_source: bool) -> Mask:
    """The new labels that say nothing new, within their source or across all of them.

    With a time, that is any copy. With none, or for an edit, it is a copy of the label just before
    it that goes to the same predictions, so a change back to an earlier class still counts.
    """
    repeats = np.zeros(labels.size, bool)
    if _all_differ(labels["group"]):
        return repeats
    keys = (labels["group"] << 16 | (labels["scope"] + 1)) << 16 | (labels["version"] + 1)
    keys = keys << 1 | labels["inline"]
    shared = _sharing(keys)
    if not len(shared):
        return repeats
    rows = labels[shared]
    times, content = (
        _event_times(rows),
        (rows["label"], rows["weight"], *rows.matrix("true_tags").T),
    )
    key = (keys[shared], times, *([rows["source"]] if by_source and "source" in rows else []))
    copies = _leaders(*key, *content) != np.arange(rows.size)
    # Sums of sines of different whole numbers differ, so one number stands for a set of targets.
    targets = np.bincount(links.label, np.sin(links.prediction + 1), labels.size)[shared]
    order = np.lexsort((_positions(labels)[shared], *key[::-1]))
    in_a_row = np.empty(rows.size, bool)
    in_a_row[order] = ~changes_in(*(each[order] for each in (*key, targets, *content)))
    by_position = np.isinf(times) | rows["revised"]
    # An edited record's own label may follow one that had another time.
    new = (rows["row"] < 0) & ~(rows["revised"] & rows["inline"])
    repeats[shared] = np.where(by_position, in_a_row, copies) & new
    return repeats


def choose(predictions: JoinRows, labels: JoinRows, links: Links) -> tuple[Ints, Ints]:
    """For each prediction, its first label and the one that wins in the end, or -1.

    The first is what one record at a time would give: the winner among those read before the
    prediction, or else the first to be read after it. Labels rank by time, then by their source,
    then by position. A blank winner is no label.
    """
    winner = np.full(predictions.size, -1)
    winner[links.prediction] = links.label
    if np.count_nonzero(winner >= 0) == len(links.label):
        winner = _unless_blank(labels, winner, -1)
        return winner, winner
    contested = _sharing(links.prediction)
    label, prediction = links.label[contested], links.prediction[contested]
    times, inline = labels["at"][label], labels["inline"][label]
    if (untimed := (labels["timing"][label] != TIMED) & ~inline).any():
        # Untimed labels tie with each other, at the time when the last of them was read.
        last_read = np.full(predictions.size, -np.inf)
        np.maximum.at(last_read, prediction[untimed], times[untimed])
        times = np.where(untimed, last_read[prediction], times)
    times = np.where(inline, 0, times)  # An edit may have moved its record to an earlier time.
    ranked = np.lexsort((label, _positions(labels)[label], labels["rank"][label], times, ~inline))
    first = winner.copy()
    # Where a position is assigned several times, the last value stays.
    first[prediction[::-1]] = label[::-1]
    label, prediction = label[ranked], prediction[ranked]
    winner[prediction] = label
    waiting = labels["arrival"][label] < np.maximum(predictions["arrival"][prediction], 0)
    first[prediction[waiting]] = label[waiting]
    winner = _unless_blank(labels, winner, -1)
    return _unless_blank(labels, first, winner), winner


def _unless_blank(labels: JoinRows, chosen: Ints, otherwise: Ints | int) -> Ints:
    return (
        np.where(labels["label"][chosen] < 0, otherwise, chosen) if "revised" in labels else chosen
    )
