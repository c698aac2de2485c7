"""Reading a field that holds a score for every class, in an object or in an array."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.batch import Floats
from streameval.errors import InputError
from streameval.formats.cells import arrays, convert, json_values
from streameval.formats.cells.arrays import Array
from streameval.formats.fields.view import FieldView
from streameval.formats.usual_names import SCORE_WORDS
from streameval.utils import heap
from streameval.utils.limits import MAX_CLASSES
from streameval.values.classes import class_name
from streameval.values.numbers import parse_number

_MAX_SPARSE_CELLS = 2 * 10**7
_MAX_CELLS_PER_SCORE = 100
_score_objects = msgspec.json.Decoder(dict[str, float]).decode


def is_vector(value: object) -> bool:
    """Whether a value in a table's example holds several scores."""
    return isinstance(value, list | dict) or str(value).lstrip().startswith(("[", "{"))


def is_list_of_objects(cell: str) -> bool:
    return re.match(r"\s*\[\s*\{", cell) is not None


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


@heap.uncollected()
def _from_objects(texts: list[bytes]) -> tuple[Floats, tuple[str, ...]]:
    objects, refused = json_values.decode_all(_score_objects, texts)
    if refused:
        objects = list(map(score_object, texts))
    keys = list(chain.from_iterable(objects))
    names = {key: class_name(key) or key for key in dict.fromkeys(keys)}
    positions = {name: column for column, name in enumerate(dict.fromkeys(names.values()))}
    _check_size(len(texts), len(positions), len(keys))
    matrix = np.full((len(texts), len(positions)), np.nan)
    by_key = {key: positions[name] for key, name in names.items()}
    rows = np.arange(len(objects)).repeat(np.fromiter(map(len, objects), np.intp))
    columns = np.fromiter(map(by_key.__getitem__, keys), np.intp)
    matrix[rows, columns] = np.fromiter(chain.from_iterable(map(dict.values, objects)), np.float64)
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
    (score,) = (key for key in entry if re.fullmatch(SCORE_WORDS, key, re.I))
    (name,) = entry.keys() - {score}
    return str(entry[name]), entry[score]


def _check_size(rows: int, width: int, scores: int) -> None:
    if width > MAX_CLASSES or rows * width > max(_MAX_CELLS_PER_SCORE * scores, _MAX_SPARSE_CELLS):
        raise InputError(f"the scores name {width:,} classes, and few rows score most of them")
