"""When the latest spans of hours show a fall, a further fall or a recovery.

Hours are positions in the running totals. Each finding is the hour at which it is made, the
signal's row, the event, and the hour at which that most likely began.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from streameval.batch import Array
from streameval.drift.band.hours import DAY, WEEK
from streameval.drift.band.normal import SPANS, Normal, RunningTotals, rise
from streameval.drift.detection.cusum import FURTHER_FALL, SILENT_ROWS, SILENT_TRIALS
from streameval.drift.signals.blocks import Scale, SignalEvent, ratio

LEAST_TRIALS = 10
Finding = tuple[int, int, SignalEvent, int]


def find_falls(
    totals: RunningTotals, normal: Normal, scale: Scale, stops: Array, since: Array
) -> Iterator[Finding]:
    """The quiet signals that are outside the band at the first of ``stops`` where any is."""
    # For a steady signal, CUSUM is quicker than any span under a day.
    spans = np.flatnonzero((stops[-1] >= SPANS) & ((SPANS >= DAY) | normal.varies.any()))
    lengths = SPANS[spans, None, None]
    starts = stops - lengths
    before = totals.running.take(starts[:, 0], axis=2, mode="clip").swapaxes(1, 2)
    trials, failures, expected = totals.running[:, None, :, stops[0] : stops[-1] + 1] - before
    rises = rise(trials, failures, expected)
    outside = (rises > normal.limit(trials, spans)) & (trials >= LEAST_TRIALS) & (starts >= since)
    if not outside.any():  # The threshold is further still, and slower to find.
        return
    outside &= rises > normal.threshold(scale, trials, expected, spans)
    longest = (lengths * (outside & ((normal.varies > 0) | (lengths >= DAY)))).max(axis=0)
    at = int(longest.any(axis=0).argmax())
    stop = int(stops[at])
    for row in np.flatnonzero(longest[:, at]).tolist():
        # The onset is where the hours since are most surely worse than expected.
        starts = np.arange(max(stop - 2 * longest[row, at] - 1, since[row, 0]), stop)
        own = totals.running[:, row]
        trials, failures, expected = own[:, [stop]] - own[:, starts]
        onset = starts[ratio(failures - expected, np.sqrt(trials)).argmax()]
        yield stop, row, SignalEvent.FIRED, int(onset)


def find_changes(
    totals: RunningTotals,
    normal: Normal,
    scale: Scale,
    stops: Array,
    onset: Array,
    fired: Array,
    end_rows: Array,
) -> Iterator[Finding]:
    """The first change of each active signal."""
    ends = np.broadcast_to(stops, (len(onset), len(stops)))
    lengths = np.zeros((len(SignalEvent), *ends.shape), int)
    incident = totals.between(onset, ends)
    whole_span = SPANS.searchsorted(ends - onset, "right") - 1
    third_span = SPANS.searchsorted(np.clip((ends - onset) // 3, 3, SPANS[-1]))
    first_day = (normal.hours < DAY) & (normal.varies > 0) & (normal.fixed == 0)
    for span, length in enumerate(SPANS[stops[-1] - onset.min() >= SPANS].tolist()):
        starts = ends - length
        trials, failures, expected = totals.between(starts, ends)
        # The hour of the onset is partly healthy, so it is left out where there are others.
        first = onset + (starts > onset + 1)
        before = totals.between(first, np.maximum(starts, first))
        now, depth, deviation = (
            rise(trials, failures, expected),
            rise(*before),
            normal.deviation(trials, span),
        )
        limit = np.hypot(normal.limit(trials, span), ratio(np.full(1, 3), np.sqrt(before[0])))
        valid = (starts >= fired) & (trials >= LEAST_TRIALS)

        worse = (now - depth > limit + FURTHER_FALL) & (starts - onset > length)
        lengths[SignalEvent.WORSENED][valid & worse] = length

        back = rise(trials, failures, expected + scale.tolerance / 2 * trials) < deviation
        # A slight fall never allows a clear step back, so the last third of the incident decides.
        telling = (depth > 4 * deviation) | (length >= DAY)
        lasting = (third_span <= span) & telling & (depth * np.sqrt(trials) > 5)
        # A level from part of one day may be the peak of a cycle, so getting near it is enough.
        near = first_day & (now < 3 * deviation) & (length > 1) & (ends - onset < WEEK)
        # An alarm comes on a bad run, so the incident may be less deep than it seemed.
        clear = depth - now > limit + ratio(np.full(1, 2), np.sqrt(before[0]))
        lengths[SignalEvent.RECOVERED][valid & (near | back & (clear | lasting))] = length
        # The band may have widened since, so that the whole incident is well within it.
        within = (whole_span == span) & (rise(*incident) < normal.limit(incident[0], span) / 2)
        lengths[SignalEvent.RECOVERED][within & (ends > fired + DAY // 2)] = 1

        idle_rows = end_rows[ends - 1] - end_rows[np.maximum(starts - 1, 0)]
        missed = ratio(before[0] * length, starts - first)
        idle = (trials == 0) & (idle_rows >= SILENT_ROWS) & (missed >= SILENT_TRIALS)
        lengths[SignalEvent.SILENT][idle & (starts >= fired)] = length
    for row in np.flatnonzero(lengths.any(axis=(0, 2))).tolist():
        at = int(lengths[:, row].any(axis=0).argmax())
        event = SignalEvent(int(lengths[:, row, at].astype(bool).argmax()))
        yield int(stops[at]), row, event, int(stops[at] - lengths[event, row, at])
