"""In a source of labels, the only field left over is the label, or else the id."""

import re
from collections.abc import Iterable

from streameval.formats.fields.view import FieldView
from streameval.formats.rejections import RecordError
from streameval.formats.usual_names import listing, normalised, role_of
from streameval.settings import Settings

_INDEX_COLUMN = re.compile(r"|unnamed:\d+|index|indexlevel\d+")


def complete(
    view: FieldView, chosen: dict[str, str], settings: Settings, uses: Iterable[tuple[str, str]]
) -> dict[str, str]:
    """``uses`` are the roles and fields of earlier records. Raises RecordError."""
    used = {*chosen.values(), *(view.find(name) for name, _ in settings.where)}
    spare = [
        k for k in view.table.keys if k not in used and not _INDEX_COLUMN.fullmatch(normalised(k))
    ]
    if "id" not in chosen:
        is_named = settings.label_id_field or settings.id_field
        if not settings.label_value or len(spare) != 1 or is_named:
            raise _missing("id", view, "--id-field, or --label-id-field if only the labels differ")
        chosen["id"] = spare[0]
    if "label" not in chosen and not settings.label_value:
        spare = [key for key in spare if role_of(key) not in ("id", "time")]
        # Beside records that name their label, one with a comment in its place has none.
        is_usual = view.table.varied and any(r == "label" and role_of(name) for r, name in uses)
        if len(spare) != 1 or settings.label_field or is_usual or _is_answer(spare[0], settings):
            raise _missing(
                "label", view, "--label-field, or --label-value if the source only lists ids"
            )
        chosen["label"] = spare[0]
    return chosen


def _missing(role: str, view: FieldView, options: str) -> RecordError:
    found = listing(view.table.example)
    return RecordError(f"missing_{role}", f"found no {role} among {found}; give {options}")


def _is_answer(key: str, settings: Settings) -> bool:
    """A prediction that is read as its own label would always be right."""
    given = [settings.prediction_field, *(path for _, path in settings.score_field)]
    return bool(role_of(key)) or normalised(key) in map(normalised, filter(None, given))
