"""One line of JSON, seen as fixed text with a gap for each string, number, true, false and null."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.formats import tokens

# With more values than this, msgspec is quicker: it need not look at those that are unused.
MAX_GAPS = 48
MAX_LINE_BYTES = 4096
WORD = 8
_TOKEN = re.compile(rb'"(?P<key>[^"]*)"\s*:|(?P<gap>"[^"]*"|[^\s"\[\]{},:]+)|(?P<bracket>[\[\]{}])')
_SAMPLE = 7
_SEPARATOR = re.compile(rb"[,\x00-\x1f]")


class Place(NamedTuple):
    """A position in any line that fits: so many bytes from one of its separators."""

    separator: int  # 0 is the newline before the line
    offset: int


@dataclass(frozen=True)
class Template:
    separators: int
    quotes: int  # in the fixed text
    # The fixed text in words of 8 bytes: where each is, and its bits that count.
    word_places: list[Place]
    words: NDArray[np.uint64]
    masks: NDArray[np.uint64]
    gaps: list[tuple[Place, Place]]
    keys: tuple[str, ...]
    values: dict[str, tuple[Place, Place]]  # by key or dotted path


def typical(data: bytes) -> Template | None:
    """The template of the commonest layout in a sample of the lines, if it is plain enough."""
    starts = (data.rfind(b"\n", 0, len(data) * part // _SAMPLE) + 1 for part in range(_SAMPLE))
    lines = (data[start : data.find(b"\n", start, start + MAX_LINE_BYTES) + 1] for start in starts)
    layouts = Counter(_layout(line) for line in lines if line.count(b",") < MAX_GAPS)
    return next(filter(None, (_template(line) for line, _ in layouts.most_common())), None)


def _layout(line: bytes) -> bytes:
    """The line with 0 for every value."""
    return _TOKEN.sub(lambda token: b"0" if token["gap"] else token[0], line)


@lru_cache(maxsize=256)
def _template(line: bytes) -> Template | None:
    try:
        keys = tuple(tokens.strict_members(line))
        gaps, values = _walk(line)
    except tokens.JSON_ERRORS:
        return None
    if not gaps or b"\\" in line:
        return None
    separators = [-1, *(match.start() for match in _SEPARATOR.finditer(line))]
    # Each run of fixed text has a separator, from which its bytes are a fixed distance.
    edges = [-1, *chain.from_iterable(gaps), len(line)]
    runs = list(zip(edges[::2], edges[1::2], strict=True))

    def place(position: int) -> Place:
        separator = bisect_left(separators, next(start for start, end in runs if position <= end))
        return Place(separator, position - separators[separator])

    cuts = [(at, min(at + WORD, end)) for s, end in runs for at in range(max(s, 0), end, WORD)]
    return Template(
        len(separators) - 1,
        line.count(b'"'),
        [place(start) for start, _ in cuts],
        _words([line[start:end] for start, end in cuts]),
        _words([b"\xff" * (end - start) for start, end in cuts]),
        [(place(start), place(end)) for start, end in gaps],
        keys,
        {path: (place(start), place(end)) for path, (start, end) in values.items()},
    )


def _words(texts: list[bytes]) -> NDArray[np.uint64]:
    return np.array(texts, f"S{WORD}").view(np.uint64)[:, None]


def _walk(line: bytes) -> tuple[list[tuple[int, int]], dict[str, tuple[int, int]]]:
    """Where each gap is, and each value that keys alone lead to, in a valid object."""
    gaps, values = [], {}
    opened: list[tuple[Any, int]] = []  # each container's path (None inside arrays) and start
    path: str | None = ""
    for token in _TOKEN.finditer(line):
        start = token.start()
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
                gaps.append(token.span())
            else:
                path, start = opened.pop()
            if path in values or len(opened) > MAX_GAPS:
                raise ValueError("a repeated key, or deep nesting")
            if path:
                values[path] = start, token.end()
        path = None
    return gaps, values
