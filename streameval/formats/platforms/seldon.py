"""Seldon Core 1: feedback, bare or as a CloudEvent, and the logger's response events."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec

from streameval.formats.platforms.base import Row, decode_as, parse
from streameval.formats.platforms.batches import (
    check_batch,
    label_row,
    share,
    side_by_side,
    tensor_items,
)
from streameval.formats.platforms.cloudevents import CloudEvent
from streameval.formats.platforms.responses import ServingPlatform, by_class
from streameval.formats.rejections import RecordError
from streameval.settings.schema import Role, Settings
from streameval.utils.limits import MAX_MODELS

_FAMILY = "io.seldon.serving."
_DATA = re.compile(rb'"(?:ndarray|tensor|jsonData|strData)":')
_SHORT_TRUTH_BYTES = 200


class _SeldonTensor(msgspec.Struct, gc=False):
    shape: list[int]
    values: list[Any]


class _Data(msgspec.Struct, gc=False):
    names: tuple[str, ...] = ()
    ndarray: list[Any] | None = None
    tensor: _SeldonTensor | None = None


class _Meta(msgspec.Struct, gc=False):
    puid: str | None = None


class _SeldonRequest(msgspec.Struct, gc=False):
    meta: _Meta | None = None


class _Message(_SeldonRequest, rename="camel", gc=False):
    """A response, or the truth."""

    data: _Data | None = None
    json_data: Any = None
    str_data: str | None = None

    def items(self) -> tuple[list[Any], tuple[str, ...]]:
        """One item for each row, and the names of their columns."""
        if (data := self.data) is None:
            value = self.str_data if self.json_data is None else self.json_data
            items = value if value is None or type(value) is list else [value]
        else:
            items = (
                tensor_items(data.tensor.shape, data.tensor.values) if data.tensor else data.ndarray
            )
        if items is None:
            raise RecordError("malformed", "a Seldon message has no ndarray, tensor or other data")
        names = data.names if data else ()
        if len(items) > 1:
            check_batch(len(items))
            if len(items) == len(names) and type(items[0]) is not list:
                return [items], names
        return items, names


class _Line(CloudEvent, gc=False):
    """An event's attributes, or the fields of feedback that came without them."""

    requestid: str | None = None
    modelid: str | None = None
    request: _SeldonRequest | None = None
    response: _Message | None = None
    truth: msgspec.Raw = msgspec.Raw()


_decode_line = msgspec.json.Decoder(_Line).decode
_message = decode_as(_Message)


class Seldon(ServingPlatform):
    name = "seldon"
    mark = re.compile(rb'"io\.seldon\.serving\.|"truth":\s*\{\s*"(?:data|meta|jsonData|strData)"')
    all_marked = False  # Feedback may have no truth.

    def __init__(self, settings: Settings, role: Role, requested: bool) -> None:
        super().__init__(settings, role, requested)
        self._extras = sorted(self.named & {"namespace", "endpoint", "modelid"})
        self._read_as_labels_too = bool(set(settings.sources) & set(settings.labels) - {"http"})
        # The truth of a single row has few spellings.
        self._known_truth = lru_cache(1024)(self._truth)

    def read(self, line: bytes) -> list[Row] | None:
        event = _decode_line(line)
        if event.type and event.type.startswith(_FAMILY):
            return self._event_rows(event, len(line))
        if (truth := bytes(event.truth)).find(b'ata"') < 0:  # data, jsonData or strData
            is_message = (event.response or event.request) and _DATA.search(line)
            if not is_message or self.has_answer(parse(line).keys() - {"truth"}):
                return None
        rows, request = self._rows(event, truth, None)
        request = event.requestid or request
        return share(rows, {"id": request}, len(line)) if request else rows

    def _event_rows(self, event: _Line, size: int) -> list[Row]:
        if event.type == _FAMILY + "feedback":
            feedback = _decode_line(event.body())
        elif event.type == _FAMILY + "inference.response":
            feedback = _Line(response=_message(event.body()))
        else:
            return []
        # Each node of a graph logs its own answer under the same id.
        model = "/".join(filter(None, (event.inferenceservicename, event.modelid)))
        rows, request = self._rows(feedback, bytes(feedback.truth), model)
        shared: Row = {"id": request} if (request := event.requestid or request) else {}
        shared["timestamp"] = event.time
        if self.role == "predictions":
            shared["model"] = model
        return share(rows, shared | {name: getattr(event, name) for name in self._extras}, size)

    def _rows(
        self, feedback: _Line, truth: bytes, model: str | None
    ) -> tuple[list[Row], str | None]:
        """The rows of this role's side, and the request's id if a message gives it."""
        response, labels, request = feedback.response, None, None
        answers, names = response.items() if response else ([], self._names(model, ()))
        if truth and truth != b"null":
            width = 0 if not answers else len(answers[0]) if type(answers[0]) is list else 1
            read = self._known_truth if len(truth) < _SHORT_TRUTH_BYTES else self._truth
            labels, request = read(truth, names, len(answers) == 1, width)
        if feedback.request and feedback.request.meta:
            request = feedback.request.meta.puid or request
        if response and response.meta:
            request = response.meta.puid or request
        if self.role == "labels":
            self._names(model, names)
            return [dict(label_row(each["label"])) for each in labels or ()], request
        if response is None and labels is not None and not self._read_as_labels_too:
            raise RecordError("no_prediction", "feedback has no response; give it to --labels")
        classes, rows = self._classes(names), []
        for item in answers:
            if type(item) is list and len(item) > 1:
                rows.append({"scores": by_class(classes or range(len(item)), item)})
            else:
                rows.append(self.response_row(item, model))
        if response and labels is not None:
            side_by_side(rows, labels, "labels")
        return rows, request

    def _names(self, model: str | None, names: tuple[str, ...]) -> tuple[str, ...]:
        """The names of the model's last response, for feedback that comes without one."""
        known = self.state.classes
        if model and names and (model in known or len(known) < MAX_MODELS):
            known[model] = names
        return known.get(model or "", ())

    def _classes(self, names: Sequence[str]) -> Sequence[str]:
        """The classes of the columns. Seldon's stand-ins, "t:0" and so on, name nothing."""
        return names if len(names) > 1 and names[0] != "t:0" else self.settings.classes

    def _truth(
        self, text: bytes, names: tuple[str, ...], one_row: bool, width: int
    ) -> tuple[list[Any], str | None]:
        """The labels and the id in a truth, for a response with these names and so many columns."""
        truth = _message(text)
        items, own_names = truth.items()
        if one_row and len(items) == width > 1:
            items = [items]
        classes = (len(own_names) > 1 and self._classes(own_names)) or self._classes(names)
        # Beside a bare class or score, a number is the class itself and not a column's position.
        labels = [{"label": _true_class(item, classes, width != 1)} for item in items]
        return labels, truth.meta.puid if truth.meta else None


def _true_class(item: Any, names: Sequence[str], by_position: bool) -> Any:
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
