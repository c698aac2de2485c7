"""Predictions whose labels are still arriving, judged against older ones at the same age.

`label_counts` counts first labels by when the prediction was made and how long the label took.
From those, `delays` tells whether the first labels to arrive are a biased sample, and `same_age`
finds a fall among the predictions that are too young for drift detection.

Cohorts number up to 128, and delays rise in steps of 19%. An alert needs 4.25 standard errors
beyond ``--drift-tolerance``, and three times the spread between older cohorts, which covers cycles.
A rank test within each cohort tells whether delays depend on the outcome: by 5 standard errors, and
by a fifth of the mean delay.
"""

from streameval.late_labels.detector import EarlyDetector

__all__ = ["EarlyDetector"]
