"""Holds a live stream's latest rows, and passes them on in the order of their predictions.

The order in which labels come can follow their outcomes, as in a file sorted by confidence.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from streameval.batch import order_of
from streameval.batch.arrays import filled_forward
from streameval.drift.encoding.coded_rows import CodedRows, draws
from streameval.drift.sorting.external_sort import is_sorted, time_order

MAX_HELD_ROWS = 2**20
# Rows that are in order are held only in case an older file follows them.
_MAX_ORDERED_ROWS = 2**18
_SORTED_RUN = 64


class ReorderBuffer:
    """Rows have a ``place``: their prediction's time, or else its serial number."""

    def __init__(self) -> None:
        self.size = 0
        self.passed = -math.inf  # the latest place that has been passed on
        self._parts: list[CodedRows] = []
        self._in_order, self._last = True, -math.inf

    def add(self, rows: CodedRows) -> bool:
        """Whether the buffer is now full."""
        places = rows["place"]
        self._in_order &= bool(places[0] >= max(self._last, self.passed)) and is_sorted(places)
        self._in_order &= "serial" not in rows or is_sorted(rows["serial"])
        self._parts.append(rows)
        self.size, self._last = self.size + len(rows), places[-1]
        return self.fullness >= 1

    @property
    def fullness(self) -> float:
        return self.size / (_MAX_ORDERED_ROWS if self._in_order else MAX_HELD_ROWS)

    def is_sorted_by_score(self) -> bool:
        """If so, the rows so far may be the surest or least sure part of a batch of labels."""
        if self._in_order:
            return False
        last = CodedRows.concat([part[-_SORTED_RUN:] for part in self._parts[-_SORTED_RUN:]])
        scores = [last[name][-_SORTED_RUN:] for name in ("score", "confidence") if name in last]
        # Rounding to float32 can swap the confidences of a high and a low score.
        scores += [abs(each.astype(float) - 0.5).round(5) for each in scores]
        return len(last) >= _SORTED_RUN and any(is_sorted(s) or is_sorted(s[::-1]) for s in scores)

    def take(self) -> list[CodedRows]:
        parts = self._parts if self._in_order else [self._sorted(CodedRows.concat(self._parts))]
        latest = self._last if self._in_order else np.fmax.reduce(parts[0]["place"])
        self.passed = float(np.fmax(self.passed, latest))
        self._parts, self.size, self._in_order, self._last = [], 0, True, -math.inf
        return [part.replace(place=None, serial=None) for part in parts]

    def _sorted(self, rows: CodedRows) -> CodedRows:
        known_at = rows["known_at"]
        rows = rows.replace(known_at=None)
        if "serial" in rows and not is_sorted(rows["serial"]):
            rows = rows[order_of(rows["serial"] - rows["serial"].min())]
        places = rows["place"]
        if np.isnan(places).any():
            # A row with no place stays behind the row before it.
            places = filled_forward(places)
        # Labels that are later than others may be of one kind, such as complaints. They have no
        # place left in the order, so they are spread at random.
        late = places < self.passed
        order = np.flatnonzero(~late)
        if not is_sorted(places[order]):
            order = order[time_order(places[order])]
        if len(order) < len(rows):
            keys = draws(0, len(rows)).astype(np.int64)
            keys[order] = (np.arange(len(order)) << 32) // max(len(order), 1)
            order = order_of(keys)
        return rows.replace(serial=None)[order].replace(known_at=np.sort(known_at))

    def parts(self, start: int) -> dict[str, Any]:
        """Each part under a name that is its own, given the rows that were passed on before."""
        starts = np.cumsum([start, *map(len, self._parts)]).tolist()
        return {str(at): (at, part.columns) for at, part in zip(starts, self._parts, strict=False)}

    def restore(self, passed: float, parts: Iterable[Any]) -> None:
        self.passed = passed
        for _, columns in sorted(parts):
            self.add(CodedRows(columns))
