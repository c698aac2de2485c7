"""A multi-label outcome's tags as bits, 64 to a column, so that rows stay flat and narrow."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from streameval.batch import Array, Batch, BitLists, NameDictionary, NameLists
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.summary.tags import EXTRA, FOUND, MISSED

MAX_WATCHED_TAGS = 1_024
# For a tag's recall and its precision: the side whose tags are the trials, then the other side.
SIDES = {"recall": ("true", "predicted"), "precision": ("predicted", "true")}


def encode(outcomes: Batch, tags: NameDictionary) -> dict[str, Array]:
    found, missed, extra = _coded([outcomes.lists(name) for name in (FOUND, MISSED, EXTRA)], tags)
    return _columns("true", found | missed) | _columns("predicted", found | extra)


def encode_predicted(batch: Batch, tags: NameDictionary) -> dict[str, Array]:
    """Of predictions, or of outcomes."""
    names = (FOUND, EXTRA) if FOUND in batch else ("predicted_tags",)
    return _columns("predicted", np.bitwise_or.reduce(_coded([*map(batch.lists, names)], tags)))


def _columns(side: str, words: Array) -> dict[str, Array]:
    return {f"{side}/{at}": word for at, word in enumerate(words)}


def _coded(lists: list[NameLists], tags: NameDictionary) -> list[Array]:
    """Tags get codes as they first occur, so past the limit it is mostly rare ones that go."""
    codes = {name.casefold(): code for code, name in enumerate(tags.names)}
    new = (each for column in lists for each in _first_rows(column, codes))
    for _, name in sorted(new) if len(tags) < MAX_WATCHED_TAGS else ():
        if name.casefold() not in codes and len(tags) < MAX_WATCHED_TAGS:
            codes[name.casefold()] = tags.code(name)
    return [_bits(column, codes) for column in lists]


def _first_rows(column: NameLists, known: dict[str, int]) -> Iterator[tuple[int, str]]:
    values = column.names.values
    if not all(name.casefold() in known for name in values):
        codes, firsts = np.unique(column.names.codes, return_index=True)
        rows = column.starts.searchsorted(firsts, "right").tolist()
        yield from zip(rows, map(values.__getitem__, codes.tolist()), strict=True)


def _bits(column: NameLists, codes: dict[str, int]) -> Array:
    words = np.zeros((-(-len(codes) // 64), len(column)), np.uint64)
    code = column.names.lookup([codes.get(name.casefold(), -1) for name in column.names.values], -1)
    rows, code = column.rows()[code >= 0], code[code >= 0]
    bits = np.uint64(1) << (code & 63).astype(np.uint64)
    np.add.at(words.reshape(-1), (code >> 6) * len(column) + rows, bits)
    return words


def _word(rows: CodedRows, side: str, at: int) -> Array:
    column = rows.get(f"{side}/{at}")
    return np.zeros(len(rows), np.uint64) if column is None else column


def has_tag(rows: CodedRows, side: str, code: int) -> Array:
    return np.asarray(_word(rows, side, code >> 6) >> np.uint64(code & 63) & np.uint64(1), bool)


def has_other_tag(rows: CodedRows, side: str, codes: Array) -> Array:
    """The rows with any tag but these."""
    others = np.ones(MAX_WATCHED_TAGS, bool)
    others[codes] = False
    found = np.zeros(len(rows), bool)
    for at, mask in enumerate(np.packbits(others, bitorder="little").view("<u8")):
        if (word := rows.get(f"{side}/{at}")) is not None:
            found |= word & mask != 0
    return found


def predicted_weights(rows: CodedRows) -> Array:
    """The weight of the rows that predict each tag, by code, padded with zeros."""
    words = sum(name.startswith("predicted/") for name in rows.columns)
    lists = (BitLists(_word(rows, "predicted", at), ("",) * 64) for at in range(words))
    return np.ravel([each.totals(rows.get("weight")) for each in lists])


def trials(rows: CodedRows, metric: str, tags: int) -> Iterator[tuple[Array, Array, Array]]:
    """In parts: the row and the tag of each trial of recall or precision, and whether it failed."""
    for at in range(-(-tags // 64)):
        word, other = (_word(rows, side, at) for side in SIDES[metric])
        places = np.flatnonzero(word)
        word, other = word[places], other[places]
        while len(word):
            lowest = word & (~word + np.uint64(1))
            code = 64 * at + np.bitwise_count(lowest - np.uint64(1)).astype(np.int64)
            wanted = code < tags
            yield places[wanted], code[wanted], (other & lowest)[wanted] == 0
            left = np.flatnonzero(word != lowest)
            places, word, other = places[left], (word ^ lowest)[left], other[left]
