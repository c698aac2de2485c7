"""KServe's payload logger: CloudEvents, or its object-storage records, with v1 or v2 bodies."""

import re
from collections import Counter
from typing import Any

import msgspec

from streameval.formats.platforms.base import Row, decode_as
from streameval.formats.platforms.batches import check_batch, mismatch, share, tensor_items
from streameval.formats.platforms.cloudevents import CloudEvent
from streameval.formats.platforms.responses import ServingPlatform
from streameval.formats.rejections import RecordError
from streameval.settings.schema import Role, Settings

_FAMILY = "org.kubeflow.serving.inference."
_RESPONSE = _FAMILY + "response"


class _EventHeaders(CloudEvent, gc=False):
    component: str | None = None
    req_type: str = msgspec.field(default="", name="reqType")


class _StorageRecord(_EventHeaders, gc=False):
    """The same facts, under the names that the logger gives them in object storage."""

    time: str | None = msgspec.field(default=None, name="occurrenceTime")
    data_base64: str | None = msgspec.field(default=None, name="bytes")
    inferenceservicename: str | None = msgspec.field(default=None, name="inferenceService")


class _V2Tensor(msgspec.Struct, gc=False):
    shape: list[int]
    name: str = ""
    datatype: str = ""
    data: list[Any] | None = None


class _Response(msgspec.Struct, gc=False):
    predictions: list[Any] | None = None
    outputs: list[_V2Tensor] | None = None
    model_name: str | None = None
    model_version: str | int | None = None
    id: str | int | None = None


class _ParsedEvent(_EventHeaders, gc=False):
    """The usual event, whose data is a JSON object, is parsed in one pass."""

    data: _Response | None = None  # type: ignore[assignment]


_decode_parsed = msgspec.json.Decoder(_ParsedEvent).decode
_decode_event = msgspec.json.Decoder(_EventHeaders).decode
_decode_stored = msgspec.json.Decoder(_StorageRecord).decode
_decode_response = decode_as(_Response)


class KServe(ServingPlatform):
    name = "kserve"
    mark = re.compile(b'"' + re.escape(_FAMILY.encode()))

    def __init__(self, settings: Settings, role: Role, requested: bool) -> None:
        super().__init__(settings, role, requested)
        self._extras = sorted(self.named & {"namespace", "endpoint", "component"})
        self._id_field = "response_id" if "response_id" in self.named else "id"

    def read(self, line: bytes) -> list[Row] | None:
        event: _EventHeaders
        try:
            response = (event := _decode_parsed(line)).data
        except msgspec.ValidationError:
            event, response = _decode_event(line), None
        if event.req_type:
            event = _decode_stored(line)
        if (kind := event.req_type or event.type) == _RESPONSE and event.component != "explainer":
            response = response or _response(event.body())
            model = event.inferenceservicename or response.model_name
            if event.component == "transformer":
                # It answers under the same id as its predictor, so it is a model of its own.
                model = f"{model}-transformer"
            shared: Row = {"id": event.id, "timestamp": event.time, "model": model}
            for name in self._extras:
                shared[name] = getattr(event, name)
        elif kind.startswith(_FAMILY):
            return []
        elif self.requested and (b'"predictions"' in line or b'"outputs"' in line):
            response = _response(line)
            shared = {"id": response.id, "model": (model := response.model_name)}
        else:
            return None
        if response.predictions is not None:
            rows = self.response_rows(response.predictions, model)
        elif response.outputs:
            rows = self._tensor_rows(response.outputs, model)
        else:
            raise RecordError("no_prediction", "a response has neither predictions nor outputs")
        if response.model_version or response.model_version == 0:
            shared["version"] = response.model_version
        if self._id_field != "id":
            shared[self._id_field] = response.id
        return share(rows, shared, len(line), self._id_field)

    def _tensor_rows(self, tensors: list[_V2Tensor], model: object) -> list[Row]:
        if len(tensors) == 1 and tensors[0].name not in self.named:
            return self.response_rows(_items(tensors[0]), model)
        columns = [_items(tensor) for tensor in tensors]
        check_batch(size := len(columns[0]))
        for items in columns:
            if len(items) != size:
                raise mismatch("in another of its tensors", len(items), size)
        if not size:
            return []
        kinds = [
            (tensor.name, _field(tensor.datatype, type(items[0]) is list))
            for tensor, items in zip(tensors, columns, strict=True)
        ]
        names = self._tensor_names(kinds)
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def _tensor_names(self, kinds: list[tuple[str, str]]) -> list[str]:
        """Two tensors of one kind keep their own names, for the options to choose between."""
        counts = Counter(field for _, field in kinds)
        return [name if name in self.named or counts[field] > 1 else field for name, field in kinds]


def _response(body: bytes | msgspec.Raw) -> _Response:
    try:
        response: _Response = _decode_response(body)
    except ValueError:
        if b'"binary_data_size"' in bytes(body):
            raise RecordError(
                "binary_output", "a response holds binary tensors; have clients ask for JSON"
            ) from None
        raise
    return response


def _items(tensor: _V2Tensor) -> list[Any]:
    if tensor.data is None:
        raise RecordError("malformed", "a tensor has no data")
    return tensor_items(tensor.shape, tensor.data)


def _field(datatype: str, is_wide: bool) -> str:
    if is_wide:
        return "scores"
    return "score" if datatype.startswith(("FP", "BF")) else "prediction"
