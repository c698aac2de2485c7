"""Service levels: alerts for a metric that is surely under its `--floor`.

Spans of recent outcomes are tested, from 16 outcomes to 8 million, each up to twice as long as the
last. A span's 95% interval gives the number of independent trials that it is worth, so weights and
rare classes count properly. The alert fires when the log-likelihood ratio of those trials against
the floor reaches 15, and resolves at 10 on the other side. For a proportion, Chernoff's bound puts
the chance of the first under 1 in 3 million for each span, so looking often does no harm. For AUC,
F1 and averages the bound is approximate.

Outcomes that are read together are judged in order of prediction. Untimed rows that are sorted by
class are judged together, and so is each of Spark's micro-batches or periods.
"""

from streameval.floors.consumer import Floors, check_floors

__all__ = ["Floors", "check_floors"]
