"""What a period's result says beyond its outcomes: its predictions, maturity and estimates."""

from collections.abc import Callable, Iterable, Sequence
from math import inf
from typing import NamedTuple

from streameval.batch import Batch
from streameval.history.retention import Extent
from streameval.history.summaries import TableSummaries
from streameval.result import Result
from streameval.status import Band, Slice
from streameval.summary import Scoring, Summary
from streameval.summary.delays import covering_delay
from streameval.windows.consumer import Context


class PeriodContext(NamedTuple):
    """What the rest of the monitor knows about one model, as far as its periods need it."""

    model_context: Context
    scoring: Scoring
    wait: float | None  # None where no label can follow its prediction
    # The label-free estimates for some predictions, and the expected bands of some periods.
    estimate: Callable[[Batch], dict[str, float]]
    bands: Callable[[Sequence[Result]], Iterable[Band]]
    fields: Sequence[str]  # that the model is sliced by

    def mature_until(self, extent: Extent) -> float:
        """Periods that end by this time have had the time to get their labels."""
        if self.wait is None:
            return inf
        until = extent.last - self.wait
        if extent.delays.weights:
            # Time passes by the labels' own clock, so nothing matures while they are held up.
            until = extent.last_label - covering_delay(*extent.delays.columns())
        return inf if extent.last <= until else until

    def result(self, summary: Summary, key: Slice | None, notes: Sequence[str] = ()) -> Result:
        return self.model_context.result(summary, self.scoring, slice=key, notes=notes)

    def describe(
        self, result: Result, mature_until: float, table: TableSummaries, row: int
    ) -> None:
        assert result.end is not None
        result.predictions = table.predictions(row)
        result.mature = result.outcomes >= result.predictions or result.end <= mature_until
        result.versions = table.versions(row)
        unlabelled = Batch(0) if result.mature else table.unlabelled(row)
        result.estimates = self.estimate(unlabelled) if unlabelled.size else {}
