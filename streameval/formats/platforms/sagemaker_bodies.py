"""The bodies in SageMaker's records: CSV, JSON, JSON Lines, or base64 of those."""

import binascii
import csv
import re
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import msgspec

from streameval.formats.platforms.base import Row, decode_json, parse
from streameval.formats.platforms.batches import batch_items, check_batch, label_row
from streameval.formats.rejections import RecordError

_NUMBER_ROWS = re.compile(r"(?:[-+.,\deE]++\n?)++")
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
        return decode_json(text), False
    except msgspec.DecodeError:
        text = text.strip()
    if not text:
        raise RecordError("malformed", "a captured body is empty")
    if text[0] not in "[{":
        with suppress(msgspec.DecodeError):  # Rows of numbers need no CSV parser.
            if _NUMBER_ROWS.fullmatch(text):
                return decode_json("[[" + text.replace("\n", "],[") + "]]"), True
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
    except csv.Error:
        raise RecordError("malformed", "a CSV body cannot be read") from None


def _cell(text: str) -> Any:
    try:
        return decode_json(text)
    except msgspec.DecodeError:
        return "NaN" if text.strip().lower() == "nan" else text


def truth_rows(truth: Body) -> list[Row]:
    if truth.data.isalnum() and truth.encoding != "BASE64":
        return [{"label": truth.data}]
    if truth.encoding == "CSV":
        # Labels stay text, so that "01" and "250.10" remain themselves.
        items: list[Any] = list(chain.from_iterable(_csv(truth.data))) or [None]
    else:
        items = batch_items(read_body(truth)[0])
    check_batch(len(items))
    return list(map(label_row, items))
