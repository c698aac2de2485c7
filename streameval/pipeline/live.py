"""Follow sources into a monitor, and commit both together.

A checkpoint is taken only when everything that was read has been counted, and it stores source
positions, format state and counts in one transaction. So after a crash each record counts once.
"""

import threading
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

from streameval.batch import Reading
from streameval.causes import Sampler
from streameval.journal import Journal, budget_for_join
from streameval.monitor import Monitor
from streameval.pipeline.baselines import load_baselines
from streameval.pipeline.feeds import feed_key, feeds_of, is_joining
from streameval.pipeline.live_source import LiveSource
from streameval.pipeline.manifest import resume
from streameval.pipeline.open_sources import follow_sources
from streameval.pipeline.prefetch import prefetch
from streameval.pipeline.schedule import Schedule
from streameval.pipeline.source_reader import SourceReader
from streameval.pipeline.status_log import StatusLog
from streameval.settings import Role, Settings
from streameval.snapshot import Snapshot
from streameval.sources.base import POLL_SECONDS, QUICK_POLL_SECONDS
from streameval.sources.push import PushSource
from streameval.state import WATCH, meaning_of, open_state, state_folder
from streameval.status import ModelExamples, SourceStatus
from streameval.utils import codec, heap

RECOVERY_SECONDS = 3.0
STALLED_SECONDS = 300.0
_IDLE_STATUS_SECONDS = 0.5
_UNASKED_SECONDS = 20.0  # the longest that rows wait to be joined and judged
_POLL_WAIT_SECONDS = 1.0
_TRIM_SECONDS = 0.25  # A quicker checkpoint frees too little to be worth the page faults.
_MONITOR = "monitor"
_MODELS = f"{_MONITOR}/models/"
_READERS = "lanes"
_JOURNAL = "journal"


class _Poll(NamedTuple):
    """The sources just after each was read once."""

    behind: bool
    statuses: list[SourceStatus] | None
    asked: list[threading.Event]  # by those who wait for this poll


_Step = tuple[SourceReader, Reading] | _Poll


class Pipeline:
    """Holds the state folder from when it is made until it is closed."""

    def __init__(self, settings: Settings) -> None:
        self._sources: list[LiveSource] = []
        self.push: dict[Role, PushSource] = {}
        self._log = StatusLog()
        self._wake = threading.Event()
        self._commit_lock = threading.Lock()
        self._heartbeat: float | None = time.monotonic()
        self._schedule = Schedule(settings.window)
        self._next_status = self._next_advance = 0.0
        self._running = self._was_behind = self._commit_asked = False
        self._asking: deque[threading.Event] = deque()
        self._asked: list[threading.Event] = []  # before the latest read began
        self._unnoted: Snapshot | None = None
        joining = is_joining(feeds := feeds_of(settings))
        self.folder = state_folder(settings)
        with ExitStack() as stack:
            self._store, entries = open_state(stack, self.folder, WATCH, settings.reset, _MODELS)
            meaning = meaning_of(settings, joining)
            self._manifest, entries, reread_labels = resume(self._store, entries, meaning)
            self.resumed = bool(entries)
            parts, identity = codec.unnest(entries), self._manifest.identity
            followed = follow_sources(feeds, parts, identity, self._wake.set, self._commit)
            for key, source, own in followed:
                stack.callback(source.close)
                self._sources.append(LiveSource(key, source, own, joining))
                if isinstance(source, PushSource):
                    self.push[own[0].role] = source
            self._readers = [reader for each in self._sources for reader in each.readers]
            sampler = Sampler.of(settings, time.time)
            for reader in self._readers:
                reader.parser.sample_with(sampler)
            with self._store.explaining("open"):
                stored = parts.get(_JOURNAL, {})
                self._journal = stack.enter_context(closing(Journal(self.folder, settings, stored)))
                if any(each.source.rereadable for each in self._sources):
                    settings = replace(settings, disk_budget=budget_for_join(settings))
                self.monitor = Monitor.from_settings(
                    settings, directory=self._store.join_folder, disk=self._store
                )
                stack.callback(self.monitor.close)
                deletions = self._restore(parts, reread_labels)
            load_baselines(self.monitor, settings)
            self._count([self._end_poll(worked=True)])
            if sampler:
                sampler.expect(self._statuses())
            crashed, self._manifest.running = self._manifest.running, True
            if crashed:
                for each in self._sources:
                    each.gather(each.source.lost_in_crash())
                self._count(self._parse())
            self._checkpoint(deletions)
            if crashed:
                self._recover()
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._heartbeat = None
        self._resources.close()

    def healthy(self) -> bool:
        heartbeat = self._heartbeat
        return heartbeat is not None and time.monotonic() - heartbeat < STALLED_SECONDS

    def snapshot(self) -> Snapshot:
        """The monitor's snapshot, with what the sources hold now."""
        self._await_poll()
        self._unnoted = None  # It would keep the old summaries while the new ones are made.
        self._unnoted = snapshot = self.monitor.snapshot()
        return snapshot

    def examples(self, model: str | None) -> dict[str, ModelExamples]:
        self._await_poll()
        return self.monitor.examples(model)

    def reset_baseline(self, model: str | None) -> None:
        self._await_poll()
        self.monitor.reset_baseline(model)
        self._commit_asked = True
        self._wake.set()

    def _await_poll(self) -> None:
        """In a backlog there is no rest to cut short, but a sender must find what it pushed."""
        if self._running and (self.push or not self._was_behind):
            self._asking.append(polled := threading.Event())
            self._wake.set()
            polled.wait(_POLL_WAIT_SECONDS)

    def run(self, stop: threading.Event) -> None:
        """Work until told to stop, then commit. After an error, the last checkpoint stands."""

        def wake_at_stop() -> None:
            stop.wait()
            self._wake.set()

        threading.Thread(target=wake_at_stop, name="streameval-stop", daemon=True).start()
        try:
            self._running = True
            while not stop.is_set():
                if not self.step(stop):
                    self._log_notes()
                    self._wake.wait(self._rest_seconds())
                self._wake.clear()
            self._running = False
            self._read()  # What waits in a pipe cannot be read by the next run.
            if self._has_unparsed():
                self._count(self._parse())
            for source in self.push.values():
                source.stop_accepting()
            while any(source.behind for source in self.push.values()):
                self.step(stop)
            self._manifest.running = False
            self._checkpoint()
        finally:
            self._heartbeat, self._running = None, False
            for source in self.push.values():
                source.close()  # Answer the senders now, while the server is still up.

    def step(self, stop: threading.Event | None = None) -> bool:
        """Read and count until a checkpoint is due. False if nothing more is waiting."""
        began = time.process_time()
        self._read()
        if self._may_wait():
            return False
        worked = self._has_unparsed()
        if worked and self._behind():
            with prefetch(self._catch_up(stop)) as steps:
                self._count(steps)
        else:
            self._count(self._parse())
        self._schedule.work_seconds += time.process_time() - began
        if self._checkpoint_due():
            self._checkpoint()
        return worked and self._behind()

    def _restore(
        self, parts: Mapping[str, Mapping[str, bytes]], reread_labels: bool
    ) -> codec.Changes:
        """Returns the deletion of what was stored about the sources that are read again."""
        deletions = codec.Changes()
        if _MONITOR in parts:
            self.monitor.restore(parts[_MONITOR])
        for each in self._sources:
            stored = parts.get(each.key, {})
            if reread_labels and each.source.rereadable and each.role == "labels":
                deletions |= codec.nest(each.key, dict.fromkeys(stored))
                for reader in each.readers:
                    reader.changed = True
                    self.monitor.forget_rejections(reader.name)
                each.start({}, {})
            else:
                each.start(stored, parts.get(_READERS, {}))
        return deletions

    def _recover(self) -> None:
        """Count again what a crash undid. Prometheus would take a lower counter for a reset."""
        deadline = time.monotonic() + RECOVERY_SECONDS
        while self._behind() and time.monotonic() < deadline:
            if not self.step():
                time.sleep(QUICK_POLL_SECONDS / 10)

    def _read(self) -> None:
        self._asked += [self._asking.popleft() for _ in range(len(self._asking))]
        for each in self._sources:
            each.gather(each.source.read())
        self._schedule.uncommitted |= self._has_unparsed()

    def _has_unparsed(self) -> bool:
        return any(each.unparsed for each in self._sources)

    def _may_wait(self) -> bool:
        """Whether nothing yet calls for what has been read to be counted."""
        if not self._running or self._asked or self._was_behind or self._behind():
            return False
        if not all(each.may_wait for each in self._sources):
            return False
        size = sum(each.unparsed_bytes for each in self._sources)
        due = self._schedule.parsing_due(size, self._rest_seconds())
        return not (due or self._checkpoint_due())

    def _behind(self) -> bool:
        return any(each.source.behind for each in self._sources)

    def _statuses(self) -> list[SourceStatus]:
        return [status for each in self._sources for status in each.statuses()]

    def _parse(self) -> Iterator[_Step]:
        worked = self._has_unparsed()
        self._schedule.parsed_at = time.monotonic()
        for each in self._sources:
            yield from each.parse(self._readers)
        yield self._end_poll(worked)

    def _end_poll(self, worked: bool) -> _Poll:
        statuses = None
        if (now := time.monotonic()) >= self._next_status or worked:
            self._next_status = now + _IDLE_STATUS_SECONDS
            statuses = self._statuses()
        asked: list[threading.Event] = []
        if not any(source.behind for source in self.push.values()):
            asked, self._asked = self._asked, []
        return _Poll(self._behind(), statuses, asked)

    def _catch_up(self, stop: threading.Event | None) -> Generator[_Step, None, None]:
        yield from self._parse()
        while self._behind() and not self._checkpoint_due() and not (stop and stop.is_set()):
            self._read()
            worked = self._has_unparsed()
            yield from self._parse()
            if not worked:
                return

    def _count(self, steps: Iterable[_Step]) -> None:
        for step in steps:
            with self._store.explaining("write"):
                if isinstance(step, _Poll):
                    self._advance(step)
                else:
                    reader, reading = step
                    self._manifest.note(reader, reading)
                    count = partial(self.monitor.add, source=reader.name, role=reader.feed.role)
                    self._journal.add(reading, reader.name, reader.feed.role, count)
            self._heartbeat = time.monotonic()

    def _advance(self, poll: _Poll) -> None:
        if poll.statuses is not None:
            self.monitor.report_sources(poll.statuses)
        now, in_backlog = time.monotonic(), self._was_behind or poll.behind
        if poll.asked or in_backlog or now >= self._next_advance or not self._running:
            self._next_advance = now + _UNASKED_SECONDS
            for source, reading in () if poll.behind else self._journal.moved():
                self.monitor.add(reading, source, "predictions")
            self.monitor.advance(poll.behind)
            self._schedule.unstored_bytes = self.monitor.unstored_bytes()
        else:
            self.monitor.note_caught_up()
        self._was_behind = poll.behind
        for polled in poll.asked:
            polled.set()

    def _rest_seconds(self) -> float:
        if self._was_behind:
            return QUICK_POLL_SECONDS
        rests = [each.source.poll_seconds for each in self._sources]
        rests += [POLL_SECONDS for each in self._sources if each.has_untimed_labels]
        return self._schedule.rest_seconds(min(rests))

    def _log_notes(self) -> None:
        """From a snapshot that someone has asked for, if there is one, since it is paid for."""
        asked, self._unnoted = self._unnoted, None
        if asked is not None or self._schedule.notes_due():
            with self._store.explaining("write"):
                self._log.log_notes(asked or self.monitor.snapshot())
            self._schedule.note_notes(self.monitor.snapshot_seconds, asked is not None)

    def _checkpoint_due(self) -> bool:
        if self._commit_asked or any(each.source.wants_commit for each in self._sources):
            return True
        return self._schedule.checkpoint_due(hurried=self._rest_seconds() <= QUICK_POLL_SECONDS)

    def _checkpoint(self, deletions: codec.Changes | None = None) -> None:
        started, self._commit_asked = time.monotonic(), False
        readers = [reader for reader in self._readers if reader.changed]
        self._manifest.note_fields(readers)
        self._log.log_sources(readers)
        changes = (deletions or {}) | {WATCH.key: self._manifest.to_bytes()}
        changes |= codec.nest(
            _READERS, {feed_key(reader.feed): reader.save() for reader in readers}
        )
        for each in self._sources:
            changes |= codec.nest(each.key, each.source.changes())
        with self._store.explaining("write"):
            changes |= codec.nest(_JOURNAL, self._journal.changes())
            with self._commit_lock, self._store.transaction() as write:
                write(changes)
                self.monitor.write_changes(lambda part: write(codec.nest(_MONITOR, part)))
            self.monitor.committed()
        for each in self._sources:
            each.source.committed()
        if time.monotonic() - started > _TRIM_SECONDS:
            heap.trim()
        self._schedule.note_checkpoint(time.monotonic() - started)

    def _commit(self, changes: codec.Changes) -> None:
        """Push sources also call this, from their own threads."""
        with self._commit_lock:
            self._store.commit(changes)
