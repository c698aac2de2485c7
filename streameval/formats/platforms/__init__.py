"""Logs that wrap their records: each envelope turns its format into flat rows."""

from __future__ import annotations

from dataclasses import replace

from streameval.formats.platforms import shipped
from streameval.formats.platforms.base import Envelope
from streameval.formats.platforms.cri import Cri
from streameval.formats.platforms.docker import Docker
from streameval.formats.platforms.huggingface import HuggingFace
from streameval.formats.platforms.kserve import KServe
from streameval.formats.platforms.prefixed import Prefixed
from streameval.formats.platforms.sagemaker import SageMaker
from streameval.formats.platforms.seldon import Seldon
from streameval.formats.platforms.unpack import Unpack
from streameval.formats.platforms.unwrapped import Unwrapped, combined
from streameval.settings.schema import Role, Settings
from streameval.utils import codec

__all__ = ["Envelope", "Unwrapped", "choose"]

# Lines of text, which may carry any of the records below.
_CARRIERS: dict[str, type[Envelope]] = {
    "docker": Docker,
    "cri": Cri,
    "prefixed": Prefixed,
    "shipped": shipped.Shipped,
}
_RECORDS: dict[str, type[Envelope]] = {
    each.name: each for each in (SageMaker, KServe, Seldon, HuggingFace)
}
_SAMPLE_BYTES = 64 * 1024
_SAMPLE_LINES = 100
_CARRIED_LINES = 20  # of each block, until one shows an envelope


def choose(name: str | None, sample: bytes, settings: Settings, role: Role) -> Envelope | None:
    """The envelope that ``name`` asks for, or else that ``sample`` shows. None for plain JSON."""
    carrier, records = _CARRIERS.get(name or ""), _RECORDS.get(name or "")
    if carrier is None and not set(settings.unpack).isdisjoint(shipped.FIELDS):
        carrier = shipped.Shipped
    if carrier is shipped.Shipped:
        fields = tuple(field for field in settings.unpack if field not in shipped.FIELDS)
        settings = replace(settings, unpack=fields)
    if name is None or records:
        carrier = carrier or _recognised(_CARRIERS, sample, settings)
    if carrier:
        return _Carried(carrier(settings, role), records)
    if records is None and name is None:
        records = _recognised(_RECORDS, sample, settings)
    records = records or (Unpack if settings.unpack else None)
    return records(settings, role) if records else None


def _recognised(
    kinds: dict[str, type[Envelope]], sample: bytes, settings: Settings, most: int = _SAMPLE_LINES
) -> type[Envelope] | None:
    end = sample.find(b"\n", _SAMPLE_BYTES)
    lines = (sample if end < 0 else sample[:end]).split(b"\n", most)[:most]
    start = b"\n".join(lines)
    return next((kind for kind in kinds.values() if kind.recognises(start, settings)), None)


class _Carried(Envelope):
    """A log of text lines, and the envelope of the records in it, if they turn out to have one."""

    def __init__(self, outer: Envelope, records: type[Envelope] | None) -> None:
        super().__init__(outer.settings, outer.role)
        self.name = outer.name
        self._outer = outer
        self._inner: Envelope | None = None
        self._open(records or (Unpack if self.settings.unpack else None))

    def _open(self, kind: type[Envelope] | None) -> None:
        self._inner = kind(self.settings, self.role) if kind else None

    def unwrap(self, data: bytes, last: bool) -> Unwrapped:
        outer = self._outer.unwrap(data, last)
        if self._inner is None:
            self._open(_recognised(_RECORDS, outer.data, self.settings, _CARRIED_LINES))
        if self._inner is None:
            return outer
        inner = self._inner.unwrap(outer.data, last).moved(outer.lines)
        return combined([Unwrapped(rejections=outer.rejections, filtered=outer.filtered), inner])

    def save(self) -> bytes:
        inner = self._inner and (self._inner.name, self._inner.save())
        return codec.encode([self._outer.save(), inner])

    def restore(self, saved: bytes) -> None:
        outer, inner = codec.decode(saved)
        self._outer.restore(outer)
        if inner and self._inner is None:
            self._open(_RECORDS.get(inner[0]))
        if inner and self._inner:
            self._inner.restore(inner[1])
