"""One line of JSON, seen as fixed text with a gap for each string, number, true, false and null."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from streameval.formats import tokens

# With more values than this, msgspec is quicker: each gap costs us some calls in every block.
MAX_GAPS = 48
_MAX_LINE_BYTES = 2**14
_TOKEN = re.compile(rb'"(?P<key>[^"]*)"\s*:|(?P<gap>"[^"]*"|[^\s"\[\]{},:]+)|(?P<bracket>[\[\]{}])')
_SAMPLE = 5


class Place(NamedTuple):
    """A position in any line that fits: so many bytes into one piece of the fixed text."""

    piece: int
    offset: int


@dataclass(frozen=True)
class Template:
    pieces: tuple[bytes, ...]  # the fixed text; gap n lies between pieces n and n + 1
    keys: tuple[str, ...]
    values: dict[str, tuple[Place, Place]]  # by key or dotted path


def typical(data: bytes) -> tuple[Template, list[bytes]] | None:
    """The commonest layout in a sample of the lines, if it is plain enough, and one's values."""
    layouts: defaultdict[bytes, list[list[bytes]]] = defaultdict(list)
    for part in range(_SAMPLE):
        start = data.rfind(b"\n", 0, len(data) * part // _SAMPLE) + 1
        line = data[start : data.find(b"\n", start, start + _MAX_LINE_BYTES) + 1]
        if line.count(b",") < 2 * MAX_GAPS:
            layout, values = _layout(line)
            layouts[layout].append(values)
    for layout in sorted(layouts, key=lambda each: -len(layouts[each])):
        if template := _template(layout):
            return template, layouts[layout][0]
    return None


def _layout(line: bytes) -> tuple[bytes, list[bytes]]:
    """The line with 0 for every value, and the values."""
    values = []

    def blank(token: re.Match[bytes]) -> bytes:
        if not token["gap"]:
            return token[0]
        values.append(token[0])
        return b"0"

    return _TOKEN.sub(blank, line), values


@lru_cache(maxsize=256)
def _template(line: bytes) -> Template | None:
    try:
        keys = tuple(tokens.strict_members(line))
        pieces, values = _walk(line)
    except tokens.JSON_ERRORS:
        return None
    return Template(pieces, keys, values) if len(pieces) > 1 and b"\\" not in line else None


def _walk(line: bytes) -> tuple[tuple[bytes, ...], dict[str, tuple[Place, Place]]]:
    """The fixed text of a valid object, and where each value is that keys alone lead to."""
    pieces: list[bytes] = []
    values, piece_start = {}, 0
    opened: list[tuple[Any, Place]] = []  # each container's path (None inside arrays) and start
    path: str | None = ""
    for token in _TOKEN.finditer(line):
        start = Place(len(pieces), token.start() - piece_start)
        if token["key"] is not None:
            key, parent = token["key"].decode(), opened[-1][0]
            if not key or (parent and "." in key):
                raise ValueError("no dotted path leads to this key")
            path = None if parent is None else f"{parent}.{key}" if parent else key
            continue
        if token["bracket"] in (b"{", b"["):
            opened.append((path, start))
        else:
            if token["gap"]:
                pieces.append(line[piece_start : token.start()])
                piece_start = token.end()
            else:
                path, start = opened.pop()
            if path in values or max(len(opened), len(pieces)) > MAX_GAPS:
                raise ValueError("a repeated key, deep nesting or too many values")
            if path:
                values[path] = start, Place(len(pieces), token.end() - piece_start)
        path = None
    return (*pieces, line[piece_start:]), values
