"""Columns whose cells list classes. Each distinct cell is read once."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from streameval.batch import Mask, NameLists
from streameval.columns.lists import Listed, ListEncoder
from streameval.errors import InputError
from streameval.formats.cells import arrays, convert, json_values
from streameval.formats.cells.arrays import Array
from streameval.formats.cells.convert import BadCells
from streameval.utils import heap
from streameval.values.lists import are_pairs_of_flags, offered_tags, ranking_of, tags_of

# The lists, the rows that have one, and those that could not be read.
ListCells = tuple[NameLists, Mask, BadCells | None]
_plain_list = msgspec.json.Decoder(list[str | int]).decode


def tags(column: Array, classes: tuple[str, ...]) -> ListCells:
    codes, cells = convert.distinct_cells(column)
    encoder, pairs = ListEncoder(), False
    with suppress(InputError):
        pairs = are_pairs_of_flags(cells)
        encoder.encode(offered_tags(cells[0], classes) if cells else ())
    return _read(codes, cells, encoder, lambda text: tags_of(text, classes, pairs))


def rankings(column: Array) -> ListCells:
    return _read(*convert.distinct_cells(column), ListEncoder(), ranking_of)


def mostly_lists(column: Array) -> bool:
    first = arrays.first_bytes(convert.as_text(column))
    return bool(2 * np.count_nonzero(first == ord("[")) > np.count_nonzero(first))


@heap.uncollected()
def _read(
    codes: Any,
    cells: list[bytes],
    encoder: ListEncoder,
    read: Callable[[Any], Collection[Any] | None],
) -> ListCells:
    rows: list[Listed] = []
    errors: dict[int, str] = {}
    decoded, others = json_values.decode_all(_plain_list, cells)
    plain, texts = iter(decoded), set(others)
    for code, cell in enumerate(cells):
        try:
            value = convert.decoded(cell) if code in texts else next(plain)
            rows.append(encoder.encode(read(value)))
        except InputError as error:
            rows.append(None)
            errors[code] = str(error)
    lists, present = encoder.column([*rows, None])  # The last is for the code -1.
    return lists[codes], present[codes], BadCells.of(codes, errors)
