"""Keeps one model's sample, and adds to each of its alerts what the sample says of the cause."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache, lru_cache, partial
from time import monotonic
from typing import NamedTuple

import msgspec

from streameval.batch import Batch
from streameval.causes import analysis, task_columns
from streameval.causes.analysis import Cause
from streameval.causes.examples import mistakes
from streameval.causes.ordered_sample import OrderedSample
from streameval.causes.sampling import with_origin
from streameval.causes.store import Contents, SampleStore
from streameval.result import Result
from streameval.settings import Settings
from streameval.status import Alert, AlertExamples, Mistake, ModelExamples, ModelStatus, Slice
from streameval.summary import ClassMap, Summary
from streameval.utils import codec
from streameval.values.classes import printable
from streameval.windows.consumer import Context

log = logging.getLogger(__name__)

_EXPLAINED = 20  # the active alerts, and then the latest
_GROWTH = 1.5  # of the rows since an onset, before they are looked at again
_FEWEST_NEW_ROWS = 50
_SHIFT_SECONDS = 30.0
_FIRST_CAUSE_SECONDS = 1.0  # that a snapshot waits for its new alerts' causes


class _Entry(msgspec.Struct):
    """This is a stored form."""

    cause: Cause
    final: bool
    next_look: int = 0  # at this revision of the store


class _Explained(NamedTuple):
    causes: dict[str, tuple[Alert, Cause]]
    shifts: dict[str, float] | None
    revision: int  # of the store, when the rows were taken from it


@cache
def _worker() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "streameval-causes")


@lru_cache(1)
def _deadline(snapshot_time: float) -> float:
    """The models of one snapshot share it."""
    return monotonic() + _FIRST_CAUSE_SECONDS


def _key(alert: Alert) -> str:
    about = alert.kind, alert.metric, alert.class_name, alert.slice and tuple(alert.slice)
    return msgspec.json.encode([alert.fired_at_outcome, *about]).decode()


class Causes:
    def __init__(
        self, settings: Settings, live: bool, counts: Callable[[], tuple[int, int]]
    ) -> None:
        """``counts`` gives the model's predictions and outcomes, with those being added."""
        self._task_blanks = task_columns.blanks(settings)
        self.store = SampleStore(live, self._task_blanks)
        self.shifts: dict[str, float] = {}
        self._live, self._counts = live, counts
        self._shows_examples = settings.examples and not live
        self._fields = codec.encode(sorted(settings.feature))
        self._unsaved: codec.Changes = {"fields": self._fields} if settings.feature else {}
        self._baseline: Contents | None = None
        self._entries: dict[str, _Entry] = {}
        self._changed: set[str] = set()
        self._shown: set[str] = set()  # the active alerts of the last status
        self._running: Future[_Explained] | None = None
        self._failed = False
        self._shifts_taken = 0, 0.0  # at this revision and time

    def add_predictions(self, predictions: Batch, now: float) -> None:
        self.store.add_predictions(predictions, self._counts()[0] - predictions.size)

    def add_outcomes(self, outcomes: Batch, now: float) -> None:
        self.store.add_outcomes(outcomes, self._counts()[1] - outcomes.size)

    def correct(self, retracted: Batch, corrected: Batch, now: float) -> None:
        self.store.add_outcomes(retracted.replace(label=None), None)
        self.store.add_outcomes(corrected, None)

    def add_summaries(
        self, parts: Mapping[Slice | None, Summary], time: float, now: float, period: int | None
    ) -> None:
        """Summaries have no rows to sample."""

    def set_baseline(self, outcomes: Batch) -> None:
        store = SampleStore(False, self._task_blanks)
        outcomes = with_origin(outcomes, "", 0)
        store.add_predictions(outcomes, 0)
        store.add_outcomes(outcomes, 0)
        self._baseline = store.contents() if store.revision else None

    def added_to(
        self, status: ModelStatus, total: Result, context: Context, now: float, wait: bool
    ) -> ModelStatus:
        """The status with its alerts' causes. A report's ``total`` gains its weak segments.

        Unless told to ``wait``, another thread does the work, and a later call has what it found.
        Only a new alert that has no cause yet is briefly waited for.
        """
        alerts = self._explained(status.drift.alerts, context.class_map, now, wait)
        status = replace(
            status, drift=replace(status.drift, alerts=alerts), feature_shifts=self.shifts
        )
        if self._live or context.withheld or context.class_map.mismatch:
            return status
        if (contents := self.store.contents()).fields:
            total.weak_segments = analysis.weak_segments(OrderedSample(contents, context.class_map))
        return replace(status, mistakes=self._mistakes(context) if self._shows_examples else ())

    def explain_ahead(self, alerts: Sequence[Alert], class_map: ClassMap, now: float) -> None:
        """Start on the causes that are due, so that the next read need not wait for them."""
        self._collect()
        if self._running is None and (job := self._job(alerts, class_map, now)):
            self._running = _worker().submit(job)

    def is_behind(self, alerts: Sequence[Alert]) -> bool:
        """Whether an active alert has no cause yet, or many more rows than that came from."""
        active = (each for each in alerts if each.resolved_at_outcome is None)
        return self.store.revision > 0 and any(map(self._is_due, active))

    def _explained(
        self, alerts: Sequence[Alert], class_map: ClassMap, now: float, wait: bool
    ) -> tuple[Alert, ...]:
        # A notification keeps the words of the first scrape that showed its alert.
        active = {_key(each): each for each in alerts if each.resolved_at_outcome is None}
        new, self._shown = [active[key] for key in active.keys() - self._shown], set(active)
        while True:
            if not wait:
                self.explain_ahead(alerts, class_map, now)
            elif job := self._job(alerts, class_map, now):
                self._accept(job())
            if self._running is None or not any(map(self._may_gain_text, new)):
                break
            if not futures.wait([self._running], _deadline(now) - monotonic()).done:
                break
        for key in self._entries.keys() - set(map(_key, alerts)):
            del self._entries[key]
            self._changed.add(key)
        return tuple(map(self._with_cause, alerts))

    def _job(
        self, alerts: Sequence[Alert], class_map: ClassMap, now: float
    ) -> Callable[[], _Explained] | None:
        revision, (shifted, shifted_at) = self.store.revision, self._shifts_taken
        urgent = sorted(alerts, key=lambda each: each.resolved_at_outcome is None)[-_EXPLAINED:]
        due = [each for each in urgent if self._is_due(each)]
        shifts = self._live and revision >= shifted + _FEWEST_NEW_ROWS
        shifts &= not self.shifts or not 0 <= now - shifted_at < _SHIFT_SECONDS
        if self._failed or not revision or not (due or shifts):
            return None
        self._shifts_taken = (revision, now) if shifts else self._shifts_taken
        looks = [(each, self._last_cause(_key(each))) for each in due]
        contents = self.store.contents()
        return partial(_find, contents, self._baseline, class_map, looks, alerts, shifts)

    def _last_cause(self, key: str) -> Cause:
        return self._entries[key].cause if key in self._entries else Cause()

    def _is_due(self, alert: Alert) -> bool:
        entry = self._entries.get(_key(alert))
        if entry is None or entry.final:
            return entry is None
        return alert.resolved_at_outcome is not None or self.store.revision >= entry.next_look

    def _may_gain_text(self, alert: Alert) -> bool:
        entry = self._entries.get(_key(alert))
        return not (entry and entry.cause.text) and self._is_due(alert)

    def _collect(self) -> None:
        if self._running and self._running.done():
            running, self._running = self._running, None
            try:
                self._accept(running.result())
            except Exception:  # A monitor must go on alerting, with or without causes.
                log.exception("cannot explain alerts; please report this")
                self._failed = True

    def _accept(self, findings: _Explained) -> None:
        self.shifts = self.shifts if findings.shifts is None else findings.shifts
        for key, (alert, cause) in findings.causes.items():
            earlier = self._last_cause(key)
            ended = alert.resolved_at_outcome is not None
            # Its rows may have been thinned since, or diluted by those of the recovery.
            adds_nothing = ended and earlier.text and _named(cause) <= _named(earlier)
            if cause.rows < earlier.rows or adds_nothing:
                cause = earlier
            final = ended or cause.rows >= analysis.MOST_ROWS
            # The revision counts a row's prediction and its outcome.
            more = max(int(2 * (_GROWTH - 1) * cause.rows), _FEWEST_NEW_ROWS)
            self._entries[key] = _Entry(cause, final, findings.revision + more)
            self._changed.add(key)
            if self._live and cause.text and (_named(cause) != _named(earlier) or not earlier.text):
                line = f"cause of the {alert.kind} alert of model {alert.model}: {cause.text}"
                log.log(logging.INFO if ended else logging.WARNING, "%s", printable(line))

    def _with_cause(self, alert: Alert) -> Alert:
        if (entry := self._entries.get(_key(alert))) is None:
            return alert
        cause, facts = entry.cause, alert.explanation
        text = cause.text or cause.fallback
        facts = replace(
            facts,
            text=f"{facts.text} {text}".strip(),
            cause=text,
            segments=cause.segments,
            features=cause.features,
            examples=cause.examples if self._shows_examples else (),
        )
        return replace(alert, explanation=facts)

    def examples(self, alerts: Sequence[Alert], context: Context) -> ModelExamples:
        found = ((each, self._entries.get(_key(each))) for each in alerts)
        shown = tuple(
            AlertExamples(
                alert.kind,
                alert.fired_at_outcome,
                alert.resolved_at_outcome is None,
                alert.explanation.text,
                entry.cause.examples,
            )
            for alert, entry in found
            if entry and entry.cause.examples
        )
        return ModelExamples(shown, self._mistakes(context))

    def _mistakes(self, context: Context) -> tuple[Mistake, ...]:
        """Live, they are those of the latest sampled outcomes."""
        if not (contents := self.store.contents()).parts or context.class_map.mismatch:
            return ()
        sample = OrderedSample(contents.without_fields(), context.class_map)
        rows = sample.rows.keep(sample.rows["label"] >= 0)
        return mistakes(rows[-analysis.MOST_ROWS :] if self._live else rows, sample)

    def changes(self) -> codec.Changes:
        changed, self._changed = self._changed, set()
        causes = {
            key: codec.encode(self._entries[key]) if key in self._entries else None
            for key in changed
        }
        unsaved, self._unsaved = self._unsaved, {}
        return unsaved | codec.nest("sample", self.store.changes()) | codec.nest("alerts", causes)

    def restore(self, entries: Mapping[str, bytes]) -> None:
        # Rows and causes from under another --feature may hold fields that are now ruled out.
        if entries.get("fields", codec.encode([])) != self._fields:
            self._unsaved, entries = dict.fromkeys(entries) | self._unsaved, {}
        parts = codec.unnest({key: data for key, data in entries.items() if key != "fields"})
        self.store.restore(parts.get("sample", {}), *self._counts())
        for key, data in parts.get("alerts", {}).items():
            self._entries[key] = msgspec.msgpack.decode(data, type=_Entry)


def _named(cause: Cause) -> set[tuple[str, str | None]]:
    """The fields and values that a cause names."""
    where = {(c["field"], c.get("value")) for segment in cause.segments for c in segment.where}
    return where | {(each.field, None) for each in cause.features}


def _find(
    contents: Contents,
    baseline: Contents | None,
    class_map: ClassMap,
    due: Sequence[tuple[Alert, Cause]],
    alerts: Sequence[Alert],
    shifts: bool,
) -> _Explained:
    if not due and not contents.fields:
        return _Explained({}, {}, contents.revision)
    sample = OrderedSample(contents, class_map)
    given = OrderedSample(baseline, class_map) if baseline and due else None
    causes = {}
    for alert, earlier in due:
        others = [each for each in alerts if each != alert]
        named = {each.field for each in earlier.features}
        causes[_key(alert)] = alert, analysis.explain(sample, alert, others, given, named)
    recent = analysis.recent_shifts(sample) if shifts else None
    return _Explained(causes, recent, contents.revision)
