"""A growing summary that merges late and can be packed small."""

from streameval.summary import Summary

_LOOSE_PARTS = 8


class Bucket:
    __slots__ = ("_packed", "_parts")

    def __init__(self, packed: bytes | None = None) -> None:
        self._packed = packed
        self._parts: list[Summary] = []

    def add(self, summary: Summary) -> None:
        self._parts.append(summary)
        if len(self._parts) >= _LOOSE_PARTS:
            self._parts = [Summary.merge(self._parts)]

    def summary(self) -> Summary:
        """The same object until something is added, unless the bucket is packed."""
        if self._packed is not None:
            unpacked = Summary.from_bytes(self._packed)
            if not self._parts:
                return unpacked
            self._parts.append(unpacked)
            self._packed = None
        self._parts = [Summary.merge(self._parts)]
        return self._parts[0]

    def to_bytes(self) -> bytes:
        if self._packed is not None and not self._parts:
            return self._packed
        return self.summary().to_bytes()

    def pack(self) -> None:
        """Keep only the bytes, which take about a quarter of the memory."""
        self._packed, self._parts = self.to_bytes(), []
