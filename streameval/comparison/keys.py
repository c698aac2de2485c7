"""A uniform 64-bit key for each row. Rows with one id have one key, in every process."""

import numpy as np

from streameval.batch import Array, Batch
from streameval.batch.hashing import hash_texts

_ODD = np.uint64(0x9E3779B97F4A7C15)


def row_keys(rows: Batch, first_number: int) -> Array:
    """A row with no id gets a key of its own: from its serial, or else from ``first_number`` up."""
    if (joined := rows.get("id_hash")) is not None and joined.all():
        return _mixed(joined.copy())
    hashes = None if rows.id is None else hash_texts(rows.id)
    if hashes is not None and joined is None and not rows.id.null_count:
        return _mixed(hashes)
    numbers = np.arange(-first_number - 1, -first_number - 1 - rows.size, -1)
    if rows.serial is not None:
        np.copyto(numbers, rows.serial, where=rows.serial >= 0)
    keys = numbers.view(np.uint64)
    if hashes is not None:
        keys = np.where(np.asarray(rows.id.is_valid()), hashes, keys)
    return _mixed(keys if joined is None else np.where(joined > 0, joined, keys))


def _mixed(keys: Array) -> Array:
    for _ in range(2):
        keys ^= keys >> 32
        keys *= _ODD
    return keys
