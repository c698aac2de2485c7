"""A source keeps its stored position when only the way to reach it changes."""

import pytest

from streameval.pipeline.feeds import feed_key, feeds_of, stored_key
from streameval.settings import load_settings


def feeds(sources):
    query = {} if "kafka" in sources else {"query": "SELECT * FROM t"}
    return feeds_of(load_settings(sources=sources.split(), **query))


@pytest.mark.parametrize(
    ("before", "after", "kept"),
    [
        ("kafka://a:1/t", "kafka://a:1,b:1/t/", True),
        ("postgresql://me@a/shop", "postgres://you@a/shop?sslrootcert=/etc/ca.crt", True),
        ("sqlite:////old/runs.db", "sqlite:////new/runs.db", False),
        ("postgresql://me@staging/shop", "postgresql://me@prod/shop", False),
        ("postgresql://me@/shop?host=a", "postgresql://me@/shop?host=b", False),
        ("kafka://a:1/t", "kafka://a:1/u", False),
        ("postgresql://me@a/shop", "postgresql://me@a/other", False),
        ("kafka://a:1/t", "kafka://b:1/t kafka://a:1/t", False),
        ("kafka://a:1/t", "kafka://b:1/t kafka://c:1/t", False),
        ("kafka://a:1/t kafka://b:1/t", "kafka://c:1/t", False),
    ],
)
def test_which_sources_keep_their_key(before, after, kept):
    stored, now = list(map(feed_key, feeds(before))), feeds(after)
    assert stored_key(now[0], now, stored) == (stored[0] if kept else feed_key(now[0]))
