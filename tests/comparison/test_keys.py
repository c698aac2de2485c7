import numpy as np
import pyarrow as pa

from streameval.batch import Batch
from streameval.comparison.keys import row_keys


def test_ids_made_of_several_counters_have_keys_of_their_own():
    numbers = range(50)
    ids = [f"u{a:03}-{b:03}-item{c:03}" for a in numbers for b in numbers for c in numbers]
    assert len(np.unique(row_keys(Batch(len(ids), id=pa.array(ids)), 0))) == len(ids)
