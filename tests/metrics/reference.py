"""Every metric key as scikit-learn computes it."""

import warnings
from math import nan

import numpy as np
from sklearn import metrics
from sklearn.calibration import calibration_curve

from streameval import Evaluator


def evaluate(*columns, window=None, positive=None, classes=None, threshold=None, **named):
    evaluator = Evaluator(window, positive=positive, classes=classes, threshold=threshold)
    evaluator.update_many(*columns, **named)
    return evaluator.result()


def count_metrics(y_true, y_pred, weight=None, positive=None):
    weighted = {"sample_weight": weight}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = {
            "accuracy": metrics.accuracy_score(y_true, y_pred, **weighted),
            "balanced_accuracy": metrics.balanced_accuracy_score(y_true, y_pred, **weighted),
            "mcc": metrics.matthews_corrcoef(y_true, y_pred, **weighted),
            "kappa": metrics.cohen_kappa_score(y_true, y_pred, **weighted),
        }
        for average in ("macro", "micro", "weighted"):
            figures = metrics.precision_recall_fscore_support(
                y_true, y_pred, average=average, zero_division=0, **weighted
            )
            found |= _named(figures, average)
        if positive is not None:
            figures = metrics.precision_recall_fscore_support(
                y_true, y_pred, labels=[positive], zero_division=nan, **weighted
            )
            found |= _named([each[0] for each in figures], "binary")
    precision, recall = found["precision_macro"], found["recall_macro"]
    found["f1_macro_harmonic"] = 2 * precision * recall / (precision + recall or 1)
    if len(set(y_true)) == 1:
        found["mcc"] = nan  # scikit-learn gives 0, and an undefined metric is never 0 here
    elif len(set(y_pred)) == 1:
        found["mcc"] = 0.0  # scikit-learn's own answer, less its rounding
    return found


def _named(figures, average):
    names = ("precision", "recall", "f1")
    return {f"{name}_{average}": value for name, value in zip(names, figures, strict=False)}


def score_metrics(y_true, score, weight=None):
    """For labels 0..k-1, with one probability for class 1 or one column for each class."""
    y_true, score, weighted = np.asarray(y_true), np.asarray(score), {"sample_weight": weight}
    truth = y_true if score.ndim == 1 else np.eye(score.shape[1])[y_true]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = {
            "roc_auc": metrics.roc_auc_score(truth, score, **weighted),
            "average_precision": metrics.average_precision_score(truth, score, **weighted),
            "log_loss": metrics.log_loss(y_true, score, **weighted),
            "brier": metrics.brier_score_loss(y_true, score, **weighted),
        }
    if weight is None:
        if score.ndim == 2:
            y_true, score = score.argmax(axis=1) == y_true, score.max(axis=1)
        observed, predicted = calibration_curve(y_true, score, n_bins=10, strategy="uniform")
        sizes = np.bincount(np.searchsorted(np.linspace(0, 1, 11)[1:-1], score))
        found["ece"] = np.average(np.abs(observed - predicted), weights=sizes[sizes > 0])
    return found
