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
from streameval.drift.encoding.tag_bits import SIDES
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
        self._rows = baseline
        self._blocks: Blocks | None = None
        self.dispersion = dispersion(self.baseline["wrong"])
        column = score_column(baseline) if self.encoding.has_accuracy else None
        self.calibration = Calibration(self.baseline, column) if column else None
        self.hints: Hints | None = None
        self._slice_run_length = _OTHER_RUN_LENGTH * (len(settings.by) + 1)

    @property
    def _whole(self) -> Blocks:
        self._blocks = self._blocks or Blocks(self.encoding.view(self._rows), len(self._rows))
        return self._blocks

    @property
    def baseline(self) -> CodedRows:
        """With the columns that signals count."""
        return self._whole.rows

    def drop_view(self) -> None:
        """Those columns double the baseline's memory, and are quick to make again."""
        self._blocks = None

    def estimate(self, predictions: CodedRows, column: str) -> dict[str, float]:
        """The metrics to expect of predictions that are in order of their scores in ``column``."""
        if self.calibration is None or self.calibration.column != column:
            return {}
        rows = predictions.replace(predicted=self.encoding.predicted(predictions))
        return self.calibration.estimate(
            rows, self.encoding.classes.codes.get(self.encoding.positive or "")
        )

    def _families(self, blocks: Blocks) -> list[SignalFamily]:
        """Accuracy, if it means anything, and then the others."""
        classes, tolerance = self.encoding.watched, self.settings.drift_tolerance
        has_accuracy = self.encoding.has_accuracy
        families: list[SignalFamily] = [AccuracySignal(tolerance)] if has_accuracy else []
        if families and blocks.groups > 2:
            families.append(AccuracyGap(blocks, tolerance))
        if blocks.groups > 1 and blocks.groups * (len(classes) + 1) > MAX_SLICE_CELLS:
            return families
        if has_accuracy and len(classes) > 1:
            kinds = MacroF1Signal, Recall, Precision
            families += [kind(blocks, classes, tolerance) for kind in kinds]
        if has_accuracy and blocks.groups == 1:
            families += [Mistakes(blocks, metric, tolerance) for metric in self.encoding.mistakes]
            if tags := self.encoding.tags.names:
                both = (TagSignals(blocks, metric, tags, tolerance) for metric in SIDES)
                families += [each for each in both if each.keys]
        if blocks.groups > 1 and not self._ranks_slices:
            return families
        if "positive" in blocks.rows:
            families.append(AucSignal(blocks, tolerance))
        elif "rival_place" in blocks.rows and 1 < len(classes) <= 2 * MAX_RANKED_CLASSES:
            families.append(AucSignal(blocks, tolerance, len(classes)))
        return families

    def model_groups(self, start: int) -> dict[str, CusumGroup]:
        tolerance, own = self.settings.drift_tolerance, self.settings.drift_detector == "cusum"
        self._model_families = self._families(self._whole) if own else []
        groups = {}
        if self.encoding.has_accuracy:
            quick: list[SignalFamily] = [AccuracySignal(tolerance)]
            if own and self.calibration:
                self.hints = Hints(self._whole, self.calibration, tolerance)
                quick.append(self.hints)
            # With a detector from river, this group only judges recovery.
            run_length = _ACCURACY_RUN_LENGTH if own else math.inf
            groups["accuracy"] = CusumGroup(self._fit(quick), _ACCURACY_BLOCK, run_length, start)
        if others := self._model_families[self.encoding.has_accuracy :]:
            fit = self._fit(others)
            block = block_for(fit.cells, _LEAST_BLOCK)
            groups["model"] = CusumGroup(fit, block, _OTHER_RUN_LENGTH, start)
        return groups

    def _fit(self, families: Sequence[SignalFamily], blocks: Blocks | None = None) -> Fit:
        blocks = blocks or self._whole
        return Fit(families, blocks, self.dispersion, blocks.rows["wrong"])

    def version_group(self, codes: Sequence[int], start: int) -> CusumGroup | None:
        """Versions are judged against the model, so a bad deploy cannot be its own baseline."""
        unused = (Mistakes, TagSignals) if self._ranks_slices else (Mistakes, TagSignals, AucSignal)
        families = [each for each in self._model_families if not isinstance(each, unused)]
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
        blocks = slicing.blocks(baseline, len(baseline))
        families = self._families(blocks) if len(codes) else []
        if not families:
            return None
        fit = self._fit(families, blocks)
        block = block_for(blocks.groups * fit.cells, _LEAST_BLOCK)
        return CusumGroup(fit, block, self._slice_run_length, start, slicing)
