"""A whole table in one JSON object, as pandas' ``DataFrame.to_json`` writes it in each orient."""

import re
from typing import Any

from streameval.formats.platforms.base import Row, parse
from streameval.formats.platforms.batches import MAX_GROWTH
from streameval.formats.platforms.responses import ServingPlatform
from streameval.formats.rejections import RecordError
from streameval.formats.usual_names import FIELD_NAME


class Pandas(ServingPlatform):
    name = "pandas"
    mark = re.compile(
        rb'^[ \t]*+\{\s*+"(?:(?:columns|index|data)":\s*\[|(?:[^"\\\n]|\\.){0,256}":\s*\{)', re.M
    )

    def read(self, line: bytes) -> list[Row] | None:
        if not self.mark.match(line) or type(frame := parse(line)) is not dict:
            return None
        if frame.keys() == {"schema", "data"} and _all(frame["data"], dict):
            return list(frame["data"])
        if frame.keys() - {"index"} == {"columns", "data"} and _all(frame["data"], list):
            names = list(map(str, frame["columns"]))
            return _rows(names, frame["data"], len(line)) if self._is_log(names) else None
        parts = list(frame.values())
        if not _all(parts, dict) or any(part.keys() != parts[0].keys() for part in parts):
            return None
        if self._is_log(list(parts[0])) and not self._is_log(list(frame)):
            return parts if self.requested or _is_index(list(frame)) else None
        if len(parts) < 2 or not self._is_log(list(frame)) or self.settings.multilabel:
            return None
        if not (self.requested or _is_index(list(parts[0]))):
            return None
        rows = [[part[key] for part in parts] for key in parts[0]]
        return _rows(list(frame), rows, len(line))

    def _is_log(self, names: list[str]) -> bool:
        return self.requested or self.has_answer(names) or "id" in names

    def is_common(self, own: int, lines: list[bytes]) -> bool:
        """Among other records, an object of objects is one record."""
        return own > 0 and own == sum(line.lstrip()[:1] == b"{" for line in lines)


def _all(values: Any, kind: type) -> bool:
    return type(values) is list and bool(values) and all(type(each) is kind for each in values)


def _is_index(keys: list[str]) -> bool:
    """Row numbers, times or ids, as against the names of a record's parts."""
    return len(keys) > 10 or not any(map(FIELD_NAME.fullmatch, keys))


def _rows(names: list[str], rows: list[list[Any]], record_bytes: int) -> list[Row]:
    if len(rows) * sum(map(len, names)) > MAX_GROWTH * record_bytes:
        raise RecordError("too_large", f"a table would grow over {MAX_GROWTH} times as rows")
    return [dict(zip(names, row, strict=True)) for row in rows]
