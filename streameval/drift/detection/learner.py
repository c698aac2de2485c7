"""Learns a baseline from one stream of rows, and runs the tests of the rest against it.

Everything happens at fixed row numbers, so neither batching nor a restart moves an alert.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
import numpy as np

from streameval.batch import Array
from streameval.drift.detection.cusum_group import CusumGroup
from streameval.drift.detection.incidents import Incidents
from streameval.drift.detection.signal_tests import SignalTests
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.drift.encoding.encoder import Encoder
from streameval.drift.encoding.recent_rows import KEPT_ROWS, RecentRows
from streameval.drift.signals.blocks import SignalChange
from streameval.settings.schema import Settings

FIRST_BASELINE_ROWS = 512
_LONGEST_STEP = 32_768
# Every pass over the signals has a fixed cost, so rows gather for one, up to about this many.
_PASS_ROWS = 2**17
# Rows since a whole-model test passed this level stay out of the baseline until it falls back.
_WARNING_LEVEL = 4.0
# A drop that a baseline can show at all fires within about twice its length.
_MAX_WARNING_BASELINES = 4


class LearningProgress(msgspec.Struct):
    """Row numbers that steer learning. This is a stored form."""

    origin: int = 0  # where this baseline began
    step_start: int = 0
    step_end: int = FIRST_BASELINE_ROWS
    learned_to: int = 0
    given: bool = False
    revision: int = 0  # of the baseline's rows
    label_coverage: float | None = None


class Learner:
    kind: Literal["quality", "prediction"]
    full_baseline: int

    def __init__(self, model: str, settings: Settings, encoder: Encoder, live: bool) -> None:
        self.model, self.settings, self.encoder = model, settings, encoder
        self.live = live
        self.recent = RecentRows()
        self.progress = LearningProgress()
        self.incidents = Incidents()
        self.baseline = CodedRows()
        self.tests = self._new_tests()
        self.grouped = False  # the order of the rows follows their classes, not time
        self.now: float | None = None  # in a live stream
        self.judged = 0

    def _new_tests(self) -> SignalTests:
        has_band = self.settings.drift_detector == "cusum" or self.kind == "prediction"
        return SignalTests(self.settings.timezone, self.progress.given, has_band)

    @property
    def groups(self) -> dict[str, CusumGroup]:
        return self.tests.groups

    def fit(self) -> dict[str, CusumGroup]:
        """Groups for the current baseline."""
        raise NotImplementedError

    def view(self, rows: CodedRows) -> CodedRows:
        """The rows with the columns that the groups count."""
        raise NotImplementedError

    def handle(self, changes: Sequence[SignalChange], count: int) -> None:
        """Act on the signals that fell or recovered at row ``count``."""
        raise NotImplementedError

    def add(self, rows: CodedRows) -> None:
        """The last rows may wait for `catch_up`."""
        progress = self.progress
        while len(rows):
            room = progress.step_end - self.recent.end
            self.take_in(rows[:room])
            rows, end = rows[room:], self.recent.end
            if end < progress.step_end:
                return
            if self.is_learning():
                self.catch_up()
                self.learn()
            elif end - self.judged >= _PASS_ROWS:
                self.catch_up()
            progress.step_start = end
            progress.step_end = end + min((end - progress.origin) // 32 * 16, _LONGEST_STEP)

    def catch_up(self) -> None:
        if self.judged < self.recent.end:
            self.judge(self.recent.end)
        self.recent.trim()

    def take_in(self, rows: CodedRows) -> None:
        self.recent.append(rows)

    def judge(self, end: int) -> None:
        """Move every group up to row ``end``, handling each change in the order it happened."""
        for stop, changes in self.tests.run(self.recent, self.view, self.judged, end):
            self.judged = max(self.judged, stop)
            self.handle(changes, stop)
            if self.tests.band.hours_to_fit <= 0:
                self.tests.fit_band(self.incidents.open)
        self.judged = max(self.judged, end)

    def is_growing(self) -> bool:
        return not self.progress.given and len(self.baseline) < self.full_baseline

    def is_learning(self) -> bool:
        """Whether the end of a step may change what later rows are judged against."""
        return self.is_growing()

    def learn(self) -> None:
        """Grow the baseline as a step ends. It lags, so a drop is found before it is learned."""
        progress, end = self.progress, self.recent.end
        halfway = (progress.step_start + end) // 2
        start = max(progress.learned_to, end - KEPT_ROWS)
        growing = self.is_growing() and not self.incidents.open
        room = self.full_baseline - len(self.baseline) if growing else 0
        settled = min(halfway, self._first_suspect()) if self.groups else end
        if self.groups and room > 0:
            if settled > start and not self.looks_healthy(start):
                settled = start
            # If a test stays near its threshold without firing, the baseline overestimated
            # accuracy, so let it grow again.
            settled = max(settled, end - _MAX_WARNING_BASELINES * len(self.baseline))
        if (stop := min(settled, start + room)) > start:
            progress.learned_to = stop
            rows = self.recent.between(start, stop)
            stale = self.groups and self.supersedes(rows)
            if stale:
                self.tests.forget_band()
            self.use(rows if stale else CodedRows.concat([self.baseline, rows]))

    def looks_healthy(self, start: int) -> bool:
        """Whether the rows since ``start`` are fit to learn from."""
        return True

    def supersedes(self, rows: CodedRows) -> bool:
        """Whether rows that are about to be learned should replace the baseline so far."""
        return False

    def _first_suspect(self) -> int:
        cusums = next(iter(self.groups.values())).cusums
        suspects = (cusums.level > _WARNING_LEVEL) & ~cusums.active
        return int(cusums.onset[suspects].min(initial=self.recent.end))

    def use(self, baseline: CodedRows) -> None:
        self.baseline = baseline.without_blanks()
        self.progress.revision += 1
        self.progress.label_coverage = None  # until it is next known
        self.tests.use(self.fit() if len(self.baseline) else {})

    def start_over(self, given: CodedRows | None = None) -> None:
        """Judge against ``given``, or else learn from the rows to come."""
        end, revision = self.recent.end, self.progress.revision
        self.progress = LearningProgress(
            end, end, end + FIRST_BASELINE_ROWS, end, bool(given), revision
        )
        self.tests, self.grouped, self.judged = self._new_tests(), False, end
        self.use(given or CodedRows())

    def learn_band(self, given: CodedRows, times: Array) -> None:
        """Take the patterns and variation from a baseline file's rows."""
        order = times.argsort(stable=True)[: np.count_nonzero(~np.isnan(times))]
        if self.groups and len(order) and not self.tests.band.normal.hours.any():
            self.tests.load_band(self.view(given[order]), times[order])

    def window(self, onset: int, stop: int) -> CodedRows:
        """The rows from ``onset`` to ``stop``, or as many as are sure to be kept."""
        return self.recent.between(max(onset, self.oldest_kept()), stop)

    def oldest_kept(self) -> int:
        return max(self.judged - KEPT_ROWS, self.progress.origin)

    def fixed_parts(self) -> dict[str, Any]:
        """The bulky state, under names that change whenever the content does."""
        parts = {f"rows/{name}": part for name, part in self.recent.parts().items()}
        name, band = self.tests.band.part()
        revision = self.progress.revision
        return parts | {
            f"baseline/{revision}": self.baseline.columns,
            f"band/{revision}/{name}": band,
        }

    def state(self) -> dict[str, Any]:
        kept = {"progress": self.progress, "incidents": self.incidents, "grouped": self.grouped}
        return kept | self.tests.state()

    def restore(self, state: Mapping[str, Any], parts: Mapping[str, Any]) -> None:
        self.progress = msgspec.convert(state["progress"], LearningProgress)
        self.incidents = msgspec.convert(state["incidents"], Incidents)
        self.recent.restore(part for name, part in parts.items() if name.startswith("rows/"))
        self.baseline = CodedRows(parts[f"baseline/{self.progress.revision}"])
        band = next((part for name, part in parts.items() if name.startswith("band/")), None)
        self.tests = self._new_tests()
        self.tests.restore(self.fit() if len(self.baseline) else {}, state, band)
        self.judged = self.recent.end
        self.grouped = state["grouped"]
