"""Which settings hold on Spark. Any other is refused by name, never approximated."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from streameval.errors import SettingsError
from streameval.settings import Role, Settings, load_settings
from streameval.settings.schema import DEFAULT_WINDOWS, OPTIONS
from streameval.utils.units import Span, format_seconds

SOURCES: dict[str, Role] = {"predictions": "predictions", "labels": "labels"}

# The label wait ends for this many groups of rows in turn, rather than for each row.
_WAIT_STEPS = 1000
_STEPS_PER_WINDOW = 10
# Less than in one process, since Spark before 4.3 scans its state in every micro-batch.
_DISK_BUDGET = 10**9

_READERS = "Spark's own readers do that; pass the DataFrame that they give"
_REFUSED = {
    **dict.fromkeys(("sources", "labels", "format", "label_format", "kafka"), _READERS),
    **dict.fromkeys(("query", "label_query", "cursor", "label_cursor"), _READERS),
    **dict.fromkeys(("poll_interval", "password_file"), _READERS),
    "unpack": "use from_json and posexplode on the DataFrame",
    **dict.fromkeys(
        ("compare", "fail_if_worse"),
        "a comparison matches rows by id and time, and only summaries reach the driver; "
        "write the rows to Parquet and run streameval report",
    ),
    "reset": "name a new checkpoint to start afresh",
    "json": "call to_dict() on the result",
    "html": "pass the result to streameval.web.report.write_html",
    **dict.fromkeys(("fail_under", "max_rejected"), "check the result in your own code"),
}


def spark_settings(options: Mapping[str, Any], live: bool, joining: bool) -> Settings:
    settings = load_settings(**options)
    given = {key.replace("-", "_") for key, value in options.items() if value is not None}
    for key in sorted(given.union(*settings.models.values()) - {"models"}):
        if key in _REFUSED:
            raise SettingsError(f"{key} does not apply on Spark: {_REFUSED[key]}")
        if ("watch" if live else "report") not in OPTIONS[key].commands:
            raise SettingsError(f"{key} applies only to {'evaluate' if live else 'watch'}()")
    step = wait_step(settings) if live and joining else 0.0
    chosen = "window" in given
    tables = {
        name: {
            **table,
            "window": _windows(settings.for_model(name), chosen or "window" in table, step),
        }
        for name, table in settings.models.items()
    }
    return replace(
        settings,
        disk_budget=settings.disk_budget if "disk_budget" in given else _DISK_BUDGET,
        sources=("predictions",),
        labels=("labels",) if joining else (),
        window=_windows(settings, chosen, step),
        models=tables,
    )


def waits(settings: Settings) -> list[float]:
    return [each.label_wait for each in (settings, *map(settings.for_model, settings.models))]


def wait_step(settings: Settings) -> float:
    return max(max(waits(settings)) / _WAIT_STEPS, 1.0)


def _windows(settings: Settings, chosen: bool, step: float) -> tuple[Span, ...]:
    """Check one model's settings, and leave out the default windows that cannot hold."""
    if settings.drift_detector not in ("cusum", "none"):
        raise SettingsError(
            f"drift_detector={settings.drift_detector!r} needs rows in order, and Spark has no "
            "order; use cusum, which works from counts"
        )
    spans = [("window", span) for span in settings.window if chosen] + [("every", settings.every)]
    for key, span in spans:
        if span and span.rows:
            raise SettingsError(
                f"{key}={span.name!r} counts rows in order, and Spark has no order; "
                "give a time, such as '1h'"
            )
    shortest = 0.0 if settings.assume_label is None else step * _STEPS_PER_WINDOW
    usable = tuple(span for span in settings.window if span.seconds and span.seconds >= shortest)
    if not usable or (chosen and usable != settings.window):
        short = next(span for span in (*settings.window, *DEFAULT_WINDOWS) if span not in usable)
        raise SettingsError(
            f"window={short.name!r} is too short for assume_label on Spark, where outcomes come "
            f"in steps of {format_seconds(round(step))}; give windows of at least "
            f"{format_seconds(round(shortest) + 1)}"
        )
    return usable
