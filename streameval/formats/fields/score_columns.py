"""Finding a column of scores for each class: numbered, prefixed, or named after the class."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import islice

import numpy as np
import pyarrow as pa

from streameval.batch import Floats, Names
from streameval.formats.cells import convert
from streameval.formats.fields.view import FieldView
from streameval.formats.usual_names import ROLES, SCORE_WORDS, normalised
from streameval.settings.schema import Settings
from streameval.values.classes import class_name, match_classes, natural_order
from streameval.values.numbers import is_number

_FAMILIES = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"\.?(?P<family>{SCORE_WORDS}|p)(?P<name>\d+)",
        rf"(?P<family>{SCORE_WORDS}|p) ?\((?:.*=)?(?P<name>.+)\)",
        rf"\.?(?P<family>(?:(?:y|pred|predict|predicted|prediction|class|scored)[_ -])?"
        rf"(?:{SCORE_WORDS}|prediction|p)(?:(?: for)?[_ :-]class)?)"
        r'[_ .:=-]"?(?P<name>.+?)"?',
        rf"(?P<name>.+)[_ .-](?P<family>{SCORE_WORDS}|prediction)",
    )
]
_NAMED_SHARE = 0.9  # of the rows' classes, that a set of columns must name
_FIRST_ROWS = 20


def find(
    view: FieldView, chosen: Mapping[str, str], settings: Settings, earlier: Mapping[str, str]
) -> dict[str, str]:
    """Each class's column, where they are numbered (p0, p1…) or named after the classes."""
    taken = {*chosen.values(), *settings.slice_fields()}
    spare = [key for key in view.table.keys if key not in taken and normalised(key) not in ROLES]
    known = dict(earlier) if earlier and set(earlier.values()) <= set(spare) else {}
    families = _families(tuple(spare))
    if "label" in chosen and any(chosen["label"] in key for key in spare):
        families = families + _families(tuple(spare), chosen["label"])
    if not families and ("score" in chosen or len(spare) < 2):
        return known
    named = chosen.get("prediction") or chosen.get("label")
    counts = _class_counts(view.names(named)[0]) if named else {}
    counts = counts or dict.fromkeys(settings.classes, 1)
    if "label" in chosen:
        counts = dict.fromkeys(view.names(chosen["label"])[0].values, 0) | counts
    for family in families:
        numbered = _numbered(family)
        if numbered and len(settings.classes) == len(family):
            return dict(zip(settings.classes, family.values(), strict=True))
        if numbered and str(len(family)) in counts:
            continue  # The classes count from 1, and the columns from 0.
        spelt = _respell(family, {**dict.fromkeys(known, 0), **counts})
        if _all_numbers(view, family) and (_names_most(spelt, counts) if counts else numbered):
            return spelt
    if "score" in chosen:
        return known
    return _named_after_classes(view, spare, dict.fromkeys(known, 0) | counts) or known


def in_a_family(view: FieldView, key: str) -> bool:
    return any(key in family.values() for family in _families(view.table.keys))


def unmatched_family(view: FieldView) -> list[str]:
    """Numbered score columns that `find` could not tie to the classes."""
    numbered = (family for family in _families(view.table.keys) if _numbered(family))
    return next((list(f.values()) for f in numbered if _sum_to_one(view, list(f.values()))), [])


@lru_cache(maxsize=16)
def _families(keys: tuple[str, ...], target: str = "") -> list[dict[str, str]]:
    """Some tools name their columns after the ``target`` too, as in churn_probability_yes."""
    families: dict[str, dict[str, str]] = {}
    for key in keys:
        bare = key[:200].replace(target, "", 1).lstrip("_") if target else key[:200]
        match = next(filter(None, (pattern.fullmatch(bare) for pattern in _FAMILIES)), None)
        if match and (name := class_name(match["name"])):
            families.setdefault(normalised(match["family"]), {})[name] = key
    return [
        {name: family[name] for name in sorted(family, key=natural_order)}
        for _, family in sorted(families.items(), key=lambda each: "logit" in each[0])
        if len(family) > 1
    ]


def _numbered(family: Mapping[str, str]) -> bool:
    return list(family) == list(map(str, range(len(family))))


def _class_counts(names: Names) -> dict[str, int]:
    return dict(zip(names.values, names.counts(), strict=True))


def _respell(family: Mapping[str, str], classes: Mapping[str, int]) -> dict[str, str]:
    """Key columns by the classes as the rows spell them."""
    spellings = {normalised(name): name for name in classes}
    paired = match_classes(family, [name for name, count in classes.items() if count])
    spelt = {
        (name if name in classes else spellings.get(normalised(name), paired[name])): key
        for name, key in family.items()
    }
    return spelt if len(spelt) == len(family) else dict(family)


def _names_most(columns: Mapping[str, str], counts: Mapping[str, int]) -> bool:
    return sum(counts.get(name, 0) for name in columns) >= _NAMED_SHARE * sum(counts.values())


def _all_numbers(view: FieldView, columns: Mapping[str, str]) -> bool:
    return len(list(islice((key for key in columns.values() if _is_numeric(view, key)), 2))) > 1


def _is_numeric(view: FieldView, key: str) -> bool:
    """A bad value in the example must not cost the other rows their scores."""
    if is_number(view.table.example.get(key)):
        return True
    column = view.column(key)
    if column is None or pa.types.is_nested(column.type):
        return False
    head = convert.numbers(column.slice(0, _FIRST_ROWS), view.table.decimal_comma)
    return bool(2 * np.isfinite(head).sum() > len(head))


def _sum_to_one(view: FieldView, keys: Sequence[str]) -> bool:
    total = np.sum([view.numbers(key) for key in keys], axis=0)
    return bool(np.mean(np.abs(total - 1) < 0.02) >= _NAMED_SHARE)


def _named_after_classes(
    view: FieldView, spare: list[str], counts: Mapping[str, int]
) -> dict[str, str]:
    spellings = {normalised(name): name for name in counts}
    numeric = [
        key
        for key in filter(str.strip, spare)
        if is_number(view.table.example.get(key))
        or (normalised(key) in spellings and _is_numeric(view, key))
    ]
    columns = {spellings[normalised(key)]: key for key in numeric if normalised(key) in spellings}
    if counts and not (columns and _names_most(columns, counts)):
        return {}
    # Classes that no row has shown yet have columns too, which the sum gives away.
    if len(columns) < len(numeric) and not (columns and _sum_to_one(view, list(columns.values()))):
        shares = [key for key in numeric if _is_share(view.numbers(key))]
        if columns and _sum_to_one(view, shares):
            columns = {
                spellings.get(normalised(key)) or class_name(key[:200]) or key: key
                for key in shares
            }
    return columns if len(columns) > 1 else {}


def _is_share(values: Floats) -> bool:
    return not ((values < 0) | (values > 1)).any()
