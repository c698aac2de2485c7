"""Evaluate finished sources from start to end. Nothing is kept afterwards."""

from collections import defaultdict
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing

from streameval.batch import Reading
from streameval.causes import Sampler
from streameval.errors import InputError
from streameval.formats import absent_everywhere
from streameval.monitor import Monitor
from streameval.pipeline.ahead import ahead
from streameval.pipeline.baselines import load_baselines
from streameval.pipeline.inlets import OneSource, feeds_of, in_other_role, is_joining, open_source
from streameval.pipeline.lane import Lane
from streameval.pipeline.news import chosen_fields, title
from streameval.settings import Settings
from streameval.snapshot import Snapshot
from streameval.sources.base import to_the_end
from streameval.status import Rejection

# Told the records read, the bytes read, and the bytes in all, which is 0 when not known.
Progress = Callable[[int, int, int], None]


def evaluate_files(settings: Settings, progress: Progress | None = None) -> Snapshot:
    """Raises `InputError`, with what was found, if a source or the whole gives nothing usable."""
    feeds = feeds_of(settings)
    joining = is_joining(feeds)
    with ExitStack() as stack:
        taken: defaultdict[object, set[tuple[int, int]]] = defaultdict(set)
        others = {feed.role: feed for feed in feeds}
        beside = {role: in_other_role(feed, feeds) for role, feed in others.items()}
        inlets = []
        for feed in feeds:
            source = open_source(feed, beside[feed.role], taken[feed.role, feed.model])
            inlets.append(OneSource(stack.enter_context(closing(source)), feed, joining))
        sampler = Sampler.of(settings)
        for inlet in inlets:
            inlet.lanes[0].reader.sample_with(sampler)
        monitor = stack.enter_context(closing(Monitor.from_settings(settings, live=False)))
        load_baselines(monitor, settings)
        with ahead(_readings(inlets, progress)) as readings:
            for lane, reading in readings:
                monitor.add(reading, lane.name, lane.feed.role)
        if joining and (absent := absent_everywhere(each.lanes[0].reader for each in inlets)):
            raise InputError(absent)
        monitor.finish()
        monitor.report_sources([status for inlet in inlets for status in inlet.statuses()])
        snapshot = monitor.snapshot()
    # Predictions that are all still pending can already have raised an early alert.
    if not (snapshot.records.evaluated or any(a.kind == "quality" for a in snapshot.alerts)):
        raise InputError(why_nothing(snapshot))
    return snapshot


def _readings(
    inlets: list[OneSource], progress: Progress | None
) -> Generator[tuple[Lane, Reading], None, None]:
    sizes = [_bytes_left(inlet) for inlet in inlets]
    total, records, done = sum(sizes), 0, 0
    for inlet, size in zip(inlets, sizes, strict=True):
        (lane,) = inlet.lanes
        for reading in lane.read(to_the_end(inlet.source)):
            if lane.reader.hopeless:
                raise _unusable(lane)
            yield lane, reading
            if progress:
                progress(records + lane.records, done + size - _bytes_left(inlet), total)
        yield from ((lane, reading) for reading in lane.finish())
        if lane.reader.problem:
            raise _unusable(lane)
        records, done = records + lane.records, done + size


def _unusable(lane: Lane) -> InputError:
    return InputError(f"{title(lane.name)}: {lane.reader.problem}")


def _bytes_left(inlet: OneSource) -> int:
    return int(inlet.source.status().get("bytes_behind") or 0)


def why_nothing(snapshot: Snapshot) -> str:
    records = snapshot.records
    facts = [
        f"{title(each.name)} holds no records" for each in snapshot.sources if not each.records
    ]
    facts += [*chosen_fields(snapshot.sources), *map(_describe, snapshot.rejections)]
    facts += snapshot.notes
    facts += [note for model in snapshot.models.values() for note in model.notes]
    facts += snapshot.join.notes if snapshot.join else ()
    if records.filtered:
        facts.append(f"{records.filtered:,} were left out by --where, --ignore-label or the format")
    if records.pending and snapshot.join is None:
        facts.append(
            f"{records.pending:,} predictions have no label; name its field with --label-field, "
            "or its source with --labels"
        )
    elif records.pending:
        facts.append(f"{records.pending:,} predictions found no label with the same id")
    return "\n  ".join(["nothing can be evaluated", *dict.fromkeys(facts)])


def _describe(rejection: Rejection) -> str:
    place = rejection.file + (f" line {rejection.line}" if rejection.line else "")
    return f"{rejection.count:,} rejected as {rejection.reason} ({place}: {rejection.detail})"
