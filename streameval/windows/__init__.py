"""Windows and periods: summaries of part of a stream."""

from streameval.windows.bucket import Bucket
from streameval.windows.periods import Calendar
from streameval.windows.rows import CountWindow
from streameval.windows.time import TimeWindow, split_by_bucket
from streameval.windows.track import Track

__all__ = ["Bucket", "Calendar", "CountWindow", "TimeWindow", "Track", "split_by_bucket"]
