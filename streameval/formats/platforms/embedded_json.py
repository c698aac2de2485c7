"""JSON that a field holds as text."""

import re
from contextlib import suppress
from typing import Any

from streameval.formats.platforms.base import decode_json, parse

_BARE_JSON = re.compile(r'"[^"]*"|[01](\.0)?|0\.\d+|\d(\.\d+)?[eE]-\d+')


def parsed(value: Any) -> Any:
    """The object or array that text holds. Any other value stays as it is."""
    return parse(value) if type(value) is str and value.lstrip()[:1] in ("{", "[") else value


def listed_items(values: list[Any]) -> list[Any]:
    """Vertex AI holds each row's JSON as text, even where that is a bare score or class."""
    if not values or type(values[0]) is not str:
        return values
    with suppress(TypeError, ValueError):  # objects throughout, at twice the speed
        if "{" <= min(values) <= max(values) < "|":
            return list(map(decode_json, values))
    return [parse(v) if type(v) is str and _BARE_JSON.fullmatch(v) else parsed(v) for v in values]


def lookup(value: Any, path: str) -> Any:
    """What a dotted path leads to, even through JSON held as text, or None."""
    if type(value) is dict and path in value:
        return value[path]
    for step in path.split("."):
        try:
            value = parsed(value)
        except ValueError:
            return None
        if type(value) is list and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if type(value) is dict else None
    return value
