"""A model's response as rows, whichever platform carried it.

Responses seldom say what they hold, so the shape decides: text and whole numbers are classes,
fractions are scores, arrays hold one score per class, and objects keep their own fields. A
``label`` in a response is the model's answer, and is never taken for the truth.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

from streameval.formats.platforms.base import Platform, Row
from streameval.formats.platforms.batches import check_batch
from streameval.formats.rejections import RecordError
from streameval.settings.schema import Role, Settings
from streameval.utils.limits import MAX_MODELS

_ROUNDING = 1e-3
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_PARALLEL_KEYS = (("classes", "scores"), ("displayNames", "confidences"), ("labels", "scores"))
_UNNAMED_CLASS = re.compile(r"LABEL_(\d{1,6})")
_WHOLE: Any = object()  # the key of a whole number, until `settle` names it
# Few enough that a model which starts to answer in classes is soon believed.
_MOST_FRACTIONS = 20


class ServingPlatform(Platform):
    """`read` gives a list of rows, which is empty for a line that is filtered."""

    def __init__(self, settings: Settings, role: Role, requested: bool) -> None:
        super().__init__(settings, role, requested)
        self._output_is_named = "output" in self.named
        self._fractions: defaultdict[object, int] = defaultdict(int)  # by model, since `settle`
        self._unsettled = False
        self._keeps_rankings = bool(settings.for_reading().top_k)

    def response_rows(self, items: list[Any], model: object = None) -> list[Row]:
        if len(items) == 1:
            return [self.response_row(items[0], model)]
        check_batch(len(items))
        return list(map(self.response_row, items, repeat(model)))

    def response_row(self, item: Any, model: object = None) -> Row:
        kind = type(item)
        if kind is float and item % 1 and not self._output_is_named:
            self._fractions[model] += 1
            return {"score": item}
        if kind is list and item:
            if len(item) == 1:
                return self.response_row(item[0], model)
            if type(item[0]) is dict and is_ranking(item):
                return self._ranking_row(item)
        elif kind is dict:
            return self.object_row(item)
        if self._output_is_named:
            return {"output": item}
        if kind is list:
            return {"scores": item}
        if kind is float or kind is int:
            self._fractions[model] -= item not in (0, 1)
            self._unsettled = True
            return {_WHOLE: (item, model)}
        return {"score" if item in _NOT_FINITE else "prediction": item}

    def settle(self, rows: Iterable[Row]) -> None:
        """A bare 0 or 1 is a saturated probability if its model also gives fractions."""
        known = self.state.fractions
        for model, count in self._fractions.items():
            if (name := str(model)) in known or (count > 0 and len(known) < MAX_MODELS):
                known[name] = min(max(known.get(name, 0) + count, 0), _MOST_FRACTIONS)
        for row in rows if self._unsettled else ():
            if type(row) is dict and _WHOLE in row:
                whole, model = row.pop(_WHOLE)
                row["score" if known.get(str(model)) else "prediction"] = whole
        self._fractions.clear()
        self._unsettled = False

    def object_row(self, item: Row) -> Row:
        if "label" in item:
            answer = item.pop("label")
            if type(answer) is str and "score" in item and "score" not in self.named:
                item["confidence"] = item.pop("score")
            if "prediction" not in item:
                item["prediction"] = self.class_of(answer)
        elif "scores" in item or "confidences" in item:
            for key, score_key in _PARALLEL_KEYS:
                if type(names := item.get(key)) is list and type(item.get(score_key)) is list:
                    del item[key]
                    item["scores"] = by_class(names, item.pop(score_key))
                    break
        return item

    def _ranking_row(self, ranking: list[Row]) -> Row:
        scores = {self.class_of(entry["label"]): entry["score"] for entry in ranking}
        if self.settings.multilabel:
            return {"scores": scores}
        best = max(scores, key=scores.__getitem__)
        # The top few of many classes would pass for a score vector and give a wrong AUC.
        if len(scores) == len(self.settings.classes) or sums_to_one(ranking):
            return {"prediction": best, "scores": scores}
        row = {"prediction": best, "confidence": scores[best]}
        if self._keeps_rankings:
            row["ranking"] = sorted(scores, key=scores.__getitem__, reverse=True)
        return row

    def class_of(self, name: Any) -> Any:
        """Transformers calls class 3 ``LABEL_3`` when a model has no names for its classes."""
        if type(name) is str and "LABEL_" in name and (found := _UNNAMED_CLASS.fullmatch(name)):
            classes, index = self.settings.classes, int(found[1])
            return classes[index] if index < len(classes) and name not in classes else found[1]
        return name


def is_ranking(value: list[Any]) -> bool:
    """Whether a list is of Hugging Face's ``{"label": text, "score": number}``."""
    return all(map(is_ranked_class, value))


def is_ranked_class(value: Any) -> bool:
    return (
        type(value) is dict
        and len(value) == 2
        and type(value.get("label")) is str
        and type(value.get("score")) in (float, int)
    )


def sums_to_one(ranking: list[Row]) -> bool:
    """Whether a ranking holds all the probability, allowing for rounding in the log."""
    scores = [entry["score"] for entry in ranking]
    return all(0 <= score <= 1 for score in scores) and bool(abs(sum(scores) - 1) < _ROUNDING)


def by_class(names: Sequence[Any], scores: Sequence[Any]) -> Row:
    if len(names) != len(scores):
        raise RecordError(
            "malformed", f"a response has {len(scores)} scores for {len(names)} classes"
        )
    if len(names) == 2:  # three times quicker
        return {names[0]: scores[0], names[1]: scores[1]}
    return dict(zip(names, scores))  # noqa: B905 - strict= takes a third longer
