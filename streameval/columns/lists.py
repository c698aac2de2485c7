"""Columns that list classes in each row: tags, and ranked predictions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from streameval.batch import Array, BitLists, Mask, NameLists, Names
from streameval.columns.classes import range_names
from streameval.columns.containers import headings, to_list
from streameval.columns.numeric import numbers
from streameval.columns.scores import named_classes
from streameval.errors import InputError
from streameval.values.lists import (
    NO_TAGS,
    SOME_TAGS,
    listed_name,
    offered_tags,
    ranking_of,
    tags_of,
)

# One row's distinct names, or None if it has no list.
Listed = Collection[str] | None


class ListEncoder:
    """Reads the elements of lists as names. ``admit`` sees each new name first."""

    def __init__(self, admit: Callable[[str], object] = bool) -> None:
        self._admit, self._codes = admit, dict[str, int]()
        self._names: dict[object, str] = {}  # by element, as it was written
        self.known: set[object] = set()  # the names, which need no check

    def encode(self, elements: Collection[object] | None) -> Listed:
        if elements is None:
            return None
        try:
            return dict.fromkeys(map(self._names.__getitem__, elements))
        except (KeyError, TypeError):
            return dict.fromkeys(filter(None, map(self._name, elements)))

    def _name(self, element: object) -> str | None:
        if (name := listed_name(element)) is None:
            return None
        if name not in self._codes:
            self._admit(name)
            self._codes[name] = len(self._codes)
            self.known.add(name)
        if isinstance(element, str | int | np.generic):
            self._names[element] = name
        return name

    def column(self, rows: Sequence[Any]) -> tuple[NameLists, Mask]:
        """From `Listed` rows: the lists, and which rows have one."""
        present = np.ones(len(rows), bool)
        if None in rows:
            rows, present = [row or () for row in rows], np.array([r is not None for r in rows])
        codes = np.fromiter(map(self._codes.__getitem__, chain.from_iterable(rows)), np.int32)
        sizes = np.fromiter(map(len, rows), np.int64, len(rows))
        return NameLists.sized(sizes, Names(codes, tuple(self._codes))), present


def marks(tags: NameLists, present: Mask) -> Names:
    """What a multi-label row holds in its label or prediction column."""
    codes = tags.has_any().astype(np.int32)
    codes[~present] = -1
    return Names(codes, (NO_TAGS, SOME_TAGS))


def firsts(ranking: NameLists, otherwise: Names | None = None) -> Names:
    """The first name of each row that has any."""
    names = Names.concat([ranking.names, otherwise or Names.constant(None, len(ranking))])
    own = len(ranking.names.codes) + np.arange(len(ranking))
    return names[np.where(ranking.sizes() > 0, ranking.starts[:-1], own)].compact()


def indicator_tags(flags: Array, names: tuple[str, ...]) -> tuple[NameLists, Mask, Mask]:
    """From a column for each tag: the tags, the rows that have a value, and the bad rows."""
    if flags.shape[1] != len(names):
        raise InputError(f"there are {flags.shape[1]} flags in a row, but {len(names)} classes")
    on, bad = flags if flags.dtype == bool else flags == 1, np.zeros(len(flags), bool)
    present = ~bad
    if on is not flags and np.count_nonzero(on) != np.count_nonzero(flags):
        present = ~np.asarray(np.isnan(flags).all(axis=1))
        bad = present & ~(on | (flags == 0)).all(axis=1)
    return BitLists.of_mask(on, names), present & ~bad, bad


def tag_lists(values: Any, classes: tuple[str, ...], pairs: bool = False) -> tuple[NameLists, Mask]:
    """Each row's tags, and which rows have a value. ``pairs`` is as for `tags_of`.

    >>> tag_lists([["a", "b"], "b", []], ())[0].to_list()
    [['a', 'b'], ['b'], []]
    >>> tag_lists(np.array([[1, 0], [1, 1]]), ("a", "b"))[0].to_list()
    [['a'], ['a', 'b']]
    """
    if hasattr(values, "tocoo"):
        return _sparse_tags(values, classes), np.ones(values.shape[0], bool)
    mapping = isinstance(values, Mapping)
    if named := list(values) if mapping else headings(values):
        classes = named_classes(named, () if mapping else classes)
        values = np.transpose([numbers(values[name], "a tag's column") for name in named])
    elif isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        raise InputError(f"expected a column of tags, not a {type(values).__name__}")
    flags = _as_matrix(values)
    if flags is not None and flags.shape[1] == 2 and isinstance(values, list | tuple):
        flags = flags if classes or pairs or flags.dtype == bool else None
    if flags is not None and (
        named or (flags.shape[1] > 1 and (flags.dtype == bool or not (flags > 1).any()))
    ):
        tags, present, bad = indicator_tags(flags, classes or range_names(0, flags.shape[1] - 1))
        if bad.any():
            raise InputError("each tag needs 0 or 1 in every row; give scores as score=")
        return tags, present
    rows, encoder = _rows(values), ListEncoder()
    encoder.encode(offered_tags(rows[0], classes) if rows else ())
    return encoder.column([encoder.encode(tags_of(row, classes, pairs)) for row in rows])


def rankings(values: Any) -> tuple[NameLists, list[Any]] | None:
    """Each row's ranked classes, and its value if that is no list. None if no row has a list."""
    flat = getattr(values, "ndim", 0) == 1 and str(values.dtype).startswith(("int", "float"))
    if flat or isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
        return None
    rows, encoder = _rows(values), ListEncoder()
    lists, listed = encoder.column([encoder.encode(ranking_of(row)) for row in rows])
    if not listed.any():
        return None
    return lists, [None if has else row for row, has in zip(rows, listed.tolist(), strict=True)]


def _as_matrix(values: Any) -> Array | None:
    if isinstance(values, list | tuple):
        first = values[0] if values else None
        if not isinstance(first, list | tuple | np.ndarray) or isinstance(
            next(iter(first), ""), str
        ):
            return None
    elif getattr(values, "ndim", 0) != 2:
        return None
    with suppress(ValueError):  # The rows differ in length.
        matrix = np.asarray(values)
        return matrix if matrix.ndim == 2 and matrix.dtype.kind in "biuf" else None
    return None


def _sparse_tags(matrix: Any, classes: tuple[str, ...]) -> NameLists:
    matrix = matrix.tocoo().tocsr()  # which adds up repeated cells
    matrix.eliminate_zeros()
    names = classes or range_names(0, matrix.shape[1] - 1)
    if len(names) != matrix.shape[1] or (matrix.data != 1).any():
        raise InputError("a sparse matrix needs a column of 0 and 1 for each class")
    return NameLists(matrix.indptr.astype(np.int64), Names(matrix.indices.astype(np.int32), names))


def _rows(values: Iterable[Any]) -> list[Any]:
    return to_list(np.asarray(values) if headings(values) else values)
