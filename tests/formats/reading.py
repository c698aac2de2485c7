"""Reads bytes or files as the pipeline would, and gathers what came of them."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streameval.batch import Batch, Chunk
from streameval.formats import Reader
from streameval.settings import Feed, load_settings


@dataclass
class Outcome:
    reader: Reader
    readings: list

    def __post_init__(self):
        self.batch = Batch.concat([reading.batch for reading in self.readings])
        self.filtered = sum(reading.filtered for reading in self.readings)
        self.rejections = [each for reading in self.readings for each in reading.rejections]
        self.ignored_values = [each for reading in self.readings for each in reading.ignored_values]
        self.rejected, self.ignored = _by_reason(self.rejections), _by_reason(self.ignored_values)
        self.problem, self.fields = self.reader.problem, self.reader.fields

    def __getitem__(self, column):
        """A column as a list, with None where a row has no value."""
        values = self.batch.slices.get(column) or getattr(self.batch, column, None)
        if values is None:
            return [None] * self.batch.size
        if isinstance(values, np.ndarray):
            return np.where(np.isnan(values), None, values).tolist()
        return values.to_pylist() if column == "id" else values.to_list()

    def rows(self, *columns):
        columns = columns or ("label", "prediction", "score")
        return list(zip(*map(self.__getitem__, columns), strict=True))

    def class_scores(self):
        return [dict(zip(self.batch.score_classes, row, strict=True)) for row in self["scores"]]


def _by_reason(rejections):
    counts = Counter()
    for each in rejections:
        counts[each.reason] += each.count
    return dict(counts)


def read(data, file="log.jsonl", role="predictions", joining=False, lines=None, **options):
    """Read text, bytes, records or a path. With ``lines``, feed so many at a time, and restart."""
    feed = Feed(file, role, load_settings(**options))
    reader = Reader(feed, joining)
    if isinstance(data, Path):
        if data.suffix == ".parquet":
            return Outcome(reader, list(reader.read([Chunk(b"", "s", data.name, path=str(data))])))
        data, file = data.read_bytes(), data.name
    if isinstance(data, list):
        data = "".join(json.dumps(record) + "\n" for record in data)
    data = data.encode() if isinstance(data, str) else data
    if lines is None:
        return Outcome(reader, list(reader.read([Chunk(data, "s", file, last=True)])))
    texts, readings = data.removesuffix(b"\n").split(b"\n"), []
    for start in range(0, len(texts), lines):
        saved, reader = reader.save(), Reader(feed, joining)
        reader.restore(saved)
        piece = b"\n".join([*texts[start : start + lines], b""])
        readings += reader.read([Chunk(piece, "s", file, start + 1)])
    return Outcome(reader, [*readings, *reader.finish()])
