"""NumPy arrays as Arrow arrays. Import this only where ids are at hand, as pyarrow is slow to load.

pyarrow's own conversion imports pandas where it is installed, which doubles our start-up time.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from streameval.batch.arrays import Array


def from_numpy(values: Array) -> Any:
    stored = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [None, pa.py_buffer(np.ascontiguousarray(stored))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)
