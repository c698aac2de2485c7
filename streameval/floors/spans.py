"""One floor's verdict, from spans of recent outcomes, of every length, against the floor."""

from collections.abc import Callable, Iterator
from math import isnan
from typing import NamedTuple

import msgspec

from streameval.floors.blocks import OutcomeBlock, StoredBlock
from streameval.floors.evidence import log_likelihood_ratio
from streameval.result import Result
from streameval.summary import Summary

# Log-likelihood ratios. The first leaves room for about 100 million outcomes exactly at the floor.
_BREACH, _RECOVERY = 15.0, 10.0
_LONGEST_SPAN_ROWS = 1 << 23
# A breach that returns within this many times the outcomes that the last one took is flapping.
_FLAP_FACTOR = 16


class RecentOutcomes(NamedTuple):
    result: Result
    start: float


class FloorTest(msgspec.Struct):
    """Stored under these field names, with ``blocks`` apart. Positions count outcomes."""

    metric: str
    floor: float
    breached: bool = False
    defined: bool = False
    looks: int = 0
    onset: int = 0
    last_under: int = 0
    recovered_at: int | None = None
    hold: int = 0  # outcomes that must pass with no breach before this one can end
    classes: int = 0  # in the span that was last under the floor
    # The outcomes since the last verdict, oldest first.
    blocks: list[OutcomeBlock] = []

    def look(
        self,
        block: OutcomeBlock,
        count: int,
        read: Callable[[Summary], Result],
        reference: Result,
        thorough: bool,
    ) -> RecentOutcomes | None:
        """Take a block that ends at outcome ``count``. Returns the span behind a new verdict."""
        self.looks += 1
        self.blocks.append(block)
        # Long spans change slowly, so they are looked at less often.
        reach = 16 * block.summary.outcomes * (self.looks & -self.looks)
        for span in self._spans(read, _LONGEST_SPAN_ROWS if thorough else reach):
            value = getattr(span.result, self.metric)
            if isnan(value):
                continue
            self.defined, under = True, value < self.floor
            if not (under or self._may_recover(span.result, count)):
                continue
            evidence = log_likelihood_ratio(span.result, self.metric, self.floor, reference)
            if evidence >= (_BREACH if under else _RECOVERY):
                self._decide(under, span.result, count)
                return span
        self._thin()
        return None

    def _spans(self, read: Callable[[Summary], Result], reach: int) -> Iterator[RecentOutcomes]:
        summary = Summary()
        for block in reversed(self.blocks):
            if summary.outcomes > reach:
                return
            summary = Summary.merge([summary, block.summary])
            yield RecentOutcomes(read(summary), block.start)

    def _may_recover(self, result: Result, count: int) -> bool:
        if not self.breached or count - self.last_under < self.hold:
            return False
        # A short span may simply lack the rare class that pulls an average down.
        is_long = result.outcomes > self.last_under - self.onset
        return is_long or len(result.resolved.counts.classes) >= self.classes

    def _decide(self, under: bool, result: Result, count: int) -> None:
        if under and not self.breached:
            self.hold = 0
            if self.recovered_at is not None:
                quiet = count - self.last_under
                if quiet < _FLAP_FACTOR * (self.recovered_at - self.onset):
                    self.hold = 2 * quiet
            self.onset = count - result.outcomes
        if under:
            self.last_under, self.classes = count, len(result.resolved.counts.classes)
        else:
            self.recovered_at = count
        self.breached, self.blocks = under, []

    def _thin(self) -> None:
        """Merge neighbours, so that each span is at most twice as long as the one before."""
        newer, sizes = 0, [block.summary.outcomes for block in self.blocks]
        for at in range(len(self.blocks) - 1, 0, -1):
            if sizes[at - 1] + sizes[at] <= newer:
                sizes[at - 1] += sizes[at]
                self.blocks[at - 1 : at + 1] = [OutcomeBlock.merge(self.blocks[at - 1 : at + 1])]
            else:
                newer += sizes[at]
        if newer > _LONGEST_SPAN_ROWS:
            del self.blocks[0]

    def stored(self) -> tuple["FloorTest", list[StoredBlock]]:
        return msgspec.structs.replace(self, blocks=[]), [block.stored() for block in self.blocks]
