"""What a sample keeps of an outcome's tags or rank, and what they say of an alert."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streameval.batch import Array, Batch, Mask, NameDictionary, Table
from streameval.metrics.catalogue import TOP_K
from streameval.settings import Settings
from streameval.status import Alert
from streameval.summary.summary import NO_RANK
from streameval.summary.tags import EXTRA, FOUND, MISSED

MOST_TAGS = 16  # of one row, mistakes first
# A cell of "tags" is a tag's code times three, plus its place here. An unused one is -1.
_KINDS = _MISSED, _EXTRA, _FOUND = range(3)


def blanks(settings: Settings) -> dict[str, Array]:
    """The task's own columns, as they are in a row with no label."""
    if settings.multilabel:
        return {"tags": np.full(MOST_TAGS, -1, np.int32)}
    return {"rank": np.array(NO_RANK, np.int8)} if settings.top_k else {}


def encode(name: str, outcomes: Batch, names: NameDictionary) -> Array:
    if name == "rank":
        return outcomes["rank"] if "rank" in outcomes else np.array(NO_RANK)
    cells, used = np.full((outcomes.size, MOST_TAGS), -1), np.zeros(outcomes.size, np.int64)
    for kind, column in zip(_KINDS, (MISSED, EXTRA, FOUND), strict=True):
        tags = outcomes.lists(column)
        rows, codes = tags.rows(), names.encode(tags.names).astype(np.int64)
        fits = (places := used[rows] + tags.positions()) < MOST_TAGS
        cells[rows[fits], places[fits]] = 3 * codes[fits] + kind
        used += tags.sizes()
    return cells


def trials(rows: Table, alert: Alert, tags: Sequence[str]) -> tuple[Mask, Mask] | None:
    """For an alert on a tag or on top-k: the rows that its metric counts, and those that fail."""
    if "tags" in rows and alert.class_name and alert.metric in ("recall", "precision"):
        name = alert.class_name.casefold()
        codes = 3 * np.flatnonzero([tag.casefold() == name for tag in tags])
        mistake = _MISSED if alert.metric == "recall" else _EXTRA
        failed, found = (np.isin(rows["tags"], codes + k).any(axis=1) for k in (mistake, _FOUND))
        return np.asarray(failed | found), np.asarray(failed)
    for k, metric in TOP_K.items():
        if "rank" in rows and metric.key == alert.metric:
            ranked = rows["rank"] != NO_RANK
            return ranked, ranked & ((rows["rank"] < 0) | (rows["rank"] > k))
    return None


def with_listed_tags(rows: Table, tags: Sequence[str]) -> tuple[Table, list[str]]:
    """The rows with each one's list of tags as its label and prediction, and those lists."""
    lists = NameDictionary()

    def code(cells: list[int], other: int) -> int:
        names = sorted(tags[cell // 3] for cell in cells if cell >= 0 and cell % 3 != other)
        return lists.code(f"[{', '.join(names + ['…'] * (cells[-1] >= 0))}]")

    cells = rows["tags"].tolist()
    label, prediction = (np.array([code(row, k) for row in cells], int) for k in (_EXTRA, _MISSED))
    return rows.replace(label=label, prediction=prediction), lists.names
