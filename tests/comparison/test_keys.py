import numpy as np
import pyarrow as pa

from streameval.batch import Batch
from streameval.comparison.keys import row_keys


def keys(ids):
    return row_keys(Batch(len(ids), id=ids), 0)


def test_an_id_has_one_key_whatever_its_neighbours():
    ids = pa.array(["7", "é" * 9, None, "12345678", "123456789", "a" * 40, "7\0"])
    together = keys(ids)
    assert len(set(together)) == len(ids)
    assert all(keys(ids[at : at + 1])[0] == together[at] for at in (0, 1, 3, 4, 5, 6))


def test_similar_ids_get_distinct_uniform_keys():
    found = keys(pa.array([f"request-{a}-{b:09d}" for a in range(200) for b in range(500)]))
    assert len(np.unique(found)) == len(found)
    assert np.bincount((found >> 58).astype(int)).std() < 1.3 * (len(found) / 64) ** 0.5
