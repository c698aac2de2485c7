"""Cut bytes into chunks of whole lines. A line past the record limit is skipped, not held."""

from codecs import BOM_UTF8
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from streameval.batch import Chunk
from streameval.formats.syntax.json_split import count_lines
from streameval.sources.base import Piece
from streameval.sources.content import Content, Plain
from streameval.status import Rejection
from streameval.utils.limits import MAX_RECORD_BYTES


@dataclass(frozen=True, slots=True)
class Cursor:
    offset: int = 0
    line: int = 1
    # Inside a line that was refused or is a long JSON array, or after one taken with no newline.
    within: Literal["refused", "array", "taken"] | None = None


class Cut(NamedTuple):
    """One step: the bytes it passed over and the cursor after them. Drop it to undo it."""

    cursor: Cursor
    passed: bytes = b""
    lines: bytes = b""
    rejection: Rejection | None = None
    rest: bytes = b""  # a last line with no newline, which the cursor has not passed


def cut_lines(content: Content, cursor: Cursor, size: int) -> Cut:
    """About ``size`` bytes of whole lines. Nothing is passed once no whole line is left."""
    block = content.read_at(cursor.offset, size)
    if not block:
        return Cut(cursor)
    if cursor.within == "refused":
        return _skip_line(cursor, block)
    if cursor.within == "taken" and not block.startswith(b"{"):
        return _after_taken_line(cursor, block)
    end = block.rfind(b"\n") + 1
    if not end and len(block) == size:
        block = content.read_at(cursor.offset, MAX_RECORD_BYTES + 1)
        end = block.find(b"\n") + 1
    if end:
        lines = block[:end]
        return Cut(Cursor(cursor.offset + end, cursor.line + count_lines(lines)), lines, lines)
    if len(block) > MAX_RECORD_BYTES:
        if end := _array_break(cursor, block):
            passed = block[:end]
            return Cut(Cursor(cursor.offset + end, cursor.line, "array"), passed, passed + b"\n")
        detail = f"a line is over {MAX_RECORD_BYTES >> 20} MiB long; write one record per line"
        rejection = Rejection("too_large", detail=detail, line=cursor.line)
        return _skip_line(cursor, block)._replace(rejection=rejection)
    return Cut(cursor, rest=block)


def take_rest(cut: Cut) -> Cut:
    """Accept a last line that has no newline."""
    cursor = Cursor(cut.cursor.offset + len(cut.rest), cut.cursor.line + 1, "taken")
    return Cut(cursor, cut.rest, cut.rest + b"\n")


def pieces_of(cut: Cut, start: Cursor, stream: str, file: str, backlog: bool) -> list[Piece]:
    if cut.rejection:
        return [replace(cut.rejection, file=file)]
    chunk = Chunk(cut.lines, stream, file, start.line, backlog, lines=cut.cursor.line - start.line)
    return [chunk] if cut.lines else []


def cut_finished(content: Plain, cursor: Cursor, size: int) -> Cut:
    """The next lines of a file that will not grow, so its last needs no newline."""
    cut = cut_lines(content, cursor, content.size_to_line_end(cursor.offset, size))
    return take_rest(cut) if cut.rest and not content.damage else cut


def ending_of(content: Plain, file: str, cursor: Cursor, backlog: bool) -> list[Piece]:
    last = Chunk(b"", file, file, cursor.line, backlog, last=True)
    if content.damage is None:
        return [last]
    reason, detail = content.damage
    return [Rejection(reason, detail=detail, file=file, line=cursor.line), last]


def _array_break(cursor: Cursor, block: bytes) -> int:
    """Where a JSON array on one line, as pandas saves it, can take a newline; 0 for nowhere."""
    if cursor.within != "array" and not block.removeprefix(BOM_UTF8).startswith(b'[{"'):
        return 0
    for end in (len(block) // 4, len(block)):
        if (at := max(block.rfind(gap, 0, end) for gap in (b'},{"', b'}, {"'))) >= 0:
            return at + len(b"},")
    return 0


def _skip_line(cursor: Cursor, block: bytes) -> Cut:
    if end := block.find(b"\n") + 1:
        return Cut(Cursor(cursor.offset + end, cursor.line + 1), block[:end])
    return Cut(Cursor(cursor.offset + len(block), cursor.line, "refused"), block)


def _after_taken_line(cursor: Cursor, block: bytes) -> Cut:
    if block.startswith(b"\n"):
        return Cut(Cursor(cursor.offset + 1, cursor.line), b"\n")
    if block[:1].isspace():
        return Cut(replace(cursor, offset=cursor.offset + 1), block[:1])
    same_line = replace(cursor, line=cursor.line - 1)
    detail = "a line went on after a long pause, when its first part had been read as the whole"
    rejection = Rejection("split_line", detail=detail, line=same_line.line)
    return _skip_line(same_line, block)._replace(rejection=rejection)
