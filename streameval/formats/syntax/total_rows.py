"""Rows that people add around a spreadsheet's records: units at the top, and totals at the foot.

A word alone proves nothing, since "total" may be a class. The other rows must bear it out.
"""

import math
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from streameval.batch import Floats, Ints
from streameval.formats.cells import arrays, convert
from streameval.formats.cells.arrays import Array
from streameval.formats.syntax.csv_header import MAX_TITLE_LINES
from streameval.values.numbers import is_number, parse_number

_SUMMARY = re.compile(r"(?:(?:grand |sub-?)?totals?|sum|(average|avg|mean))\b[^\d]{0,20}", re.I)
_UNIT = re.compile(r"""-+|%|[(\[][^'"]*[a-z%][^'"]*[)\]]""", re.I)
_NO_VALUE = re.compile(r"nan?|#?n/a|null|none|\\n", re.I)
_NUMBER_TYPES = ("int", "uint", "float", "double", "decimal")
_FOOT_ROWS = 4
_LEAST_RECORDS = 2
_LEAST_AVERAGED = 5  # "average" is also a rating, and `watch` reads a few rows at a time
_MANY = 50


def unit_and_total_rows(
    columns: list[Array], rows: Ints, first_line: Floats | int
) -> Iterator[tuple[int, str]]:
    """Those of ``rows`` that are no records, each with what it is."""
    if len(rows) <= _LEAST_RECORDS:
        return
    if first_line <= MAX_TITLE_LINES + 1 and opens_with_units(columns, rows):
        yield int(rows[0]), "units"
        rows = rows[1:]
    yield from ((row, "totals") for row in total_rows(columns, rows))


def opens_with_units(columns: list[Array], rows: Ints) -> bool:
    """A row with no number, and no value that a record has, but text where records have numbers."""
    if len(rows) <= _LEAST_RECORDS or any(is_number(_text(each, rows[0])) for each in columns):
        return False
    filled = [(column, text) for column in columns if (text := _text(column, rows[0]))]
    above_numbers = sum(
        not _NO_VALUE.fullmatch(text) and is_number(_text(column, rows[1]))
        for column, text in filled
    )
    if above_numbers < 2 and not (filled and all(_UNIT.fullmatch(text) for _, text in filled)):
        return False
    return not any(_recurs(column, rows[0], rows[1:]) for column, _ in filled)


def total_rows(columns: list[Array], rows: Ints) -> list[int]:
    foot = [row for row in _foot(rows) if _names_a_summary(columns, row)]
    return [row for row in foot if _sums_up(columns, row, rows[rows < foot[0]])]


def may_end_in_totals(columns: list[Array]) -> bool:
    """By the numbers alone, as the word may be in a column that has not been read."""
    for column in columns:
        foot = _foot(np.arange(len(column)))
        if any(is_number(_text(column, row)) for row in foot):
            numbers = convert.numbers(column)
            for row in foot:
                value, above = float(numbers[row]), _finite(numbers[:row])
                if len(above) and (_is_sum(value, above) or _is_lone_fraction(value, above)):
                    return True
    return False


def _foot(rows: Ints) -> list[int]:
    return list(rows[_LEAST_RECORDS:][-_FOOT_ROWS:].tolist())


def _text(column: Array, row: int) -> str:
    cell = column[row]
    cell = cell.value if isinstance(cell, pa.DictionaryScalar) else cell
    if not cell.is_valid:
        return ""
    if isinstance(cell, pa.BinaryScalar):
        return str(cell.as_buffer().to_pybytes().decode(errors="replace").strip())
    # Times and lists are slow to convert, and are neither a word nor a number.
    return str(cell.as_py()) if str(cell.type).startswith(_NUMBER_TYPES) else "?"


def _recurs(column: Array, row: int, others: Ints) -> bool:
    text = convert.as_text(column)
    return bool(arrays.equal(text, text[row].as_py())[others].any())


def _finite(numbers: Floats) -> Floats:
    return numbers[np.isfinite(numbers)]


def _names_a_summary(columns: list[Array], row: int) -> bool:
    texts = filter(None, (_text(column, row) for column in columns))
    return bool(_SUMMARY.fullmatch(next(texts, ""))) and all(map(is_number, texts))


def _sums_up(columns: list[Array], row: int, above: Ints) -> bool:
    named = next(column for column in columns if _text(column, row))
    if _recurs(named, row, above):
        return False  # Records have this word too.
    is_mean = _SUMMARY.sub(r"\1", _text(named, row))
    least, bears_out = (_LEAST_AVERAGED, _is_mean) if is_mean else (_LEAST_RECORDS, _is_sum)
    for column in columns:
        if is_number(text := _text(column, row)):
            numbers = _finite(convert.numbers(column)[above])
            if len(numbers) >= least and bears_out(parse_number(text), numbers):
                return True
    return False


def _is_sum(value: float, numbers: Floats) -> bool:
    """Or more than the sum of many, since these may be only the last rows of a file."""
    total = float(numbers.sum())
    reached = math.isclose(value, total, rel_tol=1e-3) or (len(numbers) > _MANY and value > total)
    return reached and total > max(numbers.max(), 1)


def _is_mean(value: float, numbers: Floats) -> bool:
    """A fraction under whole numbers, within rounding and sampling error of their mean."""
    error = 0.005 + 4 * numbers.std() / len(numbers) ** 0.5
    return _is_lone_fraction(value, numbers) and bool(abs(value - numbers.mean()) <= error)


def _is_lone_fraction(value: float, numbers: Floats) -> bool:
    return bool(value % 1 > 0 and (numbers == numbers.round()).all())
