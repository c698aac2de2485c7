"""Whether a model's bare 0 or 1 is a class, or a probability that has saturated.

Only its other outputs tell: fractions speak for scores, and other whole numbers for classes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from streameval.batch import Floats
from streameval.formats.platforms.batches import Row
from streameval.formats.platforms.bulk import require
from streameval.utils.limits import MAX_MODELS

BARE: Any = object()  # the key of a number whose meaning is not settled yet

# Little enough that a model which starts to answer in classes is soon believed.
_MOST_EVIDENCE = 20
# How far into a column a model's first fraction may be, and still speak for what came before it.
_FIRST_OUTPUTS = 200


class Evidence:
    def __init__(self) -> None:
        self.by_model: dict[str, int] = {}

    def settle(self, rows: Iterable[Row]) -> None:
        """Name the `BARE` number of each row that has one, now that the rows have their models."""
        bare = [(row, str(row.get("model")), row.pop(BARE)) for row in rows if BARE in row]
        change = Counter([model for _, model, number in bare if number % 1])
        change.subtract([model for _, model, n in bare if not n % 1 and n not in (0, 1)])
        for model, count in change.items():
            self._add(model, count)
        for row, model, number in bare:
            row["score" if number % 1 or self.by_model.get(model) else "prediction"] = number

    def are_scores(self, model: object, numbers: Floats) -> bool:
        """Whether a run of one model's outputs are scores. Raises Unusual if some may not be."""
        known = self.by_model.get(str(model), 0) > 0
        fractions = numbers != np.floor(numbers)
        if not (known or fractions.any()):
            return False
        require(known or fractions[:_FIRST_OUTPUTS].any())
        require(fractions | (numbers == 0) | (numbers == 1))
        self._add(str(model), int(np.count_nonzero(fractions)))
        return True

    def _add(self, model: str, count: int) -> None:
        if model in self.by_model or (count > 0 and len(self.by_model) < MAX_MODELS):
            self.by_model[model] = min(max(self.by_model.get(model, 0) + count, 0), _MOST_EVIDENCE)
