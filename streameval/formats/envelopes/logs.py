"""Logs in which JSON records sit among other output, after a prefix or cut into fragments.

Output with no JSON object in it is filtered. Fragments are held for each of stdout and stderr,
up to the record size limit, until their last piece arrives.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, cast

import numpy as np

from streameval import codec
from streameval.formats.envelopes.base import Envelope, Refusal, Unwrapped, too_large
from streameval.limits import MAX_RECORD_BYTES
from streameval.settings.schema import Role, Settings

# A brace that opens a key, so that "{main}" in a logger's prefix is passed over.
OBJECT_START = re.compile(rb'\{\s*"')
_COLOUR_RESET = b"\x1b[0m"


def find_record(text: bytes) -> bytes:
    """The JSON object that ends a line of output, or nothing."""
    found = OBJECT_START.search(text)
    return text[found.start() :].rstrip().removesuffix(_COLOUR_RESET) if found else b""


def emit(
    texts: Sequence[bytes | None], times: Iterable[Any] | None, result: Unwrapped
) -> Unwrapped:
    """Finish ``result`` from each line's output (None if accounted for) and its time as JSON."""
    data = b"" if None in texts else b"\n".join(cast("list[bytes]", texts))
    if data[:2] == b'{"' and data[-1:] == b"}" and data.count(b'}\n{"') == len(texts) - 1:
        result.lines = np.arange(len(texts))
    else:
        records = [text and find_record(text) for text in texts]
        result.filtered += records.count(b"")
        result.lines = np.flatnonzero(np.fromiter(map(bool, records), bool, len(records)))
        data = b"\n".join(filter(None, records))
        times = times and compress(times, records)
    if data and times is not None:
        slots = (b"\n" + data).replace(b"%", b"%%").replace(b"\n{", b'\n{"log_time":%b,')
        data = slots[1:] % tuple(times)
    result.data = data and data + b"\n"
    return result


class FragmentedLog(Envelope):
    """A container runtime's log, in which long lines are cut up."""

    def __init__(self, settings: Settings, role: Role) -> None:
        super().__init__(settings, role)
        # By stream name. None marks a line that went past the limit and is being skipped.
        self.held: dict[bytes, bytearray | None] = {}

    def join(
        self, stream: bytes, piece: bytes, ends: bool, line: int, result: Unwrapped
    ) -> bytes | None:
        """Add a piece, and return the whole line once it ends."""
        stream = stream if stream == b"stderr" else b"stdout"
        text = self.held.setdefault(stream, bytearray())
        if text is not None:
            text += piece
            if len(text) > MAX_RECORD_BYTES:
                result.reject(line, too_large())
                text = self.held[stream] = None
        if not ends:
            return None
        del self.held[stream]
        return None if text is None else bytes(text)

    def flush(self, result: Unwrapped, line: int) -> Unwrapped:
        """End the stream. Output that no newline followed still counts if it looks whole."""
        for text in filter(None, self.held.values()):
            record = find_record(bytes(text))
            if record.endswith(b"}"):
                result.data += record + b"\n"
                result.lines = np.append(result.lines, line)
            elif record:
                result.reject(line, Refusal("malformed", "the log ends in the middle of a record"))
            else:
                result.filtered += 1
        self.held.clear()
        return result

    def save(self) -> bytes:
        return codec.encode(list(self.held.items()))

    def restore(self, saved: bytes) -> None:
        self.held = {
            stream: None if text is None else bytearray(text)
            for stream, text in codec.decode(saved)
        }
