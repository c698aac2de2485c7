"""The outcomes since an onset beside the baseline: how wide a drop is, and what lies behind it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streameval.batch import Array
from streameval.drift.detection.signal_plan import SignalPlan
from streameval.drift.encoding.coded_rows import VERSION, CodedRows, slice_column
from streameval.drift.explanation import changes
from streameval.drift.signals.blocks import Key
from streameval.drift.signals.classification import ACCURACY
from streameval.drift.signals.rates import Rates
from streameval.status import Explanation


@dataclass(frozen=True)
class Comparison:
    plan: SignalPlan
    baseline_of: Callable[[str | None], CodedRows]  # for the slices of a field
    now: CodedRows

    def _covers(self, key: Key, rows: CodedRows) -> Array:
        covered = np.ones(len(rows), bool)
        if key.slice:
            column = slice_column(key.slice.field)
            code = self.plan.encoder.vocabulary(column).codes[key.slice.value]
            covered &= rows.codes(column) == code
        if key.class_name is not None:
            covered &= rows["truth"] == self.plan.encoding.classes.codes.get(key.class_name)
        return covered

    def _sides(self, inside: Key, outside: Sequence[Key] = ()) -> tuple[CodedRows, CodedRows]:
        """The baseline's rows and the present ones that one signal covers and others do not."""
        before = self.baseline_of(inside.slice.field if inside.slice else None)
        old, new = np.ones(len(before), bool), np.ones(len(self.now), bool)
        for key, wanted in ((inside, True), *((key, False) for key in outside)):
            new &= self._covers(key, self.now) == wanted
            # A version has no baseline of its own.
            if key.slice is None or key.slice.field != VERSION:
                old &= self._covers(key, before) == wanted
            elif wanted:
                old &= self._covers(key._replace(slice=None), before)
        return before.keep(old), self.now.keep(new)

    def fell(self, inside: Key, errors: float, *outside: Key) -> bool:
        """Whether accuracy fell past the tolerance, and by so many standard errors."""
        before, now = (Rates.of(rows, rows["wrong"]) for rows in self._sides(inside, outside))
        clear = now.rise_from(before)[0] > errors * math.sqrt(self.plan.dispersion)
        return bool(clear and now.rate[0] - before.rate[0] > self.plan.settings.drift_tolerance)

    def wider_falls(self, key: Key, known: Sequence[Key]) -> Iterator[Key]:
        """The signal that fires first may be one part of a fall in accuracy. Widest first."""
        for wider in (ACCURACY, ACCURACY._replace(slice=key.slice)):
            if self.fell(wider, 3, *known):
                rest = self._covers(wider, self.now) & ~self._covers(key, self.now)
                if not rest.any() or self.fell(wider, 2, key, *known):
                    yield wider

    def explain(
        self, key: Key, onset: int, time: float | None, coverage: tuple[float, float] | None
    ) -> Explanation:
        encoding, everywhere = self.plan.encoding, (self.plan.baseline, self.now)
        before, now = self._sides(key._replace(class_name=None))
        old, new = (changes.measure(key, rows, encoding) for rows in (before, now))
        facts = Explanation(
            *("", old.value, new.value, old.interval, new.interval, onset, time),
            classes=changes.classes_behind(before, now, encoding),
            slices=changes.slices_behind(*everywhere, self.plan.encoder),
            class_mix=changes.changed_shares(before, now, "truth", encoding.classes.names),
            label_coverage=coverage,
        )
        text = " ".join(changes.sentences(key, old, new, facts))
        if key != ACCURACY and encoding.has_verdicts:
            overall = (1 - Rates.of(rows, rows["wrong"]).rate[0] for rows in everywhere)
            text += " The whole model's accuracy went from {:.3g} to {:.3g}.".format(*overall)
        return replace(facts, text=text)
