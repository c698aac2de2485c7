"""Finding the header of a CSV or TSV file, below any title rows, and its delimiter."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from streameval.formats.fields.chooser import FieldChooser
from streameval.formats.syntax.json_split import BOM
from streameval.formats.usual_names import FIELD_NAME, ROLES, normalised

MAX_TITLE_LINES = 50
MAX_COLUMNS = 30_000
_DELIMITERS = ",;\t|"
_UNNAMED = "Unnamed: "  # as pandas has it
_HEADER_ROLES = {"id", "label", "prediction", "score", "scores", "confidence"}


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    line: bytes  # as written, so that a repeat of it can be passed over

    def without_values(self) -> "Header":
        """For storing a line that may be the first record of a file with no header."""
        if all(map(FIELD_NAME.fullmatch, self.names)):
            return self
        names = _unique([name if FIELD_NAME.fullmatch(name) else "" for name in self.names])
        return Header(names, self.delimiter, b"\n")


def split(line: str, delimiter: str) -> list[str] | None:
    """One line's cells, or None if a quote is left open. It reads quotes as Arrow does.

    >>> split('a, "b,""c"" d" ,5" disk,', ",")
    ['a', 'b,"c" d ', '5" disk', '']
    """
    if '"' not in line:
        return line.split(delimiter, MAX_COLUMNS)
    mark = re.escape(delimiter)
    cell = re.compile(rf'(?: *+"((?:[^"]++|"")*+)"|(?! *+"))([^{mark}]*+){mark}')
    cells, position, line = list[str](), 0, line + delimiter
    while position < len(line) and len(cells) <= MAX_COLUMNS:
        if (match := cell.match(line, position)) is None:
            return None
        cells.append((match[1] or "").replace('""', '"') + match[2])
        position = match.end()
    return cells


def find(lines: list[bytes], chooser: FieldChooser, complete: bool) -> tuple[Header, int] | None:
    """The header and the position of the first line after it; None if more lines are needed."""
    options = [
        (Header(_unique(cells[:MAX_COLUMNS]), delimiter, line), position + 1)
        for position, line in enumerate(lines)
        if line.strip(b",;\t| ") and not line.lower().startswith(b"sep=")
        for delimiter in _DELIMITERS
        if (cells := split(line.decode(errors="replace"), delimiter))
    ]
    if not options:
        return None
    widths = {(header.delimiter, after): len(header.names) for header, after in options}
    likeness = [_likeness(header, after, widths, chooser) for header, after in options]
    header, after = options[likeness.index(max(likeness))]
    named = _named(header, chooser)
    # A header that a later one only adds to has rows of its own, and is no title.
    for (earlier, below), (count, _, _) in zip(options, likeness, strict=True):
        has_row = widths.get((earlier.delimiter, below + 1)) == len(earlier.names)
        if below + 1 < after and count > 1 and has_row and _named(earlier, chooser) <= named:
            return earlier, below
    if not named and _lists_ids(options, chooser):
        return Header(["id"], ",", b"id"), options[0][1] - 1
    alone = len({after for _, after in options}) == 1
    if complete and alone and not named and not chooser.settings.label_value:
        # Read as a row too, the line is rejected with a message that says what it holds.
        # No row is a bare newline, so none is passed over as a repeat.
        return header._replace(line=b"\n"), after - 1
    # One usual name could be a title, such as "Score,0.93", with the header yet to be written.
    _, filled, _ = max(likeness)
    sure = len(named) > 1 or filled == len(header.names) or (named and filled > 1)
    return (header, after) if complete or sure else None


def is_missing(first_line: bytes, earlier: Header, chooser: FieldChooser) -> bool:
    """Whether a file opens with a row of its earlier header, as after a rotation."""
    cells = split(first_line.rstrip(b"\r").decode(errors="replace"), earlier.delimiter) or []
    return len(cells) == len(earlier.names) > 1 and not any(map(chooser.matters, cells))


def changes(
    data: bytes, current: Header, chooser: FieldChooser
) -> Iterator[tuple[int, int, Header]]:
    """The start and end of each later header: a line with all the usual names of the current."""
    named = _named(current, chooser)
    marks = [name.encode() for name in current.names if normalised(name) in named]
    # Most chunks lack one of the letters, and a search for one byte is many times faster.
    wanted: list[int | bytes] = [*set(b"".join(marks)), *sorted(marks, key=len, reverse=True)]
    if len(marks) < 2 or not all(each in data for each in wanted):
        return
    end = 0
    while (hit := data.find(marks[-1], end)) >= 0:
        start, end = data.rfind(b"\n", 0, hit) + 1, data.index(b"\n", hit) + 1
        line = data[start:end].rstrip(b"\r\n").removeprefix(BOM)
        if all(mark in line for mark in marks):
            cells = split(line.decode(errors="replace"), current.delimiter) or []
            later = Header(_unique(cells[:MAX_COLUMNS]), current.delimiter, line)
            if named <= _named(later, chooser):
                yield start, end, later


def _likeness(
    header: Header, after: int, widths: dict[tuple[str, int], int], chooser: FieldChooser
) -> tuple[int, int, int]:
    """How like a header a line is: by its usual names, its cells, and the rows that fit it."""
    below = range(after + 1, MAX_TITLE_LINES + 1)
    fitting = sum(widths.get((header.delimiter, row)) == len(header.names) for row in below)
    filled = sum(not name.startswith(_UNNAMED) for name in header.names)
    # R and pandas give the column of row numbers no name.
    filled += filled > 1 and header.names[0].startswith(_UNNAMED)
    return len(_named(header, chooser)), filled if fitting else 0, fitting


def _named(header: Header, chooser: FieldChooser) -> set[str]:
    return {
        normalised(name)
        for name in header.names
        if chooser.matters(name) and ROLES.get(normalised(name), ("id",))[0] in _HEADER_ROLES
    }


def _lists_ids(options: list[tuple[Header, int]], chooser: FieldChooser) -> bool:
    """Whether the lines are ids alone, with no header."""
    if chooser.role != "labels" or not chooser.settings.label_value:
        return False
    alone = all(len(header.names) == 1 for header, _ in options)
    return alone and re.search(r"\d", options[0][0].names[0]) is not None


def _unique(cells: list[str]) -> list[str]:
    """Names without stray spaces. A repeated name gains one, so it stays a rival of the first."""
    seen, names = set[str](), list[str]()
    for name in (cell.strip().removeprefix("# ") for cell in cells):
        names.append(name + " " * (name in seen) if name else f"{_UNNAMED}{len(names)}")
        seen.add(name)
    return names
