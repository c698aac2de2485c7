"""From an alert to its cause: segments, the inputs that moved, and example rows."""

from streameval.causes.consumer import Causes
from streameval.causes.sampling import Sampler, with_origin
from streameval.causes.slice_ranges import SliceRanges

__all__ = ["Causes", "Sampler", "SliceRanges", "with_origin"]
