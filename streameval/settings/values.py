"""Parsers for single option values. Each raises ValueError with the remedy."""

import math
import os
import re
from collections.abc import Callable
from zoneinfo import ZoneInfo

from streameval.utils.limits import MAX_TOP_K, MAX_WINDOW_ROWS
from streameval.utils.text import encodable
from streameval.utils.units import Span, parse_seconds, parse_span
from streameval.values.answers import search
from streameval.values.classes import class_name
from streameval.values.lists import NO_TAGS

# USER:PASSWORD@ in a database's URL, where an @ after HOST:PORT/NAME?KEY= is in a value.
_PASSWORD = re.compile(
    r"(sql|postgres)[\w+]*://[^/:]*:(?!\d+[/,][^@]*\?\w+=).*@|(^|[?&;\s])(ssl)?password\s*=",
    re.I | re.S,
)


def path(value: object) -> str:
    if not isinstance(value, str | os.PathLike) or not str(value).strip():
        raise ValueError("give some text")
    return str(value)


def text(value: object) -> str:
    return encodable(path(value))


def source(value: object) -> str:
    """A source's name is shown and stored, so it may hold no password."""
    if _PASSWORD.search(text(value)):
        raise ValueError(
            "it holds a password; leave that out, and give it in PGPASSWORD or --password-file"
        )
    return path(value)


def switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("use true or false")
    return value


def one_class(value: object) -> str:
    name = class_name(value)
    if name is None:
        raise ValueError("give the name of a class")
    return name


def assumed_class(value: object) -> str:
    """A class or, under --multilabel, ``[]`` for no tags."""
    return NO_TAGS if str(value).strip() == NO_TAGS else one_class(value)


def top_k(value: object) -> int:
    if not str(value).isdecimal() or not 1 <= int(str(value)) <= MAX_TOP_K:
        raise ValueError(f"give a whole number from 1 to {MAX_TOP_K}")
    return int(str(value))


def rule(value: object) -> tuple[str, str]:
    pattern, _, name = text(value).rpartition("=")
    if not pattern:
        raise ValueError("write it as REGEX=CLASS")
    try:
        search(pattern, [""])
    except ValueError as error:
        raise ValueError(f"{error}; the syntax is RE2's, with no lookaround or \\1") from None
    return pattern, one_class(name)


def tag_threshold(value: object) -> tuple[str, float]:
    tag, _, threshold = text(value).rpartition("=")
    if not tag:
        raise ValueError("write it as TAG=X")
    return one_class(tag), number(threshold)


def number(value: object) -> float:
    try:
        parsed = float(str(value))
    except ValueError:
        parsed = math.nan
    if not math.isfinite(parsed):
        raise ValueError("give a number, such as 0.5")
    return parsed


def fraction(value: object) -> float:
    if not 0 <= number(value) < 1:
        raise ValueError("give a number from 0 up to 1, such as 0.01")
    return number(value)


def share(value: object) -> float:
    if not 0 <= number(value) <= 1:
        raise ValueError("give a number from 0 to 1, such as 0.05")
    return number(value)


def window(value: object) -> Span:
    span = parse_span(value)
    if span.rows > MAX_WINDOW_ROWS:
        raise ValueError(f"a count window holds at most {MAX_WINDOW_ROWS:,} rows; use a time span")
    return span


def days(value: object) -> float:
    seconds = parse_seconds(value)
    if seconds < 86_400:
        raise ValueError("give a day or more, such as 90d")
    return seconds


def pair(value: object) -> tuple[str, str]:
    key, equals, rest = text(value).partition("=")
    if not equals or not key.strip():
        raise ValueError("write it as NAME=VALUE")
    return key.strip(), rest


def score_field(value: object) -> tuple[str | None, str]:
    if "=" not in text(value):
        return None, text(value)
    name, field = pair(value)
    return one_class(name), text(field)


def gate(value: object) -> tuple[str, float]:
    metric, floor = pair(value)
    return metric, number(floor)


def target(value: object) -> tuple[str, float]:
    key, wanted = pair(value)
    key = choice("threshold", "precision", "recall", "fpr", "flagged")(key)
    return key, number(wanted) if key == "threshold" else share(wanted)


def compared_names(value: object) -> tuple[str, str]:
    parts = value if isinstance(value, list | tuple) else text(value).split(",")
    names = [str(part).strip() for part in parts]
    if len(names) != 2 or not all(names) or names[0] == names[1]:
        raise ValueError("name two models or versions, as CHAMPION,CANDIDATE")
    return names[0], names[1]


def address(value: object) -> tuple[str, int]:
    host, _, port = str(value).rpartition(":")
    if not port.isdecimal() or int(port) > 65_535:
        raise ValueError("write it as HOST:PORT, such as 127.0.0.1:19637")
    return host.strip("[]") or "127.0.0.1", int(port)


def timezone(value: object) -> str:
    try:
        return ZoneInfo(text(value)).key
    except (KeyError, ValueError, OSError):
        raise ValueError("give an IANA zone, such as UTC or Europe/Berlin") from None


def choice(*names: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if str(value).lower() not in names:
            raise ValueError(f"choose from {', '.join(names)}")
        return str(value).lower()

    return parse
