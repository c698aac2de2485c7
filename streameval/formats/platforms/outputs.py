"""A model's response as rows, whichever platform carried it.

Responses seldom say what they hold, so the shape decides: text and whole numbers are classes,
fractions are scores, arrays hold one score per class, and objects keep their own fields. A
``label`` in a response is the model's answer, and is never taken for the truth.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.batch import Floats, Ints
from streameval.formats.cells import arrays, convert
from streameval.formats.cells.arrays import Array
from streameval.formats.platforms import bulk
from streameval.formats.platforms.base import RecordEnvelope, named_fields
from streameval.formats.platforms.batches import Row, batch_items, check_batch
from streameval.formats.platforms.bulk import Columns, require
from streameval.formats.platforms.evidence import BARE, Evidence
from streameval.formats.platforms.unwrapped import Refusal
from streameval.settings.schema import Role, Settings
from streameval.utils import codec
from streameval.utils.limits import MAX_CLASSES, MAX_MODELS

_ROUNDING = 1e-3
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_PARALLEL_KEYS = (("classes", "scores"), ("displayNames", "confidences"), ("labels", "scores"))
_UNNAMED_CLASS = re.compile(r"LABEL_(\d{1,6})")


def is_ranking(value: Any) -> bool:
    """Whether a value is a list of Hugging Face's ``{"label": text, "score": number}``."""
    return type(value) is list and bool(value) and all(map(is_ranked_class, value))


def is_ranked_class(value: Any) -> bool:
    return (
        type(value) is dict
        and len(value) == 2
        and type(value.get("label")) is str
        and type(value.get("score")) in (float, int)
    )


class OutputEnvelope(RecordEnvelope):
    """An envelope whose records hold a model's response."""

    def __init__(self, settings: Settings, role: Role) -> None:
        super().__init__(settings, role)
        self.named = named_fields(settings)
        self.output_is_named = "output" in self.named
        self._evidence = Evidence()

    def output_rows(self, body: Any) -> list[Row]:
        items = batch_items(body)
        if len(items) > 1:
            check_batch(len(items))
        return list(map(self.output_row, items))

    def output_row(self, item: Any) -> Row:
        kind = type(item)
        if kind is dict:
            return self._object_row(item)
        if kind is list and item:
            if len(item) == 1:
                return self.output_row(item[0])
            if is_ranking(item):
                return self._ranking_row(item)
        if self.output_is_named:
            return {"output": item}
        if kind is float or kind is int:
            return {BARE: item}
        if item in _NOT_FINITE:
            return {"score": item}
        return {"scores" if kind is list else "prediction": item}

    def _object_row(self, item: Row) -> Row:
        if "label" in item:
            answer = item.pop("label")
            if type(answer) is str and "score" in item and "score" not in self.named:
                item["confidence"] = item.pop("score")
            item.setdefault("prediction", self.class_of(answer))
        elif "scores" in item or "confidences" in item:
            for names, scores in _PARALLEL_KEYS:
                if type(item.get(names)) is list and type(item.get(scores)) is list:
                    item["scores"] = by_class(item.pop(names), item.pop(scores))
        return item

    def _ranking_row(self, ranking: list[Row]) -> Row:
        scores = {self.class_of(entry["label"]): entry["score"] for entry in ranking}
        best = max(scores, key=scores.__getitem__)
        # The top few of many classes would pass for a score vector and give a wrong AUC.
        if len(scores) == len(self.settings.classes) or sums_to_one(ranking):
            return {"prediction": best, "scores": scores}
        return {"prediction": best, "confidence": scores[best]}

    def class_of(self, name: Any) -> Any:
        """Transformers calls class 3 ``LABEL_3`` when a model has no names for its classes."""
        if type(name) is str and name[:6] == "LABEL_" and (found := _UNNAMED_CLASS.fullmatch(name)):
            classes, index = self.settings.classes, int(found[1])
            return classes[index] if index < len(classes) and name not in classes else found[1]
        return name

    def output_columns(self, items: Array, counts: Ints, models: Array | None = None) -> Columns:
        """`output_row` of many items. Each request has so many of them, and perhaps a model."""
        if pa.types.is_struct(items.type):
            return self._object_columns(items)
        if pa.types.is_list(items.type):
            lengths, values = bulk.elements(items)
            if (lengths == 1).all():
                return self.output_columns(values, counts, models)
            require(lengths > 1)
            if pa.types.is_struct(values.type):
                return self._ranking_columns(lengths, values)
            require(bulk.is_number(values))
        if self.output_is_named:
            return {"output": items}
        if bulk.is_number(items):
            if self._are_scores(bulk.numbers(items), counts, models):
                return {"score": items}
            return {"prediction": items.cast(pa.int64())}
        if items.type == bulk.TEXT:
            require(set(items.unique().to_pylist()).isdisjoint(_NOT_FINITE))
        return {"scores" if pa.types.is_list(items.type) else "prediction": items}

    def _are_scores(self, numbers: Floats, counts: Ints, models: Array | None) -> bool:
        if models is None:
            return self._evidence.are_scores(None, numbers)
        codes, names = arrays.distinct(bulk.whole(models))
        require(len(names) <= MAX_MODELS)
        codes = np.repeat(codes, counts)
        verdicts = {
            self._evidence.are_scores(name, numbers[codes == code])
            for code, name in enumerate(names.to_pylist())
        }
        require(len(verdicts) == 1)
        return verdicts.pop()

    def _object_columns(self, items: Array) -> Columns:
        columns = bulk.filled_members(items)
        if (answer := columns.pop("label", None)) is not None:
            if answer.type == bulk.TEXT and "score" in columns and "score" not in self.named:
                columns["confidence"] = columns.pop("score")
            columns.setdefault("prediction", self.classes_of(answer))
            return columns
        for names, scores in _PARALLEL_KEYS:
            if names in columns and scores in columns:
                require(pa.types.is_list(columns[names].type))
                classes = bulk.constant(columns.pop(names))
                columns["scores"] = columns_by_class(classes, columns.pop(scores))
        return columns

    def _ranking_columns(self, lengths: Ints, entries: Array) -> Columns:
        """Rankings that each hold all the probability, among the same classes."""
        members = bulk.filled_members(entries)
        require(members.keys() == {"label", "score"} and members["label"].type == bulk.TEXT)
        codes, names = arrays.distinct(self.classes_of(members["label"]))
        require(lengths == len(names))
        codes = codes.reshape(-1, len(names))
        ranked = bulk.numbers(members["score"]).reshape(codes.shape)
        scores = np.full(codes.shape, np.nan)
        np.put_along_axis(scores, codes, ranked, axis=1)
        require((scores >= 0) & (scores <= 1))
        require(np.abs(scores.sum(axis=1) - 1) < _ROUNDING)
        best = codes[np.arange(len(codes)), ranked.argmax(axis=1)]
        return {"prediction": bulk.take(names, best), "scores": _named(names.to_pylist(), scores)}

    def classes_of(self, names: Array) -> Array:
        """`class_of` of each name, or of each in an array of them."""
        if pa.types.is_list(names.type):
            lengths, inner = bulk.elements(names)
            return bulk.arrays_of(lengths, self.classes_of(inner))
        if names.type == bulk.TEXT and convert.matching(names.unique(), "^LABEL_").any():
            return bulk.each_distinct(names, self.class_of)
        return names

    def settle(self, rows: Iterable[Row]) -> None:
        self._evidence.settle(rows)

    def save(self) -> bytes:
        return codec.encode(self._evidence.by_model)

    def restore(self, saved: bytes) -> None:
        self._evidence.by_model = codec.decode(saved)


def sums_to_one(ranking: list[Row]) -> bool:
    """Whether a ranking holds all the probability, allowing for rounding in the log."""
    scores = [entry["score"] for entry in ranking]
    return all(0 <= score <= 1 for score in scores) and bool(abs(sum(scores) - 1) < _ROUNDING)


def by_class(names: Sequence[Any], scores: Sequence[Any]) -> Row:
    if len(names) != len(scores):
        raise Refusal("malformed", f"a response has {len(scores)} scores for {len(names)} classes")
    return dict(zip(map(str, names), scores, strict=True))


def columns_by_class(names: Sequence[Any], scores: Array) -> Array:
    """`by_class` of each row's array of scores."""
    lengths, values = bulk.elements(scores)
    classes = list(map(str, names or range(lengths[0])))
    require(lengths == len(classes))
    return _named(classes, bulk.numbers(values).reshape(-1, len(classes)))


def _named(classes: list[str], scores: Floats) -> Array:
    require(len(set(classes)) == len(classes) <= MAX_CLASSES)
    return pa.StructArray.from_arrays(list(map(arrays.from_numpy, scores.T)), classes)
