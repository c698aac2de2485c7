"""What a model's outputs mean, and the class that its scores imply when none is logged."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from streameval.batch import Array, Batch, Floats, Mask, Names
from streameval.settings import Settings
from streameval.values.classes import match_classes, natural_order, polarity, same_class

DEFAULT_THRESHOLD = 0.5


@dataclass(frozen=True, slots=True)
class Scoring:
    positive: str | None = None
    threshold: float | None = None
    classes: tuple[str, ...] = ()  # if they are declared
    rules: tuple[tuple[str, str], ...] = ()  # of --map
    top_k: tuple[int, ...] = ()
    multilabel: bool = False
    tag_thresholds: tuple[tuple[str, float], ...] = ()
    # Operating points to report. They change no summary.
    targets: tuple[tuple[str, float], ...] = field(default=(), compare=False, kw_only=True)

    @classmethod
    def of(cls, settings: Settings) -> Scoring:
        """``--score-field CLASS=FIELD``, given once, names the positive class too."""
        scored = [name for name, _ in settings.score_field]
        only = scored[0] if len(scored) == 1 and not settings.multilabel else None
        return cls(
            settings.positive or only,
            settings.threshold,
            settings.classes,
            settings.map,
            tuple(sorted(set(settings.top_k))),
            settings.multilabel,
            tuple(sorted(settings.tag_threshold)),
            targets=settings.at,
        )

    @property
    def named_classes(self) -> tuple[str, ...]:
        return self.classes if self.positive is None else (*self.classes, self.positive)

    @property
    def cut_classes(self) -> tuple[str, str]:
        """What is predicted below the threshold, and from it upwards."""
        return ("0", "1") if self.positive is None else (f"not {self.positive}", self.positive)

    def is_positive(self, name: str) -> bool:
        return bool(polarity(name)) if self.positive is None else same_class(name, self.positive)

    def positives(self, column: Names) -> Mask:
        return column.where(self.is_positive)


def decide(batch: Batch, scoring: Scoring) -> Batch:
    """Give rows that lack a prediction the best-scored class, or the side of the threshold."""
    if batch.scores is not None and batch.score_classes == (scoring.positive,):
        batch = batch.replace(score=batch.scores[:, 0], scores=None, score_classes=())
    if batch.prediction is not None and batch.prediction.is_complete:
        return batch
    if batch.scores is not None:
        best = best_columns(np.nan_to_num(batch.scores, nan=-np.inf), batch.score_classes)
        decided = Names(best.astype(np.int32), batch.score_classes)
        batch = _fill(batch, batch.has("scores") & ~batch.has("prediction"), decided)
    if batch.score is not None:
        threshold = DEFAULT_THRESHOLD if scoring.threshold is None else scoring.threshold
        decided = Names((batch.score >= threshold).astype(np.int32), scoring.cut_classes)
        cut = batch.has("score") & ~batch.has("prediction")
        batch = _fill(batch, cut, decided).replace(
            cut=cut if batch.cut is None else cut | batch.cut
        )
    return batch


def best_columns(scores: Floats, classes: tuple[str, ...]) -> np.ndarray:
    """Each row's best-scored column. A tie goes to the first class by name, not by column."""
    order = _by_name(classes)
    if order is None:
        return np.asarray(scores.argmax(axis=1))
    return np.asarray(order.take(scores.take(order, axis=1).argmax(axis=1)))


@lru_cache(maxsize=64)
def _by_name(classes: tuple[str, ...]) -> np.ndarray | None:
    order = sorted(range(len(classes)), key=lambda column: natural_order(classes[column]))
    return None if order == list(range(len(classes))) else np.array(order)


def _fill(batch: Batch, rows: Mask, decided: Names) -> Batch:
    if rows.all():
        return batch.replace(prediction=decided)
    both = Names.concat([batch.prediction or Names.constant(None, batch.size), decided])
    codes = np.where(rows, both.codes[batch.size :], both.codes[: batch.size])
    return batch.replace(prediction=Names(codes, both.values))


def columns_of(names: Names, classes: tuple[str, ...]) -> Array:
    """Each row's position among the scored classes, or -1."""
    if names.values == classes:
        return names.codes
    return np.asarray(_columns(names.values, classes).take(names.codes))


@lru_cache(maxsize=16)  # Each bucket of a batch asks for the same names.
def _columns(names: tuple[str, ...], classes: tuple[str, ...]) -> Array:
    matched, columns = match_classes(names, classes), {n: c for c, n in enumerate(classes)}
    return np.array([*(columns.get(matched[name], -1) for name in names), -1])
