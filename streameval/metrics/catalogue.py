"""Every metric, once. The exporter, the report, the page, the docs and the tests all read this."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import fsum, nan

from streameval.batch import Floats
from streameval.metrics import classification, intervals, probability, ranking, top_k
from streameval.metrics.multilabel import RowRatio
from streameval.metrics.ranking import Rankings
from streameval.metrics.resolved_summary import ResolvedSummary
from streameval.status import Interval
from streameval.utils.limits import MAX_TOP_K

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


def _over_classes(metric: Callable[[Rankings], Floats], resolved: ResolvedSummary) -> float:
    """The one-vs-rest mean over the classes that have both positives and negatives."""
    classes = len(resolved.rankings.classes)
    return fsum(resolved.rankings.each(metric).tolist()) / classes if classes else nan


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
            f"The {name} of all classes' counts pooled. With one label a row, it is accuracy.",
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
    Metric(
        "invalid_rate",
        "Invalid answers",
        "Share of outcomes whose answer was empty, too long or no known class.",
        classification.invalid_rate,
        higher_is_better=False,
    ),
)

SINGLE_LABEL = {metric.key: metric for metric in _METRICS}
TOP_K = {
    k: Metric(
        f"top_{k}_accuracy",
        f"Top-{k} accuracy",
        f"Share of outcomes whose true class is among the first {k} predicted.",
        partial(top_k.accuracy, k),
        partial(top_k.interval, k),
    )
    for k in range(1, MAX_TOP_K + 1)
}


def _tag_macro(key: str, micro: RowRatio, resolved: ResolvedSummary) -> Interval:
    """Tags are taken to go wrong together as much as they do in the micro average."""
    return intervals.macro(RATIOS[key], resolved, micro.design_effect(resolved))


def _multi_label() -> Iterator[Metric]:
    def of_rows(key: str, ratio: RowRatio) -> Metric:
        return replace(SINGLE_LABEL[key], compute=ratio, interval=ratio.interval)

    exact = of_rows("accuracy", RowRatio({"exact": 1}))
    yield replace(exact, help="Share of outcomes whose tags are all right: the exact match.")
    micro = {
        "precision": RowRatio({"tp": 1}, {"tp": 1, "fp": 1}),
        "recall": RowRatio({"tp": 1}, {"tp": 1, "fn": 1}),
        "f1": RowRatio({"tp": 2}, {"tp": 2, "fp": 1, "fn": 1}),
    }
    for key, pooled in micro.items():
        yield of_rows(f"{key}_micro", pooled)
        yield replace(SINGLE_LABEL[f"{key}_macro"], interval=partial(_tag_macro, key, pooled))
    # These have no interval, since a summary lacks the covariance between tags.
    averages = (f"{key}_weighted" for key in RATIOS)
    ranked = ("roc_auc", "roc_auc_error_bound", "average_precision")
    for key in (*averages, "f1_macro_harmonic", *ranked):
        yield replace(SINGLE_LABEL[key], interval=None)
    for key in (*RATIOS, "jaccard"):
        name, mean = {"f1": "F1", "jaccard": "Jaccard"}.get(key, key), RowRatio({key: 1})
        help = f"Mean over multi-label outcomes of the {name} of each one's tags."
        yield Metric(f"{key}_samples", f"Per-sample {name}", help, mean, mean.interval)
    wrong = RowRatio({"fp": 1, "fn": 1}, per_tag=True)
    help = "Share of a multi-label model's tags that are wrong in an outcome."
    yield Metric("hamming_loss", "Hamming loss", help, wrong, wrong.interval, False)


MULTI_LABEL = {metric.key: metric for metric in _multi_label()}
_TOP_K_BY_KEY = {metric.key: metric for metric in TOP_K.values()}


class _Catalogue(dict[str, Metric]):
    """Lists the metrics of every task. Those of top-k are many, so they are only looked up."""

    def __missing__(self, key: str) -> Metric:
        return _TOP_K_BY_KEY[key]

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or key in _TOP_K_BY_KEY


CATALOGUE = _Catalogue(
    SINGLE_LABEL | {k: m for k, m in MULTI_LABEL.items() if k not in SINGLE_LABEL}
)
