"""As each hour ends, tests the latest spans of hours for a fall, a further fall or a recovery.

Hours are positions in running totals. Each finding is the hour at which it is made, the
signal's row, the event, and the hour at which that most likely began.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from streameval.batch import Array
from streameval.drift.band.history import KEPT_HOURS, USABLE, HourlyCounts, HourlyHistory
from streameval.drift.band.hours import DAY, WEEK, HourEnds
from streameval.drift.band.learning import LEAST_TRIALS, LearnedBand
from streameval.drift.band.normal import SPANS, Normal, RunningTotals, rise
from streameval.drift.detection.cusum import FURTHER_FALL, SILENT_ROWS, SILENT_TRIALS
from streameval.drift.signals.blocks import Scale, SignalChange, SignalEvent, ratio

Finding = tuple[int, int, SignalEvent, int]


def judge_hours(
    band: LearnedBand, ends: HourEnds, counts: Array, may_fire: Array
) -> tuple[int | None, list[SignalChange]]:
    """Move the band through a pass, or up to the row that is returned, where signals change.

    ``counts`` are the trials and losses so far in the pass, by signal, those two, and position:
    each of the ``ends``, and then the last row.
    """
    counts, first = counts + band.tests.open_hour[..., None], band.history.end
    if not len(ends.rows):
        band.advance(band.history, ends.hours, counts[..., -1])
        return None, []
    hourly = np.diff(counts[..., :-1], prepend=0)
    hourly *= hourly[:, :1] > 1e-6  # less is rounding error
    new = HourlyCounts(hourly[:, 0], hourly[:, 1], np.full(hourly[:, 0].shape, USABLE))
    history = band.history.extended(new, ends.hours[:-1], ends.rows)
    if not (found := list(_findings(band, history, may_fire))):
        band.advance(history, ends.hours, counts[..., -1] - counts[..., -2])
        return None, []
    stop = min(hour for hour, *_ in found)
    ends = ends.first(stop - first)
    band.advance(history.between(0, stop), ends.hours, np.zeros(counts.shape[:2]))
    changes = []
    for _, signal, event, onset in (each for each in found if each[0] == stop):
        band.mark(signal, event, onset)
        changes.append(SignalChange(band.keys[signal], event, band.history.first_row(onset)))
    return int(ends.rows[-1]), changes


def _findings(band: LearnedBand, history: HourlyHistory, may_fire: Array) -> Iterator[Finding]:
    """In the hours that ``history`` has beyond the band's own. They are numbered as it does."""
    tests, normal, known = band.tests, band.normal, band.history.end
    oldest = tests.onset[tests.active].min(initial=known - SPANS[-1])
    recent = history.between(max(oldest, known - KEPT_HOURS), history.end)
    stops = np.arange(known, history.end) + 1 - recent.first
    # CUSUM is enough for a steady slice. The whole model gains from a longer reference.
    tested = (normal.hours > 0) & ((normal.varies > 0) | (band.is_whole & (history.end >= DAY)))
    searches = []
    if len(quiet := np.flatnonzero((tested & ~tests.active)[:, 0] & may_fire)):
        since = np.maximum(tests.since[quiet] - recent.first, 0)
        searches.append((quiet, _falls(*band.view(recent, quiet), stops, since)))
    if len(active := np.flatnonzero(tests.active)):
        onset, fired = (each[active] - recent.first for each in (tests.onset, tests.fired))
        view = band.view(recent, active)
        searches.append((active, _changes(*view, stops, onset, fired, recent.end_rows)))
    for signals, search in searches:
        for stop, row, event, start in search:
            yield stop + recent.first, int(signals[row]), event, start + recent.first


def _falls(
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


def _changes(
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
        now, depth = rise(trials, failures, expected), rise(*before)
        deviation = normal.deviation(trials, span)
        depth_error = ratio(np.ones(1), np.sqrt(before[0]))
        valid = (starts >= fired) & (trials >= LEAST_TRIALS)

        # A further fall is from the incident so far, so it can be sure where the level is not.
        noise = normal.against(before[0], starts - first).limit(trials, span)
        worse = now - depth > np.hypot(noise, 3 * depth_error) + FURTHER_FALL
        worse &= starts - onset > length
        lengths[SignalEvent.WORSENED][valid & worse] = length

        back = rise(trials, failures, expected + scale.tolerance / 2 * trials) < deviation
        # A slight fall never allows a clear step back, so the last third of the incident decides.
        telling = (depth > 4 * deviation) | (length >= DAY)
        lasting = (third_span <= span) & telling & (depth * np.sqrt(trials) > 5)
        # A level from part of one day may be the peak of a cycle, so getting near it is enough.
        near = first_day & (now < 3 * deviation) & (length > 1) & (ends - onset < WEEK)
        # After a partial recovery, a lucky hour is a step from the incident but not from its end.
        previous, last_third = (
            rise(*totals.between(np.maximum(starts - hours, onset), starts))
            for hours in (length, np.maximum((starts - onset) // 3, length))
        )
        # The span just before is noisy, so it counts only where it is clearly better.
        lately = np.where(previous < depth - 3 * deviation, previous, np.minimum(depth, last_third))
        # An alarm comes on a bad run, so the incident may be less deep than it seemed.
        margin = np.hypot(normal.limit(trials, span), 3 * depth_error) + 2 * depth_error
        clear = lately - now > margin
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
