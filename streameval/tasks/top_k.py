"""One class in each row, with where the model ranked it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streameval.batch import Array, Batch, Floats, NameLists, Names
from streameval.columns.list_buffers import RankingBuffer
from streameval.columns.lists import firsts, rankings
from streameval.metrics import Metric, ResolvedSummary, top_k
from streameval.metrics.catalogue import TOP_K
from streameval.summary.scoring import columns_of
from streameval.summary.summary import NO_RANK
from streameval.tasks.task import Task
from streameval.utils.limits import MAX_TOP_K
from streameval.values.classes import natural_order


class TopK(Task):
    _buffer = RankingBuffer

    def _class_columns(self, y_true: Any, y_pred: Any) -> dict[str, Any]:
        if (found := rankings(y_pred)) is None:
            return super()._class_columns(y_true, y_pred)
        ranking, others = found
        plain = super()._class_columns(y_true, others)
        return plain | {"prediction": firsts(ranking, plain["prediction"]), "ranking": ranking}

    def outcomes(self, batch: Batch) -> Batch:
        batch = self.predict(batch)
        if batch.label is None:
            return batch
        rank = np.full(batch.size, NO_RANK)
        if batch.scores is not None:
            rank = _rank_by_score(batch.label, batch.scores, batch.score_classes)
        if "ranking" in batch:
            in_list = _rank_in_list(batch.label, batch.lists("ranking"))
            rank = np.where(in_list == NO_RANK, rank, in_list)
        rank = rank.clip(NO_RANK - MAX_TOP_K, MAX_TOP_K + 1).astype(np.int8)
        return batch.replace(rank=rank, ranking=None)

    def mistakes(self, outcomes: Batch) -> dict[str, Array]:
        if (rank := outcomes.get("rank")) is None:
            return {}
        return {
            TOP_K[k].key: np.where(rank == NO_RANK, np.int8(-1), (rank < 0) | (rank > k))
            for k in self.scoring.top_k
        }

    def notes(self, resolved: ResolvedSummary) -> list[str]:
        ranks, outcomes = resolved.summary.ranks, resolved.summary.outcomes
        reasons = (top_k.why_undefined(k, ranks) for k in self.scoring.top_k)
        notes = [*super().notes(resolved), *dict.fromkeys(filter(None, reasons))]
        if 0 < ranks.rows < outcomes:
            notes.append(f"Top-k accuracy leaves out {outcomes - ranks.rows:,} unranked outcomes.")
        return notes

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return {**super().metrics, **{TOP_K[k].key: TOP_K[k] for k in self.scoring.top_k}}


def _rank_in_list(label: Names, ranking: NameLists) -> Array:
    sizes = ranking.sizes()
    is_true = ranking.names.codes == np.repeat(columns_of(label, ranking.names.values), sizes)
    rank = ranking.sums(is_true * (ranking.positions() + 1))
    return np.where(rank > 0, rank, NO_RANK - sizes)


def _rank_by_score(label: Names, scores: Floats, classes: tuple[str, ...]) -> Array:
    """A tie goes to the later class by name, as in scikit-learn's ``top_k_accuracy_score``."""
    truth = columns_of(label, classes)
    own = np.where(truth >= 0, scores[np.arange(len(truth)), truth], np.nan)[:, None]
    rank = 1 + np.count_nonzero(scores > own, axis=1)
    equal = scores == own
    if np.count_nonzero(equal) > np.count_nonzero(own == own):
        order = np.argsort(sorted(range(len(classes)), key=lambda at: natural_order(classes[at])))
        rank += np.count_nonzero(equal & (order > order[truth][:, None]), axis=1)
    if (absent := np.isnan(own[:, 0])).any():
        rank[absent] = NO_RANK - np.count_nonzero(~np.isnan(scores[absent]), axis=1)
    return np.asarray(rank)
