"""Rows of logits, one for each class, are read through the softmax before anything is kept.

Only a negative score shows a row to be logits, and not votes or independent probabilities. So
rows that have none are read as their model's recent rows were.
"""

from dataclasses import dataclass, field

import numpy as np

from streameval.batch import Batch, Floats, Mask, Names, Rows
from streameval.settings import Settings

# A probability may be this far outside 0..1 through rounding.
ROUNDING = 1e-3
_ROUNDED_SUM = 0.02
# Scores are logits while one row in five has a negative one. A rarer one is a bad value.
_OTHERS_PER_NEGATIVE = 4
_REMEMBERED_ROWS = 1000


def softmax(scores: Floats) -> Floats:
    """A class that a row leaves out stays out.

    >>> softmax(np.array([[7.0, 7.0, np.nan]])).tolist()
    [[0.5, 0.5, nan]]
    """
    with np.errstate(over="ignore", invalid="ignore"):
        powers = np.exp(scores - np.fmax.reduce(scores, axis=1, keepdims=True))
        return np.asarray(powers / np.nansum(powers, axis=1, keepdims=True))


def negative_rows(scores: Floats) -> Mask | None:
    """None if there is no such row."""
    if not np.fmin.reduce(scores, None) < -ROUNDING:
        return None
    return np.asarray((scores < -ROUNDING).any(axis=1))


def are_shares(scores: Floats) -> Mask:
    """Which rows are probabilities that sum to 1."""
    whole = np.abs(np.nansum(scores, axis=1) - 1) <= _ROUNDED_SUM
    return np.asarray(whole & ~(scores < -ROUNDING).any(axis=1))


@dataclass
class LogitReader:
    """Reads the rows of any number of models, in the order in which they come."""

    settings: Settings | None = None  # Its multi-label models keep their scores.
    # By model: how far its recent rows speak for logits.
    balances: dict[str, int] = field(default_factory=dict)

    def read(self, batch: Batch) -> Batch:
        if (scores := batch.scores) is None or scores.shape[1] < 2 or not batch.size:
            return batch
        negative = negative_rows(scores)
        logits = np.zeros(batch.size, bool)
        for model, rows in (batch.model or Names.constant("", batch.size)).groups():
            if not (self.settings and self.settings.for_model(model or "").multilabel):
                own = None if negative is None else negative[rows]
                logits[rows] = self._are_logits(model or "", scores, rows, own)
        if not logits.any():
            return batch
        return batch.replace(scores=np.where(logits[:, None], softmax(scores), scores))

    def _are_logits(
        self, model: str, scores: Floats, rows: Rows, negative: Mask | None
    ) -> Mask | bool:
        balance, size = self.balances.get(model, 0), len(scores[rows, 0])
        negatives = 0 if negative is None else int(np.count_nonzero(negative))
        if negatives or balance > 0:
            size = int(np.count_nonzero(~np.isnan(scores[rows]).all(axis=1)))
        balance += _OTHERS_PER_NEGATIVE * negatives - (size - negatives)
        # Logits may well begin with rows that have no negative, so little is held against them.
        self.balances[model] = min(max(balance, 1 - _OTHERS_PER_NEGATIVE), _REMEMBERED_ROWS)
        if balance <= 0:
            return False
        # A few logits sum to 1 by chance. Many such rows come from a version that logs shares.
        shares = are_shares(scores[rows])
        return ~shares if 2 * np.count_nonzero(shares) > negatives else True
