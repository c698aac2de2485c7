"""Detects shifts in predictions, labelled or not."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streameval.batch import Array, bincount, group_rows
from streameval.drift.detection.cusum_group import CusumGroup, Fit, block_for, dispersion
from streameval.drift.detection.detector import Detector
from streameval.drift.detection.learner import FIRST_BASELINE_ROWS
from streameval.drift.encoding.answers import AnswerCodes
from streameval.drift.encoding.baseline_encoding import capped_weights
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.drift.estimation.calibration import score_column
from streameval.drift.explanation import changes, wording
from streameval.drift.signals.blocks import Blocks, SignalChange, SignalFamily, SignalKey
from streameval.drift.signals.prediction_shares import (
    QUANTILES,
    TAG,
    ClassRates,
    ScoreShares,
    TagRates,
    tag_shares,
)
from streameval.drift.signals.rates import Figure, Rates
from streameval.status import Explanation
from streameval.status.slices import VERSION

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
        blocks = Blocks(rows, len(rows))
        families: list[SignalFamily] = []
        names = self.encoder.predicted_tags.names
        self._tags = tags = (
            TagRates(rows, names, tolerance) if self.encoder.scoring.multilabel else None
        )
        tagged = [tags.has(tag, rows) for tag in tags.most_even()] if tags else []
        bursts = max(map(dispersion, [rows["prediction"] == counts.argmax(), *tagged]))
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
        orders = [_order(each, rows.get(VERSION)) for each in (rows["prediction"], *tagged)]
        self.grouped = not self.progress.given and orders[0].in_runs
        if self.settings.drift_detector == "none" or self.grouped or not families:
            return {}
        bursts = max(bursts, *(each.copies for each in orders))
        rare, end = rows["prediction"] != counts.argmax(), self.recent.end
        fit = Fit(families, blocks, bursts, rare)
        block = block_for(2 * fit.cells, _LEAST_BLOCK)
        groups = {"predictions": CusumGroup(fit, block, _RUN_LENGTH, end)}
        # Many tags need long blocks, which must not slow the other signals.
        if tags and not any(each.in_runs and not self.progress.given for each in orders):
            fit = Fit([tags], blocks, bursts, np.ones(len(rows), bool))
            block = block_for(fit.cells // 2, _LEAST_BLOCK)
            groups["tags"] = CusumGroup(fit, block, _RUN_LENGTH, end)
        return groups

    def fired_alone(self, change: SignalChange, count: int) -> None:
        """A tag that comes or goes also moves the share with no tags, which would not name it."""
        key = None
        if self._tags and "tags" in self.groups:
            key = self._tags.moved_most(self.view(self.window(change.onset, count)))
        self.open_incident(key or change.key, change, count)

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
        elif self._tags and key.variant.startswith(TAG):
            subject = self._tags.subject(key.class_name, rows)
            event = self._tags.has(key.class_name, rows)
        else:
            place = int(key.variant.split()[0])
            subject, event = self._rates.subject(place, rows), rows["place"] == place
        return subject, Rates.of(rows, event).first()

    def explain(
        self, key: SignalKey, onset: int, stop: int, time: float | None
    ) -> Explanation | None:
        window = self.window(onset, stop)
        if not len(window):
            return None
        before, now = self.view(self.baseline), self.view(window)
        (_, old), (subject, new) = (self._share(key, rows) for rows in (before, now))
        if tags := self.encoder.predicted_tags.names:
            mix = changes.changed_rates(
                tag_shares(before, len(tags)), tag_shares(now, len(tags)), tags
            )
        else:
            mix = changes.changed_shares(before, now, "prediction", self._answers.names)
        text = f"The share of {subject} went from {old} to {new} "
        text += f"{wording.since('prediction', onset, time)}."
        if mix.keys() - {key.class_name}:
            text += f" Predicted {'tags' if tags else 'classes'}: {wording.describe_shares(mix)}."
        figures = (old.value, new.value, old.interval, new.interval)
        return Explanation(text, *figures, onset, time, class_mix=mix)


class _Order(NamedTuple):
    in_runs: bool  # classes change from row to row far less often than their shares imply
    copies: float  # neighbouring rows that are one input, scored by several versions


def _order(codes: Array, versions: Array | None) -> _Order:
    """Runs are counted within each version, since a shadow repeats every row of the other."""
    parts = [codes] if versions is None else [codes[rows] for _, rows in group_rows(versions)]
    expected = sum(len(part) - (np.bincount(part) ** 2).sum() / len(part) for part in parts)
    within, overall = sum(map(_changes, parts)), _changes(codes)
    copies = min(max(round(within / max(overall, 1)), 1), len(parts))
    return _Order(bool(expected >= 100 and within < 0.6 * expected), copies)


def _changes(codes: Array) -> int:
    return int(np.count_nonzero(codes[1:] != codes[:-1]))
