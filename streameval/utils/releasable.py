"""Bytes that may leave memory once the state holds them, and are then read back when needed."""

from collections.abc import Callable, Iterator, Mapping
from typing import Self

# Fewer bytes are not worth a read.
LEAST_BYTES = 4096


class Releasable:
    """Its bytes never change, so any thread may release it."""

    __slots__ = ("_source",)

    def __init__(self, source: bytes | Callable[[], bytes]) -> None:
        self._source = source

    @classmethod
    def of(cls, data: bytes) -> "Releasable":
        return data.owner if isinstance(data, OwnedBytes) else cls(data)

    def read(self) -> bytes:
        source = self._source
        return source if isinstance(source, bytes) else source()

    @property
    def held_bytes(self) -> int:
        """How many would leave memory at a release."""
        source = self._source
        return len(source) if isinstance(source, bytes) and len(source) >= LEAST_BYTES else 0

    def entry(self) -> bytes:
        """The bytes, in a form by which whoever commits them can release them."""
        data = self.read()
        return OwnedBytes(data, self) if len(data) >= LEAST_BYTES else data

    def release(self, read_back: Callable[[], bytes]) -> None:
        self._source = read_back


class OwnedBytes(bytes):
    owner: Releasable

    def __new__(cls, data: bytes, owner: Releasable) -> Self:
        owned = super().__new__(cls, data)
        owned.owner = owner
        return owned


class LazyEntries(Mapping[str, bytes]):
    """Stored entries, of which the large ones are read only as they are asked for."""

    def __init__(self, sources: Mapping[str, bytes | Releasable]) -> None:
        self.sources = sources

    def __getitem__(self, name: str) -> bytes:
        source = self.sources[name]
        return source if isinstance(source, bytes) else source.entry()

    def __contains__(self, name: object) -> bool:
        return name in self.sources

    def __iter__(self) -> Iterator[str]:
        return iter(self.sources)

    def __len__(self) -> int:
        return len(self.sources)
