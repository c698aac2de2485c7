"""Tools whose columns have unusual names, or usual names with another meaning.

A row applies to records that have all of its columns, and no other field for the same parts.
"""

from typing import NamedTuple


class Tool(NamedTuple):
    name: str
    columns: dict[str, str]  # by role
    also: tuple[str, ...] = ()  # other columns that it always writes
    match_case: bool = False


TOOLS = (
    Tool("PyCaret 3", {"prediction": "prediction_label", "confidence": "prediction_score"}),
    Tool("PyCaret 2", {"prediction": "Label", "confidence": "Score"}, match_case=True),
    Tool("Weka", {"prediction": "predicted", "confidence": "prediction"}, ("inst#", "actual")),
    Tool("H2O", {"prediction": "predict"}),
    Tool("mlr", {"prediction": "response"}, ("truth",)),
    Tool("yardstick", {"prediction": "estimate"}, ("truth",)),
    Tool("caret", {"label": "obs", "prediction": "pred"}),
    Tool("Azure ML", {"prediction": "Scored Labels", "score": "Scored Probabilities"}),
    Tool("Azure ML", {"prediction": "Scored Labels"}),
    Tool("BigQuery ML", {"prediction": "predicted_label", "scores": "predicted_label_probs"}),
)
