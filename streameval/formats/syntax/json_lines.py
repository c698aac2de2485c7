"""JSON Lines to tables. A line that cannot be read costs no other.

Records are grouped by which of the fields that matter they have, so a start-up line never decides
the fields of its neighbours, and a field may appear at any point.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import numpy as np

from streameval.batch import Floats, Ints
from streameval.formats.cells import arrays, json_values
from streameval.formats.cells.arrays import Array
from streameval.formats.rejections import TOO_LARGE, RejectionCounts, malformed
from streameval.formats.syntax import json_split
from streameval.formats.table import RecordTable, example_of
from streameval.formats.template import parser as template
from streameval.utils.limits import MAX_NESTING, MAX_RECORD_BYTES

_SAMPLE_LINES = 16
_TEMPLATE_LINES, _TEMPLATE_BYTES = 500, 2**18  # less does not repay making a template
_TEMPLATES = 3
_WIDE_KEYS = 32
_SEARCHED_KEYS = 32  # each costs a pass over the records
_NUMBER = re.compile(rb"[-\d]|null")
_ARRAY = re.compile(rb"\s*\[\s*[{\]]")


@dataclass(frozen=True)
class JsonLines:
    matters: Callable[[str], bool]  # whether a key could be chosen as a field
    rejected: RejectionCounts
    whole_lines: bool = True  # not the parts of lines, which are not split again

    def tables(self, data: bytes, lines: Floats) -> Iterator[RecordTable]:
        """The records in ``data``, whose lines, each ending in a newline, have these numbers."""
        for _ in range(_TEMPLATES):
            if len(lines) < _TEMPLATE_LINES and (len(data) < _TEMPLATE_BYTES or len(lines) < 16):
                break
            table, data, lines = template.read(data, lines, self.matters)
            if table is not None:
                yield table
            if table is None or 4 * len(table) < len(lines):
                break
        if len(lines):
            yield from self.general(data, lines)

    def general(self, data: bytes, lines: Floats) -> Iterator[RecordTable]:
        """The same records as `tables`, without its short cut for lines that share a layout."""
        texts = data.split(b"\n")[:-1]
        for row, reason, detail in _past_limits(data, texts, self.whole_lines):
            self.rejected.add(reason, lines[row], detail)
            texts[row] = b""
        rows: Sequence[int] = range(len(texts))
        if len(texts) > _SAMPLE_LINES:
            table, rows = self._commonest(texts, lines)
            if table:
                yield table
        yield from self._one_by_one([texts[row] for row in rows], lines[np.array(rows, int)])

    def _commonest(
        self, texts: list[bytes], lines: Floats
    ) -> tuple[RecordTable | None, Sequence[int]]:
        """The records shaped like most of a sample, decoded in bulk, and the rows of the rest."""
        sample, _ = json_values.decode_all(
            json_values.members, texts[:: len(texts) // _SAMPLE_LINES]
        )
        layouts = Counter(map(tuple, sample))
        if not layouts:
            return None, range(len(texts))
        shape = self._shape(layouts.most_common(1)[0][0])
        alike = [layout for layout in layouts if self._shape(layout) == shape]
        keys = tuple(dict.fromkeys(key for layout in alike for key in layout))
        # Every record gets a slot for every key, which one very wide record must not inflate.
        if len(keys) > 4 * min(map(len, alike)) + 16:
            return None, range(len(texts))
        optional = tuple(key for key in keys if key not in shape)
        numeric = _numeric(optional, sample)
        decode, getters = json_values.decoder(tuple(sorted(shape)), optional, True, numeric)
        records, rest = json_values.decode_all(decode, texts)
        if not records:
            return None, rest
        rows = np.delete(np.arange(len(texts)), rest)

        def load(key: str) -> Array | None:
            if key not in getters:
                return None
            members = list(map(getters[key], records))
            if key in numeric:
                return arrays.from_numpy(np.array(members, np.float64))
            return json_values.text_of(members, nulls=True)

        present = tuple(key for key in keys if key in getters)
        plain = [key for key in present if key not in numeric]
        example = _example(texts, rows, plain, lambda key: map(getters[key], records))
        return RecordTable(lines[rows], present, load, example, texts=_texts(texts, rows)), rest

    def _shape(self, keys: Iterable[str]) -> frozenset[str]:
        return frozenset(filter(self.matters, keys))

    def _one_by_one(self, texts: list[bytes], lines: Floats) -> Iterator[RecordTable]:
        groups: dict[frozenset[str], dict[int, dict[str, Any]]] = {}
        inner: list[bytes] = []
        inner_lines: list[Floats] = []
        bad, shape_of = [], lru_cache(self._shape)
        for row, text in enumerate(texts):
            if not text or text.isspace():
                continue
            if (record := _record(text)) is not None:
                groups.setdefault(shape_of(tuple(record)), {})[row] = record
            elif self.whole_lines and (parts := json_split.cut_apart(text)) is not None:
                inner += parts
                inner_lines.append(lines[row] + np.arange(len(parts)) / (len(parts) + 1))
            else:
                bad.append(row)
        if bad:
            detail = malformed(texts[bad[0]], "not a JSON object")
            self.rejected.add("malformed", lines[bad[0]], detail, len(bad))
        for group in groups.values():
            yield _table(list(group.values()), texts, np.array(list(group)), lines)
        if inner:
            parser = replace(self, whole_lines=False)
            yield from parser.tables(b"\n".join([*inner, b""]), np.concatenate(inner_lines))


def _numeric(keys: tuple[str, ...], sample: list[dict[str, Any]]) -> frozenset[str]:
    """The features of a wide record. They are never ids or classes, whose spelling must be kept."""
    if len(keys) < _WIDE_KEYS:
        return frozenset()
    few = sample[:: len(sample) // 3 or 1]
    return frozenset(
        key for key in keys if all(_NUMBER.match(json_values.token(each.get(key))) for each in few)
    )


def _table(
    records: list[dict[str, Any]], texts: list[bytes], rows: Ints, lines: Floats
) -> RecordTable:
    keys = dict.fromkeys(key for record in records[:_SAMPLE_LINES] for key in record)
    later = (key for key in dict.fromkeys(chain.from_iterable(records)) if key not in keys)
    keys |= dict.fromkeys(list(islice(later, _SEARCHED_KEYS)))

    def members(key: str) -> list[Any]:
        return [json_values.token(record.get(key, json_values.NULL)) for record in records]

    def load(key: str) -> Array | None:
        return json_values.text_of(members(key), nulls=True) if key in keys else None

    example = _example(texts, rows, keys, members)
    return RecordTable(lines[rows], tuple(keys), load, example, texts=_texts(texts, rows))


def _texts(texts: list[bytes], rows: Ints) -> Callable[[Iterable[int]], list[bytes]]:
    return lambda picked: [texts[row] for row in rows[list(picked)].tolist()]


def _example(
    texts: list[bytes], rows: Ints, keys: Iterable[str], members: Callable[[str], Iterable[Any]]
) -> dict[str, Any]:
    """From a few records, and from the one in which each object is fullest.

    Nested fields are found in the example, and their object may be null or empty in most records.
    """

    def of(picked: list[int]) -> dict[str, Any]:
        lines = (texts[row] for row in dict.fromkeys(rows[picked].tolist()))
        return example_of(json_values.decode_all(json_values.parse, lines)[0])

    example = of(picked := [0, len(rows) // 2, -1])
    objects = (key for key in keys if isinstance(example.get(key), dict | None))
    fullest = [
        int(np.fromiter(map(len, members(key)), np.int64, len(rows)).argmax())
        for key in islice(objects, _SEARCHED_KEYS)
    ]
    return of(picked + fullest) if fullest else example


def _record(text: bytes) -> dict[str, Any] | None:
    text = text.strip().removeprefix(json_split.BOM).removesuffix(b",")
    try:
        return json_values.members(text) if text.startswith(b"{") and text.endswith(b"}") else None
    except json_values.JSON_ERRORS:
        return None


def _past_limits(data: bytes, texts: list[bytes], whole: bool) -> Iterator[tuple[int, str, str]]:
    lengths = np.fromiter(map(len, texts), np.int64, len(texts)) + 1
    bounds = np.append(0, lengths.cumsum())
    if lengths.max(initial=0) <= MAX_NESTING:
        return
    for row in np.flatnonzero(lengths > MAX_RECORD_BYTES + 1).tolist():
        yield row, "too_large", TOO_LARGE
    openings = np.flatnonzero(np.frombuffer(data, np.uint8) | 0x20 == ord("{"))
    for row in np.flatnonzero(np.diff(np.searchsorted(openings, bounds)) > MAX_NESTING).tolist():
        # In an array of records, each element is judged alone.
        if not (whole and _ARRAY.match(texts[row])) and json_split.too_deep(texts[row]):
            yield row, "too_deep", f"a record is nested over {MAX_NESTING} levels deep"
