"""Records that share their keys, decoded in bulk as columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec


@lru_cache(maxsize=64)
def row_type(keys: tuple[str, ...]) -> Any:
    """Makes an object with these keys from their values, far quicker than a dict."""
    slots = {f"kept{at}": key for at, key in enumerate(keys)}
    return msgspec.defstruct("Row", list(slots), rename=slots, gc=False)


@dataclass(frozen=True)
class Layout:
    """Records with plain values under some keys, and one field that holds a model's answer."""

    decode: Callable[[bytes], list[Any]]
    slots: tuple[str, ...]
    row: Callable[..., Any]  # from a value for each key, and then for each of the added fields

    @staticmethod
    @lru_cache(maxsize=16)
    def of(
        keys: tuple[str, ...],
        field: str,
        answer: Any,
        added: tuple[str, ...],
        skipped: tuple[str, ...] = (),
    ) -> Layout:
        kept = {f"kept{at}": key for at, key in enumerate(keys)}
        unread = {f"unread{at}": key for at, key in enumerate(skipped)}
        fields: list[Any] = [(slot, str | int | float | bool | None) for slot in kept]
        fields += [("answer", answer), *((slot, msgspec.Raw) for slot in unread)]
        names = kept | unread | {"answer": field}
        record = msgspec.defstruct(
            "Record", fields, rename=names, forbid_unknown_fields=True, gc=False
        )
        row = row_type((*keys, *added))
        return Layout(msgspec.json.Decoder(record).decode_lines, tuple(kept), row)

    def read(self, block: bytes) -> tuple[list[Iterator[Any]], Iterator[Any]]:
        """A column for each key, and the answers. Raises if any record has another layout."""
        records = self.decode(block)
        columns: list[Iterator[Any]] = [map(attrgetter(slot), records) for slot in self.slots]
        return columns, map(attrgetter("answer"), records)
