"""SageMaker Data Capture, its ground truth, and the merge job's output that holds both."""

from __future__ import annotations

import binascii
import csv
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from streameval.batch import Ints
from streameval.formats import arrays
from streameval.formats.arrays import Array
from streameval.formats.cells import matching
from streameval.formats.envelopes import bulk
from streameval.formats.envelopes.base import (
    parse,
    plain_record,
    sample_records,
)
from streameval.formats.envelopes.batches import (
    Row,
    batch_columns,
    batch_items,
    check_batch,
    label_columns,
    label_row,
    share,
    side_by_side,
)
from streameval.formats.envelopes.block import Block
from streameval.formats.envelopes.bulk import TEXT, Columns, require
from streameval.formats.envelopes.outputs import (
    OutputEnvelope,
)
from streameval.formats.envelopes.unwrapped import Refusal, Unwrapped
from streameval.settings.schema import Settings

_decode_json = msgspec.json.Decoder().decode
_decode_base64 = partial(binascii.a2b_base64, strict_mode=True)


class _Body(msgspec.Struct, gc=False):
    data: str
    encoding: str = "CSV"


class _Capture(msgspec.Struct, rename="camel", gc=False):
    # Requests can be large and are seldom needed, so they are parsed only on demand.
    endpoint_input: msgspec.Raw = msgspec.Raw()
    endpoint_output: _Body | None = None
    batch_transform_output: _Body | None = None


class _Metadata(msgspec.Struct, rename="camel", gc=False):
    event_id: str | int | None = None
    inference_id: str | int | None = None
    inference_time: str | None = None


class _Record(msgspec.Struct, rename="camel", gc=False):
    event_metadata: _Metadata | None = None
    capture_data: _Capture | None = None
    ground_truth_data: _Body | None = None


_decode_record = msgspec.json.Decoder(_Record).decode

_BODY = {"data": TEXT, "encoding": TEXT}
_WANTED = {
    "eventMetadata": dict.fromkeys(("eventId", "inferenceId", "inferenceTime"), TEXT),
    "captureData": {"endpointOutput": _BODY},
    "groundTruthData": _BODY,
}
_LINES = r"^(?:(?:{0})\n)*(?:{0})\n?$".format
_NUMBERS = _LINES(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?")
_WORDS = _LINES(r"[A-Za-z][\w-]*")
_NO_ANSWER = r"(?im)^(?:nan|null)$"
_CSV_LABELS = _LINES(r"[\w.-]+(?:,[\w.-]+)*")
_PLAIN_LABELS = _LINES(r"\d+|[A-Za-z]+")  # the same as text and as JSON


class SageMaker(OutputEnvelope):
    name = "sagemaker"

    @staticmethod
    def recognises(sample: bytes, settings: Settings) -> bool:
        return b'"eventMetadata"' in sample and any(
            "captureData" in record or "groundTruthData" in record
            for record in sample_records(sample)
        )

    def is_plain(self, data: bytes) -> bool:
        return b'Data"' not in data

    def rows(self, line: bytes) -> list[Row]:
        record = _decode_record(line)
        capture, truth, metadata = (
            record.capture_data,
            record.ground_truth_data,
            record.event_metadata or _Metadata(),
        )
        if capture is None and truth is None:
            return plain_record(line)
        request = _request(metadata)
        if self.role == "labels":
            # inferenceTime is not when the label became known, so labels are left untimed.
            return share(_labels(truth), {"id": request}, len(line))
        rows = self._predictions(capture)
        if truth is not None:
            side_by_side(rows, _labels(truth), "labels")
        return share(rows, {"id": request, "timestamp": metadata.inference_time}, len(line))

    def _predictions(self, capture: _Capture | None) -> list[Row]:
        if capture is None:
            raise Refusal("no_prediction", "this is SageMaker ground truth; give it to --labels")
        output = capture.endpoint_output or capture.batch_transform_output
        if output is None:
            raise Refusal("no_prediction", "the capture has no response; turn on Output capture")
        body, is_csv = _read(output)
        if type(body) is float:
            return [self.output_row(body)]
        if is_csv and type(body) is list:
            return self._csv_rows(body, capture)
        return self.output_rows(body)

    def _csv_rows(self, table: list[list[Any]], capture: _Capture) -> list[Row]:
        if len(table) == 1 and len(cells := table[0]) > 1 and _fills_a_batch(cells, capture):
            table = [[cell] for cell in cells]
        check_batch(len(table))
        return [self._csv_row(cells) for cells in table]

    def _csv_row(self, cells: list[Any]) -> Row:
        if len(cells) != 2:
            return self.output_row(cells)
        # Built-in algorithms can answer 'class,"[p0, p1]"' or "class,probability".
        first, second = cells
        if type(second) is list:
            return {"prediction": first, "scores": second}
        if type(first) is str:
            return {"prediction": first, "confidence": second}
        if _is_class_and_probability(first, second):
            # XGBoost means the positive class's probability and Autopilot the winner's, so the
            # number counts only once --score-field or --confidence-field names it.
            return {"prediction": first, "output": second}
        return self.output_row(cells)

    def usual(self, block: Block) -> Unwrapped:
        block.read(_WANTED)
        truth = block["groundTruthData"]
        ids = block["eventMetadata.inferenceId"], block["eventMetadata.eventId"]
        shared = {"id": bulk.first_text(*ids)}
        if self.role == "labels":
            counts, own = _label_columns(truth)
        else:
            shared["timestamp"] = block["eventMetadata.inferenceTime"]
            counts, items = _answers(block["captureData.endpointOutput"])
            own = self.output_columns(items, counts)
            if not bulk.absent(truth):
                label_counts, labels = _label_columns(truth)
                require(label_counts == counts)
                own |= labels
        require(own.keys().isdisjoint({*shared, "model"}))
        return block.rows(counts, own, shared, ["id"])


def _texts(bodies: Array) -> tuple[Array, str]:
    """The text of each body, and their one encoding."""
    members = bulk.members(bodies)
    texts, encoding = bulk.whole(members["data"]), bulk.constant(bulk.whole(members["encoding"]))
    if encoding == "BASE64":
        texts = arrays.text_column(list(map(_decode_base64, texts.to_pylist()))).cast(TEXT)
    return texts, encoding


def _answers(bodies: Array) -> tuple[Ints, Array]:
    """The items of responses that are one JSON document, or CSV with one column."""
    texts, _ = _texts(bodies)
    if arrays.first_bytes(texts)[0] in b"[{":
        return batch_columns(bulk.parsed(texts))
    texts = pc.ascii_rtrim(texts, "\n")
    counts, items = bulk.elements(pc.split_pattern(texts, "\n"))
    if matching(texts, _NUMBERS).all():
        return counts, items.cast(pa.float64())
    require(matching(texts, _WORDS) & ~matching(texts, _NO_ANSWER))
    return counts, items


def _label_columns(bodies: Array) -> tuple[Ints, Columns]:
    texts, encoding = _texts(bodies)
    if encoding != "CSV" and arrays.first_bytes(texts)[0] in b"[{":
        counts, items = batch_columns(bulk.parsed(texts))
        return counts, label_columns(items)
    require(matching(texts, _CSV_LABELS if encoding == "CSV" else _PLAIN_LABELS))
    lines = pc.replace_substring(pc.ascii_rtrim(texts, "\n"), ",", "\n")
    counts, items = bulk.elements(pc.split_pattern(lines, "\n"))
    return counts, {"label": items}


def _request(metadata: _Metadata) -> str | int | None:
    return metadata.event_id if metadata.inference_id is None else metadata.inference_id


def _is_class_and_probability(first: Any, second: Any) -> bool:
    if type(second) is not float:
        return False
    if type(first) is float:
        return first.is_integer() and abs(first + second - 1) > 1e-3
    return type(first) is int


def _fills_a_batch(cells: list[Any], capture: _Capture) -> bool:
    """Whether one CSV line answers several input rows, as older XGBoost containers do."""
    if not capture.endpoint_input:
        raise Refusal(
            "ambiguous_output",
            "a CSV response on one line may be several rows or one row's scores; "
            "turn on Input capture, which settles it",
        )
    body, _ = _read(msgspec.json.decode(capture.endpoint_input, type=_Body))
    return len(batch_items(body)) == len(cells)


def _labels(truth: _Body | None) -> list[Row]:
    if truth is None:
        raise Refusal("no_label", "this is a SageMaker capture, not its ground truth")
    if truth.data.isalnum() and truth.encoding != "BASE64":
        return [{"label": truth.data}]
    if truth.encoding == "CSV":
        # Labels stay text, so that "01" and "250.10" remain themselves.
        items: list[Any] = [cell for cells in _csv(truth.data) for cell in cells] or [None]
    else:
        items = batch_items(_read(truth)[0])
    check_batch(len(items))
    return list(map(label_row, items))


def _read(body: _Body) -> tuple[Any, bool]:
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
