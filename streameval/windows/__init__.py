"""Windows and periods: summaries of part of a stream."""

from streameval.windows.bucket import Bucket
from streameval.windows.calendar import Calendar
from streameval.windows.count import CountWindow
from streameval.windows.time import TimeWindow, split_by_bucket

__all__ = ["Bucket", "Calendar", "CountWindow", "TimeWindow", "split_by_bucket"]
