"""Scores for every class: in columns of their own, in an object, or in an array."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.batch import Floats, Names
from streameval.errors import InputError
from streameval.formats.cells import arrays, convert, json_values
from streameval.formats.cells.arrays import Array
from streameval.formats.fields.view import FieldView
from streameval.formats.usual_names import ROLES, normalised
from streameval.settings.schema import Settings
from streameval.utils.limits import MAX_CLASSES
from streameval.values.classes import class_name, match_classes, natural_order
from streameval.values.numbers import is_number, parse_number

_WORDS = "probabilities|probability|probas?|probs?|scores?|logits?|confidence|conf|pred"
_FAMILIES = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"\.?(?P<family>{_WORDS}|p)(?P<name>\d+)",
        rf"(?P<family>{_WORDS}|p) ?\((?:.*=)?(?P<name>.+)\)",
        rf"\.?(?P<family>(?:(?:y|pred|predict|predicted|prediction|class|scored)[_ -])?"
        rf"(?:{_WORDS}|prediction|p)(?:(?: for)?[_ :-]class)?)"
        r'[_ .:=-]"?(?P<name>.+?)"?',
        rf"(?P<name>.+)[_ .-](?P<family>{_WORDS}|prediction)",
    )
]
_NAMED_SHARE = 0.9  # of the rows' classes, that a set of columns must name
_FIRST_ROWS = 20
_MAX_SPARSE_CELLS = 2 * 10**7
_MAX_CELLS_PER_SCORE = 100
_score_objects = msgspec.json.Decoder(dict[str, float]).decode


def is_vector(value: object) -> bool:
    """Whether a value in a table's example holds several scores."""
    return isinstance(value, list | dict) or str(value).lstrip().startswith(("[", "{"))


def is_list_of_objects(cell: str) -> bool:
    return re.match(r"\s*\[\s*\{", cell) is not None


def class_columns(
    view: FieldView, chosen: Mapping[str, str], settings: Settings, earlier: Mapping[str, str]
) -> dict[str, str]:
    """Each class's column, where they are numbered (p0, p1…) or named after the classes."""
    taken = {*chosen.values(), *settings.slice_fields()}
    spare = [key for key in view.table.keys if key not in taken and normalised(key) not in ROLES]
    known = dict(earlier) if earlier and set(earlier.values()) <= set(spare) else {}
    families = _families(tuple(spare))
    if "label" in chosen and any(chosen["label"] in key for key in spare):
        families = families + _families(tuple(spare), chosen["label"])
    if not families and ("score" in chosen or len(spare) < 2):
        return known
    named = chosen.get("prediction") or chosen.get("label")
    counts = _class_counts(view.names(named)[0]) if named else {}
    counts = counts or dict.fromkeys(settings.classes, 1)
    if "label" in chosen:
        counts = dict.fromkeys(view.names(chosen["label"])[0].values, 0) | counts
    for family in families:
        numbered = _numbered(family)
        if numbered and len(settings.classes) == len(family):
            return dict(zip(settings.classes, family.values(), strict=True))
        if numbered and str(len(family)) in counts:
            continue  # The classes count from 1, and the columns from 0.
        spelt = _respell(family, {**dict.fromkeys(known, 0), **counts})
        if _all_numbers(view, family) and (_names_most(spelt, counts) if counts else numbered):
            return spelt
    if "score" in chosen:
        return known
    return _named_after_classes(view, spare, dict.fromkeys(known, 0) | counts) or known


def in_a_family(view: FieldView, key: str) -> bool:
    return any(key in family.values() for family in _families(view.table.keys))


def unmatched_family(view: FieldView) -> list[str]:
    """Numbered score columns that `class_columns` could not tie to the classes."""
    numbered = (family for family in _families(view.table.keys) if _numbered(family))
    return next((list(f.values()) for f in numbered if _sum_to_one(view, list(f.values()))), [])


@lru_cache(maxsize=16)
def _families(keys: tuple[str, ...], target: str = "") -> list[dict[str, str]]:
    """Some tools name their columns after the ``target`` too, as in churn_probability_yes."""
    families: dict[str, dict[str, str]] = {}
    for key in keys:
        bare = key[:200].replace(target, "", 1).lstrip("_") if target else key[:200]
        match = next(filter(None, (pattern.fullmatch(bare) for pattern in _FAMILIES)), None)
        if match and (name := class_name(match["name"])):
            families.setdefault(normalised(match["family"]), {})[name] = key
    return [
        {name: family[name] for name in sorted(family, key=natural_order)}
        for _, family in sorted(families.items(), key=lambda each: "logit" in each[0])
        if len(family) > 1
    ]


def _numbered(family: Mapping[str, str]) -> bool:
    return list(family) == list(map(str, range(len(family))))


def _class_counts(names: Names) -> dict[str, int]:
    return dict(zip(names.values, names.counts(), strict=True))


def _respell(family: Mapping[str, str], classes: Mapping[str, int]) -> dict[str, str]:
    """Key columns by the classes as the rows spell them."""
    spellings = {normalised(name): name for name in classes}
    paired = match_classes(family, [name for name, count in classes.items() if count])
    spelt = {
        (name if name in classes else spellings.get(normalised(name), paired[name])): key
        for name, key in family.items()
    }
    return spelt if len(spelt) == len(family) else dict(family)


def _names_most(columns: Mapping[str, str], counts: Mapping[str, int]) -> bool:
    return sum(counts.get(name, 0) for name in columns) >= _NAMED_SHARE * sum(counts.values())


def _all_numbers(view: FieldView, columns: Mapping[str, str]) -> bool:
    return len(list(islice((key for key in columns.values() if _is_numeric(view, key)), 2))) > 1


def _is_numeric(view: FieldView, key: str) -> bool:
    """A bad value in the example must not cost the other rows their scores."""
    if is_number(view.table.example.get(key)):
        return True
    column = view.column(key)
    if column is None or pa.types.is_nested(column.type):
        return False
    head = convert.numbers(column.slice(0, _FIRST_ROWS), view.table.decimal_comma)
    return bool(2 * np.isfinite(head).sum() > len(head))


def _sum_to_one(view: FieldView, keys: Sequence[str]) -> bool:
    total = np.sum([view.numbers(key) for key in keys], axis=0)
    return bool(np.mean(np.abs(total - 1) < 0.02) >= _NAMED_SHARE)


def _named_after_classes(
    view: FieldView, spare: list[str], counts: Mapping[str, int]
) -> dict[str, str]:
    spellings = {normalised(name): name for name in counts}
    numeric = [
        key
        for key in filter(str.strip, spare)
        if is_number(view.table.example.get(key))
        or (normalised(key) in spellings and _is_numeric(view, key))
    ]
    columns = {spellings[normalised(key)]: key for key in numeric if normalised(key) in spellings}
    if counts and not (columns and _names_most(columns, counts)):
        return {}
    # Classes that no row has shown yet have columns too, which the sum gives away.
    if len(columns) < len(numeric) and not (columns and _sum_to_one(view, list(columns.values()))):
        shares = [key for key in numeric if _is_share(view.numbers(key))]
        if columns and _sum_to_one(view, shares):
            columns = {
                spellings.get(normalised(key)) or class_name(key[:200]) or key: key
                for key in shares
            }
    return columns if len(columns) > 1 else {}


def _is_share(values: Floats) -> bool:
    return not ((values < 0) | (values > 1)).any()


def holds_vectors(column: Array) -> bool:
    if pa.types.is_nested(column.type):
        return True
    if pa.types.is_floating(column.type):
        return False
    first = arrays.first_bytes(convert.as_text(column))
    return bool(2 * np.count_nonzero(first | 0x20 == ord("{")) > np.count_nonzero(first))


def vectors(
    view: FieldView, path: str, classes: Sequence[str]
) -> tuple[Floats, tuple[str, ...] | None] | None:
    """A row of scores for each cell, and the classes if the cells name them. None for lone scores.

    Raises InputError if the cells do not agree on their classes enough to make a table.
    """
    if parsed := view.parsed_numbers(path):
        keys, width = parsed.keys, len(parsed.keys)
        if not keys:
            return None
        names = None if keys[0] is None else _class_names(keys)
        if names or (keys[0] is None and len(classes) in (0, width)):
            _check_size(len(view.table), width, len(parsed.values))
            return parsed.values.reshape(-1, width), names
    if not holds_vectors(column := view.column(path)):
        return None
    if (
        pa.types.is_struct(column.type)
        and all(pa.types.is_floating(each.type) for each in column.type)
        and (names := _class_names(tuple(each.name for each in column.type)))
    ):
        _check_size(len(column), len(names), len(column) * len(names))
        return np.column_stack([convert.numbers(each) for each in column.flatten()]), names
    if "list" in str(column.type).partition("<")[0] and "struct" not in str(column.type):
        lists = column.cast(pa.list_(column.type.value_type))
        return _from_lists(lists, len(classes)), None
    text = convert.as_text(column)
    if (arrays.first_bytes(text) == ord("{")).any() or is_list_of_objects(view.first(path)):
        return _from_objects(text.to_pylist())
    # NumPy prints arrays with spaces for commas.
    strings = pc.ascii_trim(text.view(pa.string()), "[] \t\r")
    commas = (arrays.content(strings) == ord(",")).any()
    lists = pc.split_pattern(strings, ",") if commas else pc.ascii_split_whitespace(strings)
    return _from_lists(lists, len(classes)), None


@lru_cache(maxsize=16)
def _class_names(keys: tuple[str, ...]) -> tuple[str, ...] | None:
    """None if two keys are spellings of one class."""
    names = tuple(class_name(key) or key for key in keys)
    return names if len(set(names)) == len(names) else None


def _from_lists(lists: Array, width: int) -> Floats:
    bounds = arrays.offsets(lists)
    lengths = np.diff(bounds)
    values = lists.values
    if values.type == pa.string():
        padded = arrays.content(values).min(initial=255) <= ord('"')
        values = (pc.ascii_trim(values, ' "') if padded else values).view(pa.binary())
    flat = convert.numbers(values)[bounds[0] : bounds[-1]]
    several = lengths[lengths > 1]
    width = width or (int(np.bincount(several).argmax()) if len(several) else 1)
    fitting = lengths == width
    if fitting.all():
        return flat.reshape(-1, width)
    _check_size(len(lists), width, len(flat))
    matrix = np.full((len(lists), width), np.nan)
    matrix[fitting] = flat[np.repeat(fitting, lengths)].reshape(-1, width)
    return matrix


def _from_objects(texts: list[bytes]) -> tuple[Floats, tuple[str, ...]]:
    objects, refused = json_values.decode_all(_score_objects, texts)
    if refused:
        objects = list(map(score_object, texts))
    layouts: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for row, layout in enumerate(map(tuple, objects)):
        layouts[layout].append(row)
    keys = dict.fromkeys(key for layout in layouts for key in layout)
    names = {key: class_name(key) or key for key in keys}
    positions = {name: column for column, name in enumerate(dict.fromkeys(names.values()))}
    _check_size(len(texts), len(positions), sum(map(len, objects)))
    matrix = np.full((len(texts), len(positions)), np.nan)
    for layout, rows in layouts.items():
        columns = [positions[names[key]] for key in layout]
        values = chain.from_iterable(map(dict.values, map(objects.__getitem__, rows)))
        shape = len(rows), len(columns)
        matrix[np.ix_(rows, columns)] = np.fromiter(values, np.float64).reshape(shape)
    return matrix, tuple(positions)


def score_object(text: bytes) -> Mapping[str, Any]:
    try:
        return _score_objects(text)
    except json_values.JSON_ERRORS:
        pass
    try:
        # pandas writes a dict into CSV with single quotes, and its number keys with none.
        quoted = re.sub(rb"([{,]\s*)(-?\d+)\s*:", rb'\1"\2":', text.replace(b"'", b'"'))
        scores = json_values.parse(quoted)
        pairs = map(_class_and_score, scores) if isinstance(scores, list) else scores.items()
        return {key: parse_number(str(value)) for key, value in pairs}
    except (*json_values.JSON_ERRORS, AttributeError, ValueError):
        return {}


def _class_and_score(entry: Mapping[str, Any]) -> tuple[str, Any]:
    """From an entry such as BigQuery ML's. Raises ValueError unless it has just those two.

    >>> _class_and_score({"prob": 0.9, "label": 1})
    ('1', 0.9)
    """
    (score,) = (key for key in entry if re.fullmatch(_WORDS, key, re.I))
    (name,) = entry.keys() - {score}
    return str(entry[name]), entry[score]


def _check_size(rows: int, width: int, scores: int) -> None:
    if width > MAX_CLASSES or rows * width > max(_MAX_CELLS_PER_SCORE * scores, _MAX_SPARSE_CELLS):
        raise InputError(f"the scores name {width:,} classes, and few rows score most of them")
