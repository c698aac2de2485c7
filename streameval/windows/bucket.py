"""A growing summary that merges late and can be packed small."""

import zlib

from streameval.summary import Summary

_LOOSE_PARTS = 8
# Small summaries, as slices have, are the many. Large ones are slow to compress.
_MOST_COMPRESSED_BYTES = 8192
_ZLIB_HEADER = b"\x78"  # No summary's bytes begin so.


class Bucket:
    __slots__ = ("_packed", "_parts")

    def __init__(self, packed: bytes | None = None) -> None:
        self._packed = packed
        self._parts: tuple[Summary, ...] = ()

    def add(self, summary: Summary) -> None:
        self._parts = (*self._parts, summary)
        if len(self._parts) >= _LOOSE_PARTS:
            self._parts = (Summary.merge(self._parts),)

    def summary(self) -> Summary:
        """The same object until something is added, unless the bucket is packed."""
        if self._packed is not None:
            unpacked = Summary.from_bytes(_expanded(self._packed))
            if not self._parts:
                return unpacked
            self._packed, self._parts = None, (*self._parts, unpacked)
        self._parts = (Summary.merge(self._parts),)
        return self._parts[0]

    def to_bytes(self) -> bytes:
        if self._packed is not None and not self._parts:
            return _expanded(self._packed)
        return self.summary().to_bytes()

    def pack(self) -> None:
        """Keep only the bytes, which take a fraction of the memory."""
        if self._parts:
            data, self._parts = self.to_bytes(), ()
            self._packed = zlib.compress(data, 1) if len(data) <= _MOST_COMPRESSED_BYTES else data


def _expanded(packed: bytes) -> bytes:
    return zlib.decompress(packed) if packed.startswith(_ZLIB_HEADER) else packed
