"""CSV records that span lines, put on one, so that a stray quote cannot swallow its neighbours."""

import re

import numpy as np

from streameval.formats.cells import arrays
from streameval.utils.limits import MAX_RECORD_BYTES

MAX_RECORD_LINES = 10_000
_ROWS_THAT_END_A_QUOTE = 3


def one_line_each(data: bytes, delimiter: bytes, width: int, last: bool) -> tuple[bytes, bytes]:
    """The whole records, and the start of one that is still being written.

    A record's inner line ends become spaces and move to its end, so later lines keep their numbers.
    """
    if b'"' not in data:
        return data, b""
    bounds = arrays.line_bounds(data)
    quotes = np.flatnonzero(np.frombuffer(data, np.uint8) == ord('"'))
    unpaired = np.flatnonzero(np.diff(np.searchsorted(quotes, bounds)) & 1).tolist()
    if not unpaired:
        return data, b""
    cell = rb'(?: *+"(?:[^"]++|"")*+" *+|(?! *")[^%s\n]*+)' % re.escape(delimiter)
    cells = rb"(?:%s%s)" % (cell, re.escape(delimiter))
    whole = re.compile(rb"%s{%d}%s\r?\n" % (cells, width - 1, cell))
    unfinished = re.compile(rb'%s{0,%d}+ *"(?:[^"]++|"")*+' % (cells, width - 1))
    parts, done = [], 0
    for row in unpaired:
        start = int(bounds[row])
        if start < done:
            continue
        reach = min(
            int(bounds[min(row + MAX_RECORD_LINES, len(bounds) - 1)]), start + MAX_RECORD_BYTES
        )
        if record := whole.match(data, start, reach):
            flat = record[0].replace(b"\r\n", b"\n")[:-1].replace(b"\n", b" ")
            parts += [data[done:start], flat, b"\n" * record[0].count(b"\n")]
            done = record.end()
        elif (
            reach == len(data)
            and not last
            and unfinished.fullmatch(data, start)
            and not _rows_follow(data[bounds[row + 1] :], delimiter, width)
        ):
            return b"".join([*parts, data[done:start]]), data[start:]
    return b"".join([*parts, data[done:]]), b""


def _rows_follow(data: bytes, delimiter: bytes, width: int) -> bool:
    lines = data.split(b"\n", _ROWS_THAT_END_A_QUOTE)[:-1]
    fitting = sum(line.count(delimiter) == width - 1 for line in lines)
    return fitting == _ROWS_THAT_END_A_QUOTE
