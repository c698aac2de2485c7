"""Metrics: pure functions of a summary. An undefined one is NaN, never 0.

In the examples, ``evaluate(...)`` is the result of an `Evaluator` after one `update_many`.
Its keywords ``multilabel``, ``top_k`` and ``classes`` are the evaluator's.
"""

from streameval.metrics.catalogue import CATALOGUE, HEADLINE, Metric
from streameval.metrics.counts import Counts
from streameval.metrics.resolved_summary import ResolvedSummary

__all__ = ["CATALOGUE", "HEADLINE", "Counts", "Metric", "ResolvedSummary"]
