"""The driver's state, committed in step with Spark's checkpoint so each micro-batch merges once.

A micro-batch's times are committed before it runs, and its counts after. If the driver dies at any
point, Spark runs that micro-batch again with the same times, and it is merged only if it was not.
"""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from streameval.errors import SettingsError, StateError
from streameval.integrations.spark.driver import Driver
from streameval.integrations.spark.job import Job, MicroBatch
from streameval.state import SPARK, conflict, meaning_of, open_state


class _DriverManifest(msgspec.Struct):
    meaning: dict[str, Any]
    timed: bool
    waits: dict[str, float]  # for each model that has a table, and under "" for the rest
    query: str | None = None
    micro_batch: MicroBatch | None = msgspec.field(default=None, name="tick")
    merged: bool = False  # whether that micro-batch is


def state_folder(checkpoint: str, state: str | None, default_file_system: str) -> Path:
    if state:
        return Path(state).expanduser()
    place = urlsplit(checkpoint)
    if (place.scheme or urlsplit(default_file_system).scheme) != "file":
        raise SettingsError(
            "the checkpoint is not on the driver's disk, so give state=FOLDER: a folder that "
            "outlives the driver, for its windows and counters"
        )
    return Path(place.path if place.scheme else checkpoint) / "streameval"


class Checkpoint:
    """Opens the state, and restores ``driver`` from it."""

    def __init__(self, job: Job, folder: Path) -> None:
        self._fresh_start = True
        with ExitStack() as stack:
            self._store, entries = open_state(stack, folder, SPARK)
            waits = {n: job.settings.for_model(n).label_wait for n in ("", *job.settings.models)}
            wanted = _DriverManifest(meaning_of(job.settings, job.joining), job.timed, waits)
            self._manifest = wanted
            if entries:
                self._manifest = msgspec.msgpack.decode(entries[SPARK.key], type=_DriverManifest)
            last = self._manifest.micro_batch
            self._stopped_at = last.now if last else None
            self.driver = Driver(job)
            self.driver.disk = self._store
            self.driver.restore(entries)
            self._adopt(job, wanted)
            stack.pop_all()

    def _adopt(self, job: Job, wanted: _DriverManifest) -> None:
        used: dict[str, set[str]] = {}
        for side in job.inputs.values():
            for role, name in side.fields.by_role.items():
                used.setdefault(role, set()).add(name)
        stored = self._manifest
        change = conflict(stored.meaning, wanted.meaning, self.driver.models, used)
        if job.joining and wanted.timed != stored.timed:
            change = change or "a time column has been added or removed"
        if job.joining and self._waits(wanted) != self._waits(stored):
            change = change or "label_wait has changed, and Spark keeps its rows by the old one"
        if change:
            raise SPARK.refusal(self._store.folder, change)
        stored.meaning, stored.waits = wanted.meaning, wanted.waits

    def _waits(self, manifest: _DriverManifest) -> list[float]:
        waits = manifest.waits
        return [max(waits.values()), *(waits.get(name, waits[""]) for name in self.driver.models)]

    def begin(self, query: str, batch: int, now: float) -> MicroBatch:
        """Fix the times of a micro-batch that is about to run."""
        manifest, last = self._manifest, self._manifest.micro_batch
        expected = (0,) if last is None else (last.batch, last.batch + manifest.merged)
        if manifest.query not in (None, query) or batch not in expected:
            raise StateError(
                f"the state in {self._store.folder} does not belong with Spark's checkpoint, which "
                f"is at micro-batch {batch}. Restore both from one backup, or start both afresh"
            )
        if last is not None and last.batch == batch:
            return last
        job, expiry = self.driver.job, self.driver.expiry
        micro_batch = MicroBatch(
            batch,
            now,
            backlog=self._fresh_start,
            progress=expiry.progress,
            clock=expiry.eviction.advance(job, now),
            first_drop=expiry.eviction.first_drop(job),
            started_at=job.made_at,
            stopped_at=self._stopped_at,
        )
        manifest.query, manifest.micro_batch, manifest.merged = query, micro_batch, False
        self._fresh_start = False
        self.commit(now)
        return micro_batch

    def end(self, aggregate: bytes, now: float) -> None:
        """Merge the running micro-batch, unless it is a replay of one that was merged."""
        if not self._manifest.merged:
            self.driver.merge(aggregate, now)
            self._manifest.merged = True
            self.commit(now)

    def commit(self, now: float) -> None:
        manifest = msgspec.msgpack.encode(self._manifest)
        self._store.commit(self.driver.changes(now) | {SPARK.key: manifest})
        self.driver.committed()

    def close(self) -> None:
        self._store.close()
