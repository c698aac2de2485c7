"""The feeds that some settings name, and how each is known in stored state."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from streameval.errors import SettingsError
from streameval.settings import Feed, Settings
from streameval.sources.paths import source_key

# The parts of a feed's key that name a topic or a database, and not a way to reach it.
_NAME = re.compile(r"(.*?:)(?:kafka://[^/]*/([^/]+)/?|postgres\w*://(?:[^/?]*@)?([^/?@]+/[^?]+).*)")


def feed_key(feed: Feed) -> str:
    return f"{feed.role}:{feed.model or ''}:{source_key(feed.source)}"


def stored_key(feed: Feed, feeds: Sequence[Feed], stored: Collection[str]) -> str:
    """A topic keeps its key with other brokers, and a database with another login or parameters."""
    key, current = feed_key(feed), set(map(feed_key, feeds))
    if key in stored or not (name := _name(key)):
        return key
    left = [each for each in stored if each not in current and _name(each) == name]
    new = [each for each in current if each not in stored and _name(each) == name]
    return left[0] if len(left) == len(new) == 1 else key


def _name(key: str) -> tuple[str, ...] | None:
    return found.groups() if (found := _NAME.fullmatch(key)) else None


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


def in_other_role(feed: Feed, feeds: Sequence[Feed]) -> list[str]:
    return [other.source for other in feeds if other.role != feed.role]
