"""Turn what Python callers hold (lists, NumPy, pandas, Polars, Arrow) into batch columns.

Columns are copies, so a caller may reuse its arrays.
"""

from streameval.columns.batches import batch_of, require_prediction
from streameval.columns.classes import class_kinds, drop_null_words, names, settle_empty
from streameval.columns.containers import headings, unwrapped
from streameval.columns.numeric import number, weight
from streameval.columns.scores import score, vector_columns
from streameval.columns.times import seconds

__all__ = [
    "batch_of",
    "class_kinds",
    "drop_null_words",
    "headings",
    "names",
    "number",
    "require_prediction",
    "score",
    "seconds",
    "settle_empty",
    "unwrapped",
    "vector_columns",
    "weight",
]
