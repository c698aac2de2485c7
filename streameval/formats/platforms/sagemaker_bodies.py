"""The bodies in SageMaker's records: CSV, JSON, JSON Lines, or base64 of those."""

from __future__ import annotations

import binascii
import csv
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from streameval.batch import Ints
from streameval.formats.cells import arrays
from streameval.formats.cells.arrays import Array
from streameval.formats.cells.convert import matching
from streameval.formats.platforms import arrow_json, bulk
from streameval.formats.platforms.base import parse
from streameval.formats.platforms.batches import (
    BATCH_KEYS,
    Row,
    batch_columns,
    batch_items,
    check_batch,
    label_columns,
    label_row,
)
from streameval.formats.platforms.bulk import TEXT, Columns, require
from streameval.formats.platforms.unwrapped import Refusal

_LINES = r"^(?:(?:{0})\n)*(?:{0})\n?$".format
_NUMBERS = _LINES(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?")
_WORDS = _LINES(r"[A-Za-z][\w-]*")
_NO_ANSWER = r"(?im)^(?:nan|null)$"
_CSV_LABELS = _LINES(r"[\w.-]+(?:,[\w.-]+)*")
_PLAIN_LABELS = _LINES(r"\d+|[A-Za-z]+")  # the same as text and as JSON
_JSON_LINES = r"^\{.*\}\n\{"
_SAMPLE_BODIES = 100
_CSV_INPUT = _LINES(r"[\w.+-][ -!#-~]*")

_decode_json = msgspec.json.Decoder().decode
_decode_base64 = partial(binascii.a2b_base64, strict_mode=True)


class Body(msgspec.Struct, gc=False):
    data: str
    encoding: str = "CSV"


def read_body(body: Body) -> tuple[Any, bool]:
    """A body's value, and whether it is a CSV table."""
    text = body.data
    if body.encoding == "BASE64":
        text = _decode_base64(text).decode()
    try:
        return _decode_json(text), False
    except msgspec.DecodeError:
        text = text.strip()
    if not text:
        raise Refusal("malformed", "a captured body is empty")
    if text[0] not in "[{":
        return [list(map(_cell, cells)) for cells in _csv(text)], True
    if text[0] == "[" and "],[" in text and "[[" not in text:
        text = f"[{text}]"  # XGBoost prints an array of scores for each row
    try:
        return parse(text), False
    except ValueError:
        return [parse(line) for line in text.split("\n") if line.strip()], False


def _csv(text: str) -> list[list[str]]:
    try:
        return [cells for cells in csv.reader(text.splitlines()) if cells]
    except csv.Error as error:
        raise Refusal("malformed", f"a CSV body cannot be read: {error}") from None


def _cell(text: str) -> Any:
    try:
        return _decode_json(text)
    except msgspec.DecodeError:
        return "NaN" if text.strip().lower() == "nan" else text


def truth_rows(truth: Body) -> list[Row]:
    if truth.data.isalnum() and truth.encoding != "BASE64":
        return [{"label": truth.data}]
    if truth.encoding == "CSV":
        # Labels stay text, so that "01" and "250.10" remain themselves.
        items: list[Any] = [cell for cells in _csv(truth.data) for cell in cells] or [None]
    else:
        items = batch_items(read_body(truth)[0])
    check_batch(len(items))
    return list(map(label_row, items))


def answer_items(responses: Array, requests: Array) -> tuple[Ints, Array]:
    """How many rows each response answers, and the item for each row."""
    texts, _ = _texts(responses)
    if matching(texts[:_SAMPLE_BODIES], _JSON_LINES).any():
        counts, lines = _lines(texts)
        items = arrow_json.parsed(lines)
        require(bulk.members(items).keys().isdisjoint(BATCH_KEYS))
        return counts, items
    if arrays.first_bytes(texts)[0] in b"[{":
        values = arrow_json.parsed(texts)
        counts, items = batch_columns(values)
        is_flat = pa.types.is_list(values.type) and bulk.is_number(items)
    else:
        texts = pc.ascii_rtrim(texts, "\n")
        if is_flat := bool((arrays.content(texts) == ord(",")).any()):
            require(arrays.content(texts) != ord("\n"))
            texts = pc.replace_substring(texts, ",", "\n")
        counts, items = _lines(texts)
        if not is_flat and matching(texts[:1], _WORDS)[0]:
            require(matching(texts, _WORDS) & ~matching(texts, _NO_ANSWER))
        else:
            require(matching(texts, _NUMBERS))
            items = items.cast(pa.float64())
    if not is_flat or counts.max() == 1 or ((rows := _csv_rows(requests)) == counts).all():
        return counts, items
    # Of two numbers, the first may be a class.
    require((rows == 1) & (counts > 2))
    return rows, bulk.arrays_of(counts, items)


def truth_columns(bodies: Array) -> tuple[Ints, Columns]:
    """`truth_rows` of many bodies, with the count of each one's."""
    texts, encoding = _texts(bodies)
    if encoding != "CSV" and arrays.first_bytes(texts)[0] in b"[{":
        counts, items = batch_columns(arrow_json.parsed(texts))
        return counts, label_columns(items)
    require(matching(texts, _CSV_LABELS if encoding == "CSV" else _PLAIN_LABELS))
    counts, items = _lines(pc.replace_substring(texts, ",", "\n"))
    return counts, {"label": items}


def _csv_rows(bodies: Array) -> Ints:
    texts, _ = _texts(bodies)
    require(matching(texts, _CSV_INPUT))
    return _lines(texts)[0]


def _lines(texts: Array) -> tuple[Ints, Array]:
    return bulk.elements(pc.split_pattern(pc.ascii_rtrim(texts, "\n"), "\n"))


def _texts(bodies: Array) -> tuple[Array, str]:
    """The text of each body, and their one encoding."""
    members = bulk.members(bodies)
    texts, encoding = bulk.whole(members["data"]), bulk.constant(bulk.whole(members["encoding"]))
    if encoding == "BASE64":
        texts = arrays.text_column(list(map(_decode_base64, texts.to_pylist()))).cast(TEXT)
    return texts, encoding
