"""What a `Reader` stores, under these field names."""

from typing import Any

import msgspec

from streameval.formats.platforms.base import PlatformState
from streameval.formats.syntax.csv_header import Header


class StoredStream(msgspec.Struct):
    format: str
    file: str
    header: Header | None
    earlier_header: Header | None
    spans_lines: bool
    proven: bool
    held: bytes
    held_line: int
    next_line: int
    platforms: dict[str, PlatformState] = {}
    envelope: tuple[str, bytes] | None = None  # format 1's platform and its state

    def __post_init__(self) -> None:
        if self.envelope:
            self.platforms, self.envelope = _from_format_1(*self.envelope), None


class StoredReader(msgspec.Struct):
    streams: dict[str, StoredStream]
    uses: list[tuple[str, str, int]]  # a role, its field, and their rows
    class_scores: dict[str, str]
    headers: dict[str, Header] = {}
    class_kinds: tuple[int, ...] = (0, 0)
    fractions: dict[str, int] = {}


def _from_format_1(name: str, saved: bytes) -> dict[str, PlatformState]:
    """A serving platform stored its fractions. A text log stored its fragments and its platform."""
    state: Any = msgspec.msgpack.decode(saved)
    if isinstance(state, dict):
        return {name: PlatformState(fractions=state)}
    outer, inner = state
    held = msgspec.msgpack.decode(outer) if outer else ()
    fragments = {key.decode(): None if text is None else bytearray(text) for key, text in held}
    return {name: PlatformState(fragments)} | (_from_format_1(*inner) if inner else {})
