"""A few typical wrong rows: of each common mistake, those with the most middling scores."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from streameval.batch import Table
from streameval.causes.ordered_sample import OrderedSample
from streameval.causes.task_columns import with_listed_tags
from streameval.status import Example, Mistake

_MISTAKES, _PER_MISTAKE, _PER_ALERT = 5, 3, 5
_MOST_TAGGED_ROWS = 4000  # since each is named in Python


def mistakes(rows: Table, sample: OrderedSample, each: int = _PER_MISTAKE) -> tuple[Mistake, ...]:
    """The commonest first."""
    rows = rows.replace(numbers=None, texts=None, slices=None).keep(rows["wrong"])
    classes: Sequence[str] = sample.classes
    if "tags" in rows:
        rows, classes = with_listed_tags(rows[-_MOST_TAGGED_ROWS:], sample.tags)
    pairs = rows["label"].astype(np.int64) * len(classes) + rows["prediction"]
    distinct, places = np.unique(pairs, return_inverse=True)
    commonest = np.argsort(-np.bincount(places, rows["stands_for"]), stable=True)[:_MISTAKES]
    found = []
    for place in commonest.tolist():
        label, prediction = (classes[code] for code in divmod(distinct[place], len(classes)))
        typical = _typical(rows.keep(places == place), each)
        examples = (_example(typical, row, label, prediction) for row in range(typical.size))
        found.append(Mistake(label, prediction, tuple(examples)))
    return tuple(found)


def alert_examples(rows: Table, sample: OrderedSample) -> tuple[Example, ...]:
    """Most are of the commonest mistake."""
    first, *others = mistakes(rows, sample, _PER_ALERT) or [Mistake("", "", ())]
    rest = [each.examples[0] for each in others[: _PER_ALERT // 2]]
    return (*first.examples[: _PER_ALERT - len(rest)], *rest)


def _typical(rows: Table, count: int) -> Table:
    """Without scores, and among equal ones, the latest."""
    scores = np.nan_to_num(rows["score"])
    # np.median would import numpy.ma, which takes longer than all of this.
    middle = np.sort(scores)[[(rows.size - 1) // 2, rows.size // 2]].mean()
    distances = abs(scores - middle)
    return rows[np.lexsort((-np.arange(rows.size), distances))[:count]]


def _example(rows: Table, row: int, label: str, prediction: str) -> Example:
    score, time, read_at = (float(rows[name][row]) for name in ("score", "time", "known_at"))
    time = read_at if math.isnan(time) else time
    line = int(rows["line"][row])
    return Example(
        rows["id"][row].decode() or None,
        label,
        prediction,
        None if math.isnan(score) else score,
        None if math.isnan(time) else time,
        rows.columns["file"][row : row + 1].to_list()[0],
        line if line >= 0 else None,
    )
