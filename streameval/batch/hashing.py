"""64-bit hashes of whole columns, the same in every process."""

from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from streameval.batch.arrays import Array

_ODD = np.uint64(0x9E3779B97F4A7C15)
_LOW_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)


def hash_texts(ids: Any) -> Array:
    """Hash an Arrow array of text, eight bytes at a time. Null gives 0. These hashes are stored.

    >>> import pyarrow as pa
    >>> hashes = hash_texts(pa.array(["order-12345", None, "7"]))
    >>> bool(hashes[0] == hash_texts(pa.array(["order-12345"]))[0]), int(hashes[1])
    (True, 0)
    """
    _, offsets, data = ids.buffers()
    bounds = np.frombuffer(offsets, np.int32)[ids.offset : ids.offset + len(ids) + 1]
    text = b"".join([memoryview(data or b"")[bounds[0] : bounds[-1]], bytes(8)])
    words = np.ndarray(len(text) - 7, "<u8", text, strides=(1,))
    lengths = np.diff(bounds)
    shortest, longest = int(lengths.min()), int(lengths.max())
    hashes = np.zeros(len(ids), np.uint64)
    for at in range(0, longest, 8):
        if shortest == longest:
            word = words[at::longest][: len(ids)] & _LOW_BYTES[min(longest - at, 8)]
        else:
            word = words[np.minimum(bounds[:-1] + (at - bounds[0]), len(words) - 1)]
            if shortest < at + 8:
                word &= _LOW_BYTES.take(lengths - at, mode="clip")
        hashes += mixed(word, f"id {at}")
    return hashes


def seed_of(text: str) -> np.uint64:
    return np.uint64(xxh3_64_intdigest(text.encode(errors="surrogatepass")) | 1)


def mixed(words: Array, name: str) -> Array:
    """Scramble in place, differently for each name. 0 stays 0."""
    words *= _ODD
    words ^= words >> np.uint64(32)
    words *= seed_of(name)
    words ^= words >> np.uint64(29)
    return words
