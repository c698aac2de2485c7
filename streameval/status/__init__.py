"""Plain records of what the monitor has read, joined and detected. Every output renders these."""

from streameval.status.alerts import (
    Alert,
    Band,
    Contribution,
    DriftStatus,
    Explanation,
    Floor,
    Pattern,
    PredictionStats,
    Resolution,
    Signal,
)
from streameval.status.causes import (
    AlertExamples,
    Bin,
    Condition,
    Example,
    FeatureShift,
    Mistake,
    ModelExamples,
    Segment,
    WeakSegment,
)
from streameval.status.comparisons import Comparison, Difference, GroupDifference, PairCounts
from streameval.status.join import LABEL_DELAY_BOUNDS_SECONDS, JoinStatus, ModelJoinStatus
from streameval.status.model import ClassCounts, ModelStatus
from streameval.status.records import Loss, Records, Rejection, SourceStatus
from streameval.status.slices import Interval, Slice

__all__ = [
    "LABEL_DELAY_BOUNDS_SECONDS",
    "Alert",
    "AlertExamples",
    "Band",
    "Bin",
    "ClassCounts",
    "Comparison",
    "Condition",
    "Contribution",
    "Difference",
    "DriftStatus",
    "Example",
    "Explanation",
    "FeatureShift",
    "Floor",
    "GroupDifference",
    "Interval",
    "JoinStatus",
    "Loss",
    "Mistake",
    "ModelExamples",
    "ModelJoinStatus",
    "ModelStatus",
    "PairCounts",
    "Pattern",
    "PredictionStats",
    "Records",
    "Rejection",
    "Resolution",
    "Segment",
    "Signal",
    "Slice",
    "SourceStatus",
    "WeakSegment",
]
