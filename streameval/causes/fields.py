"""The other fields of sampled records, as columns. Ids and free text stop here."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, zip_longest
from operator import is_not
from typing import Any

import numpy as np

from streameval.batch import Array, Matrix, Names, Table
from streameval.errors import InputError
from streameval.settings import Settings
from streameval.utils.limits import MAX_FEATURES
from streameval.values.classes import class_name, dimensions, is_missing, native

OTHER = "(other)"  # any text that may not be shown

_MAX_DEPTH = 5
MAX_ARRAY = 128  # a longer one is an embedding or an image
_MAX_TEXTS = 256  # in one field of one batch
_CLIENTS_PREFIX = "fields."
_PLAIN, _NESTED = (float, int, str), (Mapping, list, tuple)
_is_given = partial(is_not, None)
_NAME = re.compile(r"(?!.*\d{5})[@.]?\w[\w .:/()%\[\]-]{0,79}")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_HAS_AN_ID = (
    "account|author|card|client|cust|customer|device|member|order|org|patient|request|session"
    "|tenant|trace|transaction|user"
)
_PERSON = "author|contact|customer|display|family|first|full|given|last|member|nick|patient|user"
# The last words of a name that holds an id, a person's details, a secret or free text.
_PRIVATE_NAME = re.compile(
    rf"(.* )?(ids?|uuid|guid|puid|user|session|({_HAS_AN_ID})(id| number| num| no)"
    rf"|({_PERSON}) ?name|surname|e?mail|ip|address|phone|tel|msisdn|ssn|iban|passport|dob|birthday"
    r"|token|pass(word|wd|phrase)|pwd|secret|(api|access|secret) ?key|auth|authorization|cookie|jwt"
    r"|prompt|text|message|comment|query|question)"
    r"|name|account|author|customer|member|patient|unnamed \d+|index"
)
_FLAG_OR_COUNT = re.compile(r"(is|has|n|num) ")  # such as has_phone, which reveals no phone
_SECRETS = re.compile(r"(.*\.)?(cookies|credentials?|passwords?|secrets?)\.")
# These move at every onset, or restate the outcome.
_USELESS_NAME = re.compile(
    r"(.* )?(year|month|date|timestamp|datetime|at|correct|incorrect|wrong)|day|week|loss"
)
# A sentence, an address, a date, or a long number or code.
_PRIVATE_TEXT = re.compile(
    r".{41}|(\S+\s+){4}|(\D*\d){8}"
    r"|.*(\S@|://|::\d|\d{6}|\d/\d+/\d\d|(\d+\.){3}\d|[0-9a-fA-F]{12})",
    re.S,
)


def words(name: str) -> str:
    """
    >>> words("request.userID")
    'user id'
    """
    return " ".join(_WORD.findall(name.rpartition(".")[2])).lower()


class FieldFilter:
    """Which fields may explain: those that --feature names, or any whose name is harmless."""

    def __init__(self, settings: Settings) -> None:
        self._given = tuple(_path(name) for name in settings.feature)
        self._sliced = {_path(name) for name in settings.slice_fields()}
        self._id = _path(settings.id_field or "")
        self.allows = lru_cache(4096)(self._allows)

    def _allows(self, name: str) -> bool:
        """Whether a field, or some field inside it, is wanted."""
        path = _path(name)
        if path in (*self._given, _CLIENTS_PREFIX[:-1]):
            return True
        if self._given and not any(
            path.startswith(f"{each}.") or each.startswith(f"{path}.") for each in self._given
        ):
            return False
        if path in self._sliced:
            return True
        if path == self._id or not _NAME.fullmatch(name) or _SECRETS.match(path):
            return False
        last = words(name)
        is_private = _PRIVATE_NAME.fullmatch(last) and not _FLAG_OR_COUNT.match(last)
        return not (is_private or _USELESS_NAME.fullmatch(last))

    def allows_inside(self, name: str) -> bool:
        """An object called "user" may hold a country, though a value of that name is an id."""
        return self.allows(name) or self.allows(f"{name}.x")


def _path(name: str) -> str:
    return re.sub(r"\[(\d+)\]", r".\1", name).removeprefix(_CLIENTS_PREFIX).casefold()


class FieldColumns:
    """Gathers a table of ``numbers``, a matrix, and ``texts``, columns of names.

    >>> columns = FieldColumns(2, FieldFilter(Settings()))
    >>> columns.add_records([{"a": {"b": "1.5"}, "c": "x", "user_id": 7}, {"c": "ann@example.com"}])
    >>> table = columns.table()
    >>> table["numbers"].names, table["texts"]["c"].to_list()
    (('a.b',), ['x', '(other)'])
    """

    def __init__(self, size: int, wanted: FieldFilter, used: Collection[str] = ()) -> None:
        """``used`` are the paths of the label, the prediction and so on."""
        self._size, self._wanted, self._used = size, wanted, used
        self._numbers: dict[str, Array] = {}
        self._texts: dict[str, Names] = {}

    def add_records(self, records: Sequence[Mapping[Any, Any]], prefix: str = "") -> None:
        layouts = set(map(tuple, records))
        if len(layouts) == 1:
            columns = zip(*[record.values() for record in records], strict=True)
            for key, values in zip(layouts.pop(), columns, strict=True):
                self.add(f"{prefix}{key}", values)
            return
        for key, _ in Counter(chain.from_iterable(records)).most_common(MAX_FEATURES):
            self.add(f"{prefix}{key}", [record.get(key) for record in records])

    def add(self, path: str, values: Sequence[Any]) -> None:
        """One field's Python values, which may be objects or arrays of more."""
        if path in self._used or len(self._numbers) + len(self._texts) >= MAX_FEATURES:
            return
        first = next(filter(_is_given, values), None)
        if type(first) not in _PLAIN and (isinstance(first, _NESTED) or dimensions(first)):
            if path.count(".") < _MAX_DEPTH and self._wanted.allows_inside(path):
                self._add_members(path, values, first)
        elif first is not None and self._wanted.allows(path):
            try:
                numbers = np.fromiter(values, np.float64, self._size)
            except (TypeError, ValueError, OverflowError):
                self._add_mixed(path, values)
            else:
                self.add_numbers(path, numbers)

    def add_numbers(self, path: str, numbers: Array) -> None:
        if len(self._numbers) + len(self._texts) < MAX_FEATURES:
            self._numbers[path.removeprefix(_CLIENTS_PREFIX)] = numbers

    def _add_members(self, path: str, values: Sequence[Any], first: Any) -> None:
        if isinstance(first, Mapping):
            objects = [each if isinstance(each, dict | Mapping) else {} for each in values]
            self.add_records(objects, f"{path}.")
        elif len(first) <= MAX_ARRAY:
            arrays = [
                each[:MAX_ARRAY] if isinstance(each, list | tuple) or dimensions(each) else ()
                for each in values
            ]
            for position, column in enumerate(zip_longest(*arrays)):
                self.add(f"{path}.{position}", column)

    def _add_mixed(self, path: str, values: Sequence[Any]) -> None:
        try:
            distinct = dict.fromkeys(values)
        except TypeError:
            values = [each if each is None or np.isscalar(each) else OTHER for each in values]
            distinct = dict.fromkeys(values)
        positions = {value: code for code, value in enumerate(distinct)}
        codes = np.fromiter(map(positions.__getitem__, values), np.int32, self._size)
        self.add_coded(path, codes, distinct)

    def add_coded(self, path: str, codes: Array, distinct: Collection[Any]) -> None:
        """A field of numbers, texts or both, as each row's place among its values, or -1."""
        name, cells = path.removeprefix(_CLIENTS_PREFIX), list[float | str | None]()
        room = _MAX_TEXTS
        for value in distinct:
            cells.append(cell := _cell(value))
            if (room := room - isinstance(cell, str)) < 0:
                self._texts[name] = Names.constant(OTHER, self._size)
                return
        if any(isinstance(each, float) for each in cells):
            numbers = [each if isinstance(each, float) else np.nan for each in cells]
            self._numbers[name] = np.array([*numbers, np.nan])[codes]
        if room < _MAX_TEXTS:
            texts = [each if isinstance(each, str) else None for each in cells]
            self._texts[name] = Names.folded(codes, texts)

    def table(self) -> Table:
        table = Table(self._size).replace(texts=self._texts or None)
        if not self._numbers:
            return table
        with np.errstate(over="ignore"):
            values = np.array(list(self._numbers.values()), np.float32).T.copy()
        values[np.isinf(values)] = np.nan
        return table.replace(numbers=Matrix(values, tuple(self._numbers)))


def _cell(value: Any) -> float | str | None:
    if isinstance(value := native(value), str | bytes):
        return _text_cell(value) if len(value) < 100 else OTHER
    if is_missing(value):
        return None
    with suppress(TypeError, ValueError, OverflowError):
        return float(value)
    return _text_cell(str(value)[:100])


@lru_cache(maxsize=8192)
def _text_cell(value: str | bytes) -> float | str | None:
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    try:
        name = class_name(text)
    except InputError:
        return OTHER
    if name is None:
        return None
    with suppress(ValueError):
        return float(name)
    return OTHER if _PRIVATE_TEXT.match(name) else name
