"""Kinds of classifier. A task owns its columns, its summary parts, its metrics and drift signals.

Every task leaves an outcome with a label and a prediction that name one class when it is right, so
windows, history, slices and the join need not know which task they carry.
"""

from streameval.summary import Scoring
from streameval.tasks.multilabel import MultiLabel
from streameval.tasks.task import Task
from streameval.tasks.top_k import TopK

__all__ = ["Task", "task_of"]


def task_of(scoring: Scoring) -> Task:
    if scoring.multilabel:
        return MultiLabel(scoring)
    return TopK(scoring) if scoring.top_k else Task(scoring)
