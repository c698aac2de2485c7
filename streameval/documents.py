"""Finding the records in JSON that is not one record a line: arrays, and indented objects.

A record is an outermost pair of braces. A brace that is never closed is passed over, so a record
cut short does not swallow those after it.
"""

import codecs
import re
from typing import NamedTuple

import numpy as np

from streameval.batch import Ints
from streameval.limits import MAX_NESTING, MAX_RECORD_BYTES

BOM = codecs.BOM_UTF8
_OPENING = re.compile(rb"\s*(?:(?:\[\s*\{?|\{)[ \t\r]*\n|\[\s*\{[^\n]*[^\]\s][ \t\r]*\n)")
_PUNCTUATION = b"[], \t\r\n"


class Split(NamedTuple):
    records: list[bytes]  # each on one line; text between records is included, to be rejected
    starts: Ints
    used: int  # the bytes after these may be the start of a record


def spans_lines(data: bytes) -> bool:
    """Whether data opens as a document whose records do not keep to one line each."""
    return _OPENING.match(data) is not None


def depth(text: bytes) -> int:
    """How deeply one line of JSON nests."""
    return int(_marks(text, b"{[", b"}]")[1].cumsum().max(initial=0))


def split(data: bytes, last: bool) -> Split:
    """The records in whole lines of JSON. Unless ``last``, an unfinished one is left unused."""
    positions, steps = _marks(data, b"{", b"}")
    level = steps.cumsum()
    before = level - steps
    stray = (steps < 0) & (level < np.minimum.accumulate(before))
    unclosed = (steps > 0) & (level <= np.minimum.accumulate(level[::-1])[::-1])
    waiting = [] if last else positions[unclosed][-MAX_NESTING:].tolist()
    used = next((start for start in waiting if _may_go_on(data, start)), len(data))
    paired = ~(stray | unclosed) & (positions < used)
    positions, steps = positions[paired], steps[paired]
    level = steps.cumsum()
    starts = positions[(steps > 0) & (level == 1)].tolist()
    ends = (positions[level == 0] + 1).tolist()

    flat = data[:used].replace(b"\n", b" ")
    found = {start: flat[start:end] for start, end in zip(starts, ends, strict=True)}
    for start, end in zip([0, *ends], [*starts, used], strict=True):
        if junk := flat[start:end].lstrip(_PUNCTUATION):
            found[end - len(junk)] = junk
    order = sorted(found)
    return Split([found[start] for start in order], np.array(order, np.int64), used)


def _may_go_on(data: bytes, start: int) -> bool:
    """Whether an open record is within the limit, and no other has begun at its margin."""
    if len(data) - start > MAX_RECORD_BYTES:
        return False
    line = data[data.rfind(b"\n", 0, start) + 1 : start]
    margin = len(line) - len(line.lstrip())
    return re.compile(rb"\n[ \t]{0,%d}\{" % margin).search(data, start) is None


def _marks(data: bytes, opening: bytes, closing: bytes) -> tuple[Ints, Ints]:
    """The positions of these brackets outside strings, and +1 or -1 for each."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    content = np.frombuffer(data, np.uint8)
    wanted = content == ord("\n")
    for byte in b'"' + opening + closing:
        wanted |= content == byte
    positions = np.flatnonzero(wanted)
    found = content[positions]
    quotes = np.cumsum(found == ord('"'), dtype=np.int32)
    # No string spans lines, so a lost quote spoils only its own.
    quotes -= np.maximum.accumulate(quotes * (found == ord("\n")))
    step_of = np.zeros(256, np.int8)
    step_of[list(opening)], step_of[list(closing)] = 1, -1
    steps = step_of[found] * (quotes & 1 == 0)
    return positions[steps != 0], steps[steps != 0].astype(np.int64)
