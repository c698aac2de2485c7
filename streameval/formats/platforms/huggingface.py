"""The output of a Hugging Face classification pipeline, alone or in a field of a record.

Its ``label`` is the prediction, and its ``score`` is the confidence in that winner: NEGATIVE at
0.98 leaves 0.02 for the positive class.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.formats.platforms import bulk
from streameval.formats.platforms.base import parse, role_of, sample_records
from streameval.formats.platforms.batches import Row
from streameval.formats.platforms.block import Block
from streameval.formats.platforms.bulk import require
from streameval.formats.platforms.embedded import item_columns
from streameval.formats.platforms.outputs import is_ranked_class, is_ranking, sums_to_one
from streameval.formats.platforms.unpack import Meaning, Unpack
from streameval.formats.platforms.unwrapped import Refusal, Unwrapped
from streameval.settings.schema import Settings

_OUTPUT = "pipeline output"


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
                elif self._lists_ids(key):
                    lists.append(key)
            elif type(value) is str and value[:6] == "LABEL_" and self.is_label(key):
                record[key] = self.class_of(value)
        return self.unpack(record, (_OUTPUT, *self.settings.unpack, *lists), len(line))

    def usual(self, block: Block) -> Unwrapped:
        """Records with one text's winner or ranking, or with lists of labels and outputs."""
        record = block.read()
        field = _output_field(bulk.first_row(record))
        require(field and self.role == "predictions" and _OUTPUT not in record)
        record[_OUTPUT] = record.pop(field or "")
        counts, entries = item_columns(bulk.whole(record[_OUTPUT]), False)
        lists = [key for key, each in record.items() if pa.types.is_list(each.type)]
        labels = list(filter(self.is_label, record))
        is_batch = labels and labels[0] in lists
        if pa.types.is_struct(entries.type):
            require(bulk.members(entries).keys() == {"label", "score"})
            if not is_batch and counts.max() > 1:
                record[_OUTPUT] = bulk.arrays_of(np.ones_like(counts), record[_OUTPUT])
        record.update({key: self.classes_of(record[key]) for key in labels})
        lists = [key for key in lists if key in labels or self._lists_ids(key)]
        return self.unpack_columns(block, record, (_OUTPUT, *self.settings.unpack, *lists))

    def _lists_ids(self, key: str) -> bool:
        return key == self.settings.id_field or role_of(key.removesuffix("s")) == "id"

    def meaning(self, field: str) -> Meaning:
        if field == _OUTPUT:
            return Meaning(self.output_row, self.output_columns)
        return super().meaning(field)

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
