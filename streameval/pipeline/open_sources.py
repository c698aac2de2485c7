"""Open what the settings name. Each is one source, or the files of several, with their readers."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from streameval.errors import SettingsError
from streameval.pipeline.source_reader import SourceReader, feed_key
from streameval.settings import Feed, Role, Settings
from streameval.settings.object_urls import is_object_url
from streameval.sources.base import (
    POLL_SECONDS,
    QUEUE_POLL_SECONDS,
    QUICK_POLL_SECONDS,
    Piece,
    Source,
)
from streameval.sources.files import FileList
from streameval.sources.objects import ObjectFollower, ObjectList, ObjectPattern
from streameval.sources.paths import FilePattern, is_pipe, source_key
from streameval.sources.pipe import PipeSource
from streameval.sources.push import PushSource
from streameval.sources.sql.source import SqlSource
from streameval.sources.tailer import Tailer
from streameval.status import Loss, SourceStatus
from streameval.utils.codec import Changes, nest

_POSITION = "position"


class OpenSource(Protocol):
    key: str
    readers: Sequence[SourceReader]

    @property
    def wants_commit(self) -> bool: ...

    @property
    def poll_seconds(self) -> float: ...

    def start(self, entries: Mapping[str, bytes]) -> None:
        """Go on from stored entries, if any."""

    def read(self) -> list[tuple[SourceReader, Piece]]: ...

    def behind(self) -> list[SourceReader]: ...

    def statuses(self) -> list[SourceStatus]: ...

    def changes(self) -> Changes: ...

    def committed(self) -> None: ...

    def close(self) -> None: ...


class OneSource:
    def __init__(self, source: Source, feed: Feed, joining: bool) -> None:
        self.key = feed_key(feed)
        self.source = source
        self.readers: Sequence[SourceReader] = [SourceReader(feed, source.name, joining)]

    @property
    def wants_commit(self) -> bool:
        return self.source.wants_commit

    @property
    def poll_seconds(self) -> float:
        if isinstance(self.source, PipeSource):
            return QUICK_POLL_SECONDS
        name = self.source.name
        queues = isinstance(self.source, SqlSource) or name == "http" or name.startswith("kafka://")
        return QUEUE_POLL_SECONDS if queues else POLL_SECONDS

    def start(self, entries: Mapping[str, bytes]) -> None:
        if _POSITION in entries:
            self.source.restore(entries[_POSITION])

    def read(self) -> list[tuple[SourceReader, Piece]]:
        return [(self.readers[0], piece) for piece in self.source.read()]

    def behind(self) -> list[SourceReader]:
        return list(self.readers) if self.source.behind else []

    def statuses(self) -> list[SourceStatus]:
        return [self.readers[0].status(self.source.status())]

    def changes(self) -> Changes:
        return {_POSITION: self.source.save()}

    def committed(self) -> None:
        self.source.committed()

    def close(self) -> None:
        self.source.close()


class Pushes(OneSource):
    """A push route, whose request log is stored beside its position."""

    source: PushSource

    def __init__(
        self, feed: Feed, joining: bool, wake: Callable[[], None], commit: Callable[[Changes], None]
    ) -> None:
        source = PushSource(feed.role, wake, lambda changes: commit(nest(self.key, changes)))
        super().__init__(source, feed, joining)

    def start(self, entries: Mapping[str, bytes]) -> None:
        super().start(entries)
        self.source.replay_log(entries)

    def changes(self) -> Changes:
        return super().changes() | self.source.log_deletions()


class PolledQuery(OneSource):
    source: SqlSource

    def __init__(self, feed: Feed, joining: bool, wake: Callable[[], None]) -> None:
        self.key, self.role, self._wake = feed_key(feed), feed.role, wake
        self.source = SqlSource(feed, following=True)
        self.readers = [SourceReader(feed, feed.source, joining, wants_ids=True)]

    def start(self, entries: Mapping[str, bytes]) -> None:
        self.source.follow(self.key, entries, self._wake)

    def changes(self) -> Changes:
        return self.source.changes()


class FollowedFiles:
    """The file sources of one role and model, since a file may pass from one to another.

    Those in buckets are a group of their own.
    """

    wants_commit = False

    def __init__(
        self, feeds: Sequence[Feed], others: Sequence[str], joining: bool, wake: Callable[[], None]
    ) -> None:
        self.role, in_buckets = feeds[0].role, is_object_url(feeds[0].source)
        self.key = f"{self.role}:{feeds[0].model or ''}:{'objects' if in_buckets else 'files'}"
        self._readers = {
            source_key(feed.source): SourceReader(feed, feed.source, joining, wants_ids=True)
            for feed in feeds
        }
        self.readers: Sequence[SourceReader] = list(self._readers.values())
        self._tailer: Tailer | ObjectFollower
        if in_buckets:
            prefixes = [ObjectPattern(feed.source, others) for feed in feeds]
            self._tailer = ObjectFollower(prefixes, feeds[0].settings.poll_interval, wake)
        else:
            patterns = [FilePattern(feed.source, others) for feed in feeds]
            self._tailer = Tailer(patterns, repeats_count=self.role == "predictions")

    @property
    def poll_seconds(self) -> float:
        return QUICK_POLL_SECONDS if self._tailer.has_turnover else POLL_SECONDS

    def start(self, entries: Mapping[str, bytes]) -> None:
        self._tailer.restore(entries)
        self._tailer.start()

    def read(self) -> list[tuple[SourceReader, Piece]]:
        return [(self._readers[key], piece) for key, piece in self._tailer.read()]

    def behind(self) -> list[SourceReader]:
        return [self._readers[key] for key in self._tailer.behind()]

    def statuses(self) -> list[SourceStatus]:
        return [self._readers[key].status(each) for key, each in self._tailer.status().items()]

    def changes(self) -> Changes:
        return self._tailer.changes()

    def committed(self) -> None:
        pass

    def close(self) -> None:
        self._tailer.close()


def pipe_losses(sources: Sequence[OpenSource]) -> list[tuple[SourceReader, Piece]]:
    """What a crash cost the sources that cannot be read again."""
    loss = Loss("pipe_crash", detail="the last run crashed, and a pipe cannot be read again")
    single = (each for each in sources if isinstance(each, OneSource))
    return [(each.readers[0], loss) for each in single if isinstance(each.source, PipeSource)]


def feeds_of(settings: Settings) -> list[Feed]:
    """Each source once. ``http`` among the predictions takes labels too."""
    feeds = settings.feeds()
    if not any(feed.role == "predictions" for feed in feeds):
        raise SettingsError("name a source of predictions: a file, a quoted glob, a folder or -")
    pushed = [feed for feed in feeds if feed.source == "http"]
    feeds += [replace(feed, role="labels") for feed in pushed]
    feeds = list({feed_key(feed): feed for feed in feeds}.values())
    if len({feed.model for feed in pushed}) > 1:
        raise SettingsError("http can be a source only once; pushed records may name their model")
    if sum(feed.source == "-" for feed in feeds) > 1:
        raise SettingsError("standard input (-) can be read only once; give the other as a file")
    for role, option in (("predictions", "--query"), ("labels", "--label-query")):
        queried = [feed for feed in feeds if feed.role == role and feed.is_database]
        if not queried and getattr(settings, option[2:].replace("-", "_")):
            raise SettingsError(f"{option} needs a postgresql:// or sqlite:// source of {role}")
    return feeds


def is_joining(feeds: Sequence[Feed]) -> bool:
    return any(feed.role == "labels" for feed in feeds)


def open_source(
    feed: Feed, others: Sequence[str] = (), taken: set[Hashable] | None = None
) -> Source:
    """A source to read to its end. See `FilePattern` for ``others``, `FileList` for ``taken``."""
    if feed.source == "http":
        raise SettingsError("http never ends, so only `streameval watch` can read it")
    if feed.is_database:
        return SqlSource(feed)
    taken = set() if taken is None else taken
    if is_object_url(feed.source):
        return ObjectList(ObjectPattern(feed.source, others), taken)
    return _stream(feed, follow=False) or FileList(FilePattern(feed.source, others), taken)


def in_other_role(feed: Feed, feeds: Sequence[Feed]) -> list[str]:
    return [other.source for other in feeds if other.role != feed.role]


def open_live(
    feeds: Sequence[Feed],
    identity: str,
    wake: Callable[[], None],
    commit: Callable[[Changes], None],
    into: list[OpenSource],
) -> dict[Role, PushSource]:
    """Add each source to ``into`` as it is opened, and return the sources that take pushes."""
    joining, push, files = is_joining(feeds), {}, dict[object, list[Feed]]()
    for feed in feeds:
        if feed.source == "http":
            into.append(opened := Pushes(feed, joining, wake, commit))
            push[feed.role] = opened.source
        elif feed.is_database:
            into.append(PolledQuery(feed, joining, wake))
        elif source := _stream(feed, follow=True, identity=identity):
            into.append(OneSource(source, feed, joining))
        else:
            files.setdefault((feed.role, feed.model, is_object_url(feed.source)), []).append(feed)
    for group in files.values():
        into.append(FollowedFiles(group, in_other_role(group[0], feeds), joining, wake))
    return push


def _stream(feed: Feed, follow: bool, identity: str = "") -> Source | None:
    """The source, unless it is made of files."""
    scheme, found, _ = feed.source.partition("://")
    if found and scheme == "kafka":
        from streameval.sources.kafka import KafkaSource

        return KafkaSource(feed, follow, identity)
    if found and scheme.isalnum() and not is_object_url(feed.source):
        raise SettingsError(
            f"{scheme}:// is not a kind of source; give a file, a quoted glob, a folder, -, "
            "s3://, gs:// or az://BUCKET/PATH, kafka://HOST:PORT/TOPIC, "
            "postgresql://USER@HOST/DATABASE, sqlite:///PATH or http"
        )
    return PipeSource(feed.source, follow) if is_pipe(feed.source) else None
