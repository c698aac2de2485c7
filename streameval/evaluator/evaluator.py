"""The `Evaluator`. Rows are buffered and summarised together; every read includes all of them."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from datetime import timedelta
from math import inf, isnan, nan
from typing import Any, Self

import numpy as np

from streameval import columns
from streameval.batch import Batch
from streameval.columns.row_buffer import RowBuffer
from streameval.errors import SettingsError, StateError
from streameval.evaluator.incremental_result import IncrementalResults, can_follow
from streameval.evaluator.seen_classes import SeenClasses
from streameval.evaluator.stored import StoredEvaluator
from streameval.evaluator.window import EvaluatorWindow
from streameval.result import Result
from streameval.settings import load_settings
from streameval.summary import Scoring, Summary
from streameval.summary.logits import LogitReader
from streameval.tasks import task_of
from streameval.utils.limits import MAX_SECONDS_AHEAD
from streameval.utils.units import Span
from streameval.values.classes import NULL_WORDS

_ROOM = bytes(1 << 14)  # one for each row that the buffer takes
# After this many reads in a row, each at most this many rows apart, results are incremental.
_FREQUENT_ROWS = 200
_FREQUENT_READS = 8
_DEFAULT_SCORINGS = {False: Scoring(), True: Scoring(multilabel=True)}


class Evaluator:
    """Accuracy, F1, AUC and every other metric key, over a stream or its latest part.

    ``window`` is a number of rows, a duration such as ``"1h"`` that ends at ``clock()``, or None
    for everything. Memory depends on the classes and the window, never on the stream's length.
    The other keywords are the command line's options.
    For use from several threads, see `Monitor`.

    >>> evaluator = Evaluator(window=10_000)
    >>> evaluator.update(1, 1, score=0.93)
    >>> evaluator.update_many([0, 0, 1], [0, 1, 1], score=[0.1, 0.6, 0.8])
    >>> evaluator.result()
    Result(outcomes=4, accuracy=0.7500, f1_macro=0.7333, f1_micro=0.7500, roc_auc=1.0000)
    """

    __module__ = "streameval"  # Pickles name the class by this, so it must outlast internal moves.

    def __init__(
        self,
        window: int | str | timedelta | None = None,
        *,
        positive: object = None,
        threshold: float | None = None,
        classes: Iterable[object] | None = None,
        multilabel: bool = False,
        tag_threshold: Mapping[Any, float] | None = None,
        top_k: int | Iterable[int] | None = None,
        map: Mapping[str, object] | Iterable[str] | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        options = window, positive, threshold, classes, tag_threshold, top_k, map
        if isinstance(multilabel, bool) and all(option is None for option in options):
            self._begin(None, _DEFAULT_SCORINGS[multilabel], clock)
            return
        settings = load_settings(
            window=[] if window is None else [window],
            positive=positive,
            threshold=threshold,
            classes=classes,
            multilabel=multilabel,
            tag_threshold=tag_threshold,
            top_k=top_k,
            map=map,
        )
        self._begin(next(iter(settings.window), None), Scoring.of(settings), clock)

    def _begin(self, window: Span | None, scoring: Scoring, clock: Callable[[], float]) -> None:
        self.window, self.classes, self.scoring = window, scoring.classes, scoring
        self._task = task_of(scoring)
        self._rejected: Counter[str] = Counter()
        self._clock = clock
        self._timed = bool(self.window and self.window.seconds)
        # The score types that `update` buffers directly: none, in a time window.
        self._quick_scores: Any = () if self._timed else float
        self._outcomes = EvaluatorWindow(self.window, self.scoring)
        self._seen = SeenClasses()
        self._logits = LogitReader()
        self._frequent_reads = 0
        self._use(self._task.row_buffer(self._seen.kinds, self._seen.admit_pair))

    def _use(self, rows: RowBuffer) -> None:
        self._rows, self._cells, self._scores = rows, rows.cells, rows.scores
        self._known, self._extras = rows.known, rows.extras
        self._room = iter(_ROOM)
        self._incremental: IncrementalResults | None = None

    def update(
        self,
        y_true: object,
        y_pred: object = None,
        score: object = None,
        weight: float | None = None,
        timestamp: object = None,
        confidence: float | None = None,
    ) -> None:
        """Count one outcome. A bad value raises `InputError` and changes nothing.

        ``score`` is the positive class's, or a ``{class: score}`` mapping, or an array in the
        order of ``classes``. ``confidence`` is the score of the predicted class.
        """
        try:
            cell = self._known[y_true][y_pred]
        except (KeyError, TypeError):
            cell = self._task.cell(self._rows, y_true, y_pred, score)
        if isinstance(score, self._quick_scores) and confidence is None:
            if weight is not None:
                self._extras["weight"][len(self._cells)] = columns.weight(weight)
            self._cells.append(cell)
            self._scores.append(score)
        elif score is weight is confidence is None and y_pred is not None and not self._timed:
            self._cells.append(cell)
            self._scores.append(nan)
        else:
            columns.require_prediction(y_pred, score)
            moment = self._moment(timestamp) if self._timed else None
            if moment == inf:
                self._rejected["future_time"] += 1
                self._incremental = None
                return
            self._rows.append(cell, score, weight, moment, confidence)
            if self._rows.is_large:
                self._flush()
        for _ in self._room:  # The quickest way to count down.
            return
        self._flush()

    def _moment(self, timestamp: object) -> float:
        """A time that is missing or a little ahead is now, and one far ahead is infinity."""
        now = self._clock()
        if timestamp is None or isnan(moment := columns.seconds(timestamp)):
            return now
        return min(moment, now) if moment <= now + MAX_SECONDS_AHEAD else inf

    def update_many(
        self,
        y_true: Any,
        y_pred: Any = None,
        score: Any = None,
        weight: Any = None,
        timestamp: Any = None,
        confidence: Any = None,
    ) -> None:
        """Count columns of outcomes: lists, or NumPy, pandas, Polars or Arrow columns.

        ``score`` may also be a matrix in the order of ``classes``, or a frame named by class.
        """
        others = weight, timestamp, confidence
        batch = self._task.batch_of(y_true, y_pred, score, *others, seen=self._seen.kinds)
        batch = self._seen.admit_batch(batch)
        self._flush()
        self._add(batch)

    def _flush(self) -> None:
        self._incremental = None
        if self._cells:
            batch = self._rows.batch()
            self._use(self._rows.successor())
            self._add(batch)

    def _add(self, batch: Batch) -> None:
        seen = self._seen
        if NULL_WORDS & seen.labels or NULL_WORDS & seen.predictions:
            named = self.scoring.named_classes
            kinds = seen.kinds().merged(columns.class_kinds(batch, named))
            batch = columns.drop_null_words(batch, kinds, named)
        if not self.scoring.multilabel:
            batch = self._logits.read(batch)
        self._outcomes.predicted.update(self._task.offered(batch))
        labelled = self._task.outcomes(batch.having("label"))
        batch = self._kept(labelled, labelled.having("prediction"), "missing_prediction")
        now = self._clock()
        if self._timed:
            times = np.full(batch.size, now) if batch.time is None else batch.time
            batch = batch.replace(known_at=np.fmin(times, now))
            batch = self._kept(batch, batch.keep(~(times > now + MAX_SECONDS_AHEAD)), "future_time")
        self._outcomes.add(batch, now)

    @property
    def rejected(self) -> Counter[str]:
        """Rows left out, by reason. Rows with no label yet are skipped without being counted."""
        self._flush()
        return self._rejected

    def _kept(self, batch: Batch, kept: Batch, reason: str) -> Batch:
        if kept.size < batch.size:
            self._rejected[reason] += batch.size - kept.size
        return kept

    def result(self) -> Result:
        """The figures as they stand. Later updates do not change it."""
        if self._incremental is not None and (quick := self._incremental.result()) is not None:
            return quick
        frequent = self._incremental is None and 0 < len(self._cells) <= _FREQUENT_ROWS
        self._frequent_reads = self._frequent_reads + 1 if frequent else 0
        self._flush()
        now = self._clock()
        summary = self._outcomes.summary(now)
        class_map = self._task.class_map(summary, self._outcomes.predicted, self._seen.labels)
        result = Result(summary, self.scoring, class_map, notes=self._notes(summary.outcomes))
        if self.window:
            result.window = self.window.name
        if self.window and self._timed:
            result.start, result.end = now - self.window.seconds, now
        if (
            self._frequent_reads >= _FREQUENT_READS
            and result.resolved.counts.classes
            and not self._rejected
            and can_follow(self.scoring, class_map)
        ):
            self._incremental = IncrementalResults(
                result, class_map, self._outcomes, self._rows, self._clock, self._logits
            )
        return result

    def _notes(self, outcomes: int) -> list[str]:
        notes = [f"{count:,} rows were rejected: {why}." for why, count in self._rejected.items()]
        if self._timed and self._seen.labels and not outcomes:
            notes.append("No outcome lies in the window, which ends now. To replay, pass clock=.")
        return notes

    def merge(self, other: Evaluator) -> Self:
        """Add another evaluator's outcomes to this one, and return this one.

        In a window of rows, the other's outcomes count as the later ones.
        """
        for name in ("window", "classes", "scoring"):
            if (mine := getattr(self, name)) != (theirs := getattr(other, name)):
                raise SettingsError(f"cannot merge evaluators that differ: {mine} and {theirs}")
        self._seen.merge(other._seen)
        self._flush()
        other._flush()
        now = self._clock()
        self._outcomes.extend(*other._outcomes.contents(now), now)
        self._outcomes.predicted |= other._outcomes.predicted
        self._rejected += other._rejected
        return self

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, clock: Callable[[], float] | None = None
    ) -> Self:
        """The evaluator in a pickle file of any release. Nothing that the file names is imported.

        ``clock`` replaces the saved one. A time window needs it if that was not a plain function.
        """
        found = cls.load_all(path, clock=clock)
        if len(found) != 1:
            hint = "; use Evaluator.load_all" if found else ""
            raise StateError(f"{path} holds {len(found)} evaluators{hint}")
        return found[0]

    @classmethod
    def load_all(
        cls, path: str | os.PathLike[str], *, clock: Callable[[], float] | None = None
    ) -> list[Self]:
        """As `load`, for every evaluator inside the pickled object, in the saved order."""
        from streameval.evaluator.pickles import read_evaluators

        evaluators = []
        with open(path, "rb") as file:
            try:
                for stored, saved_clock in read_evaluators(file):
                    evaluators.append(evaluator := cls.__new__(cls))
                    evaluator._restore(stored, clock or saved_clock or time.time)
                    if evaluator._timed and not (clock or saved_clock):
                        raise StateError(f"{path} was saved with a clock of its own; give clock=")
            except StateError:
                raise
            except Exception as error:  # A damaged pickle can raise anything.
                raise StateError(f"{path} is damaged, or is not a pickle: {error!r}") from error
        return evaluators

    def __getstate__(self) -> tuple[bytes, Callable[[], float]]:
        self._flush()
        summaries, rows = self._outcomes.contents(self._clock())
        stored = StoredEvaluator(
            window=(self.window.name, self.window.seconds, self.window.rows)
            if self.window
            else None,
            classes=self.classes,
            positive=self.scoring.positive,
            threshold=self.scoring.threshold,
            rejected=dict(self._rejected),
            labels=self._seen.labels,
            predictions=self._seen.predictions,
            predicted=self._outcomes.predicted,
            summaries=[(moment, summary.to_bytes()) for moment, summary in summaries],
            rows=[batch.to_plain() for batch in rows],
            rules=self.scoring.rules,
            top_k=self.scoring.top_k,
            multilabel=self.scoring.multilabel,
            tag_thresholds=self.scoring.tag_thresholds,
            logits=self._logits.balances,
        )
        return stored.to_bytes(), self._clock

    def __setstate__(self, state: tuple[bytes, Callable[[], float]]) -> None:
        self._restore(StoredEvaluator.from_bytes(state[0]), state[1])

    def _restore(self, stored: StoredEvaluator, clock: Callable[[], float]) -> None:
        window = Span(*stored.window) if stored.window else None
        self._begin(window, stored.scoring(), clock)
        self._rejected.update(stored.rejected)
        self._logits.balances = stored.logits
        self._seen.merge(SeenClasses(stored.labels, stored.predictions))
        self._outcomes.predicted |= stored.predicted
        summaries = [(moment, Summary.from_bytes(data)) for moment, data in stored.summaries]
        # As of time 0, nothing has expired. The first read drops what has.
        self._outcomes.extend(summaries, map(Batch.from_plain, stored.rows), now=0.0)

    def __copy__(self) -> Self:
        return deepcopy(self)

    def __repr__(self) -> str:
        window = f"window={self.window.name!r}, " if self.window else ""
        return f"Evaluator({window}{self.result()!r})"

    def _repr_html_(self) -> str:
        return self.result()._repr_html_()


__test__ = {"Evaluator": Evaluator.__doc__}  # doctest skips a class with another __module__.
