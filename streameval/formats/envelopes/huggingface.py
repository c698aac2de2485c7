"""The output of a Hugging Face classification pipeline, alone or in a field of a record.

Its ``label`` is the prediction, and its ``score`` is the confidence in that winner: NEGATIVE at
0.98 leaves 0.02 for the positive class.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from operator import attrgetter
from typing import Any

import msgspec

from streameval.formats.envelopes.base import Refusal, Row, Unusual, parse, role_of, sample_records
from streameval.formats.envelopes.layout import Layout
from streameval.formats.envelopes.outputs import is_ranked_class, is_ranking, sums_to_one
from streameval.formats.envelopes.unpack import Unpack
from streameval.settings.schema import Settings

_OUTPUT = "pipeline output"
_ANSWER = ("prediction", "confidence")


class _Winner(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    label: str
    score: float


class HuggingFace(Unpack):
    name = "huggingface"

    @staticmethod
    def recognises(sample: bytes, settings: Settings) -> bool:
        def holds_only_output(record: Row) -> bool:
            field = _output_field(record)
            roles = {role_of(key) for key in record if key != field}
            return field is not None and roles.isdisjoint(("prediction", "score", "scores"))

        if settings.prediction_field or settings.score_field or settings.confidence_field:
            return False
        return b'"score"' in sample and any(map(holds_only_output, sample_records(sample)))

    def usual_rows(self, block: bytes) -> list[Any]:
        """Records laid out like the first, each with one winner and nothing else nested."""
        first = parse(block[: block.find(b"\n")])
        field = _output_field(first) if type(first) is dict else None
        if (
            field is None
            or self.role == "labels"
            or self.named - first.keys()
            or self.settings.unpack
        ):
            raise Unusual
        keys = tuple(key for key in first if key != field)
        if not {"score", field}.isdisjoint(self.named) or first.keys() & _ANSWER:
            raise Unusual
        layout = Layout.of(keys, field, tuple[_Winner], _ANSWER)
        columns, outputs = layout.read(block)
        winners = [output[0] for output in outputs]
        columns.append(map(attrgetter("label"), winners))
        if b"LABEL_" in block:
            for at in (*(at for at, key in enumerate(keys) if self.is_label(key)), -1):
                columns[at] = map(self.class_of, columns[at])
        return list(map(layout.row, *columns, map(attrgetter("score"), winners)))

    def rows(self, line: bytes) -> list[Row]:
        record = parse(line)
        if type(record) is list:
            record = {_OUTPUT: record}
        elif type(record) is not dict:
            raise Refusal("malformed", "the line is not a JSON object or array")
        if self.role == "labels":
            return self.unpack(record, self.settings.unpack, len(line))
        if (field := _output_field(record)) is not None:
            record[_OUTPUT] = record.pop(field)
        elif "label" in record and "score" in record and self.settings.label_field != "label":
            record[_OUTPUT] = {"label": record.pop("label"), "score": record.pop("score")}
        lists = []
        for key, value in record.items():
            if type(value) is list:
                if self.is_label(key):
                    record[key] = list(map(self.class_of, value))
                    lists.append(key)
                elif key == self.settings.id_field or role_of(key.removesuffix("s")) == "id":
                    lists.append(key)
            elif type(value) is str and value[:6] == "LABEL_" and self.is_label(key):
                record[key] = self.class_of(value)
        return self.unpack(record, (_OUTPUT, *self.settings.unpack, *lists), len(line))

    def reader(self, field: str) -> Callable[[Any], Row]:
        return self.output_row if field == _OUTPUT else super().reader(field)

    def items(self, value: Any, record: Row) -> list[Any]:
        if type(value) is list and len(value) > 1 and is_ranking(value):
            return [value] if self._ranks_one_text(value, record) else value
        return super().items(value, record)

    def _ranks_one_text(self, entries: list[Row], record: Row) -> bool:
        """A flat list holds the winners for several texts, or several classes for one."""
        if len({entry["label"] for entry in entries}) < len(entries):
            return False
        for key, value in record.items():
            if value is not None and self.is_label(key):
                return type(value) is not list or len(value) == 1
        scores = [entry["score"] for entry in entries]
        ranked = all(better >= worse for better, worse in pairwise(scores))
        return sums_to_one(entries) or (ranked and sum(scores) <= 1)


def _output_field(record: Row) -> str | None:
    for key, value in record.items():
        entry = value
        while type(entry) is list and entry:
            entry = entry[0]
        if type(entry) is dict and is_ranked_class(entry) and role_of(key) != "label":
            return key
    return None
