"""When a live pipeline polls, commits and looks at its notes.

Each has a fixed cost that a second's rows do not repay. So it is put off until someone reads the
results, or until a source could lose data by waiting.
"""

from collections.abc import Iterable
from time import monotonic

from streameval.batch import WINDOW_BUCKETS
from streameval.sources.base import QUEUE_POLL_SECONDS, QUICK_POLL_SECONDS
from streameval.utils.units import Span

CHECKPOINT_SECONDS = 1.0
LONGEST_CHECKPOINT_SECONDS = 30.0
_CHECKPOINT_SHARE = 0.05  # of the time, unless a sender is waiting
# What waits for a checkpoint takes memory, so one that is this far off may take a larger share.
_LONG_SECONDS, _LARGER_SHARE = 5.0, 0.15
# Past this many bytes that a checkpoint would free, it comes sooner still.
_MOST_UNSTORED_BYTES, _LARGEST_SHARE = 48 << 20, 0.5
_UNHURRIED_SHARE = 0.002
_IDLE_CHECKPOINT_SECONDS = 10.0
_MOST_WORK_SECONDS = 1.0  # that a crash may undo, so that recovery is quick
_NOTES_SECONDS = 5.0
_NOTES_SHARE = 0.002


class Schedule:
    def __init__(self, windows: Iterable[Span]) -> None:
        # A row with no time gets that of its reading, which must be right to within a bucket.
        widths = (span.seconds / WINDOW_BUCKETS for span in windows if span.seconds)
        self._longest_rest = max(min(widths, default=float("inf")), QUICK_POLL_SECONDS)
        self.uncommitted = False
        self.work_seconds = 0.0  # since the last checkpoint
        self.unstored_bytes = 0
        self._earliest_checkpoint = self._latest_checkpoint = self._checkpoint_if_full = 0.0
        self._next_notes = monotonic() + _NOTES_SECONDS

    def rest_seconds(self, of_sources: float) -> float:
        return min(of_sources, self._longest_rest)

    def gathering_seconds(self, rest_seconds: float) -> float:
        """How long pieces may have waited unparsed, if they are to wait for one more rest."""
        return self.rest_seconds(QUEUE_POLL_SECONDS) - rest_seconds

    def checkpoint_due(self, hurried: bool) -> bool:
        if self.unstored_bytes > _MOST_UNSTORED_BYTES and monotonic() >= self._checkpoint_if_full:
            return True
        soon = hurried or self.work_seconds >= _MOST_WORK_SECONDS
        due = self._earliest_checkpoint if soon else self._latest_checkpoint
        return monotonic() >= due + (0.0 if self.uncommitted else _IDLE_CHECKPOINT_SECONDS)

    def note_checkpoint(self, seconds: float) -> None:
        least = max(CHECKPOINT_SECONDS, seconds / _CHECKPOINT_SHARE)
        least = min(least, max(_LONG_SECONDS, seconds / _LARGER_SHARE))
        most = max(least, min(seconds / _UNHURRIED_SHARE, LONGEST_CHECKPOINT_SECONDS))
        self._earliest_checkpoint, self._latest_checkpoint = monotonic() + least, monotonic() + most
        self._checkpoint_if_full = monotonic() + seconds / _LARGEST_SHARE
        self.uncommitted, self.work_seconds, self.unstored_bytes = False, 0.0, 0

    def notes_due(self) -> bool:
        return monotonic() >= self._next_notes

    def note_notes(self, seconds: float) -> None:
        self._next_notes = monotonic() + max(_NOTES_SECONDS, seconds / _NOTES_SHARE)
