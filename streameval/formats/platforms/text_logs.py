"""Logs that carry an application's output as text: Docker, CRI, shippers, and a logger's prefix.

A line's record is the JSON object that ends its text. Text with no object is filtered.
"""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

import msgspec

from streameval.formats.platforms.base import Platform, Row, parse
from streameval.formats.rejections import RecordError, too_large
from streameval.formats.usual_names import normalised, role_of
from streameval.settings.schema import Role, Settings
from streameval.utils.limits import MAX_RECORD_BYTES

FILTERED = b""
HELD = b" "  # a fragment, which is counted when its line ends
SHIPPED_FIELDS = ("message", "log")  # Vector's and Fluent Bit's

# A brace that opens a key, so that "{main}" in a logger's prefix is passed over.
_OBJECT_START = re.compile(rb'\{\s*"')
_COLOUR_RESET = b"\x1b[0m"
_encode = msgspec.json.Encoder().encode


def find_record(text: bytes, time: Any = None) -> bytes:
    """The JSON object that ends a line of output, given the log's own ``time``, which is JSON."""
    if text[:2] != b'{"':
        if (start := _OBJECT_START.search(text)) is None:
            return FILTERED
        text = text[start.start() :]
    text = text.rstrip().removesuffix(_COLOUR_RESET).replace(b"\n", b" ")
    return b'{"log_time":%b,%b' % (time, text[1:]) if time else text


def _whole_record(text: bytes) -> Row | None:
    with suppress(ValueError, RecursionError):
        return dict(parse(find_record(text)))
    return None


class UnfinishedError(RecordError):
    """A line's last fragment never came. ``record`` is the whole one that followed instead."""

    def __init__(self, record: bytes = HELD) -> None:
        super().__init__("malformed", "the log breaks off in the middle of a record")
        self.record = record


class ContainerLog(Platform):
    """A runtime cuts long lines into fragments, which are joined apart for stdout and stderr."""

    def join(self, stream: str, piece: bytes, ends: bool, time: Any) -> bytes:
        held = self.state.fragments
        text = held.setdefault(stream, bytearray())
        if ends:
            del held[stream]
        if text is None:
            return HELD
        if len(text) + len(piece) > MAX_RECORD_BYTES:
            if not ends:
                held[stream] = None
            raise too_large()
        if not ends:
            text += piece
            return HELD
        whole = bytes(text) + piece
        if (
            text
            and _whole_record(piece)
            and not (_whole_record(whole) or _whole_record(bytes(text)))
        ):
            raise UnfinishedError(find_record(piece, time))
        return find_record(whole, time)

    def is_whole(self, stream: str) -> bool:
        return _whole_record(bytes(self.state.fragments[stream] or b"")) is not None

    def flush(self, stream: str) -> bytes:
        """End a line that no last fragment has ended."""
        whole, text = self.is_whole(stream), self.state.fragments.pop(stream)
        record = find_record(bytes(text)) if text else HELD
        if record.strip() and not whole:
            raise UnfinishedError
        return record


class _DockerEntry(msgspec.Struct, gc=False):
    log: str
    stream: Literal["stdout", "stderr"]
    time: msgspec.Raw


class _BareDockerEntry(_DockerEntry, gc=False, forbid_unknown_fields=True):
    attrs: msgspec.Raw = msgspec.Raw()


class Docker(ContainerLog):
    """The json-file driver. An entry that does not end in a newline is a fragment."""

    name = "docker"
    mark = re.compile(rb'"stream":\s*"std(?:out|err)"')
    _decode = msgspec.json.Decoder(_BareDockerEntry).decode

    def read(self, line: bytes) -> bytes | None:
        try:
            entry: _DockerEntry = self._decode(line)
        except msgspec.ValidationError:
            record = parse(line) if self.mark.search(line) else {}
            if (
                type(record) is not dict
                or not {"log", "time"} <= record.keys()
                or self.has_answer(record)
            ):
                return None
            entry = msgspec.json.decode(line, type=_DockerEntry)
            # Fluent Bit forwards CRI lines in this form, with their tag and no newline.
            entry.log += "\n" * ("F" in (record.get("_p"), record.get("logtag")))
        text = entry.log.encode()
        if self.state.fragments or text[-1:] != b"\n":
            return self.join(entry.stream, text, text[-1:] == b"\n", entry.time)
        return find_record(text, entry.time)


class Cri(ContainerLog):
    """Kubernetes' ``time stream tag text``, where the tag ``P`` marks a fragment."""

    name = "cri"
    # The tag is a list separated by colons, of which only the first is defined.
    mark = re.compile(rb"^(\d{4}-[-+:.\dTZ]+) (stdout|stderr) ([FP])(?::[^ \n]*)?(?: |\r?$)", re.M)

    def read(self, line: bytes) -> bytes | None:
        if (entry := self.mark.match(line)) is None:
            return None
        text, time = line[entry.end() :], b'"%b"' % entry[1]
        if self.state.fragments or entry[3] == b"P":
            return self.join(entry[2].decode(), text.rstrip(b"\r\n"), entry[3] == b"F", time)
        return find_record(text, time)


class Shipped(Platform):
    """An event of Vector or Fluent Bit, which holds the line as text in one field.

    The event's time is when the shipper read the line, so the line's own time comes first.
    """

    name = "shipped"
    all_marked = False
    mark = re.compile(rb'"(?:message|log)":\s*"[^\n]{0,500}?\{\s{0,9}\\"')
    _TIMES = ("timestamp", "@timestamp", "time", "date")

    def __init__(self, settings: Settings, role: Role, requested: bool) -> None:
        super().__init__(settings, role, requested)
        self._roots = {normalised(name.split(".")[0]) for name in self.named}
        self._plan = lru_cache(256)(self._plan_for)

    def read(self, line: bytes) -> bytes | None:
        event = parse(line)
        text = type(event) is dict and (event.get("message") or event.get("log"))
        if type(text) is not str:
            return None
        for key in ("label", "labels"):  # A container's labels are no class.
            if type(event.get(key)) is dict and key not in self._roots:
                del event[key]
        if (plan := self._plan(tuple(event))) is None:
            return None
        time, kept = plan
        record = find_record(text.encode(), time and _encode(event[time]))
        if not kept:
            return record
        if not record:
            return None if self.has_answer(event) or "id" in map(role_of, kept) else FILTERED
        return _encode({key: event[key] for key in kept} | parse(record))

    def _plan_for(self, event: tuple[str, ...]) -> tuple[str | None, list[str]] | None:
        """The key of the shipper's time, and the event's other keys that could be chosen."""
        if self.has_answer(event) and not self.requested:
            return None
        times = [key for key in self._TIMES if key in event and key not in self.named]
        others = [key for key in event if key not in (*times, *SHIPPED_FIELDS)]
        kept = [key for key in others if role_of(key) or normalised(key) in self._roots]
        return next(iter(times), None), kept

    def is_common(self, own: int, lines: list[bytes]) -> bool:
        for line in lines:
            with suppress(ValueError, RecursionError):
                record = _whole_record(self.read(line) or b"") or {}
                if self.has_answer(record) or "id" in map(role_of, record):
                    return True
        return False


class Prefixed(Platform):
    """JSON after a logger's prefix, such as ``2025-03-04 10:15:00 INFO scored {"id": 1}``."""

    name = "prefixed"
    all_marked = False
    _JSON = re.compile(rb'\s*(?:$|\{\s*["}]|\[\s*[{\]])')
    mark = re.compile(rb"^[^{\n]|^\{\w", re.M)
    _TIME = re.compile(rb"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+]\d\d:?\d\d)?")

    def read(self, line: bytes) -> bytes | None:
        if self._JSON.match(line):
            return None
        # A logger's own time seldom names its zone, so it is used only when asked for.
        time = "log_time" in self.named and self._TIME.search(line.partition(b'{"')[0])
        return find_record(line, time and b'"%b"' % time[0].replace(b",", b"."))

    def is_common(self, own: int, lines: list[bytes]) -> bool:
        """A few such lines among plain records are start-up messages or damage."""
        texts = [line for line in lines if not self._JSON.match(line)]
        records = sum(_whole_record(text) is not None for text in texts)
        return records > 0 and records >= sum(line[:1] == b"{" for line in lines)
