"""The settings that give stored counts their meaning. Any other may change between runs."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from streameval.settings import Settings, flag
from streameval.settings.schema import OPTIONS

_FREE = (
    *("sources", "labels", "kafka", "feature"),
    *("query", "label_query", "cursor", "label_cursor", "poll_interval", "password_file"),
)
# How records are read, by source. `_COUNTING` is how they are counted, by model.
_READING = tuple(k for k, option in OPTIONS.items() if option.reach == "source" and k not in _FREE)
# These are stored only when they are set, so that older states have the same meaning.
_OPTIONAL = ("multilabel", "map", "tag_threshold")
_COUNTING = ("positive", "threshold", "ignore_label", "assume_label", *_OPTIONAL)
_UNORDERED = ("where", "ignore_label", "score_field", "unpack", "tag_threshold")
_SHARED = ""
_LABEL_OPTIONS = (
    *("label_field", "label_id_field", "label_time_field"),
    *("label_format", "label_value", "id_base"),
)

Meaning = dict[str, Any]


def meaning_of(settings: Settings, joining: bool) -> Meaning:
    """Plain values, to be stored and later given to `conflict`."""
    tables = {_SHARED: settings} | {name: settings.for_model(name) for name in settings.models}
    readers = {feed.model or _SHARED: feed.settings for feed in settings.feeds()}
    return {
        "joining": joining,
        "reading": {name: _values(each, _READING) for name, each in readers.items()},
        "counting": {name: _values(each, _COUNTING) for name, each in tables.items()},
    }


def conflict(
    stored: Meaning, wanted: Meaning, models: Collection[str], fields: Mapping[str, set[str]]
) -> str | None:
    """The first change that the stored counts cannot take, in words.

    ``models`` have counts, and ``fields`` are those that were read for each role, such as "label".
    """
    if stored["joining"] != wanted["joining"]:
        return f"it was built {'with' if stored['joining'] else 'without'} --labels"
    for name in sorted(stored["reading"].keys() & wanted["reading"].keys()):
        before, after = stored["reading"][name], wanted["reading"][name]
        for key in sorted({*_OPTIONAL, *(before.keys() & after.keys())}):
            old, new = before.get(key), after.get(key)
            if old != new and not _is_harmless(key, old, new, fields):
                return _describe(key, old, new, name)
    for model in sorted(models):
        before, after = (
            each["counting"].get(model, each["counting"][_SHARED]) for each in (stored, wanted)
        )
        for key in _COUNTING:
            if (old := before.get(key)) != (new := after.get(key)):
                own_table = model in stored["counting"] or model in wanted["counting"]
                return _describe(key, old, new, model if own_table else _SHARED)
    return None


def without_label_options(meaning: Meaning) -> Meaning:
    """What is left to compare while no label has been read."""
    reading = {
        name: {key: value for key, value in options.items() if key not in _LABEL_OPTIONS}
        for name, options in meaning["reading"].items()
    }
    return meaning | {"reading": reading}


def _values(settings: Settings, keys: tuple[str, ...]) -> dict[str, Any]:
    values = {key: getattr(settings, key) for key in keys}
    values = {key: value for key, value in values.items() if value or key not in _OPTIONAL}
    ordered = {k: sorted(v, key=repr) if k in _UNORDERED else v for k, v in values.items()}
    return dict(msgspec.json.decode(msgspec.json.encode(ordered)))


def _is_harmless(key: str, before: Any, after: Any, fields: Mapping[str, set[str]]) -> bool:
    """A version is a new slice, and naming the field that was chosen anyway changes nothing."""
    if before or not key.endswith("_field"):
        return False
    named = {field for _, field in after} if key == "score_field" else {after}
    return key == "version_field" or named == fields.get(key.removesuffix("_field"))


def _describe(key: str, before: Any, after: Any, table: str) -> str:
    place = f" for the model {table}" if table else ""
    return f"{flag(key)}{place} was {_show(before)} and is now {_show(after)}"


def _show(value: Any) -> str:
    if value is None or value == []:
        return "not set"
    if not isinstance(value, list):
        return str(value)
    items = (item if isinstance(item, list) else [item] for item in value)
    return ", ".join("=".join(str(part) for part in item if part is not None) for item in items)
