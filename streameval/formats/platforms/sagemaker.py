"""SageMaker Data Capture, its ground truth, and the merge job's output that holds both."""

import re
from typing import Any

import msgspec

from streameval.formats.platforms.base import Row
from streameval.formats.platforms.batches import batch_items, check_batch, share, side_by_side
from streameval.formats.platforms.responses import ServingPlatform
from streameval.formats.platforms.sagemaker_bodies import Body, read_body, truth_rows
from streameval.formats.rejections import RecordError


class _Capture(msgspec.Struct, rename="camel", gc=False):
    # Requests can be large and are seldom needed, so they are parsed only on demand.
    endpoint_input: msgspec.Raw = msgspec.Raw()
    endpoint_output: Body | None = None
    batch_transform_output: Body | None = None


class _EventMetadata(msgspec.Struct, rename="camel", gc=False):
    event_id: str | int | None = None
    inference_id: str | int | None = None
    inference_time: str | None = None


class _Record(msgspec.Struct, rename="camel", gc=False):
    event_metadata: _EventMetadata | None = None
    capture_data: _Capture | None = None
    ground_truth_data: Body | None = None


_decode_record = msgspec.json.Decoder(_Record).decode


class SageMaker(ServingPlatform):
    name = "sagemaker"
    mark = re.compile(rb'"(?:capture|groundTruth)Data":')

    def read(self, line: bytes) -> list[Row] | None:
        record = _decode_record(line)
        capture, truth = record.capture_data, record.ground_truth_data
        if capture is None and truth is None:
            return None
        metadata = record.event_metadata or _EventMetadata()
        request = metadata.event_id if metadata.inference_id is None else metadata.inference_id
        if self.role == "labels":
            if truth is None:
                raise RecordError("no_label", "this is a SageMaker capture, not its ground truth")
            # inferenceTime is not when the label became known, so labels are left untimed.
            return share(truth_rows(truth), {"id": request}, len(line))
        rows = self._predictions(capture)
        if truth is not None:
            side_by_side(rows, truth_rows(truth), "labels")
        return share(rows, {"id": request, "timestamp": metadata.inference_time}, len(line))

    def _predictions(self, capture: _Capture | None) -> list[Row]:
        if capture is None:
            raise RecordError(
                "no_prediction", "this is SageMaker ground truth; give it to --labels"
            )
        output = capture.endpoint_output or capture.batch_transform_output
        if output is None:
            raise RecordError(
                "no_prediction", "the capture has no response; turn on Output capture"
            )
        body, is_csv = read_body(output)
        if is_csv:
            return self._csv_rows(body, capture)
        if type(body) is float:
            return [self.response_row(body)]
        one_row = _scores_one_row(body, output, capture)
        return self.response_rows([body] if one_row else batch_items(body))

    def _csv_rows(self, table: list[list[Any]], capture: _Capture) -> list[Row]:
        if len(table) == 1 and len(cells := table[0]) > 1 and _fills_a_batch(cells, capture):
            return self.response_rows(cells)
        if max(map(len, table), default=1) == 1:
            return self.response_rows([cells[0] for cells in table])
        check_batch(len(table))
        return [self._csv_row(cells) for cells in table]

    def _csv_row(self, cells: list[Any]) -> Row:
        if len(cells) != 2:
            return self.response_row(cells)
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
        return self.response_row(cells)


def _is_class_and_probability(first: Any, second: Any) -> bool:
    if type(second) is not float:
        return False
    if type(first) is float:
        return first.is_integer() and abs(first + second - 1) > 1e-3
    return type(first) is int


def _fills_a_batch(cells: list[Any], capture: _Capture) -> bool:
    """Whether one CSV line answers several input rows, as XGBoost's container does."""
    if not capture.endpoint_input:
        raise RecordError(
            "ambiguous_output",
            "a CSV response on one line may be several rows or one row's scores; "
            "turn on Input capture, which settles it",
        )
    return len(batch_items(_input(capture))) == len(cells)


def _scores_one_row(body: Any, output: Body, capture: _Capture) -> bool:
    """Whether an array of numbers is one row's scores, as XGBoost prints them, and no batch."""
    if type(body) is not list or len(body) < 2 or not set(map(type, body)) <= {int, float}:
        return False
    if not capture.endpoint_input:
        return output.encoding == "CSV"
    try:
        request = _input(capture)
    except (RecordError, ValueError):  # an image, say
        return False
    # An object may keep a batch under any key.
    return type(request) is not dict and len(batch_items(request)) == 1


def _input(capture: _Capture) -> Any:
    return read_body(msgspec.json.decode(capture.endpoint_input, type=Body))[0]
