"""One value that lists classes: a row's tags, or its predictions from best to worst."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

from streameval.errors import InputError
from streameval.values.classes import class_name, is_missing

# What the label and prediction columns of a multi-label row hold. The tags have their own columns.
NO_TAGS, SOME_TAGS, OTHER_TAGS = MARKS = "[]", "(tags)", "(other tags)"

_DELIMITERS = "|;,"
# Python prints lists with single quotes, and NumPy without commas.
_PRINTED = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,'":][^,'":]*)""")
_PLAIN = frozenset({str, int})
_NAME_KEYS = ("label", "class", "name", "class_name")


def tags_of(value: Any, classes: Sequence[str] = (), pairs: bool = False) -> Any:
    """A value's tags as they are written, or None for no value. Raises InputError.

    ``pairs`` says that ``[0, 1]`` is an indicator array, and not the tags 0 and 1.

    >>> [tags_of(value) for value in ("a|b", "['a' 'b']", {"a": True, "b": 0}, [0, 0, 1], None)]
    [['a', 'b'], ['a', 'b'], ['a'], [2], None]
    """
    kind = type(value)
    if kind is dict:
        if (flags := flags_of(value.values())) is None:
            raise InputError("each tag needs true or false; give scores with --score-field")
        return [*compress(value, flags)]
    if kind is list or kind is tuple:
        if not value or type(value[0]) is str or (flags := flags_of(value)) is None:
            return value
        if len(flags) == len(classes):
            return [*compress(classes, flags)]
        if len(flags) <= 2 and type(value[0]) is not bool and not pairs:
            if flags in (b"\0\0", b"\1\1"):
                raise InputError("[0, 1] may be flags or the tags 0 and 1; give --classes")
            return value
        if classes:
            raise InputError(f"there are {len(flags)} flags in a row, but {len(classes)} classes")
        return [*compress(range(len(flags)), flags)]
    if kind is set or kind is frozenset:
        return value
    return None if (plain := unpacked(value)) is None else tags_of(plain, classes, pairs)


def flags_of(values: Any) -> bytes | None:
    """The values as bytes, if each is 0, 1 or a boolean."""
    try:
        flags = bytes(values)
    except (TypeError, ValueError):
        spelt = [class_name(each) for each in values]
        return bytes(each == "1" for each in spelt) if {"0", "1"}.issuperset(spelt) else None
    return None if flags.strip(b"\0\1") else flags


def has_flags(value: Mapping[str, Any]) -> bool:
    """Whether an object gives true or false for each tag."""
    try:
        return flags_of(value.values()) is not None
    except InputError:
        return False


def are_pairs_of_flags(values: Iterable[Any]) -> bool:
    """Whether every value is like ``[0, 1]``, in more than one way, which sets of tags are not."""
    found = set()
    for value in map(unpacked, values):
        if value is not None:
            found.add(flags := flags_of(value) if len(value) == 2 else None)
            if flags is None:
                return False
    return found != {b"\0\1"}


def offered_tags(value: Any, classes: Sequence[str]) -> Sequence[object]:
    """The tags that a value has a flag for, whether it is set or not."""
    plain = unpacked(value)
    if isinstance(plain, dict):
        return list(plain)
    flagged = isinstance(plain, list) and len(plain) > 2 and flags_of(plain) is not None
    return (classes or range(len(plain))) if flagged else ()


def ranking_of(value: Any) -> list[object] | None:
    """The classes in a ranked list, or None for a value that is no list.

    >>> ranking_of('["b", "a"]'), ranking_of([{"label": "b", "score": 0.9}]), ranking_of("a, b")
    (['b', 'a'], ['b'], None)
    >>> ranking_of("b|a")
    ['b', 'a']
    """
    if type(value) is list and _PLAIN.issuperset(map(type, value)):
        return value
    if isinstance(value, str | bytes):
        text = value.decode(errors="replace") if isinstance(value, bytes) else value
        if not text.lstrip().startswith("[") and "|" not in text:  # Class names have commas.
            return None
    elif not isinstance(value, list | tuple) and not getattr(value, "ndim", 0):
        return None
    return [_ranked_class(entry) for entry in unpacked(value)]


def _ranked_class(entry: Any) -> object:
    if isinstance(entry, dict):
        return next((entry[key] for key in _NAME_KEYS if key in entry), entry)
    return entry[0] if isinstance(entry, list | tuple) and len(entry) == 2 else entry


def listed_name(value: object) -> str | None:
    """The class that one element of a list stands for."""
    if isinstance(value, float) and value % 1 > 0:
        raise InputError("a list holds fractions, which are not classes; give --score-field")
    if isinstance(value, list | tuple | set | dict):
        raise InputError("a list holds lists or objects, where classes were expected")
    return class_name(value)


def unpacked(value: Any) -> Any:
    """Any value as a list, a dict or None."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return _from_text(value.strip())
    if hasattr(value, "iloc") and not str(value.index.dtype).startswith("int"):
        return dict(value.items())
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    return None if is_missing(value) or value != value else [value]


def _from_text(text: str) -> Any:
    if text[:1] + text[-1:] not in ("[]", "{}", "()") and text != "set()":
        delimiter = next((each for each in _DELIMITERS if each in text), None)
        return text.split(delimiter) if delimiter else [text] if class_name(text) else None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        inner = "" if text == "set()" else text[1:-1]
    items: list[object] = []
    for single, double, bare in _PRINTED.findall(inner):
        words = bare.split()
        numeric = all(word.lstrip("-").replace(".", "").isdecimal() for word in words)
        items += map(_printed, words if numeric or "," not in inner else [bare.strip()])
        items += [single or double] if not bare else []
    if text[0] == "{" and ":" in _PRINTED.sub("", inner):
        return dict(zip(items[::2], items[1::2], strict=False))
    return items


def _printed(word: str) -> object:
    if word.lower() in ("true", "false"):
        return word.lower() == "true"
    try:
        return json.loads(word.removesuffix("."))
    except (ValueError, RecursionError):
        return word
