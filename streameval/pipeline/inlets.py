"""Open what the settings name. An inlet is a source, or the files of several, with their lanes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Protocol

from streameval.errors import SettingsError
from streameval.pipeline.lane import Lane, lane_key
from streameval.settings import Feed, Role, Settings
from streameval.sources.base import Piece, Source
from streameval.sources.files import FileList
from streameval.sources.paths import Pattern, is_pipe, source_key
from streameval.sources.pipe import PipeSource
from streameval.sources.push import PushSource
from streameval.sources.tailer import Tailer
from streameval.status import Loss, SourceStatus
from streameval.utils.codec import Changes, nest

_POSITION = "position"


class Inlet(Protocol):
    key: str
    lanes: Sequence[Lane]

    @property
    def wants_commit(self) -> bool: ...

    def start(self, entries: Mapping[str, bytes]) -> None:
        """Go on from stored entries, if any."""

    def read(self) -> list[tuple[Lane, Piece]]: ...

    def behind(self) -> list[Lane]: ...

    def statuses(self) -> list[SourceStatus]: ...

    def changes(self) -> Changes: ...

    def committed(self) -> None: ...

    def close(self) -> None: ...


class OneSource:
    def __init__(self, source: Source, feed: Feed, joining: bool) -> None:
        self.key = lane_key(feed)
        self.source = source
        self.lanes: Sequence[Lane] = [Lane(feed, source.name, joining)]

    @property
    def wants_commit(self) -> bool:
        return self.source.wants_commit

    def start(self, entries: Mapping[str, bytes]) -> None:
        if _POSITION in entries:
            self.source.restore(entries[_POSITION])

    def read(self) -> list[tuple[Lane, Piece]]:
        return [(self.lanes[0], piece) for piece in self.source.read()]

    def behind(self) -> list[Lane]:
        return list(self.lanes) if self.source.behind else []

    def statuses(self) -> list[SourceStatus]:
        return [self.lanes[0].status(self.source.status())]

    def changes(self) -> Changes:
        return {_POSITION: self.source.save()}

    def committed(self) -> None:
        self.source.committed()

    def close(self) -> None:
        self.source.close()


class Pushes(OneSource):
    """A push route, whose journal is stored beside its position."""

    source: PushSource

    def __init__(
        self, feed: Feed, joining: bool, wake: Callable[[], None], commit: Callable[[Changes], None]
    ) -> None:
        source = PushSource(feed.role, wake, lambda changes: commit(nest(self.key, changes)))
        super().__init__(source, feed, joining)

    def start(self, entries: Mapping[str, bytes]) -> None:
        super().start(entries)
        self.source.replay_journal(entries)

    def changes(self) -> Changes:
        return super().changes() | self.source.journal_deletions()


class FollowedFiles:
    """All the file sources of one role and model, since a file may pass from one to another."""

    wants_commit = False

    def __init__(self, feeds: Sequence[Feed], others: Sequence[str], joining: bool) -> None:
        self.role = feeds[0].role
        self.key = f"{self.role}:{feeds[0].model or ''}:files"
        self._lanes = {
            source_key(feed.source): Lane(feed, feed.source, joining, wants_ids=True)
            for feed in feeds
        }
        self.lanes: Sequence[Lane] = list(self._lanes.values())
        patterns = [Pattern(feed.source, others) for feed in feeds]
        self._tailer = Tailer(patterns)

    def start(self, entries: Mapping[str, bytes]) -> None:
        self._tailer.restore(entries)
        self._tailer.start()

    def read(self) -> list[tuple[Lane, Piece]]:
        return [(self._lanes[key], piece) for key, piece in self._tailer.read()]

    def behind(self) -> list[Lane]:
        return [self._lanes[key] for key in self._tailer.behind()]

    def statuses(self) -> list[SourceStatus]:
        return [self._lanes[key].status(each) for key, each in self._tailer.status().items()]

    def changes(self) -> Changes:
        return self._tailer.changes()

    def committed(self) -> None:
        pass

    def close(self) -> None:
        self._tailer.close()


def pipe_losses(inlets: Sequence[Inlet]) -> list[tuple[Lane, Piece]]:
    """What a crash cost the sources that cannot be read again."""
    loss = Loss("pipe_crash", detail="the last run crashed, and a pipe cannot be read again")
    sources = (each for each in inlets if isinstance(each, OneSource))
    return [(each.lanes[0], loss) for each in sources if isinstance(each.source, PipeSource)]


def feeds_of(settings: Settings) -> list[Feed]:
    """Each source once. ``http`` among the predictions takes labels too."""
    feeds = settings.feeds()
    if not any(feed.role == "predictions" for feed in feeds):
        raise SettingsError("name a source of predictions: a file, a quoted glob, a folder or -")
    pushed = [feed for feed in feeds if feed.source == "http"]
    feeds += [replace(feed, role="labels") for feed in pushed]
    feeds = list({lane_key(feed): feed for feed in feeds}.values())
    if len({feed.model for feed in pushed}) > 1:
        raise SettingsError("http can be a source only once; pushed records may name their model")
    if sum(feed.source == "-" for feed in feeds) > 1:
        raise SettingsError("standard input (-) can be read only once; give the other as a file")
    return feeds


def is_joining(feeds: Sequence[Feed]) -> bool:
    return any(feed.role == "labels" for feed in feeds)


def open_source(
    feed: Feed, others: Sequence[str] = (), taken: set[tuple[int, int]] | None = None
) -> Source:
    """A source that is read to its end. See `Pattern` for ``others``, `FileList` for ``taken``."""
    if feed.source == "http":
        raise SettingsError("http never ends, so only `streameval watch` can read it")
    return _stream(feed, follow=False) or FileList(
        Pattern(feed.source, others), set() if taken is None else taken
    )


def in_other_role(feed: Feed, feeds: Sequence[Feed]) -> list[str]:
    return [other.source for other in feeds if other.role != feed.role]


def open_live(
    feeds: Sequence[Feed],
    identity: str,
    wake: Callable[[], None],
    commit: Callable[[Changes], None],
    into: list[Inlet],
) -> dict[Role, PushSource]:
    """Add an inlet for every feed, as it is opened, and return the sources that take pushes."""
    joining, push, files = is_joining(feeds), {}, []
    for feed in feeds:
        if feed.source == "http":
            into.append(inlet := Pushes(feed, joining, wake, commit))
            push[feed.role] = inlet.source
        elif source := _stream(feed, follow=True, identity=identity):
            into.append(OneSource(source, feed, joining))
        else:
            files.append(feed)
    for _, alike in groupby(files, key=lambda feed: (feed.role, feed.model)):
        group = list(alike)
        into.append(FollowedFiles(group, in_other_role(group[0], feeds), joining))
    return push


def _stream(feed: Feed, follow: bool, identity: str = "") -> Source | None:
    """The source, unless it is made of files."""
    scheme, found, _ = feed.source.partition("://")
    if found and scheme == "kafka":
        from streameval.sources.kafka import KafkaSource

        return KafkaSource(feed, follow, identity)
    if found and scheme.isalnum():
        raise SettingsError(
            f"{scheme}:// is not a kind of source; give a file, a quoted glob, a folder, -, "
            "kafka://HOST:PORT/TOPIC or http"
        )
    return PipeSource(feed.source, follow) if is_pipe(feed.source) else None
