"""A growing summary that merges late and can be packed small."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Generic, Protocol, Self, cast

from zlib_ng import zlib_ng

from streameval.batch import Batch
from streameval.summary import Scoring, Summary
from streameval.summary.stack import SummaryStack
from streameval.utils.releasable import Releasable


class Mergeable(Protocol):
    """A summary, or a stack of them."""

    @classmethod
    def of(cls, batch: Batch, scoring: Scoring, bins: int) -> Self: ...
    @classmethod
    def merge(cls, parts: Iterable[Self]) -> Self: ...
    @classmethod
    def from_bytes(cls, data: bytes) -> Self: ...
    def to_bytes(self) -> bytes: ...
    def negated(self) -> Self: ...


if TYPE_CHECKING:
    from typing_extensions import TypeVar

    S = TypeVar("S", bound=Mergeable, default=Summary)
else:
    from typing import TypeVar

    S = TypeVar("S")

_LOOSE_PARTS = 4
# A time window has 60 buckets, so in each the scored classes or tags share this many bins.
WINDOW_BINS = 1 << 17
# Compressing takes time, which only the many summaries of slices and the wide ones repay.
_MOST_COMPRESSED_BYTES: dict[type, int] = {Summary: 8192, SummaryStack: 1 << 20}
_ZLIB_HEADER = b"\x78"  # No summary's bytes begin so.


class Bucket(Generic[S]):
    __slots__ = ("_kind", "_packed", "_parts", "changed")

    def __init__(self, packed: bytes | None = None, kind: Any = Summary) -> None:
        self._packed = None if packed is None else Releasable.of(packed)
        self._kind: type[S] = kind
        self._parts: tuple[S, ...] = ()
        self.changed = False  # since its last `entry`

    @classmethod
    def of(cls, summary: S) -> Self:
        (bucket := cls(kind=type(summary))).add(summary)
        return bucket

    def add(self, summary: S) -> None:
        self._parts, self.changed = (*self._parts, summary), True
        if len(self._parts) >= _LOOSE_PARTS:
            self._parts = (self._kind.merge(self._parts),)

    def summary(self) -> S:
        """The same object until something is added, unless the bucket is packed."""
        if self._packed is not None:
            unpacked = self._kind.from_bytes(_expanded(self._packed.read()))
            if not self._parts:
                return unpacked
            self._packed, self._parts = None, (*self._parts, unpacked)
        if len(self._parts) != 1:
            self._parts = (self._kind.merge(self._parts),)
        return self._parts[0]

    def to_bytes(self) -> bytes:
        if self._packed is not None and not self._parts:
            return _expanded(self._packed.read())
        return self.summary().to_bytes()

    def entry(self) -> bytes:
        """For the state. A packed bucket's bytes may then leave memory."""
        self.changed = False
        return self._packed.entry() if self._packed and not self._parts else self.to_bytes()

    @property
    def releasable_bytes(self) -> int:
        return self._packed.held_bytes if self._packed else 0

    def pack(self) -> None:
        """Keep only the bytes, which take a fraction of the memory."""
        if self._parts:
            summary, self._parts, self.changed = self.summary(), (), True
            data = summary.to_bytes()
            repays = len(data) <= _MOST_COMPRESSED_BYTES[self._kind] or _is_wide(summary)
            self._packed = Releasable(zlib_ng.compress(data, 1) if repays else data)


def for_time_window(summary: S) -> S:
    return cast(S, summary.within(WINDOW_BINS)) if isinstance(summary, Summary) else summary


def _is_wide(summary: object) -> bool:
    """Whether it scores so many classes or tags that it takes about a megabyte or more."""
    return isinstance(summary, Summary) and summary.used_bins > WINDOW_BINS // 4


def _expanded(packed: bytes) -> bytes:
    return zlib_ng.decompress(packed) if packed.startswith(_ZLIB_HEADER) else packed
