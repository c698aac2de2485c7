"""Notes on fields that look like a score or a prediction, where the records gave none."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from shlex import quote

from streameval.formats.fields import class_scores
from streameval.formats.fields.chooser import FieldChooser, Fields
from streameval.formats.fields.layouts import is_fraction
from streameval.formats.fields.view import FieldView
from streameval.formats.usual_names import FIELD_NAME, abridged, is_input
from streameval.values.classes import natural_order
from streameval.values.numbers import parse_number

_MARGIN = re.compile(r"logit|log_?(odds|prob|softmax)|margin|decision_(function|value)|rawpred")
_SHARE = re.compile(r"prob(?!le)|score|conf(?!ig|irm)|likelihood|pred|y_?hat|^p[ _(.]|^p1$")
_ANSWER = re.compile(r"pred|class|label|decision|output|answer|response|guess|verdict|y_?hat")
_MOST_NAMES, _MOST_LOOKED_AT = 3, 20


def passed_over(view: FieldView, fields: Fields, chooser: FieldChooser) -> tuple[str, ...]:
    roles, example = fields.by_role, view.table.example
    scored = fields.class_scores or roles.keys() & {"score", "scores", "confidence"}
    is_complete = scored and "prediction" in roles
    if is_complete or chooser.role != "predictions" or chooser.settings.multilabel:
        return ()
    used = {*roles.values(), *fields.class_scores.values(), *fields.slices.values()}
    spare = [
        path
        for path in suggestive(tuple(example))
        if path not in used and path.rpartition(".")[0] not in used
    ]
    if scored:
        found = [
            path
            for path in spare[:_MOST_LOOKED_AT]
            if _holds_classes(view, path, roles.get("label"))
        ]
        return _note(found, "The predictions were made from the scores", "--prediction-field")
    named = (
        path
        for path in spare
        if (_SHARE.search(path.lower()) or _MARGIN.search(path.lower()))
        and not isinstance(example[path], dict)
    )
    found = [
        path for path in islice(named, _MOST_LOOKED_AT) if _holds_scores(path, view.first(path))
    ]
    classes = view.names(roles["label"])[0].values if found[1:] and "label" in roles else ()
    effect = "No score was read, so there is no AUC"
    return _note(found, effect, "--score-field", _for_each_class(found, classes))


@lru_cache(maxsize=16)
def suggestive(paths: tuple[str, ...]) -> list[str]:
    return [
        path
        for path in paths
        if any(words.search(path.lower()) for words in (_MARGIN, _SHARE, _ANSWER))
        and FIELD_NAME.fullmatch(path.replace("=", " "))
        and not is_input(path)
    ]


def _holds_scores(path: str, value: str) -> bool:
    # An option would take the text before "=" for a class.
    if "=" in path:
        return False
    if class_scores.is_list_of_objects(value):
        return bool(class_scores.score_object(value.encode()))
    if class_scores.is_vector(value):
        value = re.split(r"[\s,\]]", value.lstrip("[' "), maxsplit=1)[0].strip("'")
    number = parse_number(value)
    if _MARGIN.search(path.lower()):
        return number == number
    return 0 <= number <= 1 and (is_fraction(value) or "pred" not in path.lower())


def _holds_classes(view: FieldView, path: str, label: str | None) -> bool:
    example = view.table.example[path]
    if not _ANSWER.search(path.lower()) or class_scores.is_vector(example):
        return False
    if label is None:  # In a join, only the name can tell.
        return "pred" in path.lower() and not is_fraction(view.first(path))
    truths = set(view.names(label)[0].values)
    if example and str(example).removesuffix(".0") not in {*truths, "True"}:
        return False  # which saves reading the column
    own = view.names(path)[0].values
    return 2 * len(truths.intersection(own)) > len(own)


def _for_each_class(paths: list[str], classes: Sequence[str]) -> list[str]:
    """CLASS=FIELD, if the fields' names differ only by their classes.

    >>> _for_each_class(["v1_prob_0", "v1_prob_1", "v1_conf"], ["1", "0"])
    ['0=v1_prob_0', '1=v1_prob_1']
    """
    first, *others = sorted(classes, key=natural_order)[: _MOST_LOOKED_AT + 1] or [""]
    for path in paths if others else ():
        before, found, after = path.rpartition(first)
        if found and all(before + name + after in paths for name in others):
            return [f"{name}={before}{name}{after}" for name in (first, *others)]
    return []


def _note(paths: list[str], effect: str, flag: str, values: Sequence[str] = ()) -> tuple[str, ...]:
    if not paths:
        return ()
    names, were = abridged(paths, _MOST_NAMES), "was" if len(paths) == 1 else "were"
    options = " ".join(f"{flag}={quote(value)}" for value in values or paths[-1:])
    it = "them" if values else "it"
    return (f"{effect}, and {names} {were} passed over. To use {it}, give {options}.",)
