"""64-bit hashes of rows. A missing value adds nothing, as if its column were absent."""

from typing import NamedTuple

import numpy as np

from streameval.batch import Array, Batch, Names
from streameval.batch.hashing import hash_texts, mixed, seed_of


class RowHashes(NamedTuple):
    subject: Array  # the id and model, or 0 with no id
    identity: Array  # those, the version and the time
    output: Array  # the prediction and scores or, in a label file, the label
    truth: Array  # the label or true tags
    values: Array  # all that is evaluated, but for slices
    slices: Array


def with_id_hashes(batch: Batch) -> Batch:
    if batch.id is None or not batch.size:
        return batch
    return batch.replace(id_hash=hash_texts(batch.id))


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
            output += mixed(batch.lists(name).hashes(ordered=name == "ranking"), name)
    truth = np.broadcast_to(_names(batch.label, "label"), batch.size)
    if "true_tags" in batch:
        truth = truth + mixed(batch.lists("true_tags").hashes(), "true_tags")
    values = identity + output + truth
    if not batch.columns.keys() & {"prediction", "score", "scores"}:
        output += truth
    if batch.weight is not None:
        values += _numbers(batch.weight - 1, "weight")
    slices = np.zeros(batch.size, np.uint64)
    for name, names in batch.slices.items():
        slices += _names(names, f"slice {name}")
    return RowHashes(subject * (ids != 0), identity, output, truth, values, slices)


def _numbers(column: Array, name: str) -> Array:
    words = np.where(np.isnan(column), 0.0, column + 0.0).view(np.uint64)
    return mixed(words ^ (words >> np.uint64(32)), name)


def _names(column: Names | None, name: str) -> Array:
    if column is None:
        return np.zeros(1, np.uint64)
    return column.lookup([seed_of(f"{name}={value}") for value in column.values], np.uint64(0))
