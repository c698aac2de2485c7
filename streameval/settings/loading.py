"""Check raw options against the schema. A wrong key or value is named, with its remedy."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from streameval.errors import SettingsError
from streameval.settings.object_urls import check_object_url, is_object_url
from streameval.settings.schema import OPTIONS, Settings, flag
from streameval.values.classes import native
from streameval.values.lists import NO_TAGS

_HOLD_SECRETS = ("kafka", "sources", "labels", "baseline")


def load_settings(**options: Any) -> Settings:
    """Parse options given by their TOML keys. None leaves an option at its default.

    >>> load_settings(window="1h", by=["region"]).window[0].seconds
    3600.0
    """
    tables = options.pop("models", None) or {}
    if not isinstance(tables, Mapping) or not all(isinstance(t, Mapping) for t in tables.values()):
        raise SettingsError("models must hold one table per model, such as [models.fraud]")
    models = {str(native(name)): _model_table(name, table) for name, table in tables.items()}
    settings = Settings(**_parse_table(options), models=models)
    for each in (settings, *map(settings.for_model, models)):
        _check_task(each)
        for url in filter(is_object_url, (*each.sources, *each.labels, each.baseline or "")):
            check_object_url(url)
    return settings


def _check_task(settings: Settings) -> None:
    for key in ("positive", "top_k", "map") if settings.multilabel else ():
        if getattr(settings, key):
            raise SettingsError(f"{flag(key)} is for one class in each row, not for --multilabel")
    if not settings.multilabel and (settings.tag_threshold or settings.assume_label == NO_TAGS):
        given = "--tag-threshold" if settings.tag_threshold else f"--assume-label {NO_TAGS}"
        raise SettingsError(f"{given} needs --multilabel")


def read_config(path: str) -> dict[str, Any]:
    """The raw options in a TOML file."""
    import tomllib  # Most runs have no such file.

    try:
        options = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise SettingsError(f"cannot read --config {path}: {error}") from None
    return {key.replace("-", "_"): value for key, value in options.items()}


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """The closest known name as a question, or else the whole list."""
    known = list(known)
    close = get_close_matches(name, known, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"


def _model_table(name: str, table: Mapping[str, Any]) -> dict[str, Any]:
    place = f" in [models.{name}]"
    parsed = _parse_table(table, place)
    for key in parsed:
        if OPTIONS[key].reach == "process":
            raise SettingsError(f"{key}{place} applies to every model; move it to the top level")
        if OPTIONS[key].reach == "source" and not parsed.keys() & {"sources", "labels"}:
            raise SettingsError(
                f"{key}{place} says how a source is read; give the model its own sources = [...], "
                "or move it to the top level"
            )
    return parsed


def _parse_table(table: Mapping[str, Any], place: str = "") -> dict[str, Any]:
    parsed = {}
    for written, value in table.items():
        key = written.replace("-", "_")
        if key not in OPTIONS:
            raise SettingsError(f"unknown setting {written!r}{place}; {did_you_mean(key, OPTIONS)}")
        if value is None:
            continue
        if OPTIONS[key].repeats:
            items = [_parse(key, item, place) for item in _items(key, value)]
            parsed[key] = tuple(dict.fromkeys(items))
            if key == "classes" and len(parsed[key]) < len(items):
                raise SettingsError(f"--classes{place} names a class twice; list each once")
        else:
            parsed[key] = _parse(key, value, place)
    return parsed


def _items(key: str, value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return list(_assignments(value))
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if key == "classes" and len(items) == 1 and isinstance(items[0], str):
        return list(items[0].split(","))
    return items


def _assignments(table: Mapping[str, Any], prefix: str = "") -> Iterable[str]:
    """NAME=VALUE items from a TOML table, where an unquoted dotted key arrives nested."""
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from _assignments(value, f"{prefix}{name}.")
        else:
            text = str(value).lower() if isinstance(value, bool) else native(value)
            yield f"{prefix}{native(name)}={text}"


def _parse(key: str, value: Any, place: str) -> Any:
    try:
        return OPTIONS[key].parse(native(value))
    except ValueError as error:
        shown = "that value" if key in _HOLD_SECRETS else repr(value)
        raise SettingsError(f"{flag(key)}{place} cannot be {shown}: {error}") from None
