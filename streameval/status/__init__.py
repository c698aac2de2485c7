"""Plain records of what the monitor has read, joined and detected. Every output renders these."""

from streameval.status.alerts import (
    Alert,
    Band,
    Contribution,
    DriftStatus,
    Explanation,
    Floor,
    Outlook,
    Pattern,
    Resolution,
    Signal,
)
from streameval.status.join import LABEL_DELAY_BOUNDS_SECONDS, JoinStatus, ModelJoinStatus
from streameval.status.model import ClassCounts, ModelStatus
from streameval.status.records import Loss, Records, Rejection, SourceStatus
from streameval.status.slices import Interval, Slice

__all__ = [
    "LABEL_DELAY_BOUNDS_SECONDS",
    "Alert",
    "Band",
    "ClassCounts",
    "Contribution",
    "DriftStatus",
    "Explanation",
    "Floor",
    "Interval",
    "JoinStatus",
    "Loss",
    "ModelJoinStatus",
    "ModelStatus",
    "Outlook",
    "Pattern",
    "Records",
    "Rejection",
    "Resolution",
    "Signal",
    "Slice",
    "SourceStatus",
]
