"""Columns as parsers give them, to text, names and numbers.

Arrow converts what it can in bulk. Python sees only the rest, and each distinct value once.
"""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.batch import Floats, Mask, Names
from streameval.errors import InputError
from streameval.formats.cells import arrays, json_values
from streameval.formats.cells.arrays import Array
from streameval.utils.limits import MAX_CLASSES, MAX_NAME_LENGTH
from streameval.values.answers import Rules, answer_name, answer_names
from streameval.values.classes import class_name
from streameval.values.numbers import COMMA_NUMBER, parse_number

_PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


class BadCells(NamedTuple):
    """The rows whose value could not be understood, and why the first could not."""

    rows: Mask
    detail: str

    @classmethod
    def of(cls, codes: Any, errors: dict[int, str]) -> "BadCells | None":
        """From each row's code, and why the cells with some codes are bad."""
        if errors and (rows := np.isin(codes, list(errors))).any():
            return cls(rows, errors[int(codes[rows.argmax()])])
        return None


def as_text(column: Array) -> Array:
    """Any column as a text column."""
    if column.type == pa.binary() and not column.null_count:
        return column
    if pa.types.is_dictionary(column.type):
        return as_text(column.dictionary_decode())
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        values = column.to_pylist(maps_as_pydicts="lossy")
        return json_values.text_of([json.dumps(value, default=str).encode() for value in values])
    if not column.type.equals(pa.binary()) and "binary" not in str(column.type):
        column = column.cast(pa.string())
    return column.cast(pa.binary()).fill_null(arrays.text_column([b""])[0])


def names(column: Array, decimal_comma: bool = False) -> tuple[Names, BadCells | None]:
    return _read_each(*distinct_cells(column), _name, decimal_comma)


def answers(column: Array, rules: Rules, decimal_comma: bool) -> tuple[Names, BadCells | None]:
    """As `names`, for predictions, which may be free text."""
    codes, values = distinct_cells(column)
    if rules:
        return Names.folded(codes, answer_names(values, rules)), None
    return _read_each(codes, values, _answer, decimal_comma)


def _answer(cell: bytes, decimal_comma: bool) -> str | None:
    plain = len(cell) <= MAX_NAME_LENGTH and cell.strip()
    return _name(cell, decimal_comma) if plain else answer_name(cell)


def _read_each(
    codes: Any, values: list[bytes], read: Callable[[bytes, bool], str | None], decimal_comma: bool
) -> tuple[Names, BadCells | None]:
    found: list[str | None] = []
    errors: dict[int, str] = {}
    for code, value in enumerate(values):
        try:
            found.append(read(value, decimal_comma))
        except InputError as error:
            found.append(None)
            errors[code] = str(error)
    return Names.folded(codes, found), BadCells.of(codes, errors)


def distinct_cells(column: Array) -> tuple[Any, list[bytes]]:
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        column = as_text(column)
    codes, values = arrays.distinct(column)
    return codes, as_text(values).to_pylist()


def decoded(cell: bytes) -> str:
    try:
        return cell.decode().strip()
    except UnicodeDecodeError:
        raise InputError("a value is not UTF-8; save the file as UTF-8") from None


@lru_cache(maxsize=2 * MAX_CLASSES)
def _name(cell: bytes, decimal_comma: bool) -> str | None:
    text = decoded(cell)
    is_fraction = decimal_comma and COMMA_NUMBER.fullmatch(text)
    return class_name(text.replace(",", ".") if is_fraction else text)


def numbers(column: Array, decimal_comma: bool = False) -> Floats:
    """Each cell's number, or NaN."""
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return arrays.to_numpy(column.cast(pa.float64(), safe=False), np.float64, np.nan)
    text = as_text(column)
    filled = arrays.filled(text)
    if decimal_comma and (arrays.content(text) == ord(",")).any():
        if (arrays.content(text) == ord(".")).any():
            text = pc.replace_substring_regex(
                text, r"^([+-]?[1-9]\d{0,2})\.(\d{3}(,\d+)?)$", r"\1\2"
            )
        text = pc.replace_substring(text, ",", ".")
    try:
        return cast_numbers(text, filled)
    except ValueError:
        plain = matching(text, _PLAIN_NUMBER)
        values = cast_numbers(text, plain).copy()
        values[filled & ~plain] = each_distinct(text, filled & ~plain, parse_number)
        return values


def cast_numbers(text: Array, rows: Mask) -> Floats:
    """The numbers in these rows, and NaN in the others. Raises ValueError if one is no number."""
    return arrays.to_numpy(arrays.only(text, rows).cast(pa.float64()), np.float64, np.nan)


def matching(text: Array, pattern: str) -> Mask:
    return arrays.to_numpy(pc.match_substring_regex(text, pattern), bool)


def each_distinct(text: Array, rows: Mask, convert: Callable[[str], float]) -> Floats:
    codes, values = arrays.distinct(text.filter(arrays.from_numpy(rows)))
    converted = [convert(value.decode(errors="replace").strip()) for value in values.to_pylist()]
    return np.array(converted, np.float64).take(codes)
