"""Predictions without labels as classes, so that no signal or alert is named by free text."""

from __future__ import annotations

import numpy as np

from streameval.batch import bincount
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.drift.encoding.encoder import Encoder
from streameval.summary.answers import UNCONFIRMED, Answers
from streameval.values.answers import INVALID, is_sentence

# An answer with this share of the baseline may be a class that no label has shown yet.
_CLASS_SHARE = 0.01


class AnswerCodes:
    """Answers that mean one class share the code of the first. The labels so far decide."""

    def __init__(self, baseline: CodedRows, encoder: Encoder) -> None:
        self._spellings = encoder.classes.names
        counts = [*zip(self._spellings, bincount(baseline["prediction"]).tolist(), strict=False)]
        self._common = {name for name, rows in counts if rows >= _CLASS_SHARE * len(baseline)}
        labels = dict.fromkeys(encoder.labels.names, 0.0)
        self._answers = Answers(
            {name: rows for name, rows in counts if rows}, labels, encoder.scoring
        )
        self.names: list[str] = []  # by code
        self._first: dict[str, int] = {}
        self._codes: list[int] = []

    def _class_of(self, spelling: str) -> str:
        name = self._answers.match(spelling, labelled=False)
        # Few labels may be in yet, and a long name may be a class that they have not shown.
        sure = self._answers.free_text or is_sentence(spelling)
        if name in (INVALID, UNCONFIRMED) and not sure:
            return spelling
        may_be_class = spelling in self._common and not is_sentence(spelling)
        return INVALID if name == UNCONFIRMED and not may_be_class else name

    def fold(self, rows: CodedRows) -> CodedRows:
        for spelling in self._spellings[len(self.names) :]:
            name = self._class_of(spelling)
            self._codes.append(self._first.setdefault(name, len(self.names)))
            self.names.append(name)
        if len(self._first) == len(self.names):
            return rows
        return rows.replace(prediction=np.take(self._codes, rows["prediction"]))
