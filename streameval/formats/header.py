"""Finding the header of a CSV or TSV file, below any title rows, and its delimiter."""

import csv
import re
from typing import NamedTuple

from streameval.formats.fields import Chooser
from streameval.formats.vocabulary import ROLES, plain

MAX_TITLE_LINES = 50
_DELIMITERS = ",;\t|"
_UNNAMED = "Unnamed: "  # as pandas has it
_TELLING_ROLES = {"id", "label", "prediction", "score", "scores", "confidence"}


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    line: bytes  # as written, so that a repeat of it can be passed over


def split(line: str, delimiter: str) -> list[str] | None:
    """One line's cells, or None if its quotes do not pair up."""
    if '"' not in line:
        return line.split(delimiter)
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return None


def find(lines: list[bytes], chooser: Chooser, complete: bool) -> tuple[Header, int] | None:
    """The header and the position of the first line after it; None if more lines are needed."""
    options = [
        (Header(_unique(cells), delimiter, line), position + 1)
        for position, line in enumerate(lines)
        if line.strip(b",;\t| ") and not line.lower().startswith(b"sep=")
        for delimiter in _DELIMITERS
        if (cells := split(line.decode(errors="replace"), delimiter))
    ]
    if not options:
        return None
    merits = [_merit(header, lines[after:], chooser) for header, after in options]
    header, after = options[merits.index(max(merits))]
    named = _named(header, chooser)
    if not named and _lists_ids(options, chooser):
        return Header(["id"], ",", b"id"), options[0][1] - 1
    # One usual name could be a title, such as "Score,0.93", with the header yet to be written.
    _, filled, _ = max(merits)
    sure = len(named) > 1 or filled == len(header.names) or (named and filled > 1)
    return (header, after) if complete or sure else None


def _merit(header: Header, below: list[bytes], chooser: Chooser) -> tuple[int, int, int]:
    rows = [split(line.decode(errors="replace"), header.delimiter) or [] for line in below[:20]]
    fitting = sum(len(row) == len(header.names) for row in rows)
    filled = sum(not name.startswith(_UNNAMED) for name in header.names)
    return len(_named(header, chooser)), filled if fitting else 0, fitting


def _named(header: Header, chooser: Chooser) -> set[str]:
    return {
        plain(name)
        for name in header.names
        if chooser.matters(name) and ROLES.get(plain(name), ("id",))[0] in _TELLING_ROLES
    }


def _lists_ids(options: list[tuple[Header, int]], chooser: Chooser) -> bool:
    """Whether the lines are ids alone, with no header."""
    if chooser.role != "labels" or not chooser.settings.label_value:
        return False
    alone = all(len(header.names) == 1 for header, _ in options)
    return alone and re.search(r"\d", options[0][0].names[0]) is not None


def _unique(cells: list[str]) -> list[str]:
    """Names without stray spaces. A repeated name gains one, so it stays a rival of the first."""
    seen: dict[str, int] = {}
    names = []
    for name in (cell.strip().removeprefix("# ") for cell in cells):
        seen[name] = seen.get(name, -1) + 1
        names.append(name + " " * seen[name] if name else f"{_UNNAMED}{len(names)}")
    return names
