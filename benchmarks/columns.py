"""`update_many` beside the batch libraries.

torchmetrics needs PyTorch, so it is no dependency, and joins the race where it can be imported.
"""

from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from itertools import repeat

import numpy as np
import pandas as pd
import polars as pl
import rapidstats.metrics
from sklearn import metrics

from benchmarks.harness import Row, main, race
from benchmarks.library import headline, stream
from streameval import Evaluator


def by_rapidstats(y_true, y_pred, score):
    counts = rapidstats.metrics.confusion_matrix(y_true, y_pred)
    errors = counts.fp + counts.fn
    f1_macro = sum(right / (2 * right + errors) for right in (counts.tp, counts.tn))
    return counts.acc, f1_macro, counts.acc, rapidstats.metrics.roc_auc(y_true, score)


def by_scikit_learn(y_true, y_pred, score):
    accuracy = metrics.accuracy_score(y_true, y_pred)
    f1_macro = metrics.f1_score(y_true, y_pred, average="macro")
    return accuracy, f1_macro, accuracy, metrics.roc_auc_score(y_true, score)


def by_torchmetrics(y_true, y_pred, score):
    import torch
    from torchmetrics.functional import classification

    y_true, y_pred, score = map(torch.from_numpy, (y_true, y_pred, score))
    (tn, fp), (fn, tp) = classification.binary_confusion_matrix(
        y_pred, y_true, validate_args=False
    ).tolist()
    accuracy = (tp + tn) / len(y_true)
    f1_macro = sum(right / (2 * right + fp + fn) for right in (tp, tn))
    auc = classification.binary_auroc(score, y_true, validate_args=False)
    return accuracy, f1_macro, accuracy, float(auc)


def by_streameval(y_true, y_pred, score):
    evaluator = Evaluator()
    evaluator.update_many(y_true, y_pred, score=score)
    return headline(evaluator.result())


def columns(rows, target, kind="NumPy", convert=np.asarray):
    """Each side starts afresh and gives its figures on every call."""
    data = [convert(column) for column in stream(rows)]
    calls = max(1, min(200, 1_000_000 // rows))
    peers = {"rapidstats": by_rapidstats, "scikit-learn": by_scikit_learn}
    if find_spec("torchmetrics") and kind == "NumPy":
        peers["torchmetrics"] = by_torchmetrics

    if rows > 1_000_000:  # It takes seconds, and is never the fastest.
        del peers["scikit-learn"]

    def repeated(side):
        return lambda: [side(*each) for each in repeat(data, calls)][-1]

    row = race(
        f"`update_many` and a read, {kind}, {rows:,} rows a call",
        repeated(by_streameval),
        {name: repeated(side) for name, side in peers.items()},
        lambda ours, theirs: np.allclose(ours, theirs, atol=1e-4),
        rows * calls,
        target,
    )
    return replace(row, detail=f"{row.detail}; raced {', '.join(peers)}")


def run(scale: float) -> Iterator[Row]:
    if not find_spec("torchmetrics"):
        yield Row("Against torchmetrics", "not run: it is not installed")
    for rows, target in ((100, 1), (10_000, 2), (int(4_000_000 * scale), 3)):
        yield columns(rows, target)
    yield columns(int(1_000_000 * scale), 2, "pandas", pd.Series)
    yield columns(int(1_000_000 * scale), 2, "Polars", pl.Series)


if __name__ == "__main__":
    main(run)
