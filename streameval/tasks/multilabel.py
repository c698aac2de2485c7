"""Any number of tags in each row. Tags match whatever their case.

A row's ``label`` and ``prediction`` say only whether it has tags. An outcome's are equal when its
tags match exactly, and its tags are split into those found, missed and predicted in error.
"""

from collections.abc import Collection, Mapping
from itertools import chain
from typing import Any

import numpy as np

from streameval.batch import Batch, BitLists, Mask, NameLists, Names
from streameval.columns.list_buffers import TagBuffer
from streameval.columns.lists import marks, tag_lists
from streameval.metrics import Metric, ResolvedSummary
from streameval.metrics.catalogue import MULTI_LABEL
from streameval.metrics.multilabel import ResolvedTags, TagCounts
from streameval.summary import ClassMap, Summary
from streameval.summary.class_map import mismatch
from streameval.summary.scoring import DEFAULT_THRESHOLD
from streameval.summary.summary import VECTOR
from streameval.summary.tags import EXTRA, FOUND, MISSED
from streameval.tasks.task import Task
from streameval.values.lists import MARKS, OTHER_TAGS, SOME_TAGS, are_pairs_of_flags

_LARGEST_TABLE = 1 << 24


class MultiLabel(Task):
    _buffer, _counts, _resolved = TagBuffer, TagCounts, ResolvedTags

    def _class_columns(self, y_true: Any, y_pred: Any) -> dict[str, Any]:
        classes = self.scoring.classes
        lists = (c for c in (y_true, y_pred) if isinstance(c, list | tuple))
        pairs = not classes and are_pairs_of_flags(chain.from_iterable(lists))
        true, labelled = tag_lists(y_true, classes, pairs)
        columns = {"label": marks(true, labelled), "true_tags": true}
        if y_pred is not None:
            predicted, logged = tag_lists(y_pred, classes, pairs)
            columns |= {"prediction": marks(predicted, logged), "predicted_tags": predicted}
        return columns

    def batch_of(self, *arguments: Any, **named: Any) -> Batch:
        """A lone score belongs to no tag."""
        return super().batch_of(*arguments, **named).replace(score=None, confidence=None)

    def predict(self, batch: Batch) -> Batch:
        if batch.scores is None or (logged := batch.has("prediction")).all():
            return batch
        default = DEFAULT_THRESHOLD if self.scoring.threshold is None else self.scoring.threshold
        own = {tag.casefold(): value for tag, value in self.scoring.tag_thresholds}
        thresholds = np.array([own.get(tag.casefold(), default) for tag in batch.score_classes])
        tags = BitLists.of_mask(batch.scores >= thresholds, batch.score_classes)
        cut = batch.has("scores") & ~logged
        if logged.any():
            tags = _either(logged, _tags(batch, "prediction", "predicted_tags"), tags)
        return batch.replace(prediction=marks(tags, logged | cut), predicted_tags=tags, cut=cut)

    def outcomes(self, batch: Batch) -> Batch:
        batch = self.predict(batch)
        true = _tags(batch, "label", "true_tags")
        predicted = _tags(batch, "prediction", "predicted_tags")
        found, missed, extra = _compare(true, predicted)
        right = (~(missed.has_any() | extra.has_any())).astype(np.int32)
        right[~batch.has("prediction")] = -1
        return batch.replace(
            label=Names(batch.has("label").astype(np.int32) - 1, (SOME_TAGS,)),
            prediction=Names(right, (OTHER_TAGS, SOME_TAGS)),
            true_tags=None,
            predicted_tags=None,
            **{FOUND: found, MISSED: missed, EXTRA: extra},
        )

    def offered(self, batch: Batch) -> Collection[str]:
        return [*batch.lists("predicted_tags").values, *batch.score_classes]

    def class_map(
        self, total: Summary, predicted: Collection[str] = (), labels: Collection[str] = ()
    ) -> ClassMap:
        sides: dict[str, set[str]] = {FOUND: set(), MISSED: set(), EXTRA: set()}
        if total.tags:
            cells = total.tags.counts
            for tag, kind in zip(*(each.tolist() for each in cells.positions()), strict=True):
                sides[cells.predictions[kind]].add(cells.labels[tag])
        scored = total.scores[VECTOR].histograms if VECTOR in total.scores else ()
        # A later spelling wins, so the declared one is shown, or else the model's.
        spellings = (scored, labels, sides[MISSED], predicted, sides[EXTRA] | sides[FOUND])
        names = [name for each in spellings for name in sorted(each, reverse=True)]
        tags = {n.casefold(): n for n in (*names, *self.scoring.classes) if n not in MARKS}
        unmet = None
        if not sides[FOUND]:
            truths, guesses = ({tags[n.casefold()] for n in sides[s]} for s in (MISSED, EXTRA))
            unmet = mismatch(truths, guesses, total.outcomes)
        same = {name: name for name in MARKS}
        return ClassMap(same, same, None, unmet, tags=tags)

    def notes(self, resolved: ResolvedSummary) -> list[str]:
        return resolved.notes

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return MULTI_LABEL


def _tags(batch: Batch, role: str, column: str) -> NameLists:
    """A plain class, such as one that is assumed, is its row's only tag."""
    tags, names = batch.lists(column), getattr(batch, role)
    if names is None or all(name in MARKS for name in names.values):
        return tags
    plain = Names.folded(names.codes, [None if n in MARKS else n for n in names.values])
    has = plain.codes >= 0
    return _either(has, NameLists.sized(has, plain[has]), tags)


def _either(first: Mask, ours: NameLists, theirs: NameLists) -> NameLists:
    return NameLists.concat([ours, theirs])[np.arange(len(first)) + len(first) * ~first]


def _compare(true: NameLists, predicted: NameLists) -> tuple[NameLists, NameLists, NameLists]:
    """The tags in both, those only in the truth, and those only in the prediction."""
    folded = map(str.casefold, dict.fromkeys((*true.values, *predicted.values)))
    codes = {name: code for code, name in enumerate(dict.fromkeys(folded))}
    alike = true.values == predicted.values and len(codes) == len(true.values)
    if alike and isinstance(true, BitLists) and isinstance(predicted, BitLists):
        both, names = true.words & predicted.words, true.values
        return (
            BitLists(both, names),
            BitLists(true.words ^ both, names),
            BitLists(predicted.words ^ both, names),
        )

    def cells_of(tags: NameLists) -> tuple[NameLists, Any]:
        own = [codes[name.casefold()] for name in tags.names.values]
        cells = np.repeat(np.arange(len(tags)) * len(codes), tags.sizes())
        cells += tags.names.codes if own == list(range(len(own))) else tags.names.lookup(own, -1)
        if len(set(own)) == len(own):
            return tags, cells
        first = np.zeros(len(cells), bool)
        first[np.unique(cells, return_index=True)[1]] = True
        return tags.only(first), cells[first]

    (true, true_cells), (predicted, predicted_cells) = cells_of(true), cells_of(predicted)
    if (size := len(true) * len(codes)) > _LARGEST_TABLE:
        right = np.isin(predicted_cells, true_cells, assume_unique=True, kind="sort")
        missed = ~np.isin(true_cells, predicted_cells[right], assume_unique=True, kind="sort")
    else:
        table = np.zeros(size, bool)
        table[true_cells] = True
        right = table.take(predicted_cells)
        table[predicted_cells] = False
        missed = table.take(true_cells)
    return predicted.only(right), true.only(missed), predicted.only(~right)
