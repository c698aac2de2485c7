"""Rows that people add around a spreadsheet's records: units at the top, and totals at the foot.

A word alone proves nothing, since "total" may be a class. The other rows must bear it out.
"""

import math
import re
from collections.abc import Iterator

import numpy as np

from streameval.batch import Floats, Ints
from streameval.formats.cells import arrays, convert
from streameval.formats.cells.arrays import Array
from streameval.formats.syntax.csv_header import MAX_TITLE_LINES
from streameval.values.numbers import is_number, parse_number

_SUMMARY = re.compile(r"(?:(?:grand |sub-?)?totals?|sum|(average|avg|mean))\b[^\d]{0,20}", re.I)
_UNIT = re.compile(r"""-+|%|[(\[][^'"]*[a-z%][^'"]*[)\]]""", re.I)
_NO_VALUE = re.compile(r"nan?|#?n/a|null|none|\\n", re.I)
_FOOT_ROWS = 4
_LEAST_RECORDS = 2
_LEAST_AVERAGED = 5  # "average" is also a rating, and `watch` reads a few rows at a time
_MANY = 50


def unit_and_total_rows(
    columns: list[Array], rows: Ints, first_line: Floats
) -> Iterator[tuple[int, str]]:
    """Those of ``rows`` that are no records, each with what it is."""
    if len(rows) <= _LEAST_RECORDS:
        return
    if first_line <= MAX_TITLE_LINES + 1 and _holds_units(columns, rows[0], rows[1:]):
        yield int(rows[0]), "units"
        rows = rows[1:]
    foot = [row for row in rows[_LEAST_RECORDS:][-_FOOT_ROWS:] if _names_a_summary(columns, row)]
    for row in foot:
        if _sums_up(columns, row, rows[rows < foot[0]]):
            yield int(row), "totals"


def _text(column: Array, row: int) -> str:
    return str(column[row].as_py().decode(errors="replace").strip())


def _holds_units(columns: list[Array], row: int, below: Ints) -> bool:
    """It has no number, and no value that a record has, but text where records have numbers."""
    filled = [(column, text) for column in columns if (text := _text(column, row))]
    if any(is_number(text) for _, text in filled):
        return False
    if any(arrays.equal(column, column[row].as_py())[below].any() for column, _ in filled):
        return False
    above_numbers = sum(
        not _NO_VALUE.fullmatch(text) and is_number(_text(column, below[0]))
        for column, text in filled
    )
    return above_numbers > 1 or all(_UNIT.fullmatch(text) for _, text in filled)


def _names_a_summary(columns: list[Array], row: int) -> bool:
    texts = filter(None, (_text(column, row) for column in columns))
    return bool(_SUMMARY.fullmatch(next(texts, ""))) and all(map(is_number, texts))


def _sums_up(columns: list[Array], row: int, above: Ints) -> bool:
    named = next(column for column in columns if _text(column, row))
    if arrays.equal(named, named[row].as_py())[above].any():
        return False  # Records have this word too.
    is_mean = _SUMMARY.sub(r"\1", _text(named, row))
    least, bears_out = (_LEAST_AVERAGED, _is_mean) if is_mean else (_LEAST_RECORDS, _is_sum)
    for column in columns:
        if is_number(text := _text(column, row)):
            value, numbers = parse_number(text), convert.numbers(column)[above]
            numbers = numbers[np.isfinite(numbers)]
            if len(numbers) >= least and bears_out(value, numbers):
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
    return bool(value % 1 and not (numbers % 1).any() and abs(value - numbers.mean()) <= error)
