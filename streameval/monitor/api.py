"""The public, thread-safe monitor."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from streameval.batch import Batch, Reading
from streameval.errors import InputError, StateError
from streameval.history import Disk, HistoryQuery, HistoryView
from streameval.monitor import forking
from streameval.monitor.calls import Calls, library_settings
from streameval.monitor.core import Core
from streameval.monitor.snapshots import Snapshots
from streameval.result import Result
from streameval.settings import Role, Settings
from streameval.snapshot import Snapshot
from streameval.status import Comparison, ModelExamples, SourceStatus
from streameval.utils.codec import Changes
from streameval.values.ids import id_text

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry, Metric

    from streameval.monitor.saving import Saver


class Monitor:
    """Rolling metrics and drift alerts for any number of models, inside your own process.

    Keyword arguments are the command line's options, such as ``window=["1h", "1000rows"]``,
    ``by="region"`` or ``state="folder"``. Without ``state``, nothing outlives the process.

    >>> with Monitor(window="1h") as monitor:
    ...     monitor.log_prediction("order-1", "fraud")
    ...     monitor.log_label("order-1", "fraud")
    ...     monitor.result(window="1h").accuracy
    1.0
    """

    _saver: Saver | None = None
    _driven = False
    _closed = False
    _final: Snapshot | None = None

    def __init__(self, *, clock: Callable[[], float] = time.time, **options: Any) -> None:
        settings = library_settings(options)
        self._start(settings, live=True, clock=clock, paced=False)
        if settings.state:
            from streameval.monitor.saving import Saver  # Loads SQLite and the join.

            self._saver = Saver(self._core, Path(settings.state).expanduser(), self.save)

    @classmethod
    def from_settings(
        cls,
        settings: Settings,
        live: bool = True,
        directory: Path | None = None,
        clock: Callable[[], float] = time.time,
        joining: bool | None = None,
        disk: Disk | None = None,
    ) -> Self:
        """A monitor for a pipeline, which feeds it with `add` and drives it with `advance`."""
        monitor = cls.__new__(cls)
        monitor._start(settings, live, clock, paced=live)
        monitor._driven, monitor._core.disk = True, disk
        feeds = settings.feeds()
        if joining is None:
            joining = any(feed.role == "labels" or feed.source == "http" for feed in feeds)
        if joining:
            monitor._core.start_join(directory, {feed.source: feed.role for feed in feeds})
        return monitor

    def _start(
        self, settings: Settings, live: bool, clock: Callable[[], float], paced: bool
    ) -> None:
        self.settings = settings
        self._clock = clock
        self._lock: Any = threading.RLock()
        self._core = Core(settings, live)
        self._snapshots = Snapshots(self._core, paced)
        self._calls = Calls(self._core, clock)
        forking.MONITORS.add(self)

    def _after_fork(self) -> None:
        """The child keeps a working copy, unless it would share files or is half updated."""
        has_files = self._core.join is not None and not self._closed
        if not has_files and self._lock.acquire(blocking=False):
            self._lock.release()
            return
        forking.MONITORS.discard(self)
        self._lock = forking.ParentsLock()
        forking.never_finalize(self)
        if self._saver:
            self._saver.leave_to_parent()

    def update(
        self, y_true: object, y_pred: object = None, score: object = None, **details: Any
    ) -> None:
        """Count one outcome. ``details`` are the keywords of `log_prediction`."""
        with self._lock:
            self._open_calls().prediction(None, y_true, y_pred, score, self._clock(), **details)

    def update_many(
        self,
        y_true: Any,
        y_pred: Any = None,
        score: Any = None,
        *,
        weight: Any = None,
        timestamp: Any = None,
        confidence: Any = None,
        model: object = None,
        version: object = None,
        **fields: Any,
    ) -> None:
        """Count columns of outcomes. A model, version or slice field is a column or one value."""
        others = weight, timestamp, confidence, self.settings.timezone
        batch = self._calls.task.batch_of(y_true, y_pred, score, *others, seen=self._calls.kinds)
        with self._lock:
            self._open_calls().batch(batch, model, version, fields, self._clock())

    def log_prediction(
        self,
        id: object,
        prediction: object = None,
        *,
        score: object = None,
        label: object = None,
        **details: Any,
    ) -> None:
        """Keep a prediction until its label comes.

        ``details`` are any of ``confidence``, ``model``, ``version``, ``timestamp`` and ``weight``,
        a value for each ``by`` field, and the model's inputs, which explain its alerts.
        """
        key = _required_id(id) if label is None else id_text(id)
        with self._lock:
            self._open_calls().prediction(key, label, prediction, score, self._clock(), **details)

    def log_label(self, id: object, label: object, **details: Any) -> None:
        """Give the truth for an id, before or after its prediction. A later label corrects it.

        ``details`` are any of ``timestamp``, ``weight``, and the only ``model`` or ``version`` that
        the label is for.
        """
        key = _required_id(id)
        with self._lock:
            self._open_calls().label(key, label, self._clock(), **details)

    def _open_calls(self) -> Calls:
        if self._closed:
            raise StateError("the monitor is closed, so it can count nothing more")
        return self._calls

    def result(
        self,
        model: str | None = None,
        window: str | int | None = None,
        slice: tuple[str, object] | None = None,
    ) -> Result:
        """One model's result, in a window or in total, for all rows or a (field, value) slice."""
        return self.snapshot().result(model, window, slice)

    def comparisons(self) -> list[Comparison]:
        """Each candidate against its champion. A verdict holds however often it is asked for."""
        return self.snapshot().comparisons

    def snapshot(self) -> Snapshot:
        """Every result, with the record counts and alerts."""
        if recent := self._snapshots.recent():
            return recent
        with self._lock:
            if self._final:
                return self._final
            now = self._clock()
            self._calls.drain(now)
            return self._snapshots.recent() or self._snapshots.take(now)

    def history(
        self,
        model: str | None = None,
        every: object = "1d",
        start: object = None,
        end: object = None,
        by: str | None = None,
        value: object = None,
    ) -> list[Result]:
        """One model's result for each period of prediction time, then those of a field's slices.

        >>> monitor = Monitor()
        >>> monitor.update_many([1, 0, 1], [1, 1, 1], timestamp=[1.7e9, 1.7e9, 1.7e9 + 86_400])
        >>> [(day.predictions, day.accuracy) for day in monitor.history(every="1d")]
        [(2, 0.5), (1, 1.0)]
        """
        if (view := self.history_view(model)) is None:
            return []
        return list(view.results(HistoryQuery.parse(view.timezone, every, start, end, by, value)))

    def history_view(self, model: str | None = None) -> HistoryView | None:
        """What `history` reads, or None while there is no model."""
        with self._lock:
            now = self._clock()
            if not self._closed:
                self._calls.drain(now)
                self._core.flush(now)
            return self._core.history_view(model, now, self._lock)

    def examples(self, model: str | None = None) -> dict[str, ModelExamples]:
        """Typical wrong rows, with their ids, for each alert and common mistake of each model."""
        models = self.snapshot().models
        if model is not None and model not in models:
            raise InputError(f"there is no model {model!r}; the models are {list(models)}")
        found = {}
        for name in models if model is None else [model]:
            with self._lock:
                tracker = self._core.models[name]
                context = tracker.context(self._clock())
                found[name] = tracker.causes.examples(models[name].drift.alerts, context)
        return found

    def register(self, registry: CollectorRegistry | None = None) -> Self:
        """Publish through a prometheus-client registry, or else the default one."""
        from prometheus_client import REGISTRY

        (REGISTRY if registry is None else registry).register(self)
        return self

    def collect(self) -> list[Metric]:
        return list(self._collector().collect())

    def describe(self) -> list[Metric]:
        return list(self._collector().describe())

    def _collector(self) -> Any:
        from streameval.export.prometheus import Collector  # A report need not load it.

        return Collector(self.snapshot)

    def reset_baseline(self, model: str | None = None) -> None:
        """Accept today's quality as normal, for one model or all."""
        with self._lock:
            self._calls.drain(self._clock())
            self._core.reset_baseline(model)
            self._snapshots.hurry()

    def set_baseline(self, model: str, batch: Batch) -> None:
        with self._lock:
            self._core.set_baseline(model, batch)

    def save(self) -> None:
        """Commit to ``state`` now. That also happens every few seconds, and on `close`."""
        with self._lock:
            if self._saver:
                self._calls.drain(self._clock())
                self._saver.commit(self._clock())

    def close(self) -> None:
        """Save and release the files. The last figures can still be read."""
        if isinstance(self._lock, forking.ParentsLock):
            return
        with self._lock:
            if self._closed:
                return
            self._closed = True
            try:
                if not self._driven:
                    self._final = self.snapshot()
                self.save()
            finally:
                if self._core.join:
                    self._core.join.close()
                if self._saver:
                    self._saver.close()
                    self._saver = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # The rest is what a pipeline drives.

    def add(self, reading: Reading, source: str, role: Role) -> Batch:
        with self._lock:
            return self._core.add(reading, source, role, self._clock())

    def advance(self, behind: bool = False) -> None:
        """Let time pass. ``behind`` says that a source still has unread data."""
        with self._lock:
            now = self._clock()
            self._snapshots.note_backlog(behind, now)
            self._core.advance(now, behind)
            self._snapshots.work_ahead(now)

    def note_caught_up(self) -> None:
        """In place of `advance`, while no source is behind and nobody waits for results."""
        with self._lock:
            self._snapshots.note_backlog(False, now := self._clock())
            self._snapshots.work_ahead(now)

    @property
    def snapshot_seconds(self) -> float:
        """The CPU time that the last snapshot took."""
        return self._snapshots.cost

    def finish(self) -> None:
        """All input has been read."""
        with self._lock:
            self._core.finish(self._clock())

    def report_sources(self, sources: Sequence[SourceStatus]) -> None:
        self._snapshots.sources = sources

    def baselines_wanted(self) -> dict[str, str]:
        """The reference file for each model that has one; "*" stands for all the others."""
        return self._core.baselines_wanted()

    def write_changes(self, write: Callable[[Changes], None]) -> None:
        """Hand over the entries that have changed, a model at a time to save memory."""
        with self._lock:
            for part in self._core.changes_in_parts(self._clock()):
                write(part)

    def unstored_bytes(self) -> int:
        """The memory that a checkpoint would free."""
        with self._lock:
            return sum(model.unstored_bytes() for model in self._core.models.values())

    def committed(self) -> None:
        with self._lock:
            self._core.committed()

    def restore(self, entries: Mapping[str, bytes]) -> None:
        with self._lock:
            self._core.restore(entries)

    def forget_rejections(self, source: str) -> None:
        """Call before a source's rejected records are read again."""
        with self._lock:
            self._core.record_counts.forget_rejections(source)


def _required_id(id: object) -> str:
    text = id_text(id)
    if text is None:
        raise InputError(f"an id is needed to join a prediction with its label, not {id!r}")
    return text
