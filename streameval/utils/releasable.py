"""Bytes that may leave memory once the state holds them, and are then read back when needed."""

from collections.abc import Callable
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
