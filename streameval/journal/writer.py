"""Gather each stream's counted rows until they fill a block, or until they may be read back."""

from collections import Counter, defaultdict

import numpy as np

from streameval.batch import Batch, Reading
from streameval.journal.blocks import FILTERED, BlockFile, RowBlock
from streameval.journal.hashing import with_id_hashes

_BLOCK_ROWS, _BLOCK_SCORES = 2**15, 2**18


class BlockWriter:
    def __init__(self, blocks: BlockFile) -> None:
        self._blocks = blocks
        # By lineage, then by stream: the rows, and the records that were set aside.
        self._held = defaultdict[str, dict[str, tuple[list[Batch], Counter[str]]]](dict)

    def add(self, rows: Batch, reading: Reading) -> None:
        """``rows`` are what was counted of a reading."""
        assert reading.origin
        stream, lineage = reading.origin[:2]
        batches, set_aside = self._held[lineage].setdefault(stream, ([], Counter()))
        set_aside[FILTERED] += reading.filtered
        for each in reading.rejections:
            set_aside[each.reason] += each.count
        if rows.time is not None and np.array_equal(rows.time, rows.columns.get("known_at", ())):
            rows = rows.replace(known_at=None)
        batches.append(rows.replace(line=None, sample=None))
        if sum(map(len, batches)) >= _block_rows(rows) // 4:
            self._write(lineage, stream)

    def flush(self, lineage: str | None = None, but_for: str | None = None) -> None:
        """Write what is held of one lineage or of all, ``but_for`` one stream."""
        for each in list(self._held) if lineage is None else [lineage]:
            for stream in [stream for stream in self._held[each] if stream != but_for]:
                self._write(each, stream)
        if lineage is None:
            self._held.clear()

    def _write(self, lineage: str, stream: str) -> None:
        batches, set_aside = self._held[lineage].pop(stream)
        rows, counts = Batch.concat(batches), dict(+set_aside)
        # A block stays in the processor's cache while it is hashed, encoded and copied.
        step = _block_rows(rows)
        for start in range(0, rows.size or bool(counts), step):
            part = with_id_hashes(rows[start : start + step]).replace(id=None)
            self._blocks.append(lineage, stream, RowBlock(part, {} if start else counts))


def _block_rows(rows: Batch) -> int:
    return min(_BLOCK_ROWS, _BLOCK_SCORES // (1 + len(rows.score_classes)) + 1)
