"""When a live pipeline polls, parses, commits and looks at its notes.

Each has a fixed cost that a second's rows do not repay. So it is put off until someone reads the
results, or until a source could lose data by waiting.
"""

from collections.abc import Iterable
from time import monotonic

from streameval.batch import WINDOW_BUCKETS
from streameval.sources.base import QUEUE_POLL_SECONDS, QUICK_POLL_SECONDS
from streameval.utils.pacing import Pacer
from streameval.utils.units import Span

CHECKPOINT_SECONDS = 1.0
LONGEST_CHECKPOINT_SECONDS = 30.0
_CHECKPOINT_SHARE = 0.05  # of the time, unless a sender is waiting
# What waits for a checkpoint takes memory, so one that is this far off may take a larger share.
_LONG_SECONDS, _LARGER_SHARE = 5.0, 0.15
# Past this many bytes that a checkpoint would free, it comes sooner still.
_MOST_UNSTORED_BYTES, _LARGEST_SHARE = 48 << 20, 0.5
_UNHURRIED_SHARE = 0.001
_IDLE_CHECKPOINT_SECONDS = 10.0
_MOST_WORK_SECONDS = 1.0  # that a crash may undo, so that recovery is quick
_MOST_UNPARSED_BYTES = 2**21
_NOTES_SECONDS = 5.0
_NOTES_SHARE = 0.002
_LONGEST_SCRAPE_INTERVAL = 60.0


class Schedule:
    def __init__(self, windows: Iterable[Span]) -> None:
        # A row with no time gets that of its reading, which must be right to within a bucket.
        widths = (span.seconds / WINDOW_BUCKETS for span in windows if span.seconds)
        self._longest_rest = max(min(widths, default=float("inf")), QUICK_POLL_SECONDS)
        self.uncommitted = False
        self.work_seconds = 0.0  # since the last checkpoint
        self.unstored_bytes = 0
        self.parsed_at = monotonic()
        self._full = Pacer(_LARGEST_SHARE)
        self._hurried = (
            Pacer(_CHECKPOINT_SHARE, CHECKPOINT_SECONDS, _LONG_SECONDS),
            Pacer(_LARGER_SHARE),
        )
        self._unhurried = (*self._hurried, Pacer(_UNHURRIED_SHARE, most=LONGEST_CHECKPOINT_SECONDS))
        self._notes = Pacer(_NOTES_SHARE, _NOTES_SECONDS)
        self._notes.note_work(0.0)
        self._reader_expected_until = 0.0

    def rest_seconds(self, of_sources: float) -> float:
        return min(of_sources, self._longest_rest)

    def parsing_due(self, unparsed_bytes: int, rest_seconds: float) -> bool:
        """Whether there is much to parse, or one more rest would leave it unparsed for too long."""
        too_long = self.rest_seconds(QUEUE_POLL_SECONDS) - rest_seconds
        return unparsed_bytes >= _MOST_UNPARSED_BYTES or monotonic() - self.parsed_at >= too_long

    def checkpoint_due(self, hurried: bool) -> bool:
        if self.unstored_bytes > _MOST_UNSTORED_BYTES and self._full.is_due():
            return True
        soon = hurried or self.work_seconds >= _MOST_WORK_SECONDS
        left = max(each.seconds_left() for each in (self._hurried if soon else self._unhurried))
        return left <= (0.0 if self.uncommitted else -_IDLE_CHECKPOINT_SECONDS)

    def note_checkpoint(self, seconds: float) -> None:
        for each in (self._full, *self._unhurried):
            each.note_work(seconds)
        self.uncommitted, self.work_seconds, self.unstored_bytes = False, 0.0, 0

    def notes_due(self) -> bool:
        """Whether to take a snapshot only for its notes, since no reader is likely to soon."""
        return self._notes.is_due() and monotonic() >= self._reader_expected_until

    def note_notes(self, seconds: float, asked: bool) -> None:
        self._notes.note_work(seconds)
        if asked:
            self._reader_expected_until = monotonic() + _LONGEST_SCRAPE_INTERVAL
