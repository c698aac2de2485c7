"""Sources, formats and the monitor joined up: to the end for a report, or live with state."""

from streameval.pipeline.inlets import open_source
from streameval.pipeline.lane import Lane
from streameval.pipeline.live import Pipeline
from streameval.pipeline.report import evaluate_files

__all__ = ["Lane", "Pipeline", "evaluate_files", "open_source"]
