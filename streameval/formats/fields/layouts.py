"""Fields whose role shows in their values or in the fields beside them, not in their name."""

import re
from collections.abc import Callable, Collection, Mapping

import numpy as np

from streameval.formats.fields import class_scores, one_hot, score_columns
from streameval.formats.fields.view import FieldView
from streameval.formats.known_tools import TOOLS, Tool
from streameval.formats.usual_names import normalised
from streameval.values.classes import polarity, same_class
from streameval.values.numbers import is_number

TOOL_COLUMNS = frozenset(
    normalised(name) for tool in TOOLS for name in (*tool.columns.values(), *tool.also)
)
_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*(e[+-]?\d+)?|-?\de-\d+", re.I)
_POSITIVE_COLUMN = re.compile(
    r"(predict(ed|ion)?|y)?prob(a|ability)?(class)?(1|pos(itive)?|yes|true)"
)


def tool_fields(
    view: FieldView, named: Mapping[str, Collection[str]], may_guess: Callable[[str], bool]
) -> dict[str, str]:
    """The fields of the first known tool that fits. ``named`` has each role's own candidates."""
    keys = {normalised(key): key for key in view.table.keys if normalised(key) in TOOL_COLUMNS}
    for tool in TOOLS:
        if (found := _columns(tool, keys)) and _fits(view, found, named):
            claimed = {p for role, paths in named.items() if not may_guess(role) for p in paths}
            return {r: p for r, p in found.items() if may_guess(r) and p not in claimed}
    return {}


def _columns(tool: Tool, keys: Mapping[str, str]) -> dict[str, str] | None:
    for name in (*tool.columns.values(), *tool.also):
        key = keys.get(normalised(name))
        if key is None or (tool.match_case and key != name):
            return None
    return {role: keys[normalised(name)] for role, name in tool.columns.items()}


def _fits(view: FieldView, found: Mapping[str, str], named: Mapping[str, Collection[str]]) -> bool:
    own = set(found.values())
    if any(set(named.get(role, ())) - own for role in found):
        return False
    if found["prediction"] in named.get("label", ()) and len(named["label"]) == 1:
        return False
    path = found["prediction"]
    return not (
        class_scores.is_vector(view.table.example.get(path)) or is_fraction(view.first(path))
    )


def is_fraction(value: object) -> bool:
    return _FRACTION.fullmatch(str(value)[:40]) is not None


def is_positive_score(view: FieldView, fields: Mapping[str, str], positive: str | None) -> bool:
    """Whether what a tool would call a confidence is mostly low for the predicted negatives."""
    if class_scores.holds_vectors(view.column(fields["confidence"])):
        return True
    predicted = view.names(fields["prediction"])[0]
    sides = [same_class(n, positive) if positive else polarity(n) for n in predicted.values]
    if len(sides) > 2:
        return False
    negatives = view.numbers(fields["confidence"])[
        predicted.lookup([s is False for s in sides], False)
    ]
    return bool(2 * np.count_nonzero(negatives < 0.5) > len(negatives))


def add_scores(view: FieldView, chosen: dict[str, str], may_guess: Callable[[str], bool]) -> None:
    """Find scores that are called predictions, wrapped in a vector, or in one class's column."""
    unscored = may_guess("score") and not chosen.keys() & {"score", "scores"}
    if unscored and may_guess("prediction") and _holds_fractions(view, chosen.get("prediction")):
        chosen["scores"] = chosen.pop("prediction")
    for role in chosen.keys() & {"score", "scores"}:
        parts = (f"{chosen[role]}.{part}" for part in ("type", "values"))
        if all(map(view.table.example.__contains__, parts)):  # Spark ML's vector
            chosen[role] += ".values"
    if may_guess("score") and not chosen.keys() & {"score", "scores"}:
        found = [key for key in view.table.keys if _POSITIVE_COLUMN.fullmatch(normalised(key))]
        is_alone = len(found) == 1 and not score_columns.in_a_family(view, found[0])
        chosen |= {"score": found[0]} if is_alone and found[0] not in chosen.values() else {}


def _holds_fractions(view: FieldView, path: str | None) -> bool:
    """Whether a field holds arrays such as Keras predicts."""
    if path is None or not class_scores.is_vector(view.table.example.get(path)):
        return False
    cells = (view.cell(path, row)[:100_000] for row in range(min(len(view.table), 5)))
    return any(_is_array_of_fractions(cell) for cell in cells)


def _is_array_of_fractions(cell: bytes) -> bool:
    items = cell.decode(errors="replace").strip("[] ").replace(",", " ").replace('"', "").split()
    return len(items) > 1 and all(map(is_number, items)) and any(map(is_fraction, items))


def one_hot_label(view: FieldView) -> str | None:
    """A pattern such as ``true_*``, if its columns mark one class in each row."""
    return next((each for each in one_hot.PATTERNS if view.column(each) is not None), None)
