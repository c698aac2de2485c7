"""`Evaluator` beside river, row by row, and beside the batch libraries, column by column.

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
from benchmarks.peers import RiverPeer
from streameval import Evaluator

WINDOW = 10_000


def stream(rows, classes=2, seed=0):
    """Labels, predictions, and scores: one a row for two classes, or else one a class."""
    random = np.random.default_rng(seed)
    y_true = random.integers(classes, size=rows)
    if classes == 2:
        score = 1 / (1 + np.exp(-random.normal(2.0 * y_true - 1)))
        return y_true, (score >= 0.5).astype(int), score
    logits = random.normal(size=(rows, classes))
    logits[np.arange(rows), y_true] += np.log(classes)
    scores = np.exp(logits)
    return y_true, scores.argmax(axis=1), scores / scores.sum(axis=1, keepdims=True)


def headline(result):
    return result.accuracy, result.f1_macro, result.f1_micro, result.roc_auc


def agree_with_river(ours, theirs):
    # river's AUC has 10 thresholds, so it is only roughly right.
    return np.allclose(ours[:3], theirs[:3], atol=1e-9) and abs(ours[3] - theirs[3]) < 0.02


def blocks(columns, size):
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    return [rows[at : at + size] for at in range(0, len(rows), size)]


def row_by_row(work, rows, every, target, names=None, window=WINDOW):
    y_true, y_pred, score = stream(rows)
    if names:
        y_true, y_pred = np.take(names, y_true), np.take(names, y_pred)
    parts = blocks((y_true, y_pred, score), every)
    positive = names[1] if names else True

    def ours():
        evaluator = Evaluator(window=window, positive=positive)
        update = evaluator.update
        for part in parts:
            for label, prediction, score in part:
                update(label, prediction, score=score)
            answer = headline(evaluator.result())
        return answer

    def river():
        peer = RiverPeer(window, positive)
        matrix_update, auc_update = peer.matrix_update, peer.auc_update
        for part in parts:
            for label, prediction, score in part:
                matrix_update(label, prediction)
                auc_update(label, score)
            answer = peer.read()
        return answer

    return race(work, ours, {"river": river}, agree_with_river, rows, target, repeats=5)


def weighted(rows):
    parts = blocks((*stream(rows), np.random.default_rng(1).uniform(0.5, 2, rows)), WINDOW)

    def ours():
        evaluator = Evaluator(window=WINDOW)
        for part in parts:
            for label, prediction, score, weight in part:
                evaluator.update(label, prediction, score=score, weight=weight)
            answer = headline(evaluator.result())
        return answer

    def river():
        peer = RiverPeer(WINDOW)
        for part in parts:
            for label, prediction, score, weight in part:
                peer.matrix_update(label, prediction, weight)
                peer.auc_update(label, score, weight)
            answer = peer.read()
        return answer

    return race("`update()`, weights", ours, {"river": river}, agree_with_river, rows, 1)


def score_vectors(classes, rows):
    """river has no multiclass AUC, so it keeps one rolling AUC for each class."""
    parts = blocks(stream(rows, classes), WINDOW)

    def ours():
        evaluator = Evaluator(window=WINDOW)
        for part in parts:
            for label, prediction, scores in part:
                evaluator.update(label, prediction, score=scores)
            answer = headline(evaluator.result())
        return answer

    def river():
        peers = [RiverPeer(WINDOW) for _ in range(classes)]
        for part in parts:
            for label, prediction, scores in part:
                peers[0].matrix_update(label, prediction)
                for name, (peer, score) in enumerate(zip(peers, scores, strict=True)):
                    peer.auc_update(label == name, score)
            answer = (*peers[0].read()[:3], np.mean([peer.auc.get() for peer in peers]))
        return answer

    def agree(ours, theirs):
        # Ten thresholds cannot rank probabilities spread over many classes.
        return np.allclose(ours[:3], theirs[:3], atol=1e-9)

    work = f"`update()`, {classes:,} classes with score vectors"
    return race(work, ours, {"river": river}, agree, rows, 1, repeats=1)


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


def columns(rows, kind="NumPy", convert=np.asarray):
    """Each side starts afresh and gives its figures on every call."""
    data = [convert(column) for column in stream(rows)]
    calls = max(1, min(200, 1_000_000 // rows))
    peers = {"rapidstats": by_rapidstats, "scikit-learn": by_scikit_learn}
    if find_spec("torchmetrics") and kind == "NumPy":
        peers["torchmetrics"] = by_torchmetrics

    def repeated(side):
        return lambda: [side(*each) for each in repeat(data, calls)][-1]

    row = race(
        f"`update_many` and a read, {kind}, {rows:,} rows a call",
        repeated(by_streameval),
        {name: repeated(side) for name, side in peers.items()},
        lambda ours, theirs: np.allclose(ours, theirs, atol=1e-4),
        rows * calls,
        target=2,
        repeats=2 if rows > 1_000_000 else 3,
    )
    return replace(row, detail=f"{row.detail}; raced {', '.join(peers)}")


def run(scale: float) -> Iterator[Row]:
    rows = int(400_000 * scale)
    yield row_by_row("`update()`, 10,000-row window, read every 10,000", rows, WINDOW, 10)
    yield row_by_row("The same, read after every update", rows // 4, 1, 2)
    names = ("ham", "spam")
    yield row_by_row("`update()`, string classes", rows // 2, WINDOW, 1, names)
    yield row_by_row("The same, read after every update", rows // 8, 1, 1, names)
    yield row_by_row("`update()`, 1h window", rows // 4, WINDOW, 1, window="1h")
    yield row_by_row("The same, read after every update", rows // 8, 1, 1, window="1h")
    yield weighted(rows // 2)
    for classes in (10, 100, 1000):
        yield score_vectors(classes, max(int(scale * 2_000_000 / classes) // 2, 500))
    for size in (100, 10_000, 1_000_000, 10_000_000):
        yield columns(size if size <= 10_000 else int(size * scale))
    yield columns(int(1_000_000 * scale), "pandas", pd.Series)
    yield columns(int(1_000_000 * scale), "Polars", pl.Series)


if __name__ == "__main__":
    main(run)
