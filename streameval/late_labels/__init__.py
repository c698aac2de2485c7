"""Predictions whose labels are still arriving, judged against older ones at the same age.

`label_counts` counts first labels by when the prediction was made and how long the label took.
From those, `delays` tells whether the first labels to arrive are a biased sample, and `comparison`
finds a fall among the predictions that are too young for drift detection.
"""

from streameval.late_labels.detector import EarlyDetector

__all__ = ["EarlyDetector"]
