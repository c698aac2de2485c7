"""Open the source that each feed names. Each kind is imported only if it is needed."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence

from streameval.errors import SettingsError
from streameval.pipeline.feeds import feed_key, in_other_role, stored_key
from streameval.settings import Feed
from streameval.settings.object_urls import is_object_url
from streameval.sources.base import Source
from streameval.sources.files import FileList
from streameval.sources.paths import FilePattern, is_pipe
from streameval.utils.codec import Changes, nest

# The key that a source is stored under, the source, and the feeds that it serves.
Followed = tuple[str, Source, Sequence[Feed]]


def open_source(
    feed: Feed, others: Sequence[str] = (), taken: set[Hashable] | None = None
) -> Source:
    """A source to read to its end. See `FilePattern` for ``others``, `FileList` for ``taken``."""
    taken = set() if taken is None else taken
    if feed.source == "http":
        raise SettingsError("http never ends, so only `streameval watch` can read it")
    if is_object_url(feed.source):
        from streameval.sources.objects import ObjectList, ObjectPattern

        return ObjectList(ObjectPattern(feed.source, others), taken)
    return _stream(feed, wake=None) or FileList(FilePattern(feed.source, others), taken)


def follow_sources(
    feeds: Sequence[Feed],
    stored: Collection[str],
    identity: str,
    wake: Callable[[], None],
    commit: Callable[[Changes], None],
) -> Iterator[Followed]:
    """``stored`` has the keys in the state.

    A file may pass from one source to another, so those of one role and model share a key.
    """
    groups: dict[str, list[Feed]] = {}
    for feed in feeds:
        key = stored_key(feed, feeds, stored)
        if feed.source == "http":
            yield key, _pushes(feed, wake, commit), [feed]
        elif source := _stream(feed, wake, key, identity):
            yield key, source, [feed]
        else:
            kind = "objects" if is_object_url(feed.source) else "files"
            groups.setdefault(f"{feed.role}:{feed.model or ''}:{kind}", []).append(feed)
    for key, group in groups.items():
        first, others = group[0], in_other_role(group[0], feeds)
        if is_object_url(first.source):
            from streameval.sources.objects import FollowedPrefix, ObjectPattern

            prefixes: list[FollowedPrefix] = []
            for feed in group:
                pattern, seconds = ObjectPattern(feed.source, others), feed.settings.poll_interval
                prefixes.append(FollowedPrefix(pattern, prefixes, seconds, wake))
                yield key, prefixes[-1], [feed]
        else:
            from streameval.sources.tailer.source import Tailer

            patterns = [FilePattern(feed.source, others) for feed in group]
            yield key, Tailer(patterns, repeats_count=first.role == "predictions"), group


def _pushes(feed: Feed, wake: Callable[[], None], commit: Callable[[Changes], None]) -> Source:
    from streameval.sources.push import PushSource

    key = feed_key(feed)
    return PushSource(feed.role, wake, lambda changes: commit(nest(key, changes)))


def _stream(
    feed: Feed, wake: Callable[[], None] | None, key: str = "", identity: str = ""
) -> Source | None:
    """The source, unless it is made of files. It is followed if there is a ``wake`` to call."""
    scheme, found, _ = feed.source.partition("://")
    if feed.is_database:
        from streameval.sources.sql.source import SqlSource

        return SqlSource(feed, wake, key)
    if found and scheme == "kafka":
        from streameval.sources.kafka import KafkaSource

        return KafkaSource(feed, wake is not None, identity)
    if found and scheme.isalnum() and not is_object_url(feed.source):
        raise SettingsError(
            f"{scheme}:// is not a kind of source; give a file, a quoted glob, a folder, -, "
            "s3://, gs:// or az://BUCKET/PATH, kafka://HOST:PORT/TOPIC, "
            "postgresql://USER@HOST/DATABASE, sqlite:///PATH or http"
        )
    if is_pipe(feed.source):
        from streameval.sources.pipe import PipeSource

        return PipeSource(feed.source, wake is not None)
    return None
