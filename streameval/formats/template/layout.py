"""One line of JSON, seen as fixed text with a gap for each string, number, true, false and null."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from streameval.batch import Ints
from streameval.formats.cells import json_values
from streameval.formats.template.block import ANY

# Each step costs some calls in every block. With more, msgspec is quicker.
_MAX_STEPS = 48
_MAX_GAPS = 30_000
_MAX_DEPTH = 48
_MAX_LINE_BYTES = 2**19
_FEW_GAPS = 24
_MAX_RUN_PIECE_BYTES = 64
_SAMPLE = 5
_GAP = rb'"[^"]*"|[^\s"\[\]{},:]+'
_TOKEN = re.compile(rb'"(?P<key>[^"]*)"\s*:|(?P<gap>%s)|(?P<bracket>[\[\]{}])' % _GAP)
_PIECE_AND_GAP = re.compile(rb'((?:"[^"]*+"\s*+:|[\s\[\]{},:]++)*+)(%s|.*)' % _GAP, re.S)
_PROSE = re.compile(rb"[ ,]")


class Place(NamedTuple):
    """A position in any line that fits: so many bytes into one piece of the fixed text."""

    piece: int
    offset: int


class Value(NamedTuple):
    start: Place
    end: Place
    # Of an object or array that holds nothing but gaps: their keys, or None for each element.
    members: tuple[str | None, ...] = ()


class Run(NamedTuple):
    """Many gaps with one comma between each and the next, so that commas locate them all."""

    pattern: bytes  # the pieces between them, each padded to one width
    commas: Ints  # how far into each piece its comma is
    lengths: Ints


@dataclass(frozen=True)
class Template:
    pieces: tuple[bytes, ...]  # the fixed text; gap n lies between pieces n and n + 1
    runs: dict[int, Run]  # by their first gap
    keys: tuple[str, ...]
    values: dict[str, Value]  # by key or dotted path


def typical(data: bytes) -> tuple[Template, tuple[bytes, ...]] | None:
    """The commonest layout in a sample of the lines, if it is plain enough, and one's values."""
    layouts: defaultdict[tuple[bytes, ...], list[tuple[bytes, ...]]] = defaultdict(list)
    for line in _sample(data):
        pieces, values = zip(*_PIECE_AND_GAP.findall(line), strict=True)
        layouts[pieces].append(values)
    for pieces, examples in sorted(layouts.items(), key=lambda each: -len(each[1])):
        # A string with a space or a comma in it may well have commas on other lines.
        texts = [each for each in examples if _PROSE.search(b"".join(each))]
        prose = {gap for each in texts for gap, value in enumerate(each) if _PROSE.search(value)}
        if template := _template(pieces, frozenset(prose)):
            return template, examples[0]
    return None


def _sample(data: bytes) -> list[bytes]:
    starts = (data.rfind(b"\n", 0, len(data) * part // _SAMPLE) + 1 for part in range(_SAMPLE))
    lines = [data[start : data.find(b"\n", start, start + _MAX_LINE_BYTES) + 1] for start in starts]
    commas = [line.count(b",") for line in lines]
    usual, times = Counter(commas).most_common(1)[0]
    # A line of many values is slow to take apart, and so is done once, if others look like it.
    if 2 * times > _SAMPLE and 2 * _MAX_STEPS <= usual < _MAX_GAPS:
        return [lines[commas.index(usual)]]
    return [line for line, count in zip(lines, commas, strict=True) if count < 2 * _MAX_STEPS]


@lru_cache(maxsize=64)
def _template(pieces: tuple[bytes, ...], prose: frozenset[int]) -> Template | None:
    pieces = pieces[:-1]  # The search ends on an empty match.
    line = b"0".join(pieces)
    if len(pieces) < 2 or not line.endswith(b"\n") or b"\\" in line:
        return None
    runs = dict(_runs(pieces, prose)) if len(pieces) - 1 > _FEW_GAPS else {}
    if len(pieces) - 1 - sum(len(run.lengths) for run in runs.values()) > _MAX_STEPS:
        return None
    try:
        return Template(pieces, runs, tuple(json_values.strict_members(line)), _values(line))
    except json_values.JSON_ERRORS:
        return None


def _runs(pieces: tuple[bytes, ...], prose: frozenset[int]) -> Iterator[tuple[int, Run]]:
    def link(gap: int, piece: bytes) -> str:
        if piece.count(b",") != 1 or len(piece) > _MAX_RUN_PIECE_BYTES or prose & {gap, gap + 1}:
            return " "
        return "k" if b":" in piece else "e"

    # An array's elements are a run of their own: their pieces are far shorter than keys.
    links = "".join(map(link, range(len(pieces)), pieces[1:-1]))
    for found in re.finditer(r"e{3,}|(?<!e)k{3,}(?!e)", links):
        between = pieces[found.start() + 1 : found.end() + 1]
        width = max(map(len, between))
        yield (
            found.start(),
            Run(
                b"".join(piece.ljust(width, ANY) for piece in between),
                np.array([piece.index(b",") for piece in between]),
                np.array(list(map(len, between))),
            ),
        )


def _values(line: bytes) -> dict[str, Value]:
    """Where each value is that keys alone lead to, in a valid object."""
    values: dict[str, Value] = {}
    # Each open container's path (None inside arrays), start and members' keys.
    opened: list[tuple[str | None, Place, list[Any]]] = []
    piece = piece_start = 0
    path: str | None = ""
    key: str | None = None
    for token in _TOKEN.finditer(line):
        start = Place(piece, token.start() - piece_start)
        if token["key"] is not None:
            key, parent = token["key"].decode(), opened[-1][0]
            if not key or (parent and "." in key):
                raise ValueError("no dotted path leads to this key")
            path = None if parent is None else f"{parent}.{key}" if parent else key
            continue
        if token["bracket"] in (b"{", b"["):
            if opened:
                opened[-1][2].append(...)
            opened.append((path, start, []))
        else:
            members: list[Any] = []
            if token["gap"]:
                opened[-1][2].append(key)
                piece, piece_start = piece + 1, token.end()
            else:
                path, start, members = opened.pop()
            if path in values or len(opened) > _MAX_DEPTH:
                raise ValueError("a repeated key, or deep nesting")
            if path:
                end = Place(piece, token.end() - piece_start)
                values[path] = Value(start, end, () if ... in members else tuple(members))
        path = key = None
    return values
