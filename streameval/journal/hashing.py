"""64-bit hashes of whole columns. A missing value adds nothing, as if its column were absent."""

from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from streameval.batch import Array, Batch, Names

_ODD = np.uint64(0x9E3779B97F4A7C15)
_LOW_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)


def hash_ids(ids: Any) -> Array:
    """Hash an Arrow array of text, eight bytes at a time. Null gives 0. These hashes are stored.

    >>> import pyarrow as pa
    >>> mixed = hash_ids(pa.array(["order-12345", None, "7"]))
    >>> bool(mixed[0] == hash_ids(pa.array(["order-12345"]))[0]), int(mixed[1])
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
        hashes += _mixed(word, f"id {at}")
    return hashes


class RowHashes(NamedTuple):
    subject: Array  # the id and model, or 0 with no id
    identity: Array  # those, the version and the time
    output: Array  # the prediction and scores or, in a label file, the label
    values: Array  # all that is evaluated, but for slices
    slices: Array


def hash_rows(batch: Batch) -> RowHashes:
    ids = batch["id_hash"] if "id_hash" in batch else np.zeros(batch.size, np.uint64)
    subject = ids + _names(batch.model, "model")
    identity = subject + _names(batch.version, "version")
    if batch.time is not None:
        # In milliseconds, since two ways of writing one time can differ in the last bit.
        identity += _numbers(np.round(batch.time * 1000), "time")
    output = np.zeros(batch.size, np.uint64) + _names(batch.prediction, "prediction")
    for name in ("score", "confidence"):
        if name in batch:
            output += _numbers(batch[name], name)
    if batch.scores is not None:
        for name, column in zip(batch.score_classes, batch.scores.T, strict=True):
            output += _numbers(column, f"score {name}")
    for name in ("predicted_tags", "ranking"):
        if name in batch:
            output += _mixed(batch.lists(name).hashes(ordered=name == "ranking"), name)
    truth = _names(batch.label, "label")
    if "true_tags" in batch:
        truth = truth + _mixed(batch.lists("true_tags").hashes(), "true_tags")
    values = identity + output + truth
    if not batch.columns.keys() & {"prediction", "score", "scores"}:
        output += truth
    if batch.weight is not None:
        values += _numbers(batch.weight - 1, "weight")
    slices = np.zeros(batch.size, np.uint64)
    for name, names in batch.slices.items():
        slices += _names(names, f"slice {name}")
    return RowHashes(subject * (ids != 0), identity, output, values, slices)


def _seed(text: str) -> np.uint64:
    return np.uint64(xxh3_64_intdigest(text.encode(errors="surrogatepass")) | 1)


def _mixed(words: Array, name: str) -> Array:
    """Scramble in place, differently for each name. 0 stays 0."""
    words *= _ODD
    words ^= words >> np.uint64(32)
    words *= _seed(name)
    words ^= words >> np.uint64(29)
    return words


def _numbers(column: Array, name: str) -> Array:
    words = np.where(np.isnan(column), 0.0, column + 0.0).view(np.uint64)
    return _mixed(words ^ (words >> np.uint64(32)), name)


def _names(column: Names | None, name: str) -> Array:
    if column is None:
        return np.zeros(1, np.uint64)
    return column.lookup([_seed(f"{name}={value}") for value in column.values], np.uint64(0))
