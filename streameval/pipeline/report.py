"""Evaluate finished sources from start to end. Nothing is kept afterwards."""

import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Hashable
from contextlib import ExitStack, closing

from streameval.batch import Reading
from streameval.causes import Sampler
from streameval.errors import InputError
from streameval.formats import absent_everywhere
from streameval.monitor import Monitor
from streameval.pipeline.baselines import load_baselines
from streameval.pipeline.feeds import feeds_of, in_other_role, is_joining
from streameval.pipeline.open_sources import open_source
from streameval.pipeline.prefetch import prefetch
from streameval.pipeline.source_reader import SourceReader
from streameval.pipeline.status_log import chosen_fields, title
from streameval.settings import Settings
from streameval.snapshot import Snapshot
from streameval.sources.base import Source, to_the_end
from streameval.status import Rejection, SourceStatus

# Told the records read, the bytes read, and the bytes in all, which is 0 when not known.
ProgressCallback = Callable[[int, int, int], None]


def evaluate_files(settings: Settings, progress: ProgressCallback | None = None) -> Snapshot:
    """Raises `InputError`, with what was found, if a source or the whole gives nothing usable."""
    feeds = feeds_of(settings)
    joining = is_joining(feeds)
    with ExitStack() as stack:
        taken: defaultdict[object, set[Hashable]] = defaultdict(set)
        others = {feed.role: feed for feed in feeds}
        beside = {role: in_other_role(feed, feeds) for role, feed in others.items()}
        sources: dict[SourceReader, Source] = {}
        for feed in feeds:
            source = open_source(feed, beside[feed.role], taken[feed.role, feed.model])
            sources[SourceReader(feed, joining)] = stack.enter_context(closing(source))
        sampler = Sampler.of(settings)
        for reader in sources:
            reader.parser.sample_with(sampler)
        if sampler:
            sampler.expect(_statuses(sources))
        monitor = stack.enter_context(closing(Monitor.from_settings(settings, live=False)))
        load_baselines(monitor, settings)
        abandoned = threading.Event()
        with prefetch(_readings(sources, progress, abandoned), abandoned) as readings:
            for reader, reading in readings:
                monitor.add(reading, reader.name, reader.feed.role)
        if joining and (absent := absent_everywhere(each.parser for each in sources)):
            raise InputError(absent)
        monitor.finish()
        monitor.report_sources(_statuses(sources))
        snapshot = monitor.snapshot()
    # Predictions that are all still pending can already have raised an early alert.
    if not (snapshot.records.evaluated or any(a.kind == "quality" for a in snapshot.alerts)):
        raise InputError(why_nothing(snapshot))
    return snapshot


def _statuses(sources: dict[SourceReader, Source]) -> list[SourceStatus]:
    return [reader.status(source.status()) for reader, source in sources.items()]


def _readings(
    sources: dict[SourceReader, Source],
    progress: ProgressCallback | None,
    abandoned: threading.Event,
) -> Generator[tuple[SourceReader, Reading], None, None]:
    sizes = list(map(_bytes_left, sources.values()))
    total, records, done = sum(sizes), 0, 0
    for (reader, source), size in zip(sources.items(), sizes, strict=True):
        reader.follow(sources)
        for reading in reader.read(to_the_end(source, abandoned)):
            if reader.parser.has_lasting_problem:
                raise _unusable(reader)
            yield reader, reading
            if progress:
                progress(records + reader.records, done + size - _bytes_left(source), total)
        yield from ((reader, reading) for reading in reader.finish())
        if reader.parser.problem:
            raise _unusable(reader)
        records, done = records + reader.records, done + size


def _unusable(reader: SourceReader) -> InputError:
    return InputError(f"{title(reader.name)}: {reader.parser.problem}")


def _bytes_left(source: Source) -> int:
    return int(source.status().get("bytes_behind") or 0)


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
    elif records.pending and not records.matched_labels:
        facts.append(f"{records.pending:,} predictions found no label with the same id")
    return "\n  ".join(["nothing can be evaluated", *dict.fromkeys(facts)])


def _describe(rejection: Rejection) -> str:
    place = rejection.file + (f" line {rejection.line}" if rejection.line else "")
    return f"{rejection.count:,} rejected as {rejection.reason} ({place}: {rejection.detail})"
