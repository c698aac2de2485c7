"""``--unpack``: a field that holds JSON as text, or a batch of rows under one id.

Each unpacked field gives one item for each row, matched by position, and a row's own fields win
over those of the record around it. A request's features are reached only by a dotted path, such
as ``request.region``, so that a feature called ``score`` is never taken for the model's.
"""

import re
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

from streameval.formats.platforms.base import Row, parse
from streameval.formats.platforms.batches import (
    REQUEST_KEYS,
    batch_items,
    check_batch,
    label_row,
    number,
    request_items,
    side_by_side,
)
from streameval.formats.platforms.embedded_json import listed_items, lookup, parsed
from streameval.formats.platforms.responses import ServingPlatform
from streameval.formats.rejections import RecordError
from streameval.formats.usual_names import role_of
from streameval.settings.schema import Role, Settings
from streameval.utils.limits import MAX_NAME_LENGTH
from streameval.values.classes import class_name

ItemReader = Callable[[Any, object], Row]  # takes an item and its model
# A field's reader, and the part within the field of each path that an option names.
_Plan = tuple[ItemReader, list[tuple[str, str]]]

_CONTAINERS = (list, dict)
_MOST_LAYOUTS = 256


class Unpack(ServingPlatform):
    name = "unpacked"
    mark = re.compile(rb"^\s*\{")

    def __init__(self, settings: Settings, role: Role, requested: bool) -> None:
        super().__init__(settings, role, requested)
        self._id_field = (role == "labels" and settings.label_id_field) or settings.id_field
        self._paths = [name for name in self.named if "." in name]
        self._plans: dict[str, _Plan] = {}
        self._bulky: dict[tuple[str, ...], tuple[list[str], list[str]]] = {}

    def read(self, line: bytes) -> list[Row] | None:
        if type(record := parse(line)) is not dict:
            return None
        try:
            return self.unpack(record, self.settings.unpack, len(line))
        except (RecordError, ValueError):
            if self._is_unwanted(record):
                return []
            raise

    def may_hold(self, data: bytes) -> bool:
        """Labels seldom have the fields that are unpacked in their predictions."""
        roots = (field.split(".")[0] for field in self.settings.unpack)
        return self.role != "labels" or any(not r.isascii() or r.encode() in data for r in roots)

    def _is_unwanted(self, record: Row) -> bool:
        """Whether --where leaves a record out, as it does a failed request with no response."""
        where = self.settings.where
        return any(
            class_name(record[name]) not in {class_name(v) for key, v in where if key == name}
            for name in dict(where).keys() & record.keys()
        )

    def unpack(self, record: Row, fields: Sequence[str], record_bytes: int) -> list[Row] | None:
        """None if the record has none of these fields."""
        rows: list[Row] | None = None
        for field in fields:
            value = record.pop(field) if field in record else lookup(record, field)
            if value is None:
                continue
            if type(value) is str:
                value = parse(value) if "{" <= value < "|" else parsed(value)
            if type(value) is list:
                items = self.listed_items(value, record)
            elif type(value) is not dict:
                items = [value]
            else:
                is_request = "predictions" not in value and self._is_request(value)
                items = request_items(value) if is_request else batch_items(value)
                if len(value) > 1 and items and items[0] is not value:
                    # What sits beside a batch, such as its id, covers every row.
                    record.update({key: each for key, each in value.items() if each is not items})
            read, paths = self._plans.get(field) or self._plan(field)
            model = str(record["model"]) if "model" in record else None
            if len(items) == 1 and not paths:
                more = [read(items[0], model)]
            else:
                more = _item_rows(items, read, model, paths)
            rows = more if rows is None else side_by_side(rows, more, f"in {field}")
        if rows is None:
            return None
        for path in self._paths:
            if path not in record and (value := lookup(record, path)) is not None:
                record[path] = value
        bulky, unknown = self._bulky.get(tuple(record)) or self._find_bulky(record)
        for key in bulky:
            del record[key]
        for key in unknown:
            if _is_bulky(record[key]):
                del record[key]
        if len(rows) != 1:
            return self._batch(rows, record, record_bytes)
        record |= rows[0]
        return [record]

    def _is_request(self, body: Row) -> bool:
        return self.role == "predictions" and not body.keys().isdisjoint(REQUEST_KEYS)

    def listed_items(self, values: list[Any], record: Row) -> list[Any]:
        """A field's list as one item for each row."""
        return listed_items(values)

    def item_reader(self, field: str) -> ItemReader:
        """What a field's items are, which goes by the last part of its name."""
        name = field.rpartition(".")[2].lower()
        role = role_of(name) or role_of(name.removesuffix("s"))
        if field in self.named:
            return lambda item, _: {field: item}
        if role in ("score", "scores"):
            return lambda item, _: {"scores" if type(item) in _CONTAINERS else "score": item}
        if role not in (None, "label", "prediction"):
            key = name if role_of(name) else name.removesuffix("s")
            return lambda item, _: {key: item}
        if role == "label" or self.role == "labels":
            return lambda item, _: label_row(item)
        if name.startswith(("request", "input", "instance", "feature")):
            return lambda item, _: {}
        if role or name.startswith(("response", "output")):
            return self.response_row
        return lambda item, model: item if type(item) is dict else self.response_row(item, model)

    def _plan(self, field: str) -> _Plan:
        if len(self._plans) > _MOST_LAYOUTS:
            self._plans.clear()
        paths = [(p, p[len(field) + 1 :]) for p in self._paths if p.startswith(field + ".")]
        return self._plans.setdefault(field, (self.item_reader(field), paths))

    def _batch(self, rows: list[Row], record: Row, record_bytes: int) -> list[Row]:
        """Give each row the record's fields, and its position after the record's id."""
        check_batch(len(rows), record, record_bytes)
        own = rows[0].keys() if rows else record.keys()
        rows = [record | row for row in rows]
        for key in record.keys() - own:
            value = record[key]
            if key == self._id_field or (role_of(key) == "id" and self._id_field not in own):
                number(rows, key, value)
            elif value is not None and self.is_label(key):
                raise RecordError(
                    "batch_mismatch",
                    f"a batch of {len(rows)} rows shares one {key}; if that is a list, "
                    f"add --unpack {key}",
                )
        return rows

    def _find_bulky(self, record: Row) -> tuple[list[str], list[str]]:
        """The unnamed fields to drop, going by the first record with these keys, and to check."""
        if len(self._bulky) > _MOST_LAYOUTS:
            self._bulky.clear()
        unnamed = [key for key in record if key not in self.named and not role_of(key)]
        found = (
            [k for k in unnamed if _is_bulky(record[k])],
            [k for k in unnamed if record[k] is None],
        )
        return self._bulky.setdefault(tuple(record), found)

    def is_label(self, key: str) -> bool:
        named = self.settings.label_field
        return key == named if named else role_of(key) == "label"


def _item_rows(
    items: list[Any], read: ItemReader, model: object, paths: list[tuple[str, str]]
) -> list[Row]:
    check_batch(len(items))
    # Reading an item changes it, so paths are looked up first.
    named = [(path, list(map(lookup, items, repeat(part)))) for path, part in paths]
    rows = list(map(read, items, repeat(model)))
    for path, values in named:
        for row, value in zip(rows, values, strict=True):
            row[path] = value
    return rows


def _is_bulky(value: Any) -> bool:
    if type(value) is str:
        return len(value) > MAX_NAME_LENGTH or value[:1] in ("{", "[")
    return type(value) in _CONTAINERS
