"""What a sample says: an alert's cause, the weakest segments, and each field's shift.

These are pure functions of a sample that nothing changes, so they can run on any thread.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from streameval.batch import Floats, Mask, Table
from streameval.causes import features, task_columns
from streameval.causes.binning import Binned, in_words
from streameval.causes.examples import alert_examples
from streameval.causes.features import Timeline
from streameval.causes.ordered_sample import OrderedSample, at_most
from streameval.causes.segments import FoundSegment, SegmentSearch
from streameval.causes.wording import sentences
from streameval.metrics import CATALOGUE
from streameval.status import (
    Alert,
    Condition,
    Contribution,
    Example,
    FeatureShift,
    Segment,
    WeakSegment,
)

MOST_ROWS = 12_000  # of each period
_FEWEST_ROWS, _AMPLE_ROWS = 150, 1000
_LISTED_FEATURES = 6
_NEARLY_ALL = 0.85
_RECENT_ROWS, _EARLIER_ROWS = 2000, 4000


class Cause(msgspec.Struct):
    """This is a stored form."""

    text: str = ""
    fallback: str = ""  # what to say if there is no text
    segments: tuple[Segment, ...] = ()
    features: tuple[FeatureShift, ...] = ()
    examples: tuple[Example, ...] = ()
    rows: int = 0  # sampled since the onset


def explain(
    sample: OrderedSample,
    alert: Alert,
    others: Sequence[Alert],
    baseline: OrderedSample | None,
    named_before: Collection[str] = (),
) -> Cause:
    """``baseline`` is the reference when the stream has little before the onset.

    ``named_before`` are the inputs that the last look at this alert found to have moved.
    """
    before, since, gap = sample.split(alert, others)
    vocabulary, size = sample.vocabulary, since.size
    since = at_most(_with_weights(since, alert, sample), MOST_ROWS)
    before = _with_weights(before, alert, sample)
    if baseline and not alert.slice and before.size < min(baseline.rows.size, _AMPLE_ROWS):
        before, theirs = _with_weights(baseline.rows, alert, baseline), baseline.vocabulary
        names = {*vocabulary, *theirs}
        vocabulary = {n: {**theirs.get(n, {}), **vocabulary.get(n, {})} for n in names}
        (before, since), gap = _shared_fields(before, since), 0.0
    cause = Cause(rows=size)
    inside = np.ones(since.size, bool)
    if before.size >= _FEWEST_ROWS and since.size:
        before = at_most(before, MOST_ROWS)
        rows = Table.concat([before, since])
        now = np.arange(rows.size) >= before.size
        binned = Binned(rows, vocabulary, before.size)
        numbers = since["number" if alert.kind == "prediction" else "outcome"]
        unfired = np.count_nonzero((numbers >= 0) & (numbers < alert.fired_at_outcome))
        timeline = Timeline(now, before.size + int(unfired), gap)
        needed = features.evidence_needed(binned, now, _answers(rows), named_before)
        inside = _compare(binned, rows, timeline, needed, alert, cause)[now]
        searched = "input" if alert.kind == "prediction" else "segment or input"
        cause.fallback = f"No {searched} stands out in the sampled rows." if binned.fields else ""
    elif "numbers" in sample.rows or "texts" in sample.rows:
        cause.fallback = "Too few rows were sampled to look for a cause."
    if not cause.text and not alert.slice:
        cause.segments = tuple(map(_as_segment, alert.explanation.slices))
        cause.text = " ".join(sentences(cause.segments, (), "accuracy", False, None))
    if alert.kind != "prediction":
        cause.examples = alert_examples(since.keep(inside & since["own"]), sample)
    return cause


def _as_segment(found: Contribution) -> Segment:
    """A slice is counted on every row, so it can show what too few sampled rows cannot."""
    field, _, value = found.name.partition("=")
    where = (Condition(field=field, value=value),)
    return Segment(where, found.name, found.share, found.baseline, found.current)


def _with_weights(rows: Table, alert: Alert, sample: OrderedSample) -> Table:
    """Only outcomes keep their weight. Those of the alert's class, if it has one, are ``own``."""
    own = np.ones(rows.size, bool)
    if trials := task_columns.trials(rows, alert, sample.tags):
        own = trials[0] & (rows["label"] >= 0)
        return rows.replace(weight=rows["weight"] * own, own=own, wrong=own & trials[1], trial=own)
    if alert.class_name in sample.classes:
        side = "prediction" if alert.metric == "precision" else "label"
        own = rows[side] == sample.classes.index(alert.class_name)
    return rows.replace(weight=rows["weight"] * (rows["label"] >= 0), own=own)


def _shared_fields(*tables: Table) -> list[Table]:
    """A reference file need not have every field of the log."""
    kinds = "numbers", "texts"
    names = [{n for k in kinds if k in t for n in t.columns[k].names} for t in tables]
    shared = set.intersection(*names)
    return [t.replace(**{k: t.columns[k].select(shared) for k in kinds if k in t}) for t in tables]


def _compare(
    binned: Binned, rows: Table, timeline: Timeline, needed: Floats, alert: Alert, cause: Cause
) -> Mask:
    """Fill in the cause. Returns the rows of its first segment, or else all."""
    now, sampled = timeline.now, rows["stands_for"]
    moved = features.moved(binned, timeline, sampled, needed)
    found, everywhere, metric = _segments(binned, rows, now, alert, moved)
    if found and not {each["field"] for each in found[0].where} & {each.field for each in moved}:
        moved = _placed(binned, timeline, sampled, needed, found[0], moved)
    if moved and not moved[0].where and (own := _rows_changed(binned, now, sampled, moved[0])):
        moved = _placed(binned, timeline, sampled, needed, own, moved)
    if moved and found and moved[0].where != found[0].where:
        # The input is the cause. Where it hurts most is worth telling only if that is narrow.
        is_narrow = found[0].weight < (sampled * rows["weight"])[now].sum() * found[0].share / 2
        found = found[:1] if is_narrow and found[0].share >= _NEARLY_ALL else []
    cause.features = tuple(moved[:_LISTED_FEATURES])
    cause.segments = tuple(
        Segment(each.where, in_words(each.where), each.share, 1 - each.before, 1 - each.now)
        for each in found
    )
    # A fall that some slice holds is not everywhere, whatever the sample shows.
    own_field = alert.slice and f"{alert.slice.field}="
    everywhere &= all(own_field and s.name.startswith(own_field) for s in alert.explanation.slices)
    said = sentences(cause.segments, cause.features, metric, everywhere, alert.slice)
    cause.text = " ".join(said)
    return found[0].rows if found else np.ones(rows.size, bool)


def _answers(rows: Table) -> list[Floats]:
    """Each row's score, error, and whether it has the commonest prediction; NaN where unknown."""
    unknown = np.where(rows["label"] >= 0, 0, np.nan)
    usual = rows["prediction"] == np.bincount(rows["prediction"] + 1, minlength=2)[1:].argmax()
    return [rows["score"], rows["wrong"] + unknown, usual + unknown]


def _segments(
    binned: Binned, rows: Table, now: Mask, alert: Alert, moved: Sequence[FeatureShift]
) -> tuple[list[FoundSegment], bool, str]:
    """The segments, whether the fall is everywhere instead, and the metric that was searched.

    A class's own rows are searched only if its fall does not show among all the errors.
    """
    weights = rows["stands_for"] * rows["weight"]
    tries = {"accuracy": weights} if binned.fields and alert.kind != "prediction" else {}
    if tries and "trial" in rows:  # Only the alert's own metric has weights and errors here.
        tries = {CATALOGUE[alert.metric].title.lower() if "rank" in rows else alert.metric: weights}
    elif tries and not rows["own"].all():
        tries["precision" if alert.metric == "precision" else "recall"] = weights * rows["own"]
    for metric, own in tries.items():
        if own[now].any() and own[~now].any():
            search = SegmentSearch(binned, rows["wrong"], now, own)
            if (found := search.find({each.field for each in moved})) or search.rose_clearly:
                return found, not found, metric
    return [], False, ""


def _rows_changed(
    binned: Binned, now: Mask, weights: Floats, feature: FeatureShift
) -> FoundSegment | None:
    """The segment that holds nearly all of a field's new or missing values. It needs no labels."""
    if feature.change in ("rescaled", "shifted"):
        return None
    codes = binned.codes[[each.field for each in binned.fields].index(feature.field)]
    old, new = (np.bincount(codes[rows], weights[rows], binned.slots) for rows in (~now, now))
    changed = codes == (new / new.sum() - old / old.sum()).argmax()
    found = SegmentSearch(binned, changed, now, weights).find(without=feature.field)
    return found[0] if found and found[0].share >= _NEARLY_ALL else None


def _placed(
    binned: Binned,
    timeline: Timeline,
    weights: Floats,
    needed: Floats,
    segment: FoundSegment,
    moved: list[FeatureShift],
) -> list[FeatureShift]:
    """Inputs that moved only inside the segment are described there, where they show best."""
    now = timeline.now
    old, new = (np.average(segment.rows[rows], weights=weights[rows]) for rows in (~now, now))
    if not old / 1.5 < new < old * 1.5:  # It no longer holds the same kind of rows.
        return moved
    inside = features.moved(binned, timeline, weights * segment.rows, needed)
    outside = features.shifts(binned, now, weights * ~segment.rows) if inside else {}
    noise = features.shift_noise(now, weights * ~segment.rows) if inside else 0
    confined = {
        each.field: replace(each, where=segment.where)
        for each in inside
        if each.shift > max(2 * outside[each.field], 4 * (outside[each.field] - noise))
    }
    general = [each for each in moved if each.field not in confined]
    return sorted([*general, *confined.values()], key=lambda each: -each.shift)


def weak_segments(sample: OrderedSample) -> tuple[WeakSegment, ...]:
    rows = sample.rows.keep(sample.rows["label"] >= 0)
    if rows.size < _FEWEST_ROWS:
        return ()
    rows = at_most(rows, MOST_ROWS)
    binned, weights = Binned(rows, sample.vocabulary), rows["stands_for"] * rows["weight"]
    found = SegmentSearch(binned, rows["wrong"], np.ones(rows.size, bool), weights).find()
    return tuple(
        WeakSegment(
            each.where,
            in_words(each.where),
            round(float(rows["stands_for"][each.rows].sum())),
            1 - each.now,
        )
        for each in found
    )


def recent_shifts(sample: OrderedSample) -> dict[str, float]:
    """Each field's shift, from all the earlier rows to the latest."""
    rows = sample.rows.keep(~sample.rows["edited"])
    if (recent := min(rows.size // 4, _RECENT_ROWS)) < _FEWEST_ROWS:
        return {}
    earlier = at_most(rows[:-recent], _EARLIER_ROWS)
    rows = Table.concat([earlier, rows[-recent:]])
    binned = Binned(rows, sample.vocabulary, earlier.size)
    now = np.arange(rows.size) >= earlier.size
    return features.shifts(binned, now, rows["stands_for"]) if binned.fields else {}
