"""Turn an application's calls into readings, so that they take the same path as a log."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from difflib import get_close_matches
from functools import lru_cache
from math import isnan
from typing import Any

import numpy as np

from streameval import columns
from streameval.batch import Batch, Names, Reading
from streameval.causes import Sampler
from streameval.columns.row_buffer import RowBuffer
from streameval.errors import InputError, SettingsError
from streameval.monitor.call_fields import CallFields
from streameval.monitor.core import Core
from streameval.settings import Role, Settings, load_settings
from streameval.settings.schema import OPTIONS
from streameval.status import Rejection
from streameval.summary import Scoring
from streameval.tasks import task_of
from streameval.values.classes import ClassKinds, class_name

SOURCES: dict[str, Role] = {"log_prediction": "predictions", "log_label": "labels"}

_BUFFERED_ROWS = 8192
_KEYWORDS = ("score", "confidence", "model", "version", "timestamp", "weight", "label")
_USABLE = {
    "multilabel",
    "map",
    "models",
    "model",
    "classes",
    "compare",
    "state",
    "disk_budget",
    "timezone",
    "feature",
} | {
    key for key, option in OPTIONS.items() if option.reach == "model" and "watch" in option.commands
} - {"baseline"}


def library_settings(options: Mapping[str, Any]) -> Settings:
    settings = load_settings(**options)
    for key in (*options, *(key for table in settings.models.values() for key in table)):
        if key not in _USABLE:
            raise SettingsError(f"Monitor does not take {key}; it belongs to the command line")
    return settings


class Calls:
    def __init__(self, core: Core, clock: Callable[[], float]) -> None:
        self._core = core
        sampler = Sampler.of(core.settings, clock)
        self._extras = sampler and CallFields(sampler)
        self._fields = core.settings.slice_fields()
        self.task = task_of(Scoring.of(core.settings.for_reading()))
        self._buffers = {source: self.task.row_buffer(self._drained_kinds) for source in SOURCES}
        self._labelled_ids: set[str] = set()
        self._kinds: ClassKinds | None = None

    def _drained_kinds(self) -> ClassKinds:
        return self._kinds or self._core.class_kinds()  # A restored state has shown some.

    def kinds(self) -> ClassKinds:
        return self._buffers["log_prediction"].kinds()

    def prediction(
        self,
        id: str | None,
        label: object,
        prediction: object,
        score: object,
        now: float,
        /,
        *,
        confidence: object = None,
        model: object = None,
        version: object = None,
        timestamp: object = None,
        weight: object = None,
        **fields: object,
    ) -> None:
        columns.require_prediction(prediction, score)
        _refuse_misspelt(names := tuple(fields), self._fields)
        # Predictions drain first, so an id used again must not overtake the label of its last use.
        if id in self._labelled_ids:
            self.drain(now)
        rows = self._buffers["log_prediction"]
        rows.append(
            self.task.cell(rows, label, prediction, score),
            score,
            weight,
            confidence=confidence,
            id=id,
            model=class_name(model),
            version=class_name(version),
            slices={name: class_name(fields.get(name)) for name in self._fields} or None,
            read_at=None if id is None else now,
            **_times(timestamp, now, self._core.settings.timezone),
        )
        if names and self._extras and self._extras.add(len(rows) - 1, fields, names):
            self.drain(now)
        self._drain_if_full(rows, now)

    def label(
        self,
        id: str,
        label: object,
        now: float,
        /,
        *,
        timestamp: object = None,
        weight: object = None,
        model: object = None,
        version: object = None,
    ) -> None:
        rows = self._buffers["log_label"]
        if rows.has_label(cell := self.task.cell(rows, label, None)):
            rows.append(
                cell,
                None,
                weight,
                id=id,
                model=class_name(model),
                version=class_name(version),
                read_at=now,
                **_times(timestamp, now, self._core.settings.timezone),
            )
            self._labelled_ids.add(id)
            self._drain_if_full(rows, now)

    def batch(
        self, batch: Batch, model: object, version: object, fields: Mapping[str, Any], now: float
    ) -> None:
        _refuse_misspelt(tuple(fields), self._fields)
        # Slice fields are sampled too, and an iterator can be read only once.
        fields = {
            name: columns.unwrapped(values, batch.size) if name in self._fields else values
            for name, values in fields.items()
        }
        model, version = (columns.unwrapped(each, batch.size) for each in (model, version))

        def column(values: Any, what: str) -> Names:
            if not np.ndim(values):
                return Names.constant(class_name(values), batch.size)
            if len(values) != batch.size:
                raise InputError(f"y_true has {batch.size} rows, but {what} has {len(values)}")
            return columns.names(values)

        batch = batch.replace(
            model=column(model, "model"),
            version=None if version is None else column(version, "version"),
            slices={name: column(fields.get(name), name) for name in self._fields},
        )
        self.drain(now)
        self._core.flush(now)  # Earlier labels may still be buffered in the join.
        batch = self._extras.sample_columns(batch, fields) if self._extras else batch
        self._add(batch, "log_prediction", now)

    def _drain_if_full(self, rows: RowBuffer, now: float) -> None:
        if len(rows) >= _BUFFERED_ROWS or rows.is_large:
            self.drain(now)

    def drain(self, now: float) -> None:
        self._labelled_ids.clear()
        batches = {source: rows.batch() for source, rows in self._buffers.items() if rows}
        self._buffers |= {source: self._buffers[source].successor() for source in batches}
        predictions = batches.get("log_prediction", Batch(0))
        if predictions.size and self._extras:
            batches["log_prediction"] = self._extras.sample_calls(predictions)
        if has_outcomes := predictions.has("label").any():
            self._core.flush(now)  # Earlier labels may still be buffered in the join.
        # Outcomes from `update` and from `log_label` are buffered apart, but share count windows.
        mixed = has_outcomes and ("log_label" in batches or predictions.id is not None)
        with self._core.sorting_outcomes(now) if mixed else nullcontext():
            for source, batch in batches.items():
                self._add(batch, source, now)
                self._core.advance(now, False)

    def _add(self, batch: Batch, source: str, now: float) -> None:
        named = self._core.settings.named_classes
        self._kinds = self._drained_kinds().merged(columns.class_kinds(batch, named))
        batch = columns.drop_null_words(batch, self._kinds, named)
        if batch.id is not None and self._core.join is None:
            self._core.start_join(None, SOURCES)
        if SOURCES[source] == "labels":
            self._core.add(Reading(batch.keep(batch.has("label")), source), source, "labels", now)
            return
        usable = batch.has("prediction") | batch.has("score") | batch.has("scores")
        missing = Rejection("missing_prediction", int((~usable).sum()), "no prediction or score")
        self._core.add(
            Reading(Batch(0), source, rejections=[missing] if missing.count else []),
            source,
            "predictions",
            now,
        )
        batch = batch.keep(usable)
        # Rows with no id have nothing to wait for, so they go past the join.
        keyed = np.zeros(batch.size, bool) if batch.id is None else np.asarray(batch.id.is_valid())
        for part in (batch.keep(keyed), batch.keep(~keyed).replace(id=None, read_at=None)):
            self._core.add(Reading(part, source), source, "predictions", now)


@lru_cache(maxsize=256)
def _refuse_misspelt(given: tuple[str, ...], slice_fields: tuple[str, ...]) -> None:
    """Any other field only explains alerts, but a misspelt keyword would change the figures."""
    for name in set(given) - set(slice_fields):
        if close := get_close_matches(name.removeprefix("sample_"), _KEYWORDS, n=1, cutoff=0.8):
            raise InputError(f"there is no keyword {name}; did you mean {close[0]}?")


def _times(timestamp: object, now: float, zone: str) -> dict[str, Any]:
    """A row is known when the call is made, however long it then waits in the buffer."""
    time = None if timestamp is None else columns.seconds(timestamp, zone)
    return {"known_at": now} if time is None or isnan(time) else {"time": time}
