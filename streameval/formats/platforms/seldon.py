"""Seldon Core 1: feedback, bare or as a CloudEvent, and the logger's response events."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec
import pyarrow as pa

from streameval.batch import Ints, Mask
from streameval.formats.cells import arrays
from streameval.formats.cells.arrays import Array
from streameval.formats.platforms import bulk
from streameval.formats.platforms.base import plain_record, sample_records
from streameval.formats.platforms.batches import Row, label_row, share, side_by_side
from streameval.formats.platforms.block import Block
from streameval.formats.platforms.bulk import TEXT, Columns, require
from streameval.formats.platforms.cloudevents import CloudEvent, has_event
from streameval.formats.platforms.outputs import OutputEnvelope, by_class, columns_by_class
from streameval.formats.platforms.seldon_messages import (
    WANTED_MESSAGE,
    WANTED_META,
    Data,
    Message,
    Request,
    item_columns,
    items_of,
    read_message,
    truth_class,
    truth_column,
)
from streameval.formats.platforms.unwrapped import Refusal, Unwrapped
from streameval.settings.schema import Role, Settings

_FAMILY = "io.seldon.serving."


class _Line(CloudEvent, gc=False):
    """An event's attributes, or the fields of feedback that came without them."""

    requestid: str | None = None
    modelid: str | None = None
    request: Request | None = None
    response: Message | None = None
    truth: Message | None = None


_FEEDBACK = {"response": WANTED_MESSAGE, "request": WANTED_META, "truth": WANTED_MESSAGE}
_ATTRIBUTES = ("type", "time", "requestid", "modelid", "inferenceservicename")
_WANTED_BARE = _FEEDBACK | {"type": TEXT, "requestid": TEXT}

_decode_line = msgspec.json.Decoder(_Line).decode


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

    def is_plain(self, data: bytes) -> bool:
        marks = (_FAMILY.encode(), b'"truth"', b'"response"', b'"request"')
        return not any(mark in data for mark in marks)

    def rows(self, line: bytes) -> list[Row]:
        event = feedback = _decode_line(line)
        if event.type == _FAMILY + "feedback":
            feedback = _decode_line(event.body())
        elif event.type == _FAMILY + "inference.response":
            feedback = _Line(response=read_message(event.body()))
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
        items, names = items_of(response), self._classes(response.names)
        rows = [
            {"scores": by_class(names or range(len(item)), item)}
            if type(item) is list and len(item) > 1
            else self.output_row(item)
            for item in items
        ]
        if truth is not None:
            labels = self._truths(truth, response)
            side_by_side(rows, [{"label": label} for label in labels], "labels")
        return rows

    def _labels(self, feedback: _Line) -> list[Row]:
        if feedback.truth is None:
            return []
        response = feedback.response or Message(data=Data(ndarray=[]))
        return list(map(label_row, self._truths(feedback.truth, response)))

    def _classes(self, names: Sequence[str]) -> Sequence[str]:
        """The classes of the columns. Seldon's stand-ins, "t:0" and so on, name nothing."""
        return names if len(names) > 1 and names[0] != "t:0" else self.settings.classes

    def _truth_classes(self, names: Sequence[str], of_response: Sequence[str]) -> Sequence[str]:
        return (len(names) > 1 and self._classes(names)) or self._classes(of_response)

    def _truths(self, truth: Message, response: Message) -> list[Any]:
        items, answers = items_of(truth), items_of(response)
        if len(answers) == 1 and type(answers[0]) is list and len(items) == len(answers[0]) > 1:
            items = [items]
        names = self._truth_classes(truth.names, response.names)
        # Beside a bare class or score, a number is the class itself and not a column's position.
        by_position = not answers or (type(answers[0]) is list and len(answers[0]) > 1)
        return [truth_class(item, names, by_position) for item in items]

    def usual(self, block: Block) -> Unwrapped:
        if _FAMILY.encode() in block.data[: block.data.find(b"\n")]:
            feedback, shared = self._event_columns(block)
        else:
            feedback, shared = block.read(_WANTED_BARE), {}
            require(bulk.absent(block["type"]) and bulk.absent(block["requestid"]))
        messages = {key: feedback[key] for key in _FEEDBACK if key in feedback}
        puids = [bulk.members(bulk.members(each)["meta"])["puid"] for each in messages.values()]
        if not bulk.absent(request := bulk.first_text(block["requestid"], *puids)):
            require(~bulk.equal(request, ""))
            shared["id"] = request
        filled = {key: each for key, each in messages.items() if not bulk.absent(each)}
        require(("truth" if self.role == "labels" else "response") in filled)
        counts, own = self._own_columns(filled, shared.get("model"))
        require(own.keys().isdisjoint({*shared, "model"}))
        return block.rows(counts, own, shared, ["id"])

    def _event_columns(self, block: Block) -> tuple[Columns, Columns]:
        """Keep one kind of event, and give its messages and its attributes."""

        def are(kind: str) -> Mask:
            return bulk.equal(block["type"], _FAMILY + kind)

        attributes = dict.fromkeys((*_ATTRIBUTES, *self._extras), TEXT)
        block.read(attributes | {"data": _FEEDBACK | WANTED_MESSAGE})
        block.keep(bulk.present(block["data"]))
        block.filter(are("inference.request"))
        if self.role == "labels":
            block.filter(are("inference.response"))
        elif self._read_as_labels_too:
            block.filter(are("feedback") & ~bulk.present(block["data.response"]))
        if (responses := are("inference.response")).any():
            block.keep(responses)
            messages = {"response": block["data"]}
        else:
            block.keep(are("feedback"))
            messages = bulk.members(block["data"])
        shared = {"timestamp": block["time"]} | {name: block[name] for name in self._extras}
        if self.role == "predictions":
            deployment, node = block["inferenceservicename"], block["modelid"]
            require(arrays.filled(deployment) & arrays.filled(node))
            shared["model"] = bulk.joined(deployment, b"/", node).view(TEXT)
        return messages, shared

    def _own_columns(self, messages: Columns, models: Array | None) -> tuple[Ints, Columns]:
        own, names, by_position = Columns(), list[str](), True
        if "response" in messages:
            counts, items, names = item_columns(messages["response"])
            by_position = pa.types.is_list(items.type) and bulk.elements(items)[0].min() > 1
            if self.role == "predictions" and by_position:
                own = {"scores": columns_by_class(self._classes(names), items)}
            elif self.role == "predictions":
                own = self.output_columns(items, counts, models)
        if "truth" in messages:
            truth_counts, items, truth_names = item_columns(messages["truth"])
            require("response" not in messages or truth_counts == counts)
            classes = self._truth_classes(truth_names, names)
            counts, own["label"] = truth_counts, truth_column(items, classes, by_position)
        return counts, own


def _puid(feedback: _Line) -> str | None:
    for message in (feedback.response, feedback.request, feedback.truth):
        if message and message.meta and message.meta.puid:
            return message.meta.puid
    return None
