"""From an alert to its cause: segments, the inputs that moved, and example rows."""

from streameval.causes.consumer import Causes
from streameval.causes.sampling import Sampler, with_origin

__all__ = ["Causes", "Sampler", "with_origin"]
