"""Whether the logged predictions follow the scores in another order of classes."""

from collections.abc import Mapping
from shlex import quote

import numpy as np

from streameval.summary import Confusion
from streameval.values.classes import natural_order

WITHHELD = "so AUC and the other score metrics are withheld."

_FEWEST_ROWS = 10
_PURE_COLUMN, _IMPURE_SHARE = 0.9, 0.05
_MOST_LISTED = 100


def agreeing_rows(best: Confusion) -> float:
    column, said = best.positions()
    return float(
        best.counts[0] @ (np.array(best.labels)[column] == np.array(best.predictions)[said])
    )


def other_order(best: Confusion, classes: list[str]) -> list[str] | None:
    """The columns' classes, if another order reproduces the predictions; [] if part is unseen.

    Rules that favour or fall back on a class send several columns to it, which no order does.
    """
    if best.rows < _FEWEST_ROWS or best.rows - agreeing_rows(best) < 3:
        return None
    column, said = best.positions()
    rows = best.counts[0].clip(min=0)
    totals = np.bincount(column, rows)
    pure = rows > _PURE_COLUMN * totals[column]
    meant = {
        best.labels[a]: best.predictions[b]
        for a, b in zip(column[pure].tolist(), said[pure].tolist(), strict=True)
    }
    moved = [name for name in meant if meant[name] != name]
    moved_rows = totals[np.isin(best.labels, moved)].sum()
    if len(set(meant.values())) < len(meant) or rows[~pure].sum() > _IMPURE_SHARE * moved_rows:
        return None
    # A column's class that is never predicted may have been overruled, unless it took another's.
    swapped = any(meant[name] in meant for name in moved)
    if moved_rows < (3 if swapped else _FEWEST_ROWS):
        return None
    return _completed(meant, classes)


def _completed(meant: Mapping[str, str], classes: list[str]) -> list[str]:
    for order in (sorted(classes), sorted(classes, key=natural_order), classes[::-1]):
        if all(meant.get(name, own) == own for name, own in zip(classes, order, strict=True)):
            return order
    unseen = [name for name in classes if name not in meant]
    spare = set(classes) - set(meant.values())
    return [meant.get(name) or min(spare) for name in classes] if len(unseen) <= 1 else []


def reorder_note(order: list[str]) -> str:
    listed = f"--classes={quote(','.join(order))}"
    if not 0 < len(order) <= _MOST_LISTED:
        listed = "--classes in the order of the scores"
        listed += ", which is that of text (1, 10, 2)" * (bool(order) and order == sorted(order))
    return (
        f"The predictions follow the scores in another order of classes, {WITHHELD} For an array "
        f"or numbered columns, give {listed} (classes= in Python). Otherwise correct their names."
    )
