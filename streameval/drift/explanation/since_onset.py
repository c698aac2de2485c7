"""The outcomes since an onset beside the baseline: how wide a drop is, and what lies behind it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from streameval.batch import Array
from streameval.drift.detection.signal_plan import SignalPlan
from streameval.drift.encoding.coded_rows import CodedRows, slice_column
from streameval.drift.explanation import changes, wording
from streameval.drift.signals import tasks
from streameval.drift.signals.blocks import SignalKey
from streameval.drift.signals.classification import ACCURACY
from streameval.drift.signals.rates import Rates
from streameval.drift.signals.tasks import INVALID_RATE
from streameval.status import Contribution, Explanation
from streameval.status.slices import VERSION


class SinceOnset(msgspec.Struct, frozen=True):
    plan: SignalPlan
    baseline_of: Callable[[str | None], CodedRows]  # for the slices of a field
    now: CodedRows
    # For a signal that varies: its usual value at these hours, and the lowest that is normal.
    normal: Callable[[SignalKey], tuple[float, float] | None]

    def _covers(self, key: SignalKey, rows: CodedRows) -> Array:
        covered = np.ones(len(rows), bool)
        if key.slice:
            column = slice_column(key.slice.field)
            code = self.plan.encoder.vocabulary(column).codes[key.slice.value]
            covered &= rows.codes(column) == code
        if found := tasks.trials(key, rows, self.plan.encoding):
            covered &= found[1] if key == INVALID_RATE else found[0]
        elif key.class_name is not None:
            side = "predicted" if key.metric == "precision" else "truth"
            covered &= rows[side] == self.plan.encoding.classes.codes.get(key.class_name)
        return covered

    def _sides(
        self, inside: SignalKey, outside: Sequence[SignalKey] = ()
    ) -> tuple[CodedRows, CodedRows]:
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

    def fell(self, inside: SignalKey, errors: float, *outside: SignalKey) -> bool:
        """Whether accuracy fell past the tolerance, and by so many standard errors."""
        before, now = (Rates.of_errors(rows) for rows in self._sides(inside, outside))
        key = inside._replace(metric="accuracy") if inside.class_name is None else inside
        if normal := self.normal(key):
            before = before._replace(rate=np.maximum(before.rate, 1 - normal[1]))
        clear = now.rise_from(before)[0] > errors * math.sqrt(self.plan.dispersion)
        return bool(clear and now.rate[0] - before.rate[0] > self.plan.settings.drift_tolerance)

    def causes(self, key: SignalKey, known: Sequence[SignalKey]) -> Iterator[SignalKey]:
        """The signal that fires first may only share in another's fall. Widest first."""
        if key == ACCURACY:
            yield from self._narrower()
        for wider in (ACCURACY, ACCURACY._replace(slice=key.slice)):
            if self.fell(wider, 3, *known):
                rest = self._covers(wider, self.now) & ~self._covers(key, self.now)
                if not rest.any() or self.fell(wider, 2, key, *known):
                    yield wider
        for where, _ in changes.slices_behind(self.plan.baseline, self.now, self.plan.encoder)[:1]:
            cause = ACCURACY._replace(slice=where)
            elsewhere = key.slice is not None and key.slice.field != where.field
            if elsewhere and self.fell(cause, 4, *known) and not self.fell(key, 2, cause):
                yield cause

    def _narrower(self) -> Iterator[SignalKey]:
        """Invalid answers or one tag, if accuracy held in all the other rows."""
        encoding, sides = self.plan.encoding, (self.plan.baseline, self.now)
        suspects = [INVALID_RATE] * (INVALID_RATE.metric in encoding.mistakes)
        for metric in ("recall", "precision") if (tags := encoding.tags.names) and self.now else ():
            old, new = (tasks.tag_rates(rows, metric, len(tags)) for rows in sides)
            suspects.append(SignalKey(metric, class_name=tags[new.rise_from(old).argmax()]))
        for key in suspects:
            old, new = (
                Rates.of(rows.keep(counted), failed[counted])
                for rows in sides
                for counted, failed in filter(None, [tasks.trials(key, rows, encoding)])
            )
            if new.rise_from(old)[0] > 5 and not self.fell(ACCURACY, 3, key):
                yield key

    def _slices(
        self, key: SignalKey, before: CodedRows, now: CodedRows, known: Sequence[SignalKey]
    ) -> tuple[Contribution, ...]:
        """A slice's alert names those that fell with it, and any that stand out within it."""
        found = changes.slices_behind(before, now, self.plan.encoder)
        if key.slice:
            overall = changes.slices_behind(self.plan.baseline, self.now, self.plan.encoder)
            within = (each for each in found if each[0].field != key.slice.field)
            taken = {each.slice for each in known} - {key.slice}
            alike = [s for s in overall if s[0].field == key.slice.field and s[0] not in taken]
            found = [*sorted(alike, key=lambda each: each[0] != key.slice), *within]
        return tuple(contribution for _, contribution in found[: changes.LISTED])

    def explain(
        self,
        key: SignalKey,
        onset: int,
        time: float | None,
        coverage: tuple[float, float] | None,
        known: Sequence[SignalKey],
    ) -> Explanation:
        """``known`` are the signals that have alerts of their own."""
        encoding, everywhere = self.plan.encoding, (self.plan.baseline, self.now)
        before, now = self._sides(ACCURACY._replace(slice=key.slice))
        old, new = (changes.measure(key, rows, encoding) for rows in (before, now))
        facts = Explanation(
            *("", old.value, new.value, old.interval, new.interval, onset, time),
            classes=changes.classes_behind(before, now, encoding),
            slices=self._slices(key, before, now, known),
            class_mix=changes.changed_shares(before, now, "truth", encoding.classes.names),
            label_coverage=coverage,
        )
        text = " ".join(wording.sentences(key, old, new, facts))
        if key != INVALID_RATE and (normal := self.normal(key)):
            text += f" At these hours {normal[0]:.3g} is usual."
        if key != ACCURACY and encoding.has_accuracy:
            overall = (1 - Rates.of_errors(rows).rate[0] for rows in everywhere)
            text += " The whole model's accuracy went from {:.3g} to {:.3g}.".format(*overall)
        return replace(facts, text=text)
