"""A uniform 64-bit key for each row. Rows with one id have one key, in every process."""

from typing import Any

import numpy as np

from streameval.batch import Array, Batch

_ODD = np.uint64(0x9E3779B97F4A7C15)
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


def row_keys(rows: Batch, first_number: int) -> Array:
    """A row with no id gets a key of its own: from its serial, or else from ``first_number`` up."""
    if (joined := rows.get("id_hash")) is not None and joined.all():
        return _mixed(joined.copy())
    hashes = None if rows.id is None else _hash_texts(rows.id)
    if hashes is not None and joined is None and not rows.id.null_count:
        return _mixed(hashes)
    numbers = np.arange(-first_number - 1, -first_number - 1 - rows.size, -1)
    if rows.serial is not None:
        np.copyto(numbers, rows.serial, where=rows.serial >= 0)
    keys = numbers.view(np.uint64)
    if hashes is not None:
        keys = np.where(np.asarray(rows.id.is_valid()), hashes, keys)
    return _mixed(keys if joined is None else np.where(joined > 0, joined, keys))


def _mixed(keys: Array, rounds: int = 2) -> Array:
    for _ in range(rounds):
        keys ^= keys >> 32
        keys *= _ODD
    return keys


def _hash_texts(texts: Any) -> Array:
    """Hashes 8 bytes of every text at a time, which is several times quicker than text by text."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset).astype(np.int64)
    content = np.zeros(bounds[-1] - bounds[0] + 8, np.uint8)
    content[:-8] = np.frombuffer(data or b"", np.uint8, len(content) - 8, bounds[0])
    words = np.ndarray(len(content) - 7, "<u8", content, strides=(1,))
    starts, lengths = bounds[:-1] - bounds[0], np.diff(bounds)
    hashes, shortest = lengths.astype(np.uint64) * _ODD, lengths.min()
    for done in range(0, longest := lengths.max(), 8):
        rows = slice(None) if done < shortest else np.flatnonzero(lengths > done)
        if shortest == longest:
            word = words[done::longest][: len(texts)].copy()
        else:
            word = words[starts[rows] + done]
        if done + 8 > shortest:
            word &= _FIRST_BYTES.take(lengths[rows] - done, mode="clip")
        word ^= hashes[rows]
        hashes[rows] = _mixed(word, 1)
    return hashes
