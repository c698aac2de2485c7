"""A report's periods of time get their predictions here. Their outcomes are in its windows."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from streameval.batch import Batch, Floats, Ints
from streameval.batch.arrays import distinct
from streameval.history.intake import Intake
from streameval.history.results import PeriodContext
from streameval.history.summaries import TableSummaries
from streameval.result import Result
from streameval.status import Slice
from streameval.summary import Scoring, Summary
from streameval.utils.codec import Changes
from streameval.windows import Calendar
from streameval.windows.slices import slice_order

_MOST_TABLES = 64


class ReportIntake(Intake):
    """Its tables are by the report's own periods, and hold only predictions."""

    def __init__(self, calendar: Calendar, scoring: Scoring) -> None:
        super().__init__((), scoring)
        self.calendar = calendar
        self._seen: set[int] = set()

    def add_outcomes(self, rows: Batch, sign: int = 1, first: bool = True) -> None:
        super().add_outcomes(rows.select("time", "known_at", "predicted_at"), sign, first)

    def _times(self, rows: Batch) -> Floats | None:
        return rows.time

    def _periods(self, times: Floats) -> tuple[Ints, Ints]:
        periods, period = distinct(self.calendar.numbers(times).astype(np.int64))
        self._seen.update(periods.tolist())
        self.calendar.check_count(len(self._seen))
        return periods, period


class ReportHistory:
    """A consumer that stores nothing."""

    def __init__(self, calendar: Calendar, scoring: Scoring) -> None:
        self.intake = ReportIntake(calendar, scoring)

    def add_predictions(self, predictions: Batch, now: float) -> None:
        self.intake.add_predictions(predictions)
        if sum(map(len, self.intake.tables.values())) > _MOST_TABLES:
            self.intake.merged_tables()

    def replace_predictions(self, old: Batch, new: Batch) -> None:
        self.intake.add_predictions(old, -1)
        self.intake.add_predictions(new)

    def add_outcomes(self, outcomes: Batch, now: float) -> None:
        if outcomes.predicted_at is not None:
            self.intake.add_outcomes(outcomes)

    def correct(self, retracted: Batch, corrected: Batch, now: float) -> None:
        """A correction changes no prediction."""

    def add_summaries(
        self, parts: Mapping[Slice | None, Summary], time: float, now: float, period: int | None
    ) -> None:
        """Spark sends its own tables to the intake."""

    def changes(self) -> Changes:
        return {}

    def restore(self, entries: Mapping[str, bytes]) -> None:
        """A report has no state."""

    def described(self, results: Iterable[Result], context: PeriodContext) -> list[Result]:
        """The results in their order, with the periods that have only predictions among them."""
        calendar, tables = self.intake.calendar, self.intake.merged_tables()
        mature_until = context.mature_until(self.intake.extent)
        totals, periods = {}, defaultdict[Slice | None, dict[float, Result]](dict)
        for result in results:
            if result.start is None:
                totals[result.slice] = result
            else:
                periods[result.slice][result.start] = result
        for table in map(TableSummaries, tables):
            edges = {n: calendar.edges(n) for n in table.table.periods().tolist()}
            for row, period, key in table:
                start, end = edges[period]
                if start not in periods[key]:
                    empty = periods[key][start] = context.result(Summary(), key)
                    empty.window, empty.start, empty.end = calendar.span.name, start, end
                context.describe(periods[key][start], mature_until, table, row)
        return [
            result
            for key in sorted({*totals, *periods}, key=slice_order)
            for result in (
                totals.get(key) or context.result(Summary(), key),
                *(periods[key][start] for start in sorted(periods[key])),
            )
        ]
