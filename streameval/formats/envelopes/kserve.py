"""KServe's payload logger: CloudEvents, or its object-storage records, with v1 or v2 bodies."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import msgspec

from streameval.formats.envelopes.base import Refusal, Row, Unusual, parse, plain_record
from streameval.formats.envelopes.cloudevents import CloudEvent, has_event
from streameval.formats.envelopes.outputs import OutputEnvelope, mismatch, share
from streameval.formats.envelopes.tensors import tensor_rows
from streameval.settings.schema import Role, Settings

_FAMILY = "org.kubeflow.serving.inference."
_RESPONSE = _FAMILY + "response"


class _Event(CloudEvent, gc=False):
    component: str | None = None
    req_type: str = msgspec.field(default="", name="reqType")


class _Stored(_Event, gc=False):
    """The same facts, under the names that the logger gives them in object storage."""

    time: str | None = msgspec.field(default=None, name="occurrenceTime")
    data_base64: str | None = msgspec.field(default=None, name="bytes")
    inferenceservicename: str | None = msgspec.field(default=None, name="inferenceService")


class _Tensor(msgspec.Struct, gc=False):
    shape: list[int]
    name: str = ""
    datatype: str = ""
    data: list[Any] | None = None


class _Response(msgspec.Struct, gc=False):
    predictions: list[Any] | None = None
    outputs: list[_Tensor] | None = None
    model_name: str | None = None
    model_version: str | int | None = None
    id: str | int | None = None


class _UsualTensor(msgspec.Struct, gc=False):
    shape: tuple[Literal[1], int]
    data: tuple[float, ...]


class _UsualBody(msgspec.Struct, gc=False):
    """The scores of one row, or else a request."""

    predictions: tuple[tuple[float, ...]] | None = None
    outputs: tuple[_UsualTensor] | None = None
    model_version: str | None = None


class _Usual(msgspec.Struct, gc=False):
    type: Literal[
        "org.kubeflow.serving.inference.request", "org.kubeflow.serving.inference.response"
    ]
    id: str
    inferenceservicename: Annotated[str, msgspec.Meta(min_length=1)]
    component: Literal["predictor"]
    data: _UsualBody
    time: str | None = None
    data_base64: None = None


class _Row(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    timestamp: str | None
    model: str
    scores: tuple[float, ...]
    version: str | None = None


_decode_usual = msgspec.json.Decoder(_Usual).decode_lines
_decode_event = msgspec.json.Decoder(_Event | list[_Stored]).decode
_decode_stored = msgspec.json.Decoder(_Stored).decode
_decode_response = msgspec.json.Decoder(_Response).decode


class KServe(OutputEnvelope):
    name = "kserve"

    def __init__(self, settings: Settings, role: Role) -> None:
        super().__init__(settings, role)
        self._extras = sorted(self.named & {"namespace", "endpoint", "component"})
        self._names_more = bool(self.named - {"id", "timestamp", "model", "version", "scores"})

    @staticmethod
    def recognises(sample: bytes, settings: Settings) -> bool:
        return has_event(sample, _FAMILY)

    def usual_rows(self, block: bytes) -> list[Any]:
        if self._names_more:
            raise Unusual
        return list(map(_usual_row, _decode_usual(block)))

    def rows(self, line: bytes) -> list[Row]:
        event = _decode_event(line)
        if isinstance(event, list):
            return [row for each in event for row in self._event_rows(each, len(line))]
        if event.req_type:
            event = _decode_stored(line)
        elif not event.type.startswith(_FAMILY):
            return self._bare_rows(line)
        return self._event_rows(event, len(line))

    def _event_rows(self, event: _Event, size: int) -> list[Row]:
        if (event.req_type or event.type) != _RESPONSE or event.component == "explainer":
            return []
        response = _response(event.body())
        model = event.inferenceservicename or response.model_name
        if event.component == "transformer":
            # It answers under the same id as its predictor, so it is a model of its own.
            model = f"{model}-transformer"
        shared: Row = {"id": event.id, "timestamp": event.time, "model": model}
        for name in self._extras:
            shared[name] = getattr(event, name)
        return self._response_rows(response, shared, size)

    def _bare_rows(self, line: bytes) -> list[Row]:
        if b'"predictions"' not in line and b'"outputs"' not in line:
            return plain_record(line)
        response = _response(line)
        shared = {"id": response.id, "model": response.model_name}
        return self._response_rows(response, shared, len(line))

    def _response_rows(self, response: _Response, shared: Row, size: int) -> list[Row]:
        if response.predictions is not None:
            rows = self.output_rows(response.predictions)
        elif response.outputs:
            rows = self._tensor_rows(response.outputs)
        else:
            raise Refusal("no_prediction", "a response has neither predictions nor outputs")
        if response.model_version not in (None, ""):
            shared["version"] = response.model_version
        if "response_id" in self.named:
            return share(rows, shared | {"response_id": response.id}, size, "response_id")
        return share(rows, shared, size)

    def _tensor_rows(self, tensors: list[_Tensor]) -> list[Row]:
        if len(tensors) == 1 and tensors[0].name not in self.named:
            return list(map(self.output_row, _items(tensors[0])))
        columns = [_items(tensor) for tensor in tensors]
        size = len(columns[0])
        for items in columns:
            if len(items) != size:
                raise mismatch("in another of its tensors", len(items), size)
        if not size:
            return []
        fields = [_field(t, items) for t, items in zip(tensors, columns, strict=True)]
        # Two tensors of one kind keep their own names, for the usual options to choose between.
        names = [
            tensor.name if tensor.name in self.named or fields.count(field) > 1 else field
            for tensor, field in zip(tensors, fields, strict=True)
        ]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _usual_row(event: _Usual) -> _Row | None:
    if event.type != _RESPONSE:
        return None
    body, scores = event.data, None
    if body.predictions:
        scores = body.predictions[0]
    elif body.outputs and len(body.outputs[0].data) == body.outputs[0].shape[1]:
        scores = body.outputs[0].data
    if scores is None or len(scores) < 2:
        raise Unusual
    return _Row(
        event.id, event.time, event.inferenceservicename, scores, body.model_version or None
    )


def _response(body: bytes | msgspec.Raw) -> _Response:
    try:
        return _decode_response(body)
    except msgspec.DecodeError:
        if b'"binary_data_size"' in bytes(body):
            raise Refusal(
                "binary_output", "a response holds binary tensors; have clients ask for JSON"
            ) from None
        return msgspec.convert(parse(bytes(body)), _Response)


def _items(tensor: _Tensor) -> list[Any]:
    if tensor.data is None:
        raise Refusal("malformed", f"tensor {tensor.name!r} has no data")
    return tensor_rows(tensor.shape, tensor.data)


def _field(tensor: _Tensor, items: list[Any]) -> str:
    if type(items[0]) is list:
        return "scores"
    return "score" if tensor.datatype.startswith(("FP", "BF")) else "prediction"
