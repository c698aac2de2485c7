"""What a period's result says beyond its outcomes: its predictions, maturity and estimates."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from streameval.batch import Batch
from streameval.history.maturity import Maturity
from streameval.history.retention import Extent
from streameval.history.summaries import TableSummaries
from streameval.result import Result
from streameval.status import Band, Slice
from streameval.summary import Scoring, Summary
from streameval.windows.consumer import Context


class Labelling(NamedTuple):
    """What the rest of the monitor knows about one model's labels."""

    context: Context
    scoring: Scoring
    wait: float | None  # None where no label can follow its prediction
    # The label-free estimates for some predictions, and the expected bands of some periods.
    estimate: Callable[[Batch], dict[str, float]]
    bands: Callable[[Sequence[Result]], Iterable[Band]]
    fields: Sequence[str]  # that the model is sliced by

    def maturity(self, extent: Extent) -> Maturity:
        return Maturity.of(extent.delays, extent.last_label, extent.last, self.wait)

    def result(self, summary: Summary, key: Slice | None, notes: Sequence[str] = ()) -> Result:
        context = self.context
        return Result(
            summary,
            self.scoring,
            context.class_map,
            model=context.model,
            slice=key,
            withheld=context.withheld,
            notes=notes,
        )

    def describe(self, result: Result, maturity: Maturity, table: TableSummaries, row: int) -> None:
        assert result.end is not None
        result.predictions = table.predictions(row)
        result.mature = result.outcomes >= result.predictions or maturity.covers(result.end)
        result.versions = table.versions(row)
        unlabelled = Batch(0) if result.mature else table.unlabelled(row)
        result.estimates = self.estimate(unlabelled) if unlabelled.size else {}
