"""`Evaluator` beside river, row by row."""

from collections.abc import Iterator

import numpy as np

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


if __name__ == "__main__":
    main(run)
