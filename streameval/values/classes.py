"""One class, however it is spelt.

Spellings of one value fold when it is read. Letter case and yes/no pairs depend on which classes
a model has, so they are matched later, by `match_classes`, and order never matters.
"""

import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from enum import Enum
from itertools import chain
from typing import Any, NamedTuple, Self

from streameval.errors import InputError
from streameval.utils.limits import MAX_NAME_LENGTH
from streameval.utils.text import encodable

BINARY_PAIRS = (("0", "1"), ("-1", "1"), ("no", "yes"), ("negative", "positive"))
_POLARITY = {name: bool(side) for pair in BINARY_PAIRS for side, name in enumerate(pair)}
_WHOLE_NUMBER = re.compile(r"\+?(-?[1-9]\d*|0)(?:\.0+)?|-(0)\.0+")
_SCIENTIFIC_NUMBER = re.compile(r"-?\d(?:\.\d+)?[eE][+-]\d\d?")
_SEVERAL = re.compile(r"""\[\s*\]|[\[(]\s*(?:['"\[{]|[-\d.]+[\s,]+[-\d]).*[\])]""", re.S)
_WEKA_UNKNOWN = re.compile(r"\d+:\?")
_WORD = re.compile(r"[^\W\d]")
_OBJECT = re.compile(r"""\{\s*["'}]""")
_INTERVAL = re.compile(r"\([^,]*,[^,]*\]|\[[^,]*,[^,]*\)")
_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
_NO_VALUE = ("", "nan", "null", "<na>", "\\n", *_SPREADSHEET_ERRORS)
_SPELLINGS = {"true": "1", "false": "0"} | dict.fromkeys(_NO_VALUE)
SEVERAL_LABELS = (
    "a value holds several labels; give --multilabel for multi-label data, or --top-k for ranked "
    "predictions (multilabel= and top_k= in Python)"
)
# No value where classes are numbers or a usual pair, but a class beside EU, or beside High and Low.
NULL_WORDS = frozenset({"NA", "N/A", "n/a", "None"})
_FOLDED_NULL_WORDS = {word.casefold() for word in NULL_WORDS}
_UNKNOWN, _CODES, _WORDS = range(3)
_STRAY_WORDS = 0.01  # of the rows, among codes


def is_missing(value: object) -> bool:
    """None, or what pandas and NumPy's masked arrays use in its place."""
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def native(value: Any) -> Any:
    """What a member of an enum or an Arrow scalar holds, as a JSON log of it would."""
    if isinstance(value, Enum):
        return value.value if isinstance(value.value, str | int | float) else str(value)
    return value.as_py() if hasattr(value, "as_py") else value


def means_no_value(text: str) -> bool:
    """Whether text in the place of a number or a time says that there is none."""
    return text.strip() in NULL_WORDS or _SPELLINGS.get(text.strip().lower(), text) is None


def dimensions(value: object) -> int:
    """Of an array or tensor; 0 for anything else."""
    return int(getattr(value, "ndim", 0))


def class_name(value: object) -> str | None:
    """The class that a value stands for, or None for "no label yet".

    Raises InputError, which never quotes the value.

    >>> [class_name(value) for value in (1.0, "1.0", True, "True", "1.000000e+00", [1], "[1]")]
    ['1', '1', '1', '1', '1', '1', '1']
    >>> [class_name(value) for value in ("01", "250.10", float("nan"))]
    ['01', '250.10', None]
    """
    if type(value) is str:
        return _text_class(value.strip())
    if type(value) is int:
        return _text_class(str(value))
    if is_missing(value):
        return None
    if (held := native(value)) is not value:
        return class_name(held)
    if type(value).__name__ in ("Tensor", "ndarray"):
        return class_name(value.tolist())
    if isinstance(value, list | tuple) and len(value) == 1 and not dimensions(value[0]):
        return class_name(str(value[0]) if isinstance(value[0], list | tuple) else value[0])
    if isinstance(value, list | tuple | set | frozenset | dict) or dimensions(value) > 0:
        raise InputError(SEVERAL_LABELS)
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    return _text_class(str(value).strip())


def _text_class(text: str) -> str | None:
    if len(text) > MAX_NAME_LENGTH:
        raise InputError(f"a name is over {MAX_NAME_LENGTH} characters long")
    if text.isdecimal():
        text = unicodedata.normalize("NFKC", text)  # full-width digits, as an IME types them
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1] or whole[2]
    if not text.isalnum():
        if _SCIENTIFIC_NUMBER.fullmatch(text) and float(text).is_integer():
            return str(int(float(text)))
        if (only := _only_element(text)) is not None:
            return class_name(only[0])
        if _WEKA_UNKNOWN.fullmatch(text):
            return None
        if _OBJECT.match(text):
            raise InputError("a value is an object; name a field in it with a dotted path")
        if _SEVERAL.fullmatch(text) and not _INTERVAL.fullmatch(text):
            raise InputError(SEVERAL_LABELS)
        text = encodable(text)
    return _SPELLINGS.get(text.lower(), text)


def _only_element(text: str) -> list[object] | None:
    """The list of one class that a model's predict() returns for one row, as JSON or as printed."""
    if text.startswith("[") and "," not in text:
        with suppress(ValueError):
            elements = json.loads(text.replace("'", '"'), parse_float=str, parse_constant=str)
            return elements if len(elements) == 1 else None
    return None


class ClassKinds(NamedTuple):
    """Whether an input's classes so far have been words, or codes such as 0, 1, no and yes.

    The labels are asked first, since a model may answer "error", or have yet to answer "maybe".

    >>> ClassKinds.of(["NA", "0"], ["error"]).codes, ClassKinds.of(["NA", "maybe"], ["no"]).codes
    (True, False)
    """

    labels: int = _UNKNOWN
    predictions: int = _UNKNOWN
    text: int = 0  # whether any has been a word, such as yes, and not a number

    @classmethod
    def of(cls, labels: Collection[str], predictions: Collection[str]) -> Self:
        names = (name for name in chain(labels, predictions) if name not in NULL_WORDS)
        return cls(_kind(labels), _kind(predictions), int(any(map(_WORD.search, names))))

    def merged(self, other: Self) -> Self:
        return type(self)(*map(max, self, other))

    @property
    def answers_in_words(self) -> bool:
        return bool(self.predictions and self.text)

    @property
    def codes(self) -> bool:
        return (self.labels or self.predictions) == _CODES

    @property
    def predicts_codes(self) -> bool:
        return self.predictions == _CODES


def null_words_are_classes(labels: Mapping[str, float], predictions: Mapping[str, float]) -> bool:
    """Given the rows of each of a model's labels, and of each of its predictions.

    >>> null_words_are_classes({"NA": 1}, {"EU": 1}), null_words_are_classes({"NA": 1}, {"NA": 1})
    (True, False)
    >>> null_words_are_classes({"0": 9, "unknown": 1}, {"0": 9, "error": 1})
    False
    """
    shown = []
    for side, other in ((labels, predictions), (predictions, labels)):
        rows, shared = [0.0] * 3, {name.casefold() for name in other} - _FOLDED_NULL_WORDS
        for name, count in side.items():
            rows[_kind([name])] += count + 1
        # Beside codes, a word that only one side has is no class.
        if rows[_CODES] and shared:
            words = (name for name in side if _kind([name]) == _WORDS)
            rows[_WORDS] = sum(side[name] + 1 for name in words if name.casefold() in shared)
        if rows[_CODES] or rows[_WORDS]:
            shown.append(rows[_WORDS] > _STRAY_WORDS * rows[_CODES])
    return bool(shown) and all(shown)


def _kind(names: Iterable[str]) -> int:
    kind = _UNKNOWN
    for name in names:
        if name.isdecimal() or polarity(name) is not None:
            kind = _CODES
        elif name and name not in NULL_WORDS:
            return _WORDS
    return kind


def polarity(name: str) -> bool | None:
    """Whether a name is the positive or negative half of a usual pair; None for other names."""
    return _POLARITY.get(name.casefold())


def is_binary_pair(names: Iterable[str]) -> bool:
    """Whether all the names come from one usual pair, such as no/yes."""
    folded = {name.casefold() for name in names}
    return any(folded <= set(pair) for pair in BINARY_PAIRS)


def same_class(name: str, other: str) -> bool:
    """Whether two names mean one class, allowing for case and for yes against 1."""
    if name.casefold() == other.casefold():
        return True
    return (
        polarity(name) is not None
        and polarity(name) == polarity(other)
        and ({name, other} != {"-1", "0"})
    )


def match_classes(truths: Iterable[str], classes: Collection[str]) -> dict[str, str]:
    """Map each spelling of the truth to the model's class that it means, or else to itself.

    >>> match_classes(["CAT", "dog"], ["Cat"])
    {'CAT': 'Cat', 'dog': 'dog'}
    >>> match_classes(["no", "Yes"], ["0", "1"])
    {'Yes': '1', 'no': '0'}
    """
    truths = sorted(truths)
    if set(classes).issuperset(truths):
        return dict(zip(truths, truths, strict=True))
    spellings: dict[str, set[str]] = {}
    for name in classes:
        spellings.setdefault(name.casefold(), set()).add(name)
    sides = _binary_sides(classes)
    # With -1, 0 and 1 all in use, two negative names are two classes.
    if {"-1", "0"} <= set(truths):
        sides = {}
    matched = {}
    for truth in truths:
        side = polarity(truth)
        if truth.casefold() not in spellings and side is not None and side in sides:
            matched[truth] = sides[side]
        else:
            known = spellings.setdefault(truth.casefold(), {truth})
            matched[truth] = next(iter(known)) if len(known) == 1 else truth
    return matched


def _binary_sides(classes: Collection[str]) -> dict[bool, str]:
    if len(classes) > 2 or not is_binary_pair(classes):
        return {}
    sides = {bool(polarity(name)): name for name in classes}
    return sides if len(sides) == len(classes) else {}


def natural_order(name: str) -> tuple[bool, float, str]:
    """A sort key that puts class 2 before class 10, and numbers before words."""
    numeric = _WHOLE_NUMBER.fullmatch(name) is not None
    return not numeric, float(name) if numeric else 0.0, name


def printable(text: str) -> str:
    r"""Users' text with control characters spelt out, so that it cannot steer a terminal.

    >>> print(printable("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
