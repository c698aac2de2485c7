"""Many models call their answer "label". Taking that as the truth would mislead."""

import re
from shlex import quote

import numpy as np

from streameval.formats.fields.view import FieldView
from streameval.formats.rejections import RecordError
from streameval.formats.usual_names import FIELD_NAME, normalised
from streameval.settings import Settings

_PIPELINE_CLASS = re.compile(r"POSITIVE|NEGATIVE|LABEL_[01]")
_LEAST_ROWS = 10
_MOST_COLUMNS = 500


def refuse(view: FieldView, chosen: dict[str, str], settings: Settings, is_new: bool) -> None:
    """Raises RecordError. ``is_new`` says that no earlier record had its truth in this field."""
    path, score = chosen.get("label", ""), chosen.get("score")
    if settings.label_field or "prediction" in chosen or normalised(path) != "label":
        return
    cause = "every score is a winner's"
    if settings.labels and view.names(path)[0].values:
        cause, remedy = "the truth comes from --labels", f"--prediction-field {path}"
    elif not is_new or score is None or len(view.table) < _LEAST_ROWS:
        return
    elif score == "score" and _are_a_pipelines(view, path, score):
        remedy = "--format huggingface"
    elif settings.threshold is not None or settings.score_field:
        return
    elif truth := _likelier_truth(view, path, score):
        remedy = (
            f"--label-field={quote(truth)} --prediction-field={quote(path)} "
            f"--confidence-field={quote(score)}"
        )
    else:
        return
    raise RecordError(
        "ambiguous_field",
        f"{cause}, so {path!r} could be the prediction; "
        f"give {remedy}, or --label-field {path} if it is the truth",
    )


def _are_a_pipelines(view: FieldView, answer: str, score: str) -> bool:
    """Whether these are a Hugging Face pipeline's answers, each with a score of at least a half."""
    classes = view.names(answer)[0].values
    is_pair = len(classes) == 2 and all(map(_PIPELINE_CLASS.fullmatch, classes))
    return is_pair and bool((view.numbers(score) >= 0.5).all())


def _likelier_truth(view: FieldView, answer: str, score: str) -> str | None:
    """The column that agrees best with the answer, if every score could be its confidence."""
    said, scores = view.names(answer)[0], view.numbers(score)
    codes = {name: code for code, name in enumerate(said.values)}
    if len(codes) < 2 or not ((scores >= 1 / len(codes)) & (scores <= 1)).all():
        return None
    agreement = {}
    for key in view.table.keys[:_MOST_COLUMNS]:
        if key not in (answer, score) and FIELD_NAME.fullmatch(key):
            other = view.names(key)[0]
            if 1 < len(other.values) <= 2 * len(codes):
                as_said = other.lookup([codes.get(name, -2) for name in other.values], -2)
                agreement[key] = float(np.mean(as_said == said.codes))
    best = max(agreement, key=agreement.__getitem__, default=None)
    return best if best and agreement[best] > 1 / len(codes) else None
