"""A table's labels and predictions, as the task reads them: classes, rankings or tags."""

from contextlib import suppress
from shlex import quote
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streameval.batch import Mask, Names
from streameval.columns.lists import firsts, marks
from streameval.columns.one_hot import ROWS_TO_TELL
from streameval.errors import InputError
from streameval.formats.cells import arrays, convert, lists
from streameval.formats.cells.convert import BadCells
from streameval.formats.fields import class_scores, one_hot, tag_columns
from streameval.formats.fields.view import FieldView
from streameval.formats.rejections import RecordError
from streameval.settings import Settings
from streameval.summary.logits import are_shares
from streameval.values.answers import EMPTY, INVALID
from streameval.values.classes import SEVERAL_LABELS, ClassKinds

# Reading only the rows that have one class would give a figure for the easy rows alone.
LOG_OF_LISTS = "holds lists; give --multilabel if they are tags, --top-k if they are ranked"
_OR_SCORES = " (for scores, give --score-field)"
_STRAY_LISTS = 0.01  # among lists of one class, which predict() returns
_TAGS = {"label": "true_tags", "prediction": "predicted_tags"}


class ClassColumns(NamedTuple):
    columns: dict[str, Any]
    faults: dict[str, BadCells | None]  # by role
    kinds: ClassKinds


def read(
    view: FieldView, paths: dict[str, str], settings: Settings, kinds: ClassKinds
) -> ClassColumns:
    """``kinds`` are those of the source so far. Raises RecordError for a log of lists."""
    columns: dict[str, Any] = {}
    faults: dict[str, BadCells | None] = {}
    roles = {role: paths[role] for role in _TAGS if role in paths}
    if settings.multilabel:
        for role, path in roles.items():
            tags, present, faults[role] = tag_columns.read(view, path, settings.classes)
            if role == "prediction" and "*" not in path and not paths.keys() & {"score", "scores"}:
                present |= _is_blank(view, path)  # Delimited text has no other way to say "none".
            columns |= {role: marks(tags, present), _TAGS[role]: tags}
        return ClassColumns(columns, faults, kinds)
    if "label" in roles:
        columns["label"], faults["label"] = view.names(roles["label"])
    ranked_path = paths.get("ranking", roles.get("prediction")) if settings.top_k else None
    ranked = lists.rankings(view.column(ranked_path)) if ranked_path else None
    if "prediction" in roles:
        column = view.column(roles["prediction"])
        if ranked and ranked_path == roles["prediction"] and ranked[1].any():
            column = arrays.without(column, ranked[0].sizes() > 0)  # Their first is the answer.
        answers = convert.answers(column, settings.map, view.table.decimal_comma)
        columns["prediction"], faults["prediction"] = answers
    for role, path in roles.items():
        several = (found := faults[role]) and found.detail == SEVERAL_LABELS
        # A few rows of tags may have one each, unless their scores too allow only one.
        if several and (len(view.table) >= ROWS_TO_TELL or _scores_one_class(view, paths)):
            hot = one_hot.from_arrays(view.column(path), settings.classes)
            if hot is not None and not (role == "prediction" and settings.top_k):
                columns[role], faults[role] = hot, None
    if ranked:
        ranking, listed, bad = ranked
        if listed.any():
            if ranked_path == roles.get("prediction", ranked_path):
                columns["prediction"] = firsts(ranking, columns.get("prediction"))
                if (unread := faults.get("prediction")) and not bad:
                    bad = unread._replace(rows=unread.rows & ~listed)
                faults["prediction"] = bad if bad and bad.rows.any() else None
            columns["ranking"] = ranking
    for role, found in faults.items():
        if (
            found
            and found.detail == SEVERAL_LABELS
            and found.rows.mean() > _STRAY_LISTS
            and lists.mostly_lists(view.column(roles[role]))
        ):
            listed_paths = (p for p in paths.values() if lists.mostly_lists(view.column(p)))
            unpacked = " ".join(f"--unpack={quote(path)}" for path in listed_paths)
            raise RecordError(
                f"bad_{role}",
                f"{roles[role]} {LOG_OF_LISTS}{_OR_SCORES * (role == 'prediction')}, "
                f"or {unpacked} if each item is a row",
            )
    kinds = kinds.merged(ClassKinds.of(*(columns[r].values if r in columns else () for r in _TAGS)))
    if (bad := faults.get("prediction")) and kinds.answers_in_words:
        # Dropping the times that a language model wrote JSON would flatter its accuracy.
        column = convert.as_text(view.column(roles["prediction"]))
        objects = bad.rows & (arrays.first_bytes(column) == ord("{"))
        names, rest = columns["prediction"], bad.rows & ~objects
        codes = np.where(objects, len(names.values), names.codes)
        columns["prediction"] = Names.folded(codes, [*names.values, INVALID]).compact()
        faults["prediction"] = bad._replace(rows=rest) if rest.any() else None
    if "prediction" in roles and not kinds.text and _is_delimited(view, roles["prediction"]):
        # Among numbers, an empty cell is a missing value and not an empty answer.
        answered = columns["prediction"]
        if EMPTY in answered.values:
            columns["prediction"] = Names.folded(
                answered.codes, [n or None for n in answered.values]
            )
    return ClassColumns(columns, faults, kinds)


def _scores_one_class(view: FieldView, paths: dict[str, str]) -> bool:
    with suppress(InputError):
        path = paths.get("scores") or paths.get("score")
        if path and (found := class_scores.vectors(view, path, ())):
            return bool(are_shares(found[0]).all())
    return False


def _is_delimited(view: FieldView, path: str) -> bool:
    return not view.table.varied and view.column(path).type == pa.binary()


def _is_blank(view: FieldView, path: str) -> Mask:
    """Null is not blank."""
    codes, cells = convert.distinct_cells(view.column(path))
    return np.asarray(np.array([*(not cell.strip() for cell in cells), False]).take(codes))
