"""The inputs behind a platform's rows. Only the requests of sampled rows are ever parsed."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from streameval.batch import Floats, Ints
from streameval.formats.cells import arrays
from streameval.formats.platforms.base import Row, parse
from streameval.formats.platforms.batches import rows_of_columns, tensor_items
from streameval.formats.platforms.cloudevents import CloudEvent
from streameval.formats.platforms.sagemaker_bodies import Body, read_body
from streameval.formats.rejections import RecordError
from streameval.formats.table import RecordTable

FIELD = "request"

_LOOK_BACK_BYTES = 2**18  # from a response event, for its request event
_REQUEST_KEYS = ("request", "request_payload")
_BATCH_KEYS = ("instances", "inputs", "dataframe_records", "dataframe_split", "jsonData", "data")
# A request may hold anything, and one that is not understood only gives no fields.
_NOT_UNDERSTOOD = (RecordError, ValueError, TypeError, LookupError, RecursionError, AttributeError)
_decode_event = msgspec.json.Decoder(CloudEvent).decode


class Requests:
    def __init__(self) -> None:
        self._earlier = b""  # the end of the block before

    def remember(self, wrapped: Sequence[tuple[bytes, Floats]]) -> None:
        for data, _ in wrapped:
            self._earlier = (self._earlier + data[-_LOOK_BACK_BYTES:])[-_LOOK_BACK_BYTES:]

    def add_to(self, records: list[Row], table: RecordTable, rows: Ints) -> None:
        """Give each of these rows of the table its own part of its request."""
        lines, earlier = np.floor(table.lines[rows]), self._earlier
        firsts, ends = table.lines.searchsorted(lines), table.lines.searchsorted(lines + 1)
        for data, numbers in table.wrapped:
            numbers, bounds = np.floor(numbers), arrays.line_bounds(data)
            places = np.minimum(numbers.searchsorted(lines), len(numbers) - 1)
            last, items = -1, list[Any]()
            for at in np.flatnonzero(numbers[places] == lines).tolist():
                if places[at] != last:
                    last, items = places[at], []
                    with suppress(*_NOT_UNDERSTOOD):
                        items = _items(_request(data, bounds[last], bounds[last + 1], earlier))
                size = ends[at] - firsts[at]
                if len(items) == size:
                    records[at][FIELD] = items[rows[at] - firsts[at]]
                elif items and size == 1:
                    records[at][FIELD] = items
            earlier = data[-_LOOK_BACK_BYTES:]


def _request(data: bytes, start: int, end: int, earlier: bytes) -> Any:
    record = parse(line := data[start:end])
    if capture := record.get("captureData"):
        return read_body(msgspec.convert(capture["endpointInput"], Body))[0]
    if str(record.get("type")).endswith(".response"):
        id = msgspec.json.encode(record.get("requestid") or record["id"])
        return _request_event(data, start, id) or _request_event(earlier, len(earlier), id)
    if str(record.get("type")).endswith(".feedback"):
        record = parse(bytes(_decode_event(line).body()))
    body = next((record[key] for key in _REQUEST_KEYS if key in record), None)
    if body is None:
        return {key: record[key] for key in _BATCH_KEYS[:-1] if key in record} or None
    return parse(body) if isinstance(body, str) else body


def _request_event(data: bytes, end: int, id: bytes) -> Any:
    start = max(end - _LOOK_BACK_BYTES, 0)
    for _ in range(4):  # Other components log under the same id.
        if (found := data.rfind(id, start, end)) < 0:
            break
        end = data.rfind(b"\n", 0, found) + 1
        event = _decode_event(data[end : data.find(b"\n", found)])
        if event.type.endswith(".request"):
            return parse(bytes(event.body()))
    return None


def _items(body: Any) -> list[Any]:
    """One object or array of inputs for each row.

    >>> _items({"inputs": [{"name": "age", "shape": [2], "data": [30, 40]}]})
    [{'age': 30}, {'age': 40}]
    >>> _items({"data": {"names": ["age"], "ndarray": [[30]]}})
    [{'age': 30}]
    """
    if isinstance(body, list):
        if body and isinstance(body[0], dict) and {"name", "shape", "data"} <= body[0].keys():
            return rows_of_columns({t["name"]: tensor_items(t["shape"], t["data"]) for t in body})
        return [parse(e) if isinstance(e, str) and e.startswith(("{", "[")) else e for e in body]
    if not isinstance(body, dict):
        return []
    if "tensor" in body:
        body = body | {"ndarray": tensor_items(body["tensor"]["shape"], body["tensor"]["values"])}
    if "ndarray" in body or "columns" in body:
        rows, names = body.get("ndarray") or body["data"], body.get("names") or body.get("columns")
        return [dict(zip(names, row, strict=True)) for row in rows] if names else list(rows)
    for key in _BATCH_KEYS:
        if isinstance(inner := body.get(key), dict | list):
            by_column = key == "inputs" and isinstance(inner, dict)
            return rows_of_columns(inner) if by_column else _items(inner)  # type: ignore[arg-type]
    return [body]
