"""Multi-label fields: one that lists a row's tags, or a column for each tag, as in ``true_*``."""

from collections.abc import Collection

import numpy as np

from streameval.columns.lists import indicator_tags
from streameval.formats.cells import lists
from streameval.formats.cells.convert import BadCells
from streameval.formats.fields.view import FieldView
from streameval.formats.usual_names import matching

_FLAGS = {"0": 0, "1": 1, "no": 0, "yes": 1}
# In order of preference. A pattern that matches two or more columns is taken.
USUAL_FIELDS = {
    "label": ("true_tags", "tags", "y_true_*", "label_*", "true_*", "actual_*"),
    "prediction": (
        *("predicted_tags", "pred_tags", "predicted_labels"),
        *("y_pred_*", "prediction_*", "predicted_*", "pred_*"),
    ),
    "scores": ("y_score_*", "score_*", "probability_*", "proba_*", "prob_*"),
}


def usual_field(view: FieldView, role: str, classes: Collection[str]) -> str | None:
    for name in (*USUAL_FIELDS[role], *["*"] * (role == "label")):
        if name in view.table.keys or len(matching(name, view.table.keys, classes)) > 1:
            return name
    return None


def read(view: FieldView, path: str, classes: tuple[str, ...]) -> lists.ListCells:
    if not (columns := matching(path, view.table.keys, classes)):
        return lists.tags(view.column(path), classes)
    flags = np.empty((len(columns), len(view.table)), np.float32)
    for flag, key in zip(flags, columns.values(), strict=True):
        names, faults = view.names(key)
        flag[:] = names.lookup([_FLAGS.get(name.lower(), -1) for name in names.values], np.nan)
        flag[faults.rows if faults else []] = -1
    tags, present, bad = indicator_tags(flags.T, tuple(columns))
    detail = "each tag needs 0 or 1"
    return tags, present, BadCells(bad, detail) if bad.any() else None
