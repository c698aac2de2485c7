"""When a last line with no newline is whole, and when its writer is only part-way through it.

A complete JSON object is whole at once. Any other line is whole only after its file has been
still for a while, and the more the line looks cut off, the longer that is.
"""

import json
from codecs import BOM_UTF8

PAUSE_SECONDS = 5.0
LONG_PAUSE_SECONDS = 30.0
HALF_LINE_PAUSE_SECONDS = 3600.0
_STDIO_BLOCK_BYTES = 4096


def pause_before_taking(line: bytes, first_line: bytes, file_size: int, ends_lines: bool) -> float:
    """``ends_lines`` says that the file's writer has been seen to end its lines.

    >>> [pause_before_taking(line, b"id,label", 20, False) for line in (b'{"a":1}', b"7,1", b"7")]
    [0.0, 5.0, 3600.0]
    """
    line = line.removeprefix(BOM_UTF8).lstrip()
    if line.startswith(b"{"):
        return 0.0 if _is_json(line) else HALF_LINE_PAUSE_SECONDS
    if (
        file_size % _STDIO_BLOCK_BYTES == 0  # C's stdio flushes whole blocks, in mid-line
        or line.count(b"{") > line.count(b"}")
        or (b"{" not in first_line and _separators(line) < _separators(first_line))
    ):
        return HALF_LINE_PAUSE_SECONDS
    return LONG_PAUSE_SECONDS if ends_lines else PAUSE_SECONDS


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _separators(line: bytes) -> int:
    return max(map(line.count, (b",", b";", b"\t")))
