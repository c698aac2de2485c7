"""Metrics for one stream of outcomes, with no files, threads or servers."""

from streameval.evaluator.evaluator import Evaluator

__all__ = ["Evaluator"]
