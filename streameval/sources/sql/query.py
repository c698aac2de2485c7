"""A feed's query, and which of its columns tell rows apart and put them in order."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from streameval.errors import InputError, SettingsError
from streameval.formats.usual_names import ROLES, listing, normalised
from streameval.settings import Feed

ONLY_READS = "streameval only reads, so give one SELECT"
_COMMENT = r"--[^\n]*+|/\*.*?\*/"
# This only gives a clear message. The database refuses writes, as the connection is read-only.
_READING = re.compile(rf"(?:[\s(]|{_COMMENT})*+(select|with|values|table)\b", re.I | re.S)
_LAST_SEMICOLON = re.compile(rf"('[^']*'|{_COMMENT})|;(?:[\s;]|{_COMMENT})*+\Z", re.S)


class Unavailable(InputError):
    """The query cannot be run now."""


class BadQuery(Unavailable):
    """Trying again is unlikely to help."""


class Columns(NamedTuple):
    names: tuple[str, ...]
    id: str | None
    cursor: str | None


@dataclass(frozen=True)
class SqlQuery:
    text: str
    cursor: str | None
    id_fields: tuple[str, ...]  # that options name
    prefix: str  # of its options
    has_format: bool  # an option says how its records are wrapped

    @classmethod
    def of(cls, feed: Feed) -> "SqlQuery":
        settings, labels = feed.settings, feed.role == "labels"
        prefix = "--label-" if labels else "--"
        if feed.query is None:
            example = "id, label FROM labels" if labels else "* FROM predictions"
            raise SettingsError(f"{feed.source} needs {prefix}query, such as 'SELECT {example}'")
        if not _READING.match(feed.query):
            raise SettingsError(f"{prefix}query is refused: {ONLY_READS}")
        ids = (settings.label_id_field if labels else None, settings.id_field)
        cursor = settings.label_cursor if labels else settings.cursor
        text, format = (
            _LAST_SEMICOLON.sub(r"\1", feed.query),
            settings.label_format if labels else settings.format,
        )
        return cls(text, cursor, tuple(filter(None, ids)), prefix, format is not None)

    @property
    def subquery(self) -> str:
        """The query may end in a comment."""
        return f"({self.text}\n)"

    def columns(self, names: Sequence[str]) -> Columns:
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise BadQuery(
                f"{self.prefix}query gives more than one column {twice[0]!r}; "
                "leave one out, or rename it with AS"
            )
        known = {normalised(name): name for name in names} | {name: name for name in names}

        def find(name: str) -> str | None:
            return known.get(name) or known.get(normalised(name))

        cursor = find(self.cursor) if self.cursor else None
        if self.cursor and not cursor:
            raise BadQuery(
                f"{self.prefix}cursor names {self.cursor!r}, which is not among {listing(names)}; "
                f"add it to {self.prefix}query"
            )
        parts = ((ROLES.get(normalised(name), ("", 0)), name) for name in names)
        usual = [name for (role, _), name in sorted(parts) if role == "id"]
        ids = filter(None, [*map(find, self.id_fields), *usual])
        return Columns(tuple(names), next(ids, None), cursor)
