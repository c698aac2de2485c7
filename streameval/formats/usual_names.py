"""The usual names of fields, by the part that they play.

Each role has tiers. A name in an earlier tier wins; two in one tier are ambiguous.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import starmap
from typing import NamedTuple

from streameval.errors import InputError
from streameval.values.classes import class_name, means_no_value

# Text that does not match, such as a number or an address, is likelier a value than a name.
FIELD_NAME = re.compile(r"(?!.*\d{4})[@.]?[^\W\d][\w .:/()%\[\]-]{0,59}")
SCORE_WORDS = "probabilities|probability|probas?|probs?|scores?|logits?|confidence|conf|pred"
_INPUTS = re.compile(
    r"(^|\.)(features?|fields|inputs?|request|instances?|params|config|settings)\."
)


def _tiers(*tiers: str) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(tier.split()) for tier in tiers)


def _ranked(names: str) -> tuple[tuple[str, ...], ...]:
    return _tiers(*names.split())


USUAL_NAMES = {
    "label": _tiers(
        "label y_true true_label truth ground_truth actual target true_class actual_label "
        "actual_class ground_truth_label gold_label gt_label",
        "labels actuals outcome observed gold y",
    ),
    "prediction": _tiers(
        "prediction y_pred pred predicted predicted_label pred_label predicted_class pred_class "
        "prediction_label y_hat y_predicted",
        "predictions preds",
    ),
    "scores": _tiers("scores probabilities probs probas class_probabilities", "logits"),
    "score": _tiers(
        "score probability prob proba y_score y_prob y_proba predicted_probability "
        "prediction_probability predicted_proba predict_proba pred_proba pred_prob pred_score "
        "y_pred_proba y_pred_prob predicted_score prediction_score positive_probability",
        "prediction_proba prediction_prob predicted_prob pred_probability",
        "logit",
    ),
    "confidence": _tiers("confidence prediction_confidence", "conf"),
    # A field called just "weight" is too often a feature.
    "weight": _tiers("sample_weight"),
    "id": _tiers(
        "id prediction_id request_id inference_id",
        "event_id transaction_id record_id sample_id row_id uuid",
    ),
    "time": _ranked(
        "label_time label_timestamp labelled_at labeled_at timestamp @timestamp event_time "
        "event_timestamp prediction_time prediction_timestamp predicted_at inference_time "
        "timestamp_ms request_time logging_time time ts datetime created_at asctime date log_time"
    ),
    "model": _ranked("model model_name model_id"),
    "version": _ranked("model_version version"),
}
# Where another source or --label-value gives the truth, a field of this name is likelier a feature.
DOUBTFUL_LABELS = frozenset({"target", *USUAL_NAMES["label"][1]})
LABEL_TIMES = frozenset({"labeltime", "labeltimestamp", "labelledat", "labeledat"})


@lru_cache(maxsize=8192)
def normalised(name: str) -> str:
    """A field's name without the differences that people do not mean.

    >>> normalised(" True Label "), normalised("trueLabel"), normalised(".pred_class")
    ('truelabel', 'truelabel', 'predclass')
    """
    return re.sub(r"[\s_\-]+", "", name.strip().lstrip(".")).casefold()


# Each normalised name, with its role and tier.
ROLES = {
    normalised(name): (role, rank)
    for role, tiers in USUAL_NAMES.items()
    for rank, tier in enumerate(tiers)
    for name in tier
}


@lru_cache(maxsize=4096)
def role_of(name: str) -> str | None:
    """The role that a field usually has, going by its name."""
    return ROLES.get(normalised(name), (None,))[0]


def is_input(path: str) -> bool:
    """Whether a field lies among a model's inputs or settings, where no name has its usual role."""
    return _INPUTS.search(path.lower()) is not None


def matching(pattern: str, keys: Iterable[str], classes: Collection[str] = ()) -> dict[str, str]:
    """Each tag's column, the tag being what ``*`` stands for. ``*`` alone takes only ``classes``.

    >>> matching("label_*", ["Label spam", "label_time", "id"])
    {'spam': 'Label spam'}
    """
    start, star, end = pattern.partition("*")
    found = {}
    for key in keys if star else ():
        fits = _plain(key).startswith(_plain(start)) and _plain(key).endswith(_plain(end))
        with suppress(InputError):
            tag = class_name(key[len(start) : len(key) - len(end)]) if fits else None
            if tag and (tag in classes or (normalised(key) not in ROLES and pattern != "*")):
                found[tag] = key
    return found


def _plain(name: str) -> str:
    return name.lower().replace(" ", "_").replace("-", "_")


class FoundFields(NamedTuple):
    rows: int = 0
    names: tuple[str, ...] = ()
    listing: str = "no fields"  # for messages
    notes: tuple[str, ...] = ()  # on those that were passed over


def listing(names: Iterable[str], limit: int = 30) -> str:
    """Field names for a message, without any that may be a record's values.

    A CSV file that lacks a header has its first row for names, and JSON may be keyed by id. Given
    with a value for each, unusual names are shown only if one of them stands over a number.

    >>> listing(["label", "Full name", "ann@example.com"]), listing(["Ann Lee", "cat"])
    ('label, Full name and 1 more', '2 fields (streameval inspect shows them)')
    >>> listing({"ann": "bob", "cat": "dog"}), listing({"wer": "bob", "wert": "0,5"})
    ('2 fields (streameval inspect shows them)', 'wer, wert')
    """
    is_header = not isinstance(names, Mapping) or any(starmap(_names_a_number, names.items()))
    names = list(names)
    is_header &= all(map(_is_identifier, names))
    if names and not is_header and not any(normalised(name) in ROLES for name in names):
        return f"{len(names)} field{'s' * (len(names) > 1)} (streameval inspect shows them)"
    return abridged(names, limit, FIELD_NAME.fullmatch) if names else "no fields"


def abridged(names: Collection[str], limit: int, show: Callable[[str], object] = bool) -> str:
    shown = [name[:60] for name in names if show(name)][:limit]
    rest = len(names) - len(shown)
    return ", ".join(shown) + (f" and {rest} more" if rest else "")


def _names_a_number(name: str, value: object) -> bool:
    if name == "Unnamed: 0":  # over the row numbers of R and pandas
        return str(value) in ("0", "1")
    is_missing_value = name.startswith("Unnamed: ") or means_no_value(name)
    return not is_missing_value and re.fullmatch(r"-?\d+([.,]\d+)?", str(value)) is not None


def _is_identifier(name: str) -> bool:
    return bool(FIELD_NAME.fullmatch(name)) and (" " not in name or name.startswith("Unnamed: "))
