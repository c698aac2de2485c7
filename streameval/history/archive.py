"""One model's period tables in the state, where they stay until someone reads them.

A block is some consecutive periods of one tier, for the whole model or for a shard of its slices.
It is the sum of a few parts, which never change. New rows add a part, and parts of similar size
are merged, so a commit writes about as much as has changed.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Protocol
from weakref import WeakSet

import msgspec
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from streameval.batch.arrays import distinct
from streameval.errors import StateError
from streameval.history.retention import Extent, Tables, Tier
from streameval.history.table import LAST_PERIOD, PeriodTable
from streameval.status import Slice
from streameval.utils.codec import ON_DEMAND, Changes

# This bounds the memory that reading or merging one block takes.
_SHARD_SLICES = 64


class Disk(Protocol):
    """The state's entries that are read on demand."""

    def read(self, key: str) -> bytes: ...
    def damaged(self, how: str) -> StateError: ...


class TableAddress(NamedTuple):
    tier: str
    shard: int  # 0 is the whole model
    number: int


class ArchivePart(NamedTuple):
    key: str
    size: int  # in cells
    checksum: int


class Index(msgspec.Struct):
    """Stored under these field names."""

    slices: list[Slice] = []  # in order of first use, which gives each its shard
    blocks: dict[TableAddress, tuple[ArchivePart, ...]] = {}
    parts_made: int = 0
    unused: list[str] = []  # parts that a reader may still need


class ArchiveReader:
    """The archive as it was at one moment. Any thread may use it."""

    def __init__(self, index: Index, in_memory: Mapping[str, bytes], disk: Disk | None) -> None:
        self.slices, self.blocks = index.slices, index.blocks
        self._in_memory, self._disk = in_memory, disk

    def load(self, part: ArchivePart) -> PeriodTable:
        if part.key in self._in_memory or self._disk is None:
            return PeriodTable.from_bytes(self._in_memory[part.key])
        if xxh3_64_intdigest(data := self._disk.read(part.key)) != part.checksum:
            raise self._disk.damaged("a part of its history is not as it was written")
        return PeriodTable.from_bytes(data)


class Archive:
    def __init__(self, model: str, disk: Disk | None) -> None:
        self._prefix, self._disk = xxh3_64_hexdigest(model.encode(errors="surrogatepass")), disk
        self.index = Index()
        # Parts stay here until they are on disk, and for good if there is none.
        self._in_memory: dict[str, bytes] = {}
        self._unwritten: set[str] = set()
        self._readers: WeakSet[ArchiveReader] = WeakSet()

    def reader(self) -> ArchiveReader:
        index = Index(list(self.index.slices), dict(self.index.blocks))
        self._readers.add(reader := ArchiveReader(index, dict(self._in_memory), self._disk))
        return reader

    def add(self, tier: Tier, extent: Extent, tables: Tables) -> None:
        """Add tables of minutes, and drop the blocks that have expired."""
        since = extent.first_period(tier)
        for block in list(self.index.blocks):
            if block.tier == tier.name and (block.number + 1) * tier.block <= since:
                self._discard(self.index.blocks.pop(block))
        for sliced, parts in tables.items():
            table = tier.rolled_up(parts, sliced, since, LAST_PERIOD)
            if sliced:
                self.index.slices = with_slices(self.index.slices, table)
            for shard, slices in shards(self.index.slices) if sliced else [(0, [None])]:
                for number, own in by_block(table.of_slices(set(slices)), tier):
                    self._add(TableAddress(tier.name, shard, number), own, tier.bins(sliced))

    def _add(self, block: TableAddress, table: PeriodTable, bins: int) -> None:
        parts = self.index.blocks.get(block, ())
        kept, size = len(parts), table.size
        while kept and parts[kept - 1].size <= 2 * size:
            kept -= 1
            size += parts[kept].size
        if merged := parts[kept:]:
            load = ArchiveReader(self.index, self._in_memory, self._disk).load
            table = PeriodTable.merge([*map(load, merged), table], bins)
            self._discard(merged)
        self.index.parts_made += 1
        key, data = f"{self._prefix}-{self.index.parts_made}", table.to_bytes()
        self._in_memory[key] = data
        self._unwritten.add(key)
        self.index.blocks[block] = (
            *parts[:kept],
            ArchivePart(key, table.size, xxh3_64_intdigest(data)),
        )

    def _discard(self, parts: tuple[ArchivePart, ...]) -> None:
        for part in parts:
            self._in_memory.pop(part.key, None)
            if part.key not in self._unwritten:
                self.index.unused.append(part.key)
            self._unwritten.discard(part.key)

    def unstored_bytes(self) -> int:
        return sum(len(self._in_memory[key]) for key in self._unwritten)

    def forget_written(self) -> None:
        """Call once `changes` are committed."""
        if self._disk:
            self._in_memory = {key: self._in_memory[key] for key in self._unwritten}

    def changes(self) -> Changes:
        """The parts to write and delete. If there are any, the index has changed too."""
        changes: Changes = {ON_DEMAND + key: self._in_memory[key] for key in self._unwritten}
        self._unwritten = set()
        if unused := self.index.unused:
            read = {p.key for r in self._readers for parts in r.blocks.values() for p in parts}
            changes |= {ON_DEMAND + key: None for key in unused if key not in read}
            self.index.unused = [key for key in unused if key in read]
        return changes

    def restore(self, index: Index, entries: Mapping[str, bytes]) -> None:
        self.index = index
        # Entries that did not come through a store still have the parts among them.
        parts = (key for key in entries if key.startswith(ON_DEMAND))
        self._in_memory = {key.removeprefix(ON_DEMAND): entries[key] for key in parts}


def with_slices(known: list[Slice], table: PeriodTable) -> list[Slice]:
    return list(dict.fromkeys([*known, *filter(None, table.slices)]))


def shards(slices: list[Slice]) -> Iterator[tuple[int, list[Slice]]]:
    for start in range(0, len(slices), _SHARD_SLICES):
        yield 1 + start // _SHARD_SLICES, slices[start : start + _SHARD_SLICES]


def by_block(table: PeriodTable, tier: Tier) -> Iterator[tuple[int, PeriodTable]]:
    for number in distinct(table.periods() // tier.block)[0].tolist():
        yield number, table.between(number * tier.block, (number + 1) * tier.block)
