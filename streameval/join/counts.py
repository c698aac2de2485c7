"""Where every record went, and what the counts say about the labels."""

import re
from collections.abc import Collection, Iterator
from math import inf

import msgspec
import numpy as np

from streameval.batch import Array, Floats, Rows, group_rows
from streameval.join.arrays import code_counts
from streameval.join.encoding import most_names
from streameval.join.label_bias import FlaggedLabels, LateLabels
from streameval.status import LABEL_DELAY_BOUNDS_SECONDS, ModelJoinStatus
from streameval.values.classes import same_class
from streameval.values.lists import SOME_TAGS

_BOUNDS = np.array(LABEL_DELAY_BOUNDS_SECONDS, float)
# After this many labels in a row with no match, ids that used to match have probably changed.
_LONG_MISS = 1000
_LONGEST_SHOWN_ID = 80


def id_shape(text: str) -> str:
    """An id without its letters and digits, which is safe to show.

    >>> id_shape("Order-17/é")
    'Aaaaa-99/a'
    """
    text = re.sub(r"[a-z]|[^ -~]", "a", text[:_LONGEST_SHOWN_ID])
    return re.sub("[0-9]", "9", re.sub("[A-Z]", "A", text))


class ModelCounts(msgspec.Struct):
    accepted: int = 0
    evaluated: int = 0
    expired: int = 0
    labelled: int = 0
    assumed: int = 0
    delay_counts: list[int] = msgspec.field(default_factory=lambda: [0] * (len(_BOUNDS) + 1))
    delay_sum_seconds: float = 0.0
    classes: list[str] = []  # of first labels; two are enough to know that there are several
    undone: dict[str, int] = {}  # by counter: how much later records have taken back
    late: LateLabels = msgspec.field(default_factory=LateLabels)
    flagged: FlaggedLabels = msgspec.field(default_factory=FlaggedLabels)

    def add_delays(self, seconds: Floats) -> None:
        seconds = np.maximum(seconds, 0)
        within = [0, *(int(np.count_nonzero(seconds <= bound)) for bound in _BOUNDS), len(seconds)]
        self.delay_counts = (np.diff(within) + self.delay_counts).tolist()
        self.delay_sum_seconds += float(seconds.sum())

    def add_classes(self, names: Collection[str], ignored: Collection[str]) -> None:
        for name in names:
            known = (*self.classes, *ignored)
            if len(self.classes) < 2 and not any(same_class(name, other) for other in known):
                self.classes.append(name)

    def status(self) -> ModelJoinStatus:
        return ModelJoinStatus(
            pending=self.accepted - self.evaluated - self.expired,
            labelled=self.labelled,
            assumed=self.assumed,
            expired=self.expired,
            delay_counts=tuple(self.delay_counts),
            delay_sum_seconds=self.delay_sum_seconds,
            undone=dict(self.undone),
        )

    def one_sided_note(self, unjoined: float = 0) -> str | None:
        if (
            len(self.classes) != 1
            or SOME_TAGS in self.classes
            or 2 * self.labelled + unjoined >= self.accepted
        ):
            return None
        return (
            f"Corrections aside, the only label given so far is {self.classes[0]!r}, and only "
            f"{self.labelled:,} of {self.accepted:,} predictions have one, so figures from them "
            "would mislead and are withheld. If no label means another class, name it with "
            "--assume-label CLASS."
        )


class JoinCounts(msgspec.Struct):
    models: dict[int, ModelCounts] = {}  # by code
    duplicates: int = 0
    matched_labels: int = 0
    unmatched_labels: int = 0
    expired_labels: int = 0
    labels_since_match: int = 0
    last_label_time: float | None = None
    last_ids: dict[str, str] = {}  # by role; only their shape is ever shown
    scoped_labels: bool = False  # the last labels named a model or version
    undone: dict[str, int] = {}
    forgotten_until: float = -inf  # the time of the newest prediction that can no longer match
    evicted: int = 0
    evicted_until: dict[str, float] = {}  # by role: the time of the newest row dropped early
    made_up_ids: int = 0
    unnamed: dict[str, int] = {}  # by field: values that were past the limit on names

    def by_model(self, models: Array) -> Iterator[tuple[int, ModelCounts, Rows]]:
        for code, rows in group_rows(models):
            yield code, self.models.setdefault(code, ModelCounts()), rows

    def count(self, counter: str, models: Array, step: int = 1) -> None:
        """Add to one counter of the model of each row."""
        for code, count in code_counts(models).items():
            model = self.models.setdefault(code, ModelCounts())
            setattr(model, counter, getattr(model, counter) + step * count)

    def undo(self, counter: str, models: Array) -> None:
        """Take back from a counter that is exported, and so must be shown never to fall."""
        self.count(counter, models, -1)
        for code, count in code_counts(models).items():
            undone = self.models[code].undone
            undone[counter] = undone.get(counter, 0) + count

    def undo_labels(self, counter: str, count: int) -> None:
        if count:
            setattr(self, counter, getattr(self, counter) - count)
            self.undone[counter] = self.undone.get(counter, 0) + count

    def no_match_note(self) -> str | None:
        missed = self.labels_since_match
        if len(self.last_ids) < 2 or missed < (_LONG_MISS if self.matched_labels else 1):
            return None
        which = f"None of the last {missed:,} labels" if self.matched_labels else "No label so far"
        predictions, labels = (id_shape(self.last_ids[role]) for role in ("predictions", "labels"))
        scoped = " These labels name a model or version, and serve only that one."
        return (
            f"{which} matches a prediction. With a for a letter and 9 for a digit, a prediction's "
            f"id looks like {predictions!r} and a label's like {labels!r}. If they are not the "
            "same kind of id, set --id-field, --label-id-field or --id-base."
        ) + (scoped if self.scoped_labels else "")

    def unnamed_notes(self) -> Iterator[str]:
        for field, count in self.unnamed.items():
            yield (
                f"{field!r} has over {most_names(field):,} values, so {count:,} predictions were "
                "kept without theirs. Whole-model figures are not affected."
            )
