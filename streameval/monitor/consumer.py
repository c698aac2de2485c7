"""The protocol of everything that a model hands its rows to, such as windows and drift."""

from collections.abc import Mapping
from typing import Protocol

from streameval.batch import Batch
from streameval.status import Slice
from streameval.summary import Summary
from streameval.utils.codec import Changes


class Consumer(Protocol):
    """Rows come with every column that was read, so a consumer selects those that it keeps.

    The join keeps no id, file or line. Sampled rows have them in `Batch.sample`, at every step.
    """

    def add_predictions(self, predictions: Batch, now: float, /) -> None:
        """Each prediction once, when it is read, with or without a label."""

    def add_outcomes(self, outcomes: Batch, now: float, /) -> None:
        """Each prediction once more, with its first label."""

    def correct(self, retracted: Batch, corrected: Batch, now: float, /) -> None:
        """Outcomes exactly as they were added, and those that take their place."""

    def add_summaries(
        self, parts: Mapping[Slice | None, Summary], time: float, now: float, period: int | None, /
    ) -> None:
        """Outcomes that Spark has summarised, all known at ``time``."""

    def changes(self) -> Changes:
        """The stored entries that have changed since the last call."""

    def restore(self, entries: Mapping[str, bytes], /) -> None:
        """Go on from stored entries. There are none if the state is older than the consumer."""
