"""Each shortcut gives what the plain NumPy call gives, on both sides of its cut-off."""

import numpy as np
import pytest

from streameval.batch.arrays import bincount, distinct, group_rows, order_of
from streameval.batch.buckets import bucket_of, split_buckets
from streameval.batch.multiset import Multiset

SIZES = [1, 50, 20_000]


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("spread", [0, 1, 1_000, 1_680, 2**40])
def test_grouping_matches_numpy(random, size, spread):
    keys = random.integers(-20, 20, size) * spread
    values, places = np.unique(keys, return_inverse=True)
    assert [each.tolist() for each in distinct(keys)] == [values.tolist(), places.tolist()]
    groups = [(key, np.arange(size)[rows].tolist()) for key, rows in group_rows(keys)]
    assert groups == [(key, np.flatnonzero(keys == key).tolist()) for key in values]
    assert order_of(keys).tolist() == np.argsort(keys, stable=True).tolist()


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("codes", [2, 16, 17])
@pytest.mark.parametrize("least", [0, 5, 30])
def test_counts_match_numpy(random, size, codes, least):
    rows = random.integers(codes, size=size)
    assert bincount(rows, size=least).tolist() == np.bincount(rows, minlength=least).tolist()


@pytest.mark.parametrize(
    "times",
    [[], [np.nan], [np.nan, np.nan], [-1, 0, 59.9, 60], [61, np.nan, -61, 60, 1.7e9], [np.nan, 5]],
)
def test_every_row_is_in_the_bucket_of_its_time(times):
    wanted = {}
    for row, time in enumerate(times):
        wanted.setdefault(None if np.isnan(time) else time // 60, []).append(row)
    buckets = split_buckets(bucket_of(np.array(times, float), 60))
    assert {number: np.arange(len(times))[rows].tolist() for number, rows in buckets} == wanted


def test_a_multiset_gives_out_each_value_once(random):
    values = np.sort(random.integers(30, size=100))
    multiset, left = Multiset(values), values.tolist()
    for wanted in random.integers(-2, 33, size=(5, 40)):
        for value, position in zip(wanted, multiset.take(wanted), strict=True):
            assert position == (left.index(value) if value in left else -1)
            if position >= 0:
                left[position] = None
    assert multiset.taken.tolist() == [each is None for each in left]
