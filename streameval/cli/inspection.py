"""What the first records of each source come to, as plain data.

They go through the same sources, formats and monitor as a report's, so what is found here is what
`report` and `watch` would find. No state is opened and no position is stored.
"""

import math
import re
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from streameval.batch import LIST_COLUMNS, Batch, Chunk, Names, Reading
from streameval.formats.syntax.parquet import open_parquet
from streameval.monitor import Monitor
from streameval.pipeline.feeds import feeds_of, in_other_role, is_joining
from streameval.pipeline.open_sources import open_source
from streameval.pipeline.source_reader import SourceReader
from streameval.result import iso_time
from streameval.settings import Feed, Settings
from streameval.snapshot import SCHEMA_VERSION, Snapshot, plain
from streameval.sources.base import Source
from streameval.status import Rejection
from streameval.utils.text import encodable
from streameval.values.classes import natural_order

SAMPLE_RECORDS = 250_000
# For a pipe that never ends.
SAMPLE_SECONDS = 10.0
QUIET_SECONDS = 2.0
SHOWN_ROWS = 5
_EXCERPT_CHARACTERS = 500
_COLUMNS = (
    *("line", "id", "time", "model", "version"),
    *("label", "prediction", "score", "confidence", "scores", "weight"),
)
_HEXADECIMAL = re.compile(r"(0x)?[0-9a-f]+", re.IGNORECASE)
_PUSHES = "pushes cannot be sampled; save a request's body to a file and inspect that"


@dataclass
class _FirstRecords:
    reader: SourceReader
    complete: bool = False
    rows: list[dict[str, Any]] = field(default_factory=list)
    labels: Counter[str] = field(default_factory=Counter)
    predictions: Counter[str] = field(default_factory=Counter)
    ids: set[str] = field(default_factory=set)
    problem: str | None = None
    # A record may start in the chunk before the one that completes it.
    chunks: deque[Chunk] = field(default_factory=lambda: deque(maxlen=2))
    excerpts: dict[tuple[str, int | None], str | None] = field(default_factory=dict)

    def quote(self, rejections: Iterable[Rejection]) -> list[dict[str, Any]]:
        """This source's rejections, each with the text of its first record."""
        own = [each for each in rejections if each.source in ("", encodable(self.reader.name))]
        for place in {(each.file, each.line) for each in own} - self.excerpts.keys():
            self.excerpts[place] = _excerpt(self.chunks, *place)
        return [plain(each) | {"text": self.excerpts[each.file, each.line]} for each in own]

    def add(self, reading: Reading) -> None:
        batch = reading.batch
        self.quote([*reading.rejections, *reading.ignored_values])
        self.rows += _rows(batch[: SHOWN_ROWS - len(self.rows)])
        self.labels.update(_counts(_classes(batch, "label", "true_tags")))
        self.predictions.update(_counts(_classes(batch, "prediction", "predicted_tags")))
        if batch.id is not None:
            self.ids.update(filter(None, batch.id.to_pylist()))


def examine(settings: Settings) -> dict[str, Any]:
    """The form of ``inspect --json``."""
    feeds = feeds_of(settings)
    # Only reading is in question, and drift would be the slowest part.
    unwatched = replace(settings, drift_detector="none", baseline=None)
    with closing(Monitor.from_settings(unwatched, live=False)) as monitor:
        samples = [_sample(feed, feeds, monitor) for feed in feeds if feed.source != "http"]
        monitor.finish()
        snapshot = monitor.snapshot()
    ids = _matching_ids(samples) if any(s.reader.feed.role == "labels" for s in samples) else None
    advice = [f"http: {_PUSHES}"] if len(samples) < len(feeds) else []
    if ids and ids["matching_as_hex"] > ids["matching"] and not settings.id_base:
        advice.append(f"give --id-base hex, and {ids['matching_as_hex']:,} ids match")
    advice += _advice(samples, snapshot)
    return {
        "schema_version": SCHEMA_VERSION,
        "sources": [_describe(sample, snapshot) for sample in samples],
        "models": [
            {
                "name": result.model,
                "outcomes": result.outcomes,
                "classes": sorted(result.classes, key=natural_order),
                "positive": result.positive,
            }
            for result in snapshot.results
            if result.window is None and result.slice is None
        ],
        "ids": ids,
        "records": plain(snapshot.records),
        "advice": list(dict.fromkeys(advice)),
    }


def _sample(feed: Feed, feeds: list[Feed], monitor: Monitor) -> _FirstRecords:
    with closing(open_source(feed, in_other_role(feed, feeds))) as source:
        sample = _FirstRecords(SourceReader(feed, is_joining(feeds)))
        for reading in _first_readings(source, sample):
            sample.add(reading)
            monitor.add(reading, feed.source, feed.role)
        sample.complete = source.finished
        sample.problem = sample.reader.status(source.status()).problem
    return sample


def _first_readings(source: Source, sample: _FirstRecords) -> Iterator[Reading]:
    reader = sample.reader
    deadline = quiet_at = time.monotonic() + SAMPLE_SECONDS
    begun = False  # A large object takes long to give its first line.
    while not source.finished:
        now = time.monotonic()
        if (begun and now > deadline) or (now > quiet_at and not source.behind):
            return
        for piece in source.read():
            begun, quiet_at = True, now + QUIET_SECONDS
            if isinstance(piece, Chunk) and (piece.data or piece.path or piece.table):
                sample.chunks.append(piece)
            for reading in reader.read([piece]):
                yield reading
                if reader.records >= SAMPLE_RECORDS:
                    return
    yield from reader.finish()


def _classes(batch: Batch, role: str, tags: str) -> Names | None:
    return batch.lists(tags).names if tags in batch else batch.columns.get(role)


def _counts(column: Names | None) -> dict[str, int]:
    if column is None:
        return {}
    return {name: n for name, n in zip(column.values, column.counts(), strict=True) if n}


def _commonest_first(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], natural_order(item[0]))))


def _rows(batch: Batch) -> list[dict[str, Any]]:
    columns = {name: _values(getattr(batch, name)) for name in _COLUMNS}
    columns["time"] = [None if math.isnan(each) else iso_time(each) for each in columns["time"]]
    columns["scores"] = [dict(zip(batch.score_classes, s, strict=True)) for s in columns["scores"]]
    for name, role in LIST_COLUMNS.items():
        for row, names in enumerate(batch.lists(name).to_list() if name in batch else ()):
            if names:
                columns[role][row] = f"[{', '.join(map(str, names))}]"
    columns |= {f"by {name}": column.to_list() for name, column in batch.slices.items()}
    return [
        plain({name: values[row] for name, values in columns.items() if values})
        for row in range(batch.size)
    ]


def _values(column: Any) -> list[Any]:
    if column is None:
        return []
    if isinstance(column, Names):
        return column.to_list()
    return list(column.tolist() if isinstance(column, np.ndarray) else column.to_pylist())


def _excerpt(chunks: Iterable[Chunk], file: str, line: int | None) -> str | None:
    """A rejection holds no text, so that no record reaches a log or a report."""
    for chunk in chunks:
        if chunk.file == file and line is not None and line >= chunk.first_line:
            text = _arrow_row(chunk, line) or _line(chunk.data, line - chunk.first_line)
            if text:
                return text[:_EXCERPT_CHARACTERS] + "…" * (len(text) > _EXCERPT_CHARACTERS)
    return None


def _line(data: bytes, position: int) -> str:
    rest = b"".join(data.split(b"\n", position)[position:])[: 4 * _EXCERPT_CHARACTERS + 4]
    line = rest.partition(b"\n")[0].strip()
    # An indented record goes on below its opening brace.
    return (b" ".join(rest.split()) if line == b"{" else line).decode(errors="replace")


def _arrow_row(chunk: Chunk, row: int) -> str | None:
    if chunk.table:
        return "".join(map(str, chunk.table.slice(row - chunk.first_line, 1).to_pylist()))
    if chunk.path or chunk.data.startswith(b"PAR1"):
        with suppress(pa.ArrowException, OSError, ValueError):
            file = pyarrow.parquet.ParquetFile(open_parquet(chunk.path or chunk.data))
            for batch in file.iter_batches(1024):
                if row <= batch.num_rows:
                    return str(batch.slice(row - 1, 1).to_pylist()[0])
                row -= batch.num_rows
    return None


def _describe(sample: _FirstRecords, snapshot: Snapshot) -> dict[str, Any]:
    reader = sample.reader
    return {
        "name": reader.name,
        "role": reader.feed.role,
        "format": reader.parser.format,
        "records": reader.records,
        "complete": sample.complete,
        "fields": reader.parser.fields,
        "found": list(reader.parser.found),
        "rows": sample.rows,
        "labels": _commonest_first(sample.labels),
        "predictions": _commonest_first(sample.predictions),
        "rejections": sample.quote(snapshot.rejections),
        "ignored_values": sample.quote(snapshot.ignored_values),
        "problem": sample.problem,
    }


def _matching_ids(samples: list[_FirstRecords]) -> dict[str, Any]:
    sides: dict[str, set[str]] = {"predictions": set(), "labels": set()}
    for sample in samples:
        sides[sample.reader.feed.role] |= sample.ids
    predictions, labels = sides["predictions"], sides["labels"]
    as_hex = {str(int(id, 16)) for id in labels if _HEXADECIMAL.fullmatch(id)}
    return {
        "predictions": len(predictions),
        "labels": len(labels),
        "matching": len(predictions & labels),
        "matching_as_hex": len(predictions & as_hex),
        "unmatched_prediction": min(predictions - labels, default=None),
        "unmatched_label": min(labels - predictions, default=None),
    }


def _advice(samples: list[_FirstRecords], snapshot: Snapshot) -> Iterator[str]:
    for sample in samples:
        name, problem = sample.reader.name, sample.problem
        if problem or not sample.reader.records:
            problem = problem or "it holds no records"
            yield problem if problem.startswith(f"{name}, ") else f"{name}: {problem}"
    if any(sample.problem and not sample.rows for sample in samples):
        return  # Anything further would only be a result of that.
    for each in (*snapshot.rejections, *snapshot.ignored_values):
        if " --" in each.detail:
            yield f"{each.source}: {each.detail}"
    yield from snapshot.notes
    yield from snapshot.join.notes if snapshot.join else ()
    for name, model in snapshot.models.items():
        prefix = f"model {name}: " if len(snapshot.models) > 1 else ""
        yield from (prefix + note for note in (*snapshot.result(name).notes, *model.notes))
