"""A segment's index finds what a scan finds, as it grows, merges and is sealed."""

import numpy as np

from streameval.join.index import IdIndex


def found(index, ids):
    return sorted(pair for hits in index.search(ids) for pair in hits.pairs().tolist())


def scanned(stored, ids):
    rows = np.flatnonzero(np.isin(stored, ids))
    return (rows << 32 | ids.searchsorted(stored[rows])).tolist()


def test_an_index_finds_every_row_of_an_id_at_every_size():
    random = np.random.default_rng(0)
    ids = np.sort(random.integers(0, 2**64, 30_000, np.uint64))
    index, stored = IdIndex(capacity=500_000), ids[:0]
    for size in (1, 3, 40, 1, 900, 100, 20_000, 5000, 1000, 300_000, 7):
        index.add(added := random.choice(ids, size))
        stored = np.concatenate([stored, added])
        for asked in (ids[::300], ids):
            assert found(index, asked) == scanned(stored, asked)
    data = np.concatenate([part.view(np.uint8) for part in index.packed()])
    assert len(data) == 10 * len(stored)
    assert found(IdIndex.mapped(data, len(stored)), ids) == scanned(stored, ids)
