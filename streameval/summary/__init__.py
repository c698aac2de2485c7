"""Summaries: the only state that metrics read.

They merge in any order, counts exactly and float sums to rounding, and their size depends on the
number of classes, never on the number of rows.
"""

from streameval.summary.class_map import ClassMap
from streameval.summary.confusion import Confusion
from streameval.summary.histogram import Histogram, Histograms
from streameval.summary.scores import ScoreSummary
from streameval.summary.scoring import Scoring, decide
from streameval.summary.summary import FULL_BINS, Summary

__all__ = [
    "FULL_BINS",
    "ClassMap",
    "Confusion",
    "Histogram",
    "Histograms",
    "ScoreSummary",
    "Scoring",
    "Summary",
    "decide",
]
