"""Every metric, once. The exporter, the report, the page, the docs and the tests all read this."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import nan

from streameval.batch import Floats
from streameval.metrics import classification, intervals, probability, ranking
from streameval.metrics.ranking import Rankings
from streameval.metrics.resolved_summary import ResolvedSummary
from streameval.status import Interval

HEADLINE = ("accuracy", "f1_macro", "f1_micro", "roc_auc")
RATIOS = {
    "precision": classification.precision,
    "recall": classification.recall,
    "f1": classification.f1,
}


@dataclass(frozen=True)
class Metric:
    key: str
    title: str
    help: str
    compute: Callable[[ResolvedSummary], float]
    # Called only where the metric is defined.
    interval: Callable[[ResolvedSummary], Interval] | None = None
    higher_is_better: bool = True
    from_scores: bool = False  # so a row with no usable score is left out

    @property
    def headline(self) -> bool:
        return self.key in HEADLINE


def _over_classes(metric: Callable[[Rankings], Floats], resolved: ResolvedSummary) -> float:
    """The one-vs-rest mean over the classes that have both positives and negatives."""
    classes = len(resolved.rankings.classes)
    return float(metric(resolved.rankings).sum()) / classes if classes else nan


def _averages() -> Iterator[Metric]:
    for key, ratio in RATIOS.items():
        name = "F1" if key == "f1" else key
        yield Metric(
            f"{key}_macro",
            f"Macro {name}",
            f"Mean {name} of the classes that occur, as truth or prediction.",
            partial(classification.macro, ratio),
            partial(intervals.macro, ratio),
        )
        yield Metric(
            f"{key}_micro",
            f"Micro {name}",
            f"The {name} of all classes' counts pooled, which equals accuracy.",
            classification.accuracy,
            intervals.accuracy,
        )
        yield Metric(
            f"{key}_weighted",
            f"Weighted {name}",
            f"Mean {name} of the classes, weighted by how often each is the truth.",
            partial(classification.weighted, ratio),
            partial(intervals.weighted, ratio),
        )
        yield Metric(
            f"{key}_binary",
            f"Binary {name}",
            f"The {name} of the positive class.",
            partial(classification.binary, ratio),
            partial(intervals.binary, ratio),
        )


_METRICS = (
    Metric(
        "accuracy",
        "Accuracy",
        "Share of outcomes predicted correctly.",
        classification.accuracy,
        intervals.accuracy,
    ),
    Metric(
        "balanced_accuracy",
        "Balanced accuracy",
        "Mean recall of the classes that occur as truth.",
        classification.balanced_accuracy,
        intervals.balanced_accuracy,
    ),
    *_averages(),
    Metric(
        "f1_macro_harmonic",
        "Harmonic macro F1",
        "The F1 of macro precision and macro recall.",
        classification.f1_macro_harmonic,
    ),
    Metric("mcc", "MCC", "Matthews correlation of truth and prediction.", classification.mcc),
    Metric(
        "kappa", "Cohen's kappa", "Agreement with the truth beyond chance.", classification.kappa
    ),
    Metric(
        "roc_auc",
        "ROC AUC",
        "Chance that a positive outscores a negative; for several classes, the one-vs-rest mean.",
        partial(_over_classes, ranking.auc),
        intervals.roc_auc,
        from_scores=True,
    ),
    Metric(
        "roc_auc_error_bound",
        "AUC error bound",
        "The most that binning scores can have moved the ROC AUC.",
        partial(_over_classes, ranking.auc_error_bound),
        higher_is_better=False,
        from_scores=True,
    ),
    Metric(
        "average_precision",
        "Average precision",
        "Precision averaged over recall; for several classes, the one-vs-rest mean.",
        partial(_over_classes, ranking.average_precision),
        from_scores=True,
    ),
    Metric(
        "log_loss",
        "Log loss",
        "Mean negative log of the probability given to the true class.",
        probability.log_loss,
        higher_is_better=False,
        from_scores=True,
    ),
    Metric(
        "brier",
        "Brier score",
        "Mean squared error of the probabilities.",
        probability.brier,
        higher_is_better=False,
        from_scores=True,
    ),
    Metric(
        "ece",
        "Calibration error",
        "Mean gap between probability and observed frequency, over 10 equal bins.",
        probability.ece,
        higher_is_better=False,
        from_scores=True,
    ),
)

CATALOGUE = {metric.key: metric for metric in _METRICS}
