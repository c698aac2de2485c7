"""Seldon Core 1: feedback, bare or as a CloudEvent, and the logger's response events."""

from __future__ import annotations

from typing import Any, Generic, Literal, TypeVar

import msgspec

from streameval.formats.envelopes.base import (
    Refusal,
    Row,
    Unusual,
    parse,
    plain_record,
    sample_records,
)
from streameval.formats.envelopes.cloudevents import CloudEvent, has_event
from streameval.formats.envelopes.layout import row_type
from streameval.formats.envelopes.outputs import (
    OutputEnvelope,
    by_class,
    check_batch,
    label_row,
    mismatch,
    share,
)
from streameval.formats.envelopes.tensors import tensor_rows
from streameval.settings.schema import Role, Settings

_FAMILY = "io.seldon.serving."
_Content = TypeVar("_Content")


class _Tensor(msgspec.Struct, gc=False):
    shape: list[int]
    values: list[Any]


class _Data(msgspec.Struct, gc=False):
    names: tuple[str, ...] = ()
    ndarray: list[Any] | None = None
    tensor: _Tensor | None = None


class _Meta(msgspec.Struct, gc=False):
    puid: str | None = None


class _Request(msgspec.Struct, gc=False):
    meta: _Meta | None = None


class _Message(_Request, rename="camel", gc=False):
    data: _Data | None = None
    json_data: Any = None
    str_data: str | None = None


class _Line(CloudEvent, gc=False):
    """An event's attributes, or the fields of feedback that came without them."""

    requestid: str | None = None
    modelid: str | None = None
    request: _Request | None = None
    response: _Message | None = None
    truth: _Message | None = None


class _UsualScores(msgspec.Struct, gc=False):
    ndarray: tuple[tuple[float, ...]]
    names: tuple[str, ...] = ()
    tensor: None = None


class _UsualTruth(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    ndarray: tuple[tuple[int, ...] | int | str]


class _UsualMessage(msgspec.Struct, Generic[_Content], gc=False):
    data: _Content
    meta: _Meta | None = None


class _Usual(msgspec.Struct, gc=False):
    """Feedback on one row's scores."""

    response: _UsualMessage[_UsualScores]
    truth: _UsualMessage[_UsualTruth]
    request: _Request | None = None
    type: Literal[""] = ""
    requestid: None = None


class _Row(msgspec.Struct, omit_defaults=True, gc=False):
    scores: Any
    label: Any
    id: str | None = None


_decode_usual = msgspec.json.Decoder(_Usual).decode_lines
_decode_line = msgspec.json.Decoder(_Line).decode
_decode_message = msgspec.json.Decoder(_Message).decode


class Seldon(OutputEnvelope):
    name = "seldon"

    def __init__(self, settings: Settings, role: Role) -> None:
        super().__init__(settings, role)
        self._extras = sorted(self.named & {"namespace", "endpoint", "modelid"})
        self._read_as_labels_too = bool(set(settings.sources) & set(settings.labels) - {"http"})

    @staticmethod
    def recognises(sample: bytes, settings: Settings) -> bool:
        def is_feedback(record: Row) -> bool:
            truth = record.get("truth")
            return type(truth) is dict and type(truth.get("data")) is dict

        return has_event(sample, _FAMILY) or (
            b'"truth"' in sample and any(map(is_feedback, sample_records(sample)))
        )

    def usual_rows(self, block: bytes) -> list[Any]:
        if self.role == "labels":
            raise Unusual
        rows, understood = [], {}
        for each in _decode_usual(block):
            answer = each.response.data
            [scores] = answer.ndarray
            # Names and truths repeat, so each combination is worked out once.
            if (key := (answer.names, len(scores), each.truth.data.ndarray)) not in understood:
                understood[key] = self._understand(each)
            by_class, label = understood[key]
            tagged = each.response.meta or each.request or each.truth.meta
            rows.append(_Row(by_class(*scores), label, _puid(each) if tagged else None))
        return rows

    def _understand(self, feedback: _Usual) -> tuple[Any, Any]:
        """The type that names this feedback's scores, and its label."""
        width = len(feedback.response.data.ndarray[0])
        if width < 2:
            raise Unusual
        [row] = self.rows(msgspec.json.encode(feedback))
        if len(row["scores"]) != width:
            raise Unusual
        return row_type(tuple(row["scores"])), row["label"]

    def rows(self, line: bytes) -> list[Row]:
        event = feedback = _decode_line(line)
        if event.type == _FAMILY + "feedback":
            feedback = _decode_line(event.body())
        elif event.type == _FAMILY + "inference.response":
            feedback = _Line(response=_message(event.body()))
        elif event.type.startswith(_FAMILY):
            return []
        elif event.response is None and event.truth is None and event.request is None:
            return plain_record(line)
        rows = self._labels(feedback) if self.role == "labels" else self._predictions(feedback)
        shared: Row = {}
        if request := event.requestid or _puid(feedback):
            shared["id"] = request
        if event.type:
            shared |= self._attributes(event)
        return share(rows, shared, len(line)) if shared else rows

    def _attributes(self, event: _Line) -> Row:
        shared: Row = {"timestamp": event.time}
        if self.role == "predictions":
            # Each node of a graph logs its own answer under the same id.
            shared["model"] = "/".join(filter(None, (event.inferenceservicename, event.modelid)))
        return shared | {name: getattr(event, name) for name in self._extras}

    def _predictions(self, feedback: _Line) -> list[Row]:
        response, truth = feedback.response, feedback.truth
        if response is None:
            if truth is None or self._read_as_labels_too:
                return []
            raise Refusal("no_prediction", "feedback has no response; give it to --labels")
        items, names = _items(response), self._names(response)
        rows = [
            {"scores": by_class(names or range(len(item)), item)}
            if type(item) is list and len(item) > 1
            else self.output_row(item)
            for item in items
        ]
        if truth is not None:
            labels = self._truths(truth, names, items)
            if len(labels) != len(rows):
                raise mismatch("labels", len(labels), len(rows))
            for row, label in zip(rows, labels, strict=True):
                row["label"] = label
        return rows

    def _labels(self, feedback: _Line) -> list[Row]:
        if feedback.truth is None:
            return []
        response = feedback.response or _Message(data=_Data(ndarray=[]))
        return list(
            map(label_row, self._truths(feedback.truth, self._names(response), _items(response)))
        )

    def _names(self, message: _Message) -> tuple[str, ...]:
        """The classes of the columns. Seldon's stand-ins, "t:0" and so on, name nothing."""
        names = message.data.names if message.data else ()
        return names if len(names) > 1 and names[0] != "t:0" else self.settings.classes

    def _truths(self, truth: _Message, names: tuple[str, ...], answers: list[Any]) -> list[Any]:
        items = _items(truth)
        if len(answers) == 1 and type(answers[0]) is list and len(items) == len(answers[0]) > 1:
            items = [items]
        if truth.data and len(truth.data.names) > 1:
            names = self._names(truth) or names
        # Beside a bare class or score, a number is the class itself and not a column's position.
        by_position = not answers or (type(answers[0]) is list and len(answers[0]) > 1)
        return [_truth(item, names, by_position) for item in items]


def _truth(item: Any, names: tuple[str, ...], by_position: bool) -> Any:
    """A class from a one-hot row, a column's position or a name."""
    if type(item) is list:
        if len(item) == 1:
            item = item[0]
        elif item.count(1) == 1 and item.count(0) == len(item) - 1:
            position = item.index(1)
            return names[position] if len(names) == len(item) else position
    if by_position and type(item) in (int, float) and item in range(len(names)):
        return item if str(int(item)) in names else names[int(item)]
    return item


def _message(body: bytes | msgspec.Raw) -> _Message:
    try:
        return _decode_message(body)
    except msgspec.DecodeError:
        return msgspec.convert(parse(bytes(body)), _Message)


def _items(message: _Message) -> list[Any]:
    data = message.data
    if data is None:
        value = message.str_data if message.json_data is None else message.json_data
        items = None if value is None else value if type(value) is list else [value]
    else:
        items = tensor_rows(data.tensor.shape, data.tensor.values) if data.tensor else data.ndarray
    if items is None:
        raise Refusal("malformed", "a Seldon message has no ndarray, tensor, jsonData or strData")
    if data and len(items) == len(data.names) > 1 and type(items[0]) is not list:
        return [items]
    check_batch(len(items))
    return items


def _puid(feedback: _Line | _Usual) -> str | None:
    for message in (feedback.response, feedback.request, feedback.truth):
        if message and message.meta and message.meta.puid:
            return message.meta.puid
    return None
