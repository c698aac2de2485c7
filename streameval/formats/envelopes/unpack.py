"""``--unpack``: a field that holds JSON as text, or a batch of rows under one id.

Each unpacked field gives one item for each row, matched by position, and a row's own fields win
over those of the record around it. A request's features are reached only by a dotted path, such
as ``request.region``, so that a feature called ``score`` is never taken for the model's.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from streameval.classes import class_name
from streameval.columns import id_text
from streameval.formats.envelopes.base import Refusal, Row, Unusual, parse, plain_record, role_of
from streameval.formats.envelopes.layout import Layout
from streameval.formats.envelopes.outputs import (
    Fraction,
    OutputEnvelope,
    batch_items,
    check_batch,
    label_row,
    mismatch,
)
from streameval.limits import MAX_NAME_LENGTH
from streameval.settings.schema import Role, Settings

# MLflow's scoring protocol has exactly one of these.
_REQUEST_KEYS = ("dataframe_records", "dataframe_split", "instances", "inputs")
_CONTAINERS = (list, dict)
_BARE_JSON = re.compile(r'"[^"]*"|[01](\.0)?|0\.\d+|\d(\.\d+)?[eE]-\d+')


class _UsualResponse(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    predictions: tuple[Fraction]


_decode_usual = msgspec.json.Decoder(_UsualResponse).decode


class Unpack(OutputEnvelope):
    name = "unpacked"

    def __init__(self, settings: Settings, role: Role) -> None:
        super().__init__(settings, role)
        self._id_field = (role == "labels" and settings.label_id_field) or settings.id_field
        self._paths = [name for name in self.named if "." in name]
        self._plans: dict[str, tuple[Callable[[Any], Row], list[str]]] = {}

    def is_plain(self, data: bytes) -> bool:
        """Labels seldom have the fields that are unpacked in their predictions."""
        roots = [field.split(".")[0] for field in self.settings.unpack]
        absent = all(root.isascii() and root.encode() not in data for root in roots)
        return self.role == "labels" and absent

    def usual_rows(self, block: bytes) -> list[Any]:
        """Records laid out like the first, whose one unpacked field holds one probability."""
        [first] = plain_record(block[: block.find(b"\n")])
        field, *others = self.settings.unpack
        if others or self.reader(field) != self.output_row or self.output_is_named or self._paths:
            raise Unusual
        keys = tuple(key for key in self._shared(first) if key != field)
        if "score" in keys:
            raise Unusual
        skipped = tuple(first.keys() - {field, *keys})
        layout = Layout.of(keys, field, str, ("score",), skipped)
        columns, responses = layout.read(block)
        scores = [_decode_usual(response).predictions[0] for response in responses]
        self.note_fractions(first.get("model"), len(scores))
        return list(map(layout.row, *columns, scores))

    def rows(self, line: bytes) -> list[Row]:
        [record] = plain_record(line)
        try:
            return self.unpack(record, self.settings.unpack, len(line))
        except (Refusal, ValueError):
            if self._is_unwanted(record):
                return []
            raise

    def _is_unwanted(self, record: Row) -> bool:
        """Whether --where leaves a record out, as it does a failed request with no response."""
        where = self.settings.where
        return any(
            class_name(record[name]) not in {class_name(v) for key, v in where if key == name}
            for name in dict(where).keys() & record.keys()
        )

    def unpack(self, record: Row, fields: Sequence[str], record_bytes: int) -> list[Row]:
        rows: list[Row] | None = None
        for field in fields:
            value = record.pop(field) if field in record else _lookup(record, field)
            if value is None:
                continue
            more = self._field_rows(field, value, record)
            rows = more if rows is None else _side_by_side(rows, more, field)
        if rows is None:
            return [record]
        shared = self._shared(record)
        # Rows change in place, because the meaning of a bare number is settled later.
        if len(rows) == 1:
            rows[0].update(shared | rows[0])
            return rows
        check_batch(len(rows), shared, record_bytes)
        return self._spread(rows, shared)

    def items(self, value: Any, record: Row) -> list[Any]:
        """A field's value as one item for each row."""
        if type(value) is list and value and type(value[0]) is str:
            return list(map(_item_of_text, value))
        if type(value) is dict and self.role == "predictions" and "predictions" not in value:
            for key in _REQUEST_KEYS:
                if key in value:
                    return _request_items(value[key])
        return batch_items(value)

    def reader(self, field: str) -> Callable[[Any], Row]:
        """How a field's items become rows, which goes by the last part of its name."""
        if field in self.named:
            return lambda item: {field: item}
        name = field.rpartition(".")[2].lower()
        role = role_of(name) or role_of(name.removesuffix("s"))
        if role == "label":
            return label_row
        if role in ("score", "scores"):
            return lambda item: {"scores" if type(item) in _CONTAINERS else "score": item}
        if role and role != "prediction":
            key = name if role_of(name) else name.removesuffix("s")
            return lambda item: {key: item}
        if self.role == "labels":
            return label_row
        if name.startswith(("request", "input", "instance", "feature")):
            return lambda item: {}
        if role or name.startswith(("response", "output")):
            return self.output_row
        return lambda item: item if type(item) is dict else self.output_row(item)

    def _field_rows(self, field: str, value: Any, record: Row) -> list[Row]:
        if field not in self._plans:
            paths = [path for path in self._paths if path.startswith(field + ".")]
            self._plans[field] = self.reader(field), paths
        read, paths = self._plans[field]
        if _is_json(value):
            value = parse(value)
        items = self.items(value, record)
        if len(items) > 1:
            check_batch(len(items))
        if type(value) is dict and len(value) > 1 and items and items[0] is not value:
            # What sits beside a batch, such as its id, covers every row.
            record.update({key: each for key, each in value.items() if each is not items})
        if not paths:
            return list(map(read, items))
        named = [{path: _lookup(item, path[len(field) + 1 :]) for path in paths} for item in items]
        return _side_by_side(list(map(read, items)), named, field)

    def _shared(self, record: Row) -> Row:
        """The record's plain values, and whatever else an option names."""
        shared = {
            key: value
            for key, value in record.items()
            if _is_plain(value) or key in self.named or role_of(key)
        }
        for path in self._paths:
            if path not in record and (value := _lookup(record, path)) is not None:
                shared[path] = value
        return shared

    def _spread(self, rows: list[Row], shared: Row) -> list[Row]:
        """Give each row of a batch the record's fields, and its position after the record's id."""
        ids = {}
        for key, value in shared.items():
            if key == self._id_field or role_of(key) == "id":
                ids[key] = None if type(value) in _CONTAINERS else id_text(value)
            elif value is not None and self.is_label(key) and rows and key not in rows[0]:
                raise Refusal(
                    "batch_mismatch",
                    f"a batch of {len(rows)} rows shares one {key}; if that is a list, "
                    f"add --unpack {key}",
                )
        for position, row in enumerate(rows):
            for key, text in ids.items():
                shared[key] = text and f"{text}#{position}"
            row.update(shared | row)
        return rows

    def is_label(self, key: str) -> bool:
        named = self.settings.label_field
        return key == named if named else role_of(key) == "label"


def _is_plain(value: Any) -> bool:
    if type(value) is str:
        return len(value) <= MAX_NAME_LENGTH and not _is_json(value)
    return type(value) not in _CONTAINERS


def _is_json(value: Any) -> bool:
    return type(value) is str and value.lstrip()[:1] in ("{", "[")


def _item_of_text(item: Any) -> Any:
    """Vertex AI holds each row's JSON as text, even where that is a bare score or class."""
    if _is_json(item):
        return parse(item)
    return parse(item) if type(item) is str and _BARE_JSON.fullmatch(item) else item


def _lookup(value: Any, path: str) -> Any:
    if type(value) is dict and path in value:
        return value[path]
    for step in path.split("."):
        if type(value) is list and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if type(value) is dict else None
    return value


def _side_by_side(rows: list[Row], more: list[Row], field: str) -> list[Row]:
    if len(more) != len(rows):
        raise mismatch(f"in {field}", len(more), len(rows))
    for row, other in zip(rows, more, strict=True):
        row.update(other)
    return rows


def _request_items(inputs: Any) -> list[Any]:
    """The rows of a request that lists them, splits off their columns' names, or is by column."""
    if type(inputs) is not dict:
        return batch_items(inputs)
    names, rows = inputs.get("columns"), inputs.get("data")
    if type(rows) is not list:
        columns = list(inputs.values())
        if not all(type(column) is list for column in columns):
            return [inputs]
        names, rows = list(inputs), list(map(list, zip(*columns, strict=True)))
    if type(names) is not list or not all(type(row) is list for row in rows):
        return rows
    return [dict(zip(map(str, names), row, strict=True)) for row in rows]
