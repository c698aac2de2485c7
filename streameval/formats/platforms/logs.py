"""Logs in which JSON records sit among other output, after a prefix or cut into fragments.

Output with no JSON object in it is filtered. Fragments are held for each of stdout and stderr,
up to the record size limit, until their last piece arrives.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.formats.cells import arrays
from streameval.formats.cells.arrays import Array
from streameval.formats.platforms import bulk
from streameval.formats.platforms.base import Envelope, too_large
from streameval.formats.platforms.bulk import TEXT, require
from streameval.formats.platforms.unwrapped import Refusal, Unwrapped
from streameval.settings.schema import Role, Settings
from streameval.utils import codec
from streameval.utils.limits import MAX_RECORD_BYTES

# A brace that opens a key, so that "{main}" in a logger's prefix is passed over.
_OBJECT_START = re.compile(rb'\{\s*"')
_COLOUR_RESET = b"\x1b[0m"


def find_record(text: bytes) -> bytes:
    """The JSON object that ends a line of output, or nothing."""
    return text[slice(*_record_span(text))]


def _record_span(text: bytes) -> tuple[int, int]:
    found = _OBJECT_START.search(text)
    return (found.start(), len(text.rstrip().removesuffix(_COLOUR_RESET))) if found else (0, 0)


def column_of(texts: Sequence[bytes | None]) -> Array:
    """Lines of output for `emit`, with null for those that are accounted for."""
    known = np.array([text is not None for text in texts], bool)
    return arrays.only(arrays.text_column([text or b"" for text in texts]), known).view(pa.binary())


def quoted(times: Array) -> Array:
    """Times, which may be numbers, as JSON."""
    if bulk.is_number(bulk.whole(times)):
        return times.cast(TEXT)
    require(times.type == TEXT)
    content = arrays.content(times)
    require((content >= ord(" ")) & (content != ord('"')) & (content != ord("\\")))
    return bulk.joined(b'"', times, b'"')


def emit(texts: Array, times: Array | None, result: Unwrapped) -> Unwrapped:
    """Finish ``result`` from each line's output, which has no newline in it, and its JSON time."""
    if not len(texts):
        return result
    content, bounds = arrays.content(texts), arrays.offsets(texts)
    braces = arrays.to_numpy(pc.find_substring(texts, "{"), np.int32, -1)
    starts, ends, found = bounds[:-1] + np.maximum(braces, 0), bounds[1:].copy(), braces >= 0
    # Nearly always the first brace opens the record, and the line ends with it.
    plain = content.take(starts + 1, mode="clip") == ord('"')
    plain &= content.take(ends - 1, mode="clip") == ord("}")
    for row in np.flatnonzero(found & ~plain).tolist():
        text = texts[row].as_py()
        start, end = _record_span(text)
        starts[row], ends[row], found[row] = bounds[row] + start, bounds[row] + end, end > start
    result.lines = np.flatnonzero(found)
    result.filtered += len(texts) - texts.null_count - len(result.lines)
    if len(result.lines):
        opening = (
            [b"{"] if times is None else [b'{"log_time":', bulk.take(times, result.lines), b","]
        )
        members = arrays.spans(content, starts[found] + 1, ends[found])
        result.data = arrays.bytes_of(bulk.joined(*opening, members, b"\n"))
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
