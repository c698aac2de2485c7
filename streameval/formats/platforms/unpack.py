"""``--unpack``: a field that holds JSON as text, or a batch of rows under one id.

Each unpacked field gives one item for each row, matched by position, and a row's own fields win
over those of the record around it. A request's features are reached only by a dotted path, such
as ``request.region``, so that a feature called ``score`` is never taken for the model's.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streameval.batch import Ints, Mask
from streameval.formats.cells import convert
from streameval.formats.cells.arrays import Array
from streameval.formats.platforms import bulk
from streameval.formats.platforms.base import parse, plain_record, role_of
from streameval.formats.platforms.batches import (
    Row,
    check_batch,
    label_columns,
    label_row,
    side_by_side,
)
from streameval.formats.platforms.block import Block
from streameval.formats.platforms.bulk import Columns, require
from streameval.formats.platforms.embedded import (
    is_json,
    item_columns,
    items_of,
    lookup,
    lookup_column,
)
from streameval.formats.platforms.outputs import OutputEnvelope
from streameval.formats.platforms.unwrapped import Refusal, Unwrapped
from streameval.settings.schema import Role, Settings
from streameval.utils.limits import MAX_NAME_LENGTH
from streameval.values.classes import class_name
from streameval.values.ids import id_text

_CONTAINERS = (list, dict)


class Meaning(NamedTuple):
    """How the items of one field become rows: one at a time, and as columns."""

    row: Callable[[Any], Row]
    columns: Callable[[Array, Ints, Array | None], Columns]  # as `output_columns` takes them


_LABELS = Meaning(label_row, lambda items, *_: label_columns(items))
_NOTHING = Meaning(lambda item: {}, lambda *_: {})
_SCORES = Meaning(
    lambda item: {"scores" if type(item) in _CONTAINERS else "score": item},
    lambda items, *_: {"scores" if pa.types.is_nested(items.type) else "score": items},
)


def _under(key: str) -> Meaning:
    return Meaning(lambda item: {key: item}, lambda items, *_: {key: items})


class Unpack(OutputEnvelope):
    name = "unpacked"

    def __init__(self, settings: Settings, role: Role) -> None:
        super().__init__(settings, role)
        self._id_field = (role == "labels" and settings.label_id_field) or settings.id_field
        self._paths = [name for name in self.named if "." in name]
        self._wanted = {
            name: {class_name(value) for key, value in settings.where if key == name}
            for name in dict(settings.where)
        }
        self._plans: dict[str, tuple[Meaning, dict[str, str]]] = {}

    def is_plain(self, data: bytes) -> bool:
        """Labels seldom have the fields that are unpacked in their predictions."""
        roots = [field.split(".")[0] for field in self.settings.unpack]
        absent = all(root.isascii() and root.encode() not in data for root in roots)
        return self.role == "labels" and absent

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
        shared = self._wanted.keys() & record.keys()
        return any(class_name(record[name]) not in self._wanted[name] for name in shared)

    def unpack(self, record: Row, fields: Sequence[str], record_bytes: int) -> list[Row]:
        rows: list[Row] | None = None
        for field in fields:
            value = record.pop(field) if field in record else lookup(record, field)
            if value is None:
                continue
            more = self._field_rows(field, value, record)
            rows = more if rows is None else side_by_side(rows, more, f"in {field}")
        if rows is None:
            return [record]
        shared = self._shared(record)
        if len(rows) == 1:
            return [shared | rows[0]]
        check_batch(len(rows), shared, record_bytes)
        return self._spread(rows, shared)

    def items(self, value: Any, record: Row) -> list[Any]:
        """A field's value as one item for each row."""
        return items_of(value, self.role == "predictions")

    def meaning(self, field: str) -> Meaning:
        """What a field's items are, which goes by the last part of its name."""
        if field in self.named:
            return _under(field)
        name = field.rpartition(".")[2].lower()
        role = role_of(name) or role_of(name.removesuffix("s"))
        if role in ("score", "scores"):
            return _SCORES
        if role not in (None, "label", "prediction"):
            return _under(name if role_of(name) else name.removesuffix("s"))
        if role == "label" or self.role == "labels":
            return _LABELS
        if name.startswith(("request", "input", "instance", "feature")):
            return _NOTHING
        if role or name.startswith(("response", "output")):
            return Meaning(self.output_row, self.output_columns)
        return Meaning(
            lambda item: item if type(item) is dict else self.output_row(item),
            lambda items, *rest: (
                bulk.filled_members(items)
                if pa.types.is_struct(items.type)
                else self.output_columns(items, *rest)
            ),
        )

    def _plan(self, field: str) -> tuple[Meaning, dict[str, str]]:
        """A field's meaning, and the part within it of each path that an option names."""
        if field not in self._plans:
            paths = {p: p[len(field) + 1 :] for p in self._paths if p.startswith(field + ".")}
            self._plans[field] = self.meaning(field), paths
        return self._plans[field]

    def _field_rows(self, field: str, value: Any, record: Row) -> list[Row]:
        (read, _), paths = self._plan(field)
        if is_json(value):
            value = parse(value)
        items = self.items(value, record)
        if len(items) > 1:
            check_batch(len(items))
        if type(value) is dict and len(value) > 1 and items and items[0] is not value:
            # What sits beside a batch, such as its id, covers every row.
            record.update({key: each for key, each in value.items() if each is not items})
        if not paths:
            return list(map(read, items))
        named = [{path: lookup(item, part) for path, part in paths.items()} for item in items]
        return side_by_side(list(map(read, items)), named, f"in {field}")

    def _shared(self, record: Row) -> Row:
        """The record's plain values, and whatever else an option names."""
        shared = {
            key: value
            for key, value in record.items()
            if _is_plain(value) or key in self.named or role_of(key)
        }
        for path in self._paths:
            if path not in record and (value := lookup(record, path)) is not None:
                shared[path] = value
        return shared

    def _spread(self, rows: list[Row], shared: Row) -> list[Row]:
        """Give each row of a batch the record's fields, and its position after the record's id."""
        ids = {}
        for key, value in shared.items():
            if self._is_id(key):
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

    def usual(self, block: Block) -> Unwrapped:
        return self.unpack_columns(block, block.read(), self.settings.unpack)

    def unpack_columns(self, block: Block, record: Columns, fields: Sequence[str]) -> Unwrapped:
        """`unpack` of all the records that the block keeps, whose columns are ``record``."""
        require(fields and record.keys() >= set(fields))
        block.keep(self._usual_records(record, fields))
        shared = self._shared_columns({k: each for k, each in record.items() if k not in fields})
        own, sizes = Columns(), []
        for field in fields:
            meaning, paths = self._plan(field)
            counts, items = item_columns(record[field], self.role == "predictions")
            sizes.append(counts)
            own |= meaning.columns(items, counts, shared.get("model"))
            for path, part in paths.items():
                own[path] = lookup_column(bulk.members(items), part)
                require(own[path] is not None)
        require((np.array(sizes) == counts).all() and "model" not in own)
        require((counts == 1).all() or not any(map(self.is_label, shared.keys() - own.keys())))
        return block.rows(counts, own, shared, filter(self._is_id, shared))

    def _usual_records(self, record: Columns, fields: Sequence[str]) -> Mask:
        # A column cannot tell null from a missing key, which matters where another would stand in.
        roles = {key: role.removesuffix("s") for key in record if (role := role_of(key))}
        rivals = Counter(roles.values())
        needed = {*fields, *(key for key, role in roles.items() if rivals[role] > 1)}
        usual: Mask = np.logical_and.reduce([bulk.present(record[key]) for key in needed])
        # Failed requests have responses of another shape.
        for name in self._wanted.keys() & record.keys():
            names, _ = convert.names(record[name])
            usual &= names.lookup([each in self._wanted[name] for each in names.values], False)
        return usual

    def _shared_columns(self, record: Columns) -> Columns:
        shared = {key: record[key] for key in self._shared(bulk.first_row(record)) if key in record}
        for path in self._paths:
            if (column := lookup_column(record, path)) is not None:
                shared[path] = column
        return shared

    def _is_id(self, key: str) -> bool:
        return key == self._id_field or role_of(key) == "id"

    def is_label(self, key: str) -> bool:
        named = self.settings.label_field
        return key == named if named else role_of(key) == "label"


def _is_plain(value: Any) -> bool:
    if type(value) is str:
        return len(value) <= MAX_NAME_LENGTH and not is_json(value)
    return type(value) not in _CONTAINERS
