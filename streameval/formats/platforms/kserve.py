"""KServe's payload logger: CloudEvents, or its object-storage records, with v1 or v2 bodies."""

from __future__ import annotations

from collections import Counter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from streameval.batch import Ints
from streameval.formats.cells import arrays
from streameval.formats.cells.arrays import Array
from streameval.formats.platforms import bulk
from streameval.formats.platforms.base import parse, plain_record
from streameval.formats.platforms.batches import Row, mismatch, share
from streameval.formats.platforms.block import Block
from streameval.formats.platforms.bulk import TEXT, Columns, require
from streameval.formats.platforms.cloudevents import CloudEvent, has_event
from streameval.formats.platforms.outputs import OutputEnvelope
from streameval.formats.platforms.tensors import tensor_columns, tensor_rows
from streameval.formats.platforms.unwrapped import Refusal, Unwrapped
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


_TENSOR = {"name": TEXT, "datatype": TEXT, "shape": [pa.int64()], "data": [None]}
_BODY = {"predictions": [None], "outputs": [_TENSOR], "model_version": None}
_ATTRIBUTES = ("type", "time", "inferenceservicename", "component")

_decode_event = msgspec.json.Decoder(_Event | list[_Stored]).decode
_decode_stored = msgspec.json.Decoder(_Stored).decode
_decode_response = msgspec.json.Decoder(_Response).decode


class KServe(OutputEnvelope):
    name = "kserve"

    def __init__(self, settings: Settings, role: Role) -> None:
        super().__init__(settings, role)
        self._extras = sorted(self.named & {"namespace", "endpoint", "component"})
        self._id_field = "response_id" if "response_id" in self.named else "id"

    @staticmethod
    def recognises(sample: bytes, settings: Settings) -> bool:
        return has_event(sample, _FAMILY)

    def is_plain(self, data: bytes) -> bool:
        return not any(mark in data for mark in (_FAMILY.encode(), b'"predictions"', b'"outputs"'))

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
        if self._id_field != "id":
            shared[self._id_field] = response.id
        return share(rows, shared, size, self._id_field)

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

    def usual(self, block: Block) -> Unwrapped:
        body = _BODY if self._id_field == "id" else _BODY | {"id": None}
        block.read(dict.fromkeys((*_ATTRIBUTES, *self._extras), TEXT) | {"id": None, "data": body})
        block.filter(bulk.equal(block["type"], _FAMILY + "request"))
        others = bulk.equal(block["component"], "explainer")
        others |= bulk.equal(block["component"], "transformer")
        block.keep(bulk.equal(block["type"], _RESPONSE) & ~others)
        models = bulk.whole(block["inferenceservicename"])
        require(arrays.filled(models))
        if bulk.absent(block["data.predictions"]):
            counts, own = self._tensor_columns(block["data.outputs"], models)
        else:
            counts, items = bulk.elements(block["data.predictions"])
            own = self.output_columns(items, counts, models)
        shared = {"id": block["id"], "timestamp": block["time"], "model": models}
        shared |= {name: block[name] for name in self._extras}
        if not bulk.absent(block["data.model_version"]):
            shared["version"] = block["data.model_version"]
        if self._id_field != "id":
            shared[self._id_field] = block["data.id"]
        require(own.keys().isdisjoint(shared))
        return block.rows(counts, own, shared, [self._id_field])

    def _tensor_columns(self, outputs: Array, models: Array) -> tuple[Ints, Columns]:
        tensors = list(map(bulk.members, bulk.by_position(outputs)))
        sizes, columns = zip(*(tensor_columns(t["shape"], t["data"]) for t in tensors), strict=True)
        counts = sizes[0]
        require(np.array(sizes) == counts)
        names = [bulk.constant(tensor["name"]) or "" for tensor in tensors]
        if len(tensors) == 1 and names[0] not in self.named:
            return counts, self.output_columns(columns[0], counts, models)
        kinds = [
            (name, _field(bulk.constant(tensor["datatype"]) or "", pa.types.is_list(items.type)))
            for name, tensor, items in zip(names, tensors, columns, strict=True)
        ]
        return counts, dict(zip(self._tensor_names(kinds), columns, strict=True))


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
        raise Refusal("malformed", "a tensor has no data")
    return tensor_rows(tensor.shape, tensor.data)


def _field(datatype: str, is_wide: bool) -> str:
    if is_wide:
        return "scores"
    return "score" if datatype.startswith(("FP", "BF")) else "prediction"
