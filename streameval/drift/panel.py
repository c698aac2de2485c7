"""Chooses the quality signals that a baseline can support, and shares one false-alarm budget.

Each test may raise one false alarm in so many of its own trials. A field's slices divide the
outcomes between them, as do the classes, so adding more of either does not add false alarms.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from streameval.drift.bank import Bank, Fit, Groups, block_for, dispersion
from streameval.drift.calibration import Calibration, Hints, score_column
from streameval.drift.counts import Accuracy, MacroF1, Recall
from streameval.drift.frame import Family, Frame
from streameval.drift.lens import Lens
from streameval.drift.ranking import Auc
from streameval.drift.rows import MAX_RANKED_CLASSES, VERSION, Encoder, Rows, slice_column
from streameval.settings.schema import Settings

MIN_SLICE_ROWS = 50
# Past this many slice values times classes, a field's slices are watched on accuracy alone.
MAX_SLICE_CELLS = 4_000
_ACCURACY_PATIENCE = 1e8
_OTHER_PATIENCE = 2e9
_ACCURACY_BLOCK = 16
_LEAST_BLOCK = 128


class Panel:
    """One baseline, with the banks that can be made from it."""

    def __init__(
        self, baseline: Rows, encoder: Encoder, settings: Settings, ranks_slices: bool
    ) -> None:
        self.encoder, self.settings, self._ranks_slices = encoder, settings, ranks_slices
        self.lens = Lens(baseline, encoder)
        self.baseline = self.lens.view(baseline)
        self.dispersion = dispersion(self.baseline["wrong"])
        self._whole = Frame(self.baseline, len(baseline))
        column = score_column(baseline) if self.lens.has_verdicts else None
        self.calibration = Calibration(self.baseline, column) if column else None
        self.hints: Hints | None = None
        self._slice_patience = _OTHER_PATIENCE * (len(settings.by) + 1)

    def estimate(self, predictions: Rows, column: str) -> dict[str, float]:
        """The metrics to expect of predictions that are in order of their scores in ``column``."""
        if self.calibration is None or self.calibration.column != column:
            return {}
        rows = predictions.adding(predicted=self.lens.predicted(predictions))
        return self.calibration.estimate(
            rows, self.lens.classes.codes.get(self.lens.positive or "")
        )

    def _families(self, frame: Frame) -> list[Family]:
        """Accuracy, if it means anything, and then the others."""
        classes, tolerance = self.lens.watched, self.settings.drift_tolerance
        families: list[Family] = [Accuracy(tolerance)] if self.lens.has_verdicts else []
        if frame.groups > 1 and frame.groups * (len(classes) + 1) > MAX_SLICE_CELLS:
            return families
        if self.lens.has_verdicts and len(classes) > 1:
            families += [MacroF1(frame, classes, tolerance), Recall(frame, classes, tolerance)]
        if frame.groups > 1 and not self._ranks_slices:
            return families
        if "positive" in frame.rows:
            families.append(Auc(frame, tolerance))
        elif "rival_place" in frame.rows and 1 < len(classes) <= 2 * MAX_RANKED_CLASSES:
            families.append(Auc(frame, tolerance, len(classes)))
        return families

    def model_banks(self, start: int) -> dict[str, Bank]:
        tolerance, own = self.settings.drift_tolerance, self.settings.drift_detector == "cusum"
        self._model_families = self._families(self._whole) if own else []
        banks = {}
        if self.lens.has_verdicts:
            quick: list[Family] = [Accuracy(tolerance)]
            if own and self.calibration:
                self.hints = Hints(self._whole, self.calibration, tolerance)
                quick.append(self.hints)
            # With a detector from river, this bank only judges recovery.
            patience = _ACCURACY_PATIENCE if own else math.inf
            banks["accuracy"] = Bank(self._fit(quick), _ACCURACY_BLOCK, patience, start)
        if others := self._model_families[self.lens.has_verdicts :]:
            fit = self._fit(others)
            banks["model"] = Bank(fit, block_for(fit.cells, _LEAST_BLOCK), _OTHER_PATIENCE, start)
        return banks

    def _fit(self, families: Sequence[Family], frame: Frame | None = None) -> Fit:
        return Fit(families, frame or self._whole, self.dispersion)

    def version_bank(self, codes: Sequence[int], start: int) -> Bank | None:
        """Versions are judged against the model, so a bad deploy cannot be its own baseline."""
        families = [f for f in self._model_families if self._ranks_slices or type(f) is not Auc]
        if len(self.lens.watched) > MAX_SLICE_CELLS // 32:
            families = families[:1]
        if not families:
            return None
        fit = self._fit(families)
        groups = Groups(VERSION, self.encoder.vocabulary(slice_column(VERSION)), codes)
        block = block_for(4 * fit.cells, _LEAST_BLOCK)
        return Bank(fit, block, self._slice_patience, start, groups)

    def slice_bank(self, field: str, baseline: Rows, start: int) -> Bank | None:
        column = slice_column(field)
        codes = np.flatnonzero(np.bincount(baseline.codes(column) + 1)[1:] >= MIN_SLICE_ROWS)
        groups = Groups(field, self.encoder.vocabulary(column), codes.tolist())
        frame = groups.frame(baseline, len(baseline))
        families = self._families(frame) if len(codes) else []
        if not families:
            return None
        fit = self._fit(families, frame)
        block = block_for(frame.groups * fit.cells, _LEAST_BLOCK)
        return Bank(fit, block, self._slice_patience, start, groups)
