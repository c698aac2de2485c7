"""The output of a Hugging Face classification pipeline, alone or in a field of a record.

Its ``label`` is the prediction, and its ``score`` is the confidence in that winner: NEGATIVE at
0.98 leaves 0.02 for the positive class.
"""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Any

from streameval.formats.platforms.base import Platform, Row, parse
from streameval.formats.platforms.responses import is_ranked_class, is_ranking, sums_to_one
from streameval.formats.platforms.unpack import ItemReader, Unpack
from streameval.formats.usual_names import role_of
from streameval.settings.schema import Role, Settings

_OUTPUT = "pipeline output"


class HuggingFace(Unpack):
    name = "huggingface"
    mark = re.compile(rb'[:\[]\s*\{\s*"(?:label|score)":')

    def __init__(self, settings: Settings, role: Role, requested: bool) -> None:
        super().__init__(settings, role, requested)
        self._roles = lru_cache(256)(self._roles_of)

    def may_hold(self, data: bytes) -> bool:
        return self.role == "predictions" and Platform.may_hold(self, data)

    def read(self, line: bytes) -> list[Row] | None:
        record = parse(line)
        if type(record) is list and self.requested:
            record = {_OUTPUT: record}
        if type(record) is not dict or self.role == "labels":
            return None
        candidates, labels, ids = self._roles(tuple(record))
        for field in candidates:
            entry = record[field]
            while type(entry) is list and entry:
                entry = entry[0]
            if type(entry) is dict and is_ranked_class(entry):
                output = record.pop(field)
                break
        else:
            flat = "label" in record and "score" in record and self.settings.label_field != "label"
            if not (flat and self.requested):
                return None
            output = entry = {"label": record.pop("label"), "score": record.pop("score")}
        lists = []
        for key in labels:
            if type(value := record.get(key)) is list:
                record[key] = list(map(self.class_of, value))
                lists += [] if self.settings.multilabel else [key]
            elif type(value) is str and "LABEL_" in value:
                record[key] = self.class_of(value)
        for key in ids:
            if type(record.get(key)) is list:
                lists.append(key)
        if not lists and not self.settings.unpack and (output is entry or output == [entry]):
            record |= self.object_row(entry)  # one text's winner, which needs no unpacking
            return [record]
        record[_OUTPUT] = output
        return self.unpack(record, (_OUTPUT, *self.settings.unpack, *lists), len(line))

    def _roles_of(self, keys: tuple[str, ...]) -> tuple[list[str], list[str], list[str]]:
        """The keys that may hold the output, those of the truth, and those of ids."""
        settings = self.settings
        answers = [key for key in keys if role_of(key) in ("prediction", "score", "scores")]
        candidates = [key for key in keys if role_of(key) != "label"]
        if not self.requested:  # A record with an answer of its own is a plain one.
            given = settings.prediction_field or settings.score_field or settings.confidence_field
            candidates = [] if given or len(answers) > 1 else answers or candidates
        ids = [k for k in keys if k == settings.id_field or role_of(k.removesuffix("s")) == "id"]
        return candidates, list(filter(self.is_label, keys)), ids

    def item_reader(self, field: str) -> ItemReader:
        return self.response_row if field == _OUTPUT else super().item_reader(field)

    def listed_items(self, values: list[Any], record: Row) -> list[Any]:
        if len(values) > 1 and is_ranking(values):
            return [values] if self._ranks_one_text(values, record) else values
        return super().listed_items(values, record)

    def _ranks_one_text(self, entries: list[Row], record: Row) -> bool:
        """A flat list holds the winners for several texts, or several classes for one."""
        if len({entry["label"] for entry in entries}) < len(entries):
            return False
        if self.settings.multilabel:
            return True
        for key, value in record.items():
            if value is not None and self.is_label(key):
                return type(value) is not list or len(value) == 1
        scores = [entry["score"] for entry in entries]
        ranked = all(better >= worse for better, worse in pairwise(scores))
        return sums_to_one(entries) or (ranked and sum(scores) <= 1)
