"""Outcomes that have not been judged yet, as summaries of short runs in order of prediction."""

from collections.abc import Sequence
from math import isnan, isqrt
from typing import NamedTuple, Self

import numpy as np

from streameval.batch import Batch, BatchBuffer, Names
from streameval.summary import Scoring, Summary
from streameval.summary.summary import COUNTED_COLUMNS, SUMMARY_COLUMNS

MIN_BLOCK_ROWS = 16
_BINS = 1024
_BUFFERED_CELLS = 1 << 18
_MAX_BLOCKS = 512

StoredBlock = tuple[bytes, float, float]


class OutcomeBlock(NamedTuple):
    summary: Summary
    start: float  # the time of its first prediction, or NaN
    end: float

    @classmethod
    def merge(cls, blocks: Sequence[Self]) -> Self:
        return cls(Summary.merge(each.summary for each in blocks), blocks[0].start, blocks[-1].end)

    def stored(self) -> StoredBlock:
        return self.summary.to_bytes(), self.start, self.end

    @classmethod
    def restored(cls, stored: StoredBlock) -> Self:
        return cls(Summary.from_bytes(stored[0]), *stored[1:])


class BlockQueue:
    def __init__(self, scoring: Scoring, keeps_scores: bool) -> None:
        self._scoring, self._keeps_scores = scoring, keeps_scores
        self._buffer = BatchBuffer(Batch, _BUFFERED_CELLS)
        self._blocks: list[OutcomeBlock] = []
        self.rows = 0

    def add_rows(self, outcomes: Batch) -> None:
        # Whether a threshold's predictions can be trusted depends on their scores.
        scored = self._keeps_scores or outcomes.cut is not None
        columns = SUMMARY_COLUMNS if scored else COUNTED_COLUMNS
        rows = outcomes.select(*columns, "time", "known_at", "serial")
        self.rows += rows.size
        if self._buffer.add(rows, rows.size * (1 + len(rows.score_classes))):
            self.blocks()

    def add_block(self, block: OutcomeBlock) -> None:
        self._blocks.append(block)
        self.rows += block.summary.outcomes

    def blocks(self) -> list[OutcomeBlock]:
        """In order of time. Past the limit, neighbours are merged."""
        blocks = [*self._blocks, *self._summarise(self._buffer.take())]
        blocks.sort(key=lambda block: -np.inf if isnan(block.end) else block.end)
        while len(blocks) > _MAX_BLOCKS:
            pairs = sorted(range(0, len(blocks) - 1, 2), key=lambda at: _rows(blocks[at : at + 2]))
            for at in sorted(pairs[: len(blocks) - _MAX_BLOCKS], reverse=True):
                blocks[at : at + 2] = [OutcomeBlock.merge(blocks[at : at + 2])]
        self._blocks = blocks
        return blocks

    def take(self) -> list[OutcomeBlock]:
        blocks, self._blocks, self.rows = self.blocks(), [], 0
        return blocks

    def _summarise(self, rows: Batch) -> list[OutcomeBlock]:
        if not rows.size or rows.label is None:
            return []
        if keys := [key for key in (rows.serial, rows.time) if key is not None]:
            rows = rows[np.lexsort(keys)]
        times = np.full(rows.size, np.nan) if rows.known_at is None else rows.known_at
        if rows.time is not None:
            times = np.where(np.isnan(rows.time), times, rows.time)
        step = max(2 * isqrt(rows.size), MIN_BLOCK_ROWS)
        # With no times, the order of a file that is sorted by class says nothing.
        if rows.time is None and any(map(_is_grouped, (rows.label, rows.prediction))):
            step = rows.size
        return [
            OutcomeBlock(
                Summary.of(rows[start : start + step], self._scoring, _BINS),
                *times[start : start + step][[0, -1]].tolist(),
            )
            for start in range(0, rows.size, step)
        ]


def _rows(blocks: Sequence[OutcomeBlock]) -> int:
    return sum(block.summary.outcomes for block in blocks)


def _is_grouped(classes: Names | None) -> bool:
    """Whether the class changes from row to row under a tenth as often as it would by chance."""
    if classes is None:
        return False
    codes = classes.codes
    shares = np.bincount(codes + 1) / len(codes)
    return bool(10 * np.count_nonzero(np.diff(codes)) < len(codes) * (1 - shares @ shares))
