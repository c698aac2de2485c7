"""Finding the records in JSON that is not one record a line: arrays, and indented objects.

A record is an outermost pair of braces. A brace that is never closed is passed over, so a record
cut short does not swallow those after it. Time and memory are linear in the text.
"""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streameval.batch import Ints
from streameval.utils.limits import MAX_NESTING, MAX_RECORD_BYTES

BOM = codecs.BOM_UTF8
# In one piece of text. More than 16 MiB of real records would have.
MAX_OBJECTS = 1_000_000

_OPENS_ALONE = re.compile(rb"(?:\[[ \t]*+\{?|\{)[ \t\r]*+\n")
_OPENS_ARRAY = re.compile(rb"\[[ \t]*+\{")
_HOLDS_SEVERAL = re.compile(rb"\s*(?:\[\s*[{\]]|\{.*?\}[ ,]*+\{)")
LINE_BREAKS_TO_SPACES = bytes.maketrans(b"\r\n", b"  ")
_elements = msgspec.json.Decoder(list[msgspec.Raw]).decode
_value = msgspec.json.Decoder(msgspec.Raw).decode
_PUNCTUATION = b"[], \t\r\n"
_BLOCK_BYTES, _COUNTED_BYTES = 2**18, 2**20


class Split(NamedTuple):
    records: list[bytes]  # each on one line; text between records is included, to be rejected
    starts: Ints
    used: int  # the bytes after these may be the start of a record


def spans_lines(data: bytes) -> bool:
    """Whether data opens as a document whose records do not keep to one line each."""
    data = data.lstrip()
    if _OPENS_ARRAY.match(data) and (end := data.find(b"\n")) >= 0:
        return not data[:end].rstrip().endswith(b"]")
    return _OPENS_ALONE.match(data) is not None


def cut_apart(text: bytes) -> list[bytes] | None:
    r"""The records of a whole array, indented object, or line of objects back to back.

    None for JSON Lines, and for one line that is one record or none.

    >>> cut_apart(b'[{"a": [1]},{"a": NaN}]'), cut_apart(b'{"a":\n"}{"}'), cut_apart(b"{}\n{}")
    ([b'{"a": [1]}', b'{"a": NaN}'], [b'{"a": "}{"}'], None)
    """
    one_line = text.find(b"\n", 0, -1) < 0
    if one_line and b"{" not in text:
        return [] if b"".join(text.split()) == b"[]" else None
    is_array = text[:64].lstrip().startswith(b"[")
    with suppress(ValueError, RecursionError):  # Valid JSON is quicker to cut.
        if not is_array:
            _value(text)
            return None if one_line else [text.strip().translate(LINE_BREAKS_TO_SPACES)]
        if text.count(b",") < 2 * MAX_OBJECTS:
            return list(
                map(bytes, _elements(text if one_line else text.translate(LINE_BREAKS_TO_SPACES)))
            )
    if _HOLDS_SEVERAL.match(text) if one_line else spans_lines(text):
        records = split(text, last=True).records
        # The objects within a record that was cut short are no records.
        if not one_line or is_array or (len(records) > 1 and records[0].endswith(b"}")):
            return records
    return None


def too_deep(text: bytes) -> bool:
    """Whether one line of JSON nests past the limit."""
    level = 0
    for _, steps in _marks(text, b"{[", b"}]"):
        if level + steps.cumsum().max(initial=0) > MAX_NESTING:
            return True
        level += int(steps.sum())
    return False


def split(data: bytes, last: bool) -> Split:
    """The records in whole lines of JSON. Unless ``last``, an unfinished one is left unused."""
    positions, steps = map(np.concatenate, zip(*_marks(data, b"{", b"}"), strict=True))
    if len(positions) > 2 * MAX_OBJECTS:
        return Split([b"over %d objects in one piece" % MAX_OBJECTS], np.zeros(1, int), len(data))
    level = steps.cumsum()
    stray = (steps < 0) & (level < np.minimum.accumulate(level - steps))
    unclosed = (steps > 0) & (level <= np.minimum.accumulate(level[::-1])[::-1])
    waiting = [] if last else positions[unclosed][-MAX_NESTING:].tolist()
    used = next((start for start in waiting if _may_go_on(data, start)), len(data))
    paired = ~(stray | unclosed) & (positions < used)
    positions, steps = positions[paired], steps[paired]
    level = steps.cumsum()
    starts = positions[(steps > 0) & (level == 1)].tolist()
    ends = (positions[level == 0] + 1).tolist()

    flat = data[:used].replace(b"\n", b" ")
    records = [flat[start:end] for start, end in zip(starts, ends, strict=True)]
    gaps = zip([0, *ends], [*starts, used], strict=True)
    junk = {
        end - len(text): text for at, end in gaps if (text := flat[at:end].lstrip(_PUNCTUATION))
    }
    if junk:
        junk.update(zip(starts, records, strict=True))
        starts = sorted(junk)
        records = [junk[start] for start in starts]
    return Split(records, np.array(starts, np.int64), used)


def _may_go_on(data: bytes, start: int) -> bool:
    """Whether an open record is within the limit, and no other has begun at its margin."""
    if len(data) - start > MAX_RECORD_BYTES:
        return False
    line = data[data.rfind(b"\n", 0, start) + 1 : start]
    margin = len(line) - len(line.lstrip())
    return re.compile(rb"\n[ \t]{0,%d}+\{" % margin).search(data, start) is None


def _marks(
    data: bytes, opening: bytes, closing: bytes
) -> Iterator[tuple[NDArray[np.int32], NDArray[np.int8]]]:
    """The positions of these brackets outside strings, and +1 or -1 for each, a block at a time."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    step_of = np.zeros(256, np.int8)
    step_of[list(opening)], step_of[list(closing)] = 1, -1
    in_string = 0
    for start in range(0, len(data) + 1, _BLOCK_BYTES):
        content = np.frombuffer(data, np.uint8)[start : start + _BLOCK_BYTES]
        wanted = content == ord("\n")
        for byte in b'"' + opening + closing:
            wanted |= content == byte
        positions = np.flatnonzero(wanted)
        found = content.take(positions)
        quotes = np.cumsum(found == ord('"'), dtype=np.int32) + in_string
        # No string spans lines, so a lost quote spoils only its own.
        quotes -= np.maximum.accumulate(quotes * (found == ord("\n")))
        in_string = int(quotes[-1]) & 1 if len(quotes) else in_string
        steps = step_of.take(found) * (quotes & 1 == 0)
        marks = np.flatnonzero(steps)
        yield (positions[marks] + start).astype(np.int32), steps[marks]


def count_lines(data: bytes) -> int:
    # Several times quicker than bytes.count, and other threads can run meanwhile.
    codes = np.frombuffer(data, np.uint8)
    starts = range(0, len(codes), _COUNTED_BYTES)
    return sum(int(np.count_nonzero(codes[at : at + _COUNTED_BYTES] == 10)) for at in starts)
