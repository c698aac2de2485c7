"""Summaries by prediction time: minutes for a day, hours for five weeks, and days for longer."""

from streameval.history.archive import Disk
from streameval.history.chart import report_chart
from streameval.history.consumer import History
from streameval.history.query import HistoryQuery
from streameval.history.report import ReportHistory
from streameval.history.results import PeriodContext
from streameval.history.view import HistoryView

__all__ = [
    "Disk",
    "History",
    "HistoryQuery",
    "HistoryView",
    "PeriodContext",
    "ReportHistory",
    "report_chart",
]
