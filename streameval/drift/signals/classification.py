"""Signals made from right and wrong answers: accuracy, recall, precision and macro F1."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streameval.batch import Array
from streameval.drift.encoding.baseline_encoding import MIN_CLASS_ROWS
from streameval.drift.signals.blocks import Blocks, SignalFamily, SignalKey, lowest_loss, ratio

ACCURACY = SignalKey("accuracy")
GAP = SignalKey("accuracy", variant="gap")
_RARE = 0.3  # of the predictions


class AccuracySignal(SignalFamily):
    def __init__(self, tolerance: float) -> None:
        self.keys = [ACCURACY]
        self.tolerance = tolerance

    def count_trials(self, blocks: Blocks) -> tuple[Array, Array]:
        return blocks.total()[..., None], blocks.errors[..., None]


class AccuracyGap(SignalFamily):
    """A slice's accuracy less that of the other rows in the same block.

    It leaves out variation that all slices share, which would hide one slice's fall.
    """

    exposure = np.inf  # It has a band, but no CUSUM test.

    def __init__(self, baseline: Blocks, tolerance: float) -> None:
        self.keys = [GAP]
        self.tolerance = tolerance
        self.low = -self._others(baseline)[1][0, :, None]
        self.high = 1 + self.low

    @staticmethod
    def _others(blocks: Blocks) -> tuple[Array, Array]:
        """The share of the weight that is outside each slice, and the error rate there."""
        own, wrong = blocks.total(), blocks.errors
        whole = own.sum(axis=1, keepdims=True)
        return ratio(whole - own, whole), ratio(
            wrong.sum(axis=1, keepdims=True) - wrong, whole - own
        )

    def count_trials(self, blocks: Blocks) -> tuple[Array, Array]:
        own, (share, rate) = blocks.total(), self._others(blocks)
        loss = blocks.errors - own * rate
        return (share * own)[..., None], (share * loss)[..., None]


def _right_and_wrong(blocks: Blocks, classes: int) -> tuple[Array, Array]:
    """By true class, without the last code, which stands for all the unwatched classes."""
    counts = blocks.by_class("place_and_error", 2 * (classes + 1))
    return counts[..., 0:-2:2], counts[..., 1:-2:2]


class Recall(SignalFamily):
    def __init__(self, baseline: Blocks, classes: Sequence[str], tolerance: float) -> None:
        self.keys = [SignalKey("recall", class_name=name) for name in classes]
        self.cells = len(classes)
        # An accuracy drop of the tolerance may fall on one class of two and is still tolerated.
        self.tolerance = 2 * tolerance
        # A rare class gets as many false alarms as a common one, not as few as its rows would.
        share = ratio(self.count_trials(baseline)[0][0], baseline.total()[0][:, None])
        self.exposure = np.clip(share * len(classes), 1e-4, 1)

    def count_trials(self, blocks: Blocks) -> tuple[Array, Array]:
        right, wrong = _right_and_wrong(blocks, len(self.keys))
        return right + wrong, wrong


class Precision(SignalFamily):
    """Watched for rare classes, whose false positives are too few to move accuracy or recall."""

    def __init__(self, baseline: Blocks, classes: Sequence[str], tolerance: float) -> None:
        self.cells = self._classes = len(classes)
        predicted = baseline.by_class("predicted_place", self._classes + 1)[0, :, :-1]
        self._rare = np.flatnonzero(predicted.sum(axis=0) < _RARE * baseline.total().sum())
        self.keys = [
            SignalKey("precision", class_name=classes[place]) for place in self._rare.tolist()
        ]
        self.tolerance = 2 * tolerance
        share = ratio(predicted[:, self._rare], baseline.total()[0][:, None])
        self.exposure = np.clip(share * len(classes), 1e-4, 1)

    def count_trials(self, blocks: Blocks) -> tuple[Array, Array]:
        right = _right_and_wrong(blocks, self._classes)[0][..., self._rare]
        predicted = blocks.by_class("predicted_place", self._classes + 1)[..., self._rare]
        return predicted, predicted - right


class MacroF1Signal(SignalFamily):
    """The fall in each class's F1, weighted by its volume relative to the baseline's, averaged.

    That is a sum over rows, and it equals the fall in macro F1 while the class mix holds.
    """

    def __init__(self, baseline: Blocks, classes: Sequence[str], tolerance: float) -> None:
        self.keys = [SignalKey("f1_macro")]
        self.tolerance = tolerance
        self.cells = self._classes = len(classes)
        right, volume = (each[0] for each in self._counts(baseline))
        total = baseline.total()[0][:, None]
        f1 = ratio(2 * right, volume)
        self.value = ratio(f1.sum(axis=1), (volume > 0).sum(axis=1))[:, None]
        watched = ratio(volume, total) * baseline.sizes[0][:, None] >= MIN_CLASS_ROWS
        leverage = ratio(watched * total, volume * watched.sum(axis=1, keepdims=True))
        self._per_volume, self._per_right = leverage * f1, 2 * leverage
        worst = np.sort(self._per_volume, axis=1)[:, -2:].sum(axis=1, keepdims=True)
        self.high = np.maximum(worst, 1e-6)
        squares = self._per_right**2 * (1 - f1) ** 2 * right
        # A wrong row counts against two classes, and (a + b)² is at most 2a² + 2b².
        squares += 2 * self._per_volume**2 * (volume - 2 * right)
        variance = ratio(squares.sum(axis=1, keepdims=True), total)
        self.low = lowest_loss(np.zeros_like(variance), variance, self.high)

    def _counts(self, blocks: Blocks) -> tuple[Array, Array]:
        right, wrong = _right_and_wrong(blocks, self._classes)
        predicted = blocks.by_class("predicted_place", self._classes + 1)[..., :-1]
        return right, right + wrong + predicted

    def count_trials(self, blocks: Blocks) -> tuple[Array, Array]:
        right, volume = self._counts(blocks)
        loss = np.einsum("...k,...k", volume, self._per_volume)
        loss -= np.einsum("...k,...k", right, self._per_right)
        return blocks.total()[..., None], loss[..., None]
