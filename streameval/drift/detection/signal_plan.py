"""Chooses the quality signals that a baseline can support, and shares one false-alarm budget.

Each test may raise one false alarm in so many of its own trials. A field's slices divide the
outcomes between them, as do the classes, so adding more of either does not add false alarms.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from streameval.drift.detection.cusum_group import (
    CusumGroup,
    Fit,
    SliceIndex,
    block_for,
    dispersion,
)
from streameval.drift.encoding.baseline_encoding import BaselineEncoding
from streameval.drift.encoding.coded_rows import CodedRows, slice_column
from streameval.drift.encoding.encoder import MAX_RANKED_CLASSES, Encoder
from streameval.drift.estimation.calibration import Calibration, score_column
from streameval.drift.signals.auc import AucSignal
from streameval.drift.signals.blocks import Blocks, SignalFamily
from streameval.drift.signals.classification import (
    AccuracyGap,
    AccuracySignal,
    MacroF1Signal,
    Precision,
    Recall,
)
from streameval.drift.signals.score_hints import Hints
from streameval.drift.signals.tasks import Mistakes, TagSignals
from streameval.settings.schema import Settings
from streameval.status.slices import VERSION

MIN_SLICE_ROWS = 50
# Past this many slice values times classes, a field's slices are watched on accuracy alone.
MAX_SLICE_CELLS = 4_000
_ACCURACY_RUN_LENGTH = 1e8
_OTHER_RUN_LENGTH = 2e9
_ACCURACY_BLOCK = 16
_LEAST_BLOCK = 128


class SignalPlan:
    """One baseline, with the groups that can be made from it."""

    def __init__(
        self, baseline: CodedRows, encoder: Encoder, settings: Settings, ranks_slices: bool
    ) -> None:
        self.encoder, self.settings, self._ranks_slices = encoder, settings, ranks_slices
        self.encoding = BaselineEncoding(baseline, encoder)
        self.baseline = self.encoding.view(baseline)
        self.dispersion = dispersion(self.baseline["wrong"])
        self._whole = Blocks(self.baseline, len(baseline))
        column = score_column(baseline) if self.encoding.has_verdicts else None
        self.calibration = Calibration(self.baseline, column) if column else None
        self.hints: Hints | None = None
        self._slice_run_length = _OTHER_RUN_LENGTH * (len(settings.by) + 1)

    def estimate(self, predictions: CodedRows, column: str) -> dict[str, float]:
        """The metrics to expect of predictions that are in order of their scores in ``column``."""
        if self.calibration is None or self.calibration.column != column:
            return {}
        rows = predictions.replace(predicted=self.encoding.predicted(predictions))
        return self.calibration.estimate(
            rows, self.encoding.classes.codes.get(self.encoding.positive or "")
        )

    def _families(self, frame: Blocks) -> list[SignalFamily]:
        """Accuracy, if it means anything, and then the others."""
        classes, tolerance = self.encoding.watched, self.settings.drift_tolerance
        families: list[SignalFamily] = (
            [AccuracySignal(tolerance)] if self.encoding.has_verdicts else []
        )
        if families and frame.groups > 2:
            families.append(AccuracyGap(frame, tolerance))
        if frame.groups > 1 and frame.groups * (len(classes) + 1) > MAX_SLICE_CELLS:
            return families
        if self.encoding.has_verdicts and len(classes) > 1:
            families += [
                kind(frame, classes, tolerance) for kind in (MacroF1Signal, Recall, Precision)
            ]
        if self.encoding.has_verdicts and frame.groups == 1:
            families += [Mistakes(frame, metric, tolerance) for metric in self.encoding.mistakes]
            if tags := self.encoding.tags.names:
                both = (
                    TagSignals(frame, metric, tags, tolerance) for metric in ("recall", "precision")
                )
                families += [each for each in both if each.keys]
        if frame.groups > 1 and not self._ranks_slices:
            return families
        if "positive" in frame.rows:
            families.append(AucSignal(frame, tolerance))
        elif "rival_place" in frame.rows and 1 < len(classes) <= 2 * MAX_RANKED_CLASSES:
            families.append(AucSignal(frame, tolerance, len(classes)))
        return families

    def model_groups(self, start: int) -> dict[str, CusumGroup]:
        tolerance, own = self.settings.drift_tolerance, self.settings.drift_detector == "cusum"
        self._model_families = self._families(self._whole) if own else []
        groups = {}
        if self.encoding.has_verdicts:
            quick: list[SignalFamily] = [AccuracySignal(tolerance)]
            if own and self.calibration:
                self.hints = Hints(self._whole, self.calibration, tolerance)
                quick.append(self.hints)
            # With a detector from river, this group only judges recovery.
            run_length = _ACCURACY_RUN_LENGTH if own else math.inf
            groups["accuracy"] = CusumGroup(self._fit(quick), _ACCURACY_BLOCK, run_length, start)
        if others := self._model_families[self.encoding.has_verdicts :]:
            fit = self._fit(others)
            groups["model"] = CusumGroup(
                fit, block_for(fit.cells, _LEAST_BLOCK), _OTHER_RUN_LENGTH, start
            )
        return groups

    def _fit(self, families: Sequence[SignalFamily], frame: Blocks | None = None) -> Fit:
        frame = frame or self._whole
        return Fit(families, frame, self.dispersion, frame.rows["wrong"])

    def version_group(self, codes: Sequence[int], start: int) -> CusumGroup | None:
        """Versions are judged against the model, so a bad deploy cannot be its own baseline."""
        families = [
            f for f in self._model_families if self._ranks_slices or type(f) is not AucSignal
        ]
        families = [f for f in families if not isinstance(f, Mistakes | TagSignals)]
        if len(self.encoding.watched) > MAX_SLICE_CELLS // 32:
            families = families[:1]
        if not families:
            return None
        fit = self._fit(families)
        slicing = SliceIndex(VERSION, self.encoder.vocabulary(slice_column(VERSION)), codes)
        block = block_for(4 * fit.cells, _LEAST_BLOCK)
        return CusumGroup(fit, block, self._slice_run_length, start, slicing)

    def slice_group(self, field: str, baseline: CodedRows, start: int) -> CusumGroup | None:
        column = slice_column(field)
        codes = np.flatnonzero(np.bincount(baseline.codes(column) + 1)[1:] >= MIN_SLICE_ROWS)
        slicing = SliceIndex(field, self.encoder.vocabulary(column), codes.tolist())
        frame = slicing.frame(baseline, len(baseline))
        families = self._families(frame) if len(codes) else []
        if not families:
            return None
        fit = self._fit(families, frame)
        block = block_for(frame.groups * fit.cells, _LEAST_BLOCK)
        return CusumGroup(fit, block, self._slice_run_length, start, slicing)
