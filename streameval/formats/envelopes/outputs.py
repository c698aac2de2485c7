"""A model's response as rows, whichever platform carried it.

Responses seldom say what they hold, so the shape decides: text and whole numbers are classes,
fractions are scores, arrays hold one score per class, and objects keep their own fields. A
``label`` in a response is the model's answer, and is never taken for the truth.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec

from streameval import codec
from streameval.formats.envelopes.base import RecordEnvelope, Refusal, Row, named_fields
from streameval.limits import MAX_MODELS
from streameval.settings.schema import Role, Settings

MAX_BATCH_ROWS = 100_000
# Every row repeats its batch's fields, which must not turn a small record into a huge one.
MAX_GROWTH = 128

# Little enough that a model which starts to answer in classes is soon believed.
_MOST_EVIDENCE = 20

Fraction = Annotated[float, msgspec.Meta(gt=0, lt=1)]

_BATCH_KEYS = ("predictions", "outputs", "instances", "labels")
_PARALLEL_KEYS = (("classes", "scores"), ("displayNames", "confidences"), ("labels", "scores"))
_UNNAMED_CLASS = re.compile(r"LABEL_(\d{1,6})")


def batch_items(body: Any) -> list[Any]:
    """The items of a response or of its ground truth, one for each row."""
    if type(body) is dict:
        for key in _BATCH_KEYS:
            if type(items := body.get(key)) is list and "scores" not in body:
                return items
    return body if type(body) is list else [body]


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


def check_batch(rows: int, shared: object = None, record_bytes: int = 0) -> None:
    """Refuse a batch that is too long, or whose rows would repeat too much."""
    if rows > MAX_BATCH_ROWS:
        raise Refusal("too_large", f"a batch has over {MAX_BATCH_ROWS:,} rows")
    if shared and rows > MAX_GROWTH and rows * len(str(shared)) > MAX_GROWTH * record_bytes:
        raise Refusal("too_large", f"a batch would grow over {MAX_GROWTH} times when unpacked")


def mismatch(what: str, count: int, rows: int) -> Refusal:
    return Refusal("batch_mismatch", f"a batch has {rows} rows but {count} {what}")


def add_labels(rows: Sequence[Row], labels: Sequence[Row]) -> None:
    if len(labels) != len(rows):
        raise mismatch("labels", len(labels), len(rows))
    for row, label in zip(rows, labels, strict=True):
        row.update(label)


def label_row(item: Any) -> Row:
    if type(item) is list and len(item) == 1:
        item = item[0]
    return item if type(item) is dict else {"label": item}


def share(rows: list[Row], shared: Row, record_bytes: int, id_field: str = "id") -> list[Row]:
    """Give each row its request's fields. In a batch, row 2 of request ``a`` has id ``a#2``."""
    if len(rows) == 1:
        rows[0].update(shared)
        return rows
    check_batch(len(rows), shared, record_bytes)
    request = shared.get(id_field)
    for position, row in enumerate(rows):
        row.update(shared)
        if request not in (None, ""):
            row[id_field] = f"{request}#{position}"
    return rows


class OutputEnvelope(RecordEnvelope):
    """An envelope whose records hold a model's response."""

    def __init__(self, settings: Settings, role: Role) -> None:
        super().__init__(settings, role)
        self.named = named_fields(settings)
        self.output_is_named = "output" in self.named
        # A bare 0 or 1 is a class, or a probability that has saturated. Only the model's other
        # outputs tell: this counts its fractions, less its whole numbers outside 0 and 1.
        self._evidence: dict[str, int] = {}
        self._fractions: list[Row] = []
        self._whole: list[Row] = []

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
        if kind is float and not item.is_integer():
            self._fractions.append(row := {"score": item})
        elif kind is float or kind is int:
            self._whole.append(row := {"prediction": item})
        elif item in ("NaN", "Infinity", "-Infinity"):
            row = {"score": item}
        else:
            row = {"scores" if kind is list else "prediction": item}
        return row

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

    def note_fractions(self, model: str | None, count: int) -> None:
        """Record that a model gave bare fractions, where they did not pass `output_row`."""
        key = str(model)
        self._evidence[key] = min(self._evidence.get(key, 0) + count, _MOST_EVIDENCE)

    def settle(self) -> None:
        evidence = self._evidence
        for name, count in Counter([str(row.get("model")) for row in self._fractions]).items():
            self.note_fractions(name, count)
        if evidence:
            for row in self._whole:
                if row["prediction"] not in (0, 1) and (model := str(row.get("model"))) in evidence:
                    evidence[model] = max(evidence[model] - 1, 0)
            for row in self._whole:
                if evidence.get(str(row.get("model")), 0) > 0:
                    row["score"] = row.pop("prediction")
        self._fractions.clear()
        self._whole.clear()
        while len(evidence) > MAX_MODELS:
            evidence.popitem()

    def save(self) -> bytes:
        return codec.encode(self._evidence)

    def restore(self, saved: bytes) -> None:
        self._evidence = codec.decode(saved)


def sums_to_one(ranking: list[Row]) -> bool:
    """Whether a ranking holds all the probability, allowing for rounding in the log."""
    scores = [entry["score"] for entry in ranking]
    return all(0 <= score <= 1 for score in scores) and bool(abs(sum(scores) - 1) < 1e-3)


def by_class(names: Sequence[Any], scores: Sequence[Any]) -> Row:
    if len(names) != len(scores):
        raise Refusal("malformed", f"a response has {len(scores)} scores for {len(names)} classes")
    return dict(zip(map(str, names), scores, strict=True))
