"""The inputs behind a platform's rows. Only the requests of sampled rows are ever parsed."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from streameval.batch import Floats, Ints
from streameval.formats.cells import arrays
from streameval.formats.platforms.base import BAD_RECORD, Row, decode_as, parse
from streameval.formats.platforms.batches import REQUEST_KEYS, request_items
from streameval.formats.platforms.cloudevents import CloudEvent
from streameval.formats.platforms.embedded_json import parsed
from streameval.formats.platforms.sagemaker_bodies import Body, read_body
from streameval.formats.table import RecordTable

FIELD = "request"

_LOOK_BACK_BYTES = 2**18  # from a response event, for its request event


class _Input(msgspec.Struct, rename="camel", gc=False):
    endpoint_input: Body


# The fields that may hold a line's request, or lead to it. The rest are skipped unparsed.
_KEYS = ("type", "id", "requestid", "request", "request_payload", *REQUEST_KEYS)
_Line = msgspec.defstruct(
    "_Line", [("captureData", _Input | None, None), *((key, Any, None) for key in _KEYS)], gc=False
)
_decode_line = decode_as(_Line)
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
            own = np.flatnonzero(numbers[places] == lines)
            columns = (bounds[places], bounds[places + 1], rows - firsts, ends - firsts)
            each = zip(own.tolist(), *(column[own].tolist() for column in columns), strict=True)
            last, items = -1, list[Any]()
            # Where only responses are logged, every search for a request would go its whole way.
            searched = earlier if b".request" in data or b".request" in earlier else None
            for at, start, end, position, size in each:
                try:
                    if start != last:
                        last, items = start, []
                        items = request_items(_request(data, start, end, searched))
                    if len(items) == size:
                        records[at][FIELD] = parsed(items[position])
                    elif items and size == 1:
                        records[at][FIELD] = items
                except BAD_RECORD:  # A request that is not understood only gives no fields.
                    continue
            earlier = data[-_LOOK_BACK_BYTES:]


def _request(data: bytes, start: int, end: int, earlier: bytes | None) -> Any:
    line = _decode_line(data[start:end])
    if line.captureData:
        return read_body(line.captureData.endpoint_input)[0]
    if line.type and str(line.type).endswith(".response"):
        if earlier is None:
            return None
        id = msgspec.json.encode(line.requestid or line.id)
        return _request_event(data, start, id) or _request_event(earlier, len(earlier), id)
    if line.type and str(line.type).endswith(".feedback"):
        line = _decode_line(_decode_event(data[start:end]).body())
    if body := line.request or line.request_payload:
        return parsed(body)
    return {key: value for key in REQUEST_KEYS if (value := getattr(line, key))}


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
