"""The summaries of up to 32 groups of outcomes, made, merged and stored in one pass.

``stack[group]`` is the `Summary` that the group's outcomes would have by themselves.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np
from msgspec import Struct

from streameval.batch import Batch, group_rows
from streameval.summary.histogram import GROUPS
from streameval.summary.scoring import Scoring, decide
from streameval.summary.summary import FULL_BINS, RAW, TASK_COLUMNS, VECTOR, Summary
from streameval.utils import codec

__all__ = ["GROUP", "GROUPS", "SummaryStack"]

GROUP = "group"  # the column that numbers each row's group


class SummaryStack(Struct, frozen=True):
    grouped: Summary = Summary()  # whose parts keep the groups apart
    # By group, more outcomes. Per-class scores, ranks and tags are summarised a group at a time.
    unstacked: dict[int, Summary] = {}

    @classmethod
    def of(cls, batch: Batch, scoring: Scoring, bins: int = FULL_BINS) -> SummaryStack:
        batch = decide(batch, scoring)
        if batch.size and any(name in batch for name in ("scores", *TASK_COLUMNS)):
            groups = group_rows(batch[GROUP])
            return cls(unstacked={at: Summary.of(batch[own], scoring, bins) for at, own in groups})
        return cls(Summary.of(batch, scoring, bins, GROUP))

    @classmethod
    def of_summaries(cls, summaries: Mapping[int, Summary]) -> SummaryStack:
        unstacked = {
            group: each
            for group, each in summaries.items()
            if each.tags or len(each.ranks.cells) or {VECTOR, RAW} & each.scores.keys()
        }
        plain = (each.in_group(at) for at, each in summaries.items() if at not in unstacked)
        return cls(Summary.merge(plain), unstacked)

    @classmethod
    def merge(cls, parts: Iterable[SummaryStack]) -> SummaryStack:
        parts = [part for part in parts if part.unstacked or not part.grouped.is_empty]
        if len(parts) == 1:
            return parts[0]
        unstacked = {
            group: Summary.merge(p.unstacked[group] for p in parts if group in p.unstacked)
            for group in {group for part in parts for group in part.unstacked}
        }
        return cls(Summary.merge(part.grouped for part in parts), unstacked)

    def __getitem__(self, group: int) -> Summary:
        own = self.grouped.of_group(group)
        return Summary.merge([own, self.unstacked[group]]) if group in self.unstacked else own

    def outcomes(self) -> list[int]:
        """Of each group."""
        confusion = self.grouped.confusion
        rows = np.bincount(confusion.grouped_positions()[0], confusion.counts[0], GROUPS)
        for group, summary in self.unstacked.items():
            rows[group] += summary.outcomes
        return list(rows.astype(int).tolist())

    def negated(self) -> SummaryStack:
        unstacked = {group: each.negated() for group, each in self.unstacked.items()}
        return SummaryStack(self.grouped.negated(), unstacked)

    def to_bytes(self) -> bytes:
        unstacked = {group: each.to_bytes() for group, each in self.unstacked.items()}
        return codec.encode((self.grouped.to_bytes(), unstacked))

    @classmethod
    def from_bytes(cls, data: bytes) -> SummaryStack:
        grouped, stored = codec.decode(data)
        unstacked = {group: Summary.from_bytes(each) for group, each in stored.items()}
        return cls(Summary.from_bytes(grouped), unstacked)
