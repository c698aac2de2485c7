"""Which outcomes a model counts, and which of them its slices do."""

from collections.abc import Callable, Collection

import numpy as np

from streameval.batch import Batch, Names
from streameval.monitor.counters import Counters
from streameval.status import Slice
from streameval.utils.limits import MAX_SLICE_HISTOGRAMS, MAX_TIMES_LIMIT_KEPT


def without_ignored(batch: Batch, ignore_label: Collection[str]) -> Batch:
    ignored = {name.casefold() for name in ignore_label}
    if not ignored or batch.label is None:
        return batch
    if "true_tags" in batch:
        tags = batch.lists("true_tags")
        marked = tags.names.lookup(
            [name.casefold() in ignored for name in tags.names.values], False
        )
        return batch.keep(tags.sums(marked) == 0)
    kept = [name.casefold() not in ignored for name in batch.label.values]
    return batch.keep(batch.label.lookup(kept, True))


def without_earlier_slices(batch: Batch, counters: Counters) -> Batch:
    """A row is in no slice of a field added after it was read, so none takes it back either."""
    columns = dict(batch.slices)
    for name, first in counters.sliced_from.items():
        if first and batch.serial is not None and name in columns:
            earlier = (batch.serial >= 0) & (batch.serial < first)
            columns[name] = Names(np.where(earlier, -1, columns[name].codes), columns[name].values)
    return batch.replace(slices=columns)


def for_slices(
    batch: Batch,
    counters: Counters,
    slices: Collection[Slice | None],
    count_idle: Callable[[], int],
) -> Batch:
    """Once ``slices`` would need too many histograms, per-class scores are left out for good."""
    batch = without_earlier_slices(batch, counters)
    columns = batch.slices
    if batch.scores is None:
        return batch
    arriving = (Slice(name, value) for name in columns for value in columns[name].values)
    kept, most = len({*slices, *arriving}), MAX_SLICE_HISTOGRAMS // len(batch.score_classes)
    if counters.slice_scores and kept > most:
        counters.slice_scores = kept <= min(most + count_idle(), most * MAX_TIMES_LIMIT_KEPT)
    return batch if counters.slice_scores else batch.replace(scores=None, score_classes=())
