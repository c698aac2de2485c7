"""Detects shifts in predictions, labelled or not."""

from __future__ import annotations

import numpy as np

from streameval.batch import Array, bincount
from streameval.drift.detection.cusum_group import CusumGroup, Fit, block_for, dispersion
from streameval.drift.detection.detector import FIRST_BASELINE_ROWS, Detector
from streameval.drift.encoding.answers import AnswerCodes
from streameval.drift.encoding.baseline_encoding import capped_weights
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.drift.estimation.calibration import score_column
from streameval.drift.explanation import changes
from streameval.drift.explanation.changes import Figure
from streameval.drift.signals.blocks import Blocks, SignalFamily, SignalKey
from streameval.drift.signals.prediction_shares import QUANTILES, ClassRates, ScoreShares
from streameval.drift.signals.rates import Rates
from streameval.status import Explanation

_RUN_LENGTH = 2e10
_LEAST_BLOCK = 256


class PredictionDetector(Detector):
    kind = "prediction"
    full_baseline = 20_000
    mild_depth = 1.0

    def fit(self) -> dict[str, CusumGroup]:
        self._answers = AnswerCodes(self.baseline, self.encoder)
        folded = self._answers.fold(self.baseline)
        counts = bincount(folded["prediction"])
        tolerance = self.settings.prediction_drift_tolerance
        self._rates = ClassRates(folded, self._answers.names, tolerance)
        column = score_column(self.baseline)
        self._scores: ScoreShares | None = None
        rows = self.view(self.baseline)
        frame = Blocks(rows, len(rows))
        families: list[SignalFamily] = []
        bursts = dispersion(rows["prediction"] == counts.argmax())
        if not rows.undecided():
            families.append(self._rates)
        if column:
            # Cuts that moved as the baseline grew would change the meaning of earlier hours.
            scores = rows[column][~np.isnan(rows[column])]
            sample = scores if self.progress.given else scores[:FIRST_BASELINE_ROWS]
            self._scores = ScoreShares(sample, column, tolerance)
            families.append(self._scores)
            bursts = max(bursts, dispersion(rows[column] > self._scores.cuts[1]))
        # Predictions follow the labels of a file that is sorted by them.
        self.grouped = not self.progress.given and _in_runs(rows["prediction"], counts)
        if self.settings.drift_detector == "none" or self.grouped or not families:
            return {}
        fit = Fit(families, frame, bursts, rows["prediction"] != counts.argmax())
        block = block_for(2 * fit.cells, _LEAST_BLOCK)
        return {"predictions": CusumGroup(fit, block, _RUN_LENGTH, self.recent.end)}

    def view(self, rows: CodedRows) -> CodedRows:
        rows = self._answers.fold(rows)
        columns = {"place": self._rates.places(rows)}
        if self._scores and self._scores.column not in rows:
            columns[self._scores.column] = np.full(len(rows), np.nan, np.float32)
        return capped_weights(rows, self.baseline).replace(**columns)

    def _share(self, key: SignalKey, rows: CodedRows) -> tuple[str, Figure]:
        """What a signal counts, and its share of some rows."""
        if key.metric == "scores":
            assert self._scores is not None
            column = self._scores.column
            cut = self._scores.cuts[QUANTILES.index(float(key.variant.split()[0]))]
            rows = rows.keep(~np.isnan(rows[column]))
            subject, event = f"{column}s above {cut:.4g}", rows[column] > cut
        else:
            place = int(key.variant.split()[0])
            subject, event = self._rates.subject(place, rows), rows["place"] == place
        return subject, Figure(*Rates.of(rows, event).first())

    def explain(
        self, key: SignalKey, onset: int, stop: int, time: float | None
    ) -> Explanation | None:
        window = self.window(onset, stop)
        if not len(window):
            return None
        before, now = self.view(self.baseline), self.view(window)
        (_, old), (subject, new) = (self._share(key, rows) for rows in (before, now))
        mix = changes.changed_shares(before, now, "prediction", self._answers.names)
        text = f"The share of {subject} went from {old} to {new} "
        text += f"{changes.since('prediction', onset, time)}."
        if mix.keys() - {key.class_name}:
            text += f" Predicted classes: {changes.describe_shares(mix)}."
        figures = (old.value, new.value, old.interval, new.interval)
        return Explanation(text, *figures, onset, time, class_mix=mix)


def _in_runs(codes: Array, counts: Array) -> bool:
    """Whether classes change from row to row far less often than their shares imply."""
    expected = len(codes) * (1 - ((counts / len(codes)) ** 2).sum())
    return bool(expected >= 100 and np.count_nonzero(codes[1:] != codes[:-1]) < 0.6 * expected)
