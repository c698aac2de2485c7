"""From a batch to rows that the join can use. Each record is taken in or rejected with a reason."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xxhash

from streameval.batch import JOIN_ID, OVERFLOW, Array, Batch, Mask, Names
from streameval.join.counts import JoinCounts, id_shape
from streameval.join.encoding import RowEncoder, hash_ids, most_names
from streameval.join.input_buffer import InputBatch, InputBuffer
from streameval.join.joined import NO_ROWS, Joined
from streameval.join.rows import BACKLOG, READ, SLICE, TIMED, JoinRows
from streameval.join.watermarks import Watermarks
from streameval.settings.schema import Role

# Too many names in one of these costs the record. Other fields only lose their value.
_ESSENTIAL = {"model": "models", "scope": "models", "prediction": "classes", "label": "classes"}
# Multiplying by an odd number spreads counters over the hash range and keeps them distinct.
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


@dataclass
class Validator:
    live: bool
    names: RowEncoder
    counts: JoinCounts
    watermarks: Watermarks

    def admit(self, origin: InputBatch, role: Role, now: float, buffer: InputBuffer) -> Joined:
        """Fill the buffer. What comes back needs no join: rejections, and complete records."""
        batch = origin.batch
        has_id = _has_id(batch)
        # An application's calls may have waited long in a buffer.
        read_at = batch["read_at"] if "read_at" in batch else np.full(batch.size, now, float)
        now = float(read_at[-1])
        rows = self._labels(origin, now) if role == "labels" else self._predictions(origin, now)
        if self.live:
            rows = rows.replace(read_at=read_at)
        if origin.revised:
            rows = rows.replace(revised=np.ones(rows.size, bool))
        usable, rejections = np.ones(batch.size, bool), []
        for faulty, reason, detail in _faults(rows, role, has_id):
            if (faulty := faulty & usable).any():
                rejections.append(origin.reject(np.flatnonzero(faulty), reason, detail))
                usable &= ~faulty
        if has_id[-1] and batch.id is not None:
            self.counts.last_ids[role] = id_shape(batch.id[-1].as_py())
        complete = NO_ROWS
        # A report stores these too, to hand them on in their turn.
        if self.live and (alone := usable & ~has_id).any():
            complete, usable = batch.keep(alone), usable & has_id
            self._count_complete(rows.keep(alone))
        if usable.any():
            rows = rows.replace(id=self._ids(batch, has_id), arrival=buffer.number(origin))
            self._take_in(rows.keep(usable), role, buffer)
        return Joined(complete, complete, rejections=rejections)

    def _count_complete(self, rows: JoinRows) -> None:
        for counter in ("accepted", "labelled", "evaluated"):
            self.counts.count(counter, rows["model"])

    def _take_in(self, rows: JoinRows, role: Role, buffer: InputBuffer) -> None:
        if role == "labels":
            buffer.labels.append(rows)
            return
        rows = self._without_overflow(rows)
        buffer.predictions.append(rows.replace(label=None, true_tags=None))
        if ("label" in rows or "revised" in rows) and (labels := _own_labels(rows)).size:
            buffer.labels.append(labels)
            newest = float(labels["at"].max(initial=-np.inf, where=labels["label"] >= 0))
            self.watermarks.newest_own_label = max(self.watermarks.newest_own_label, newest)

    def _labels(self, origin: InputBatch, now: float) -> JoinRows:
        batch = origin.batch
        rows = self.names.label_rows(batch, now)
        self.counts.last_label_time = now
        self.counts.scoped_labels = batch.model is not None or batch.version is not None
        for model, own in (batch.model or Names.constant(None, batch.size)).groups():
            timed = rows["timing"][own] == TIMED
            self.watermarks.note(origin.source, "labels", model, rows["at"][own], now, timed)
        if code := self.names.code("source", origin.source):
            rows = rows.replace(source=np.full(rows.size, code, np.int16))
        if self.live:
            files = batch.file or Names.constant(origin.file, rows.size)
            names = origin.lineages or files.values
            hashes = [xxhash.xxh32_intdigest(name.encode(errors="replace")) for name in names]
            rows = rows.replace(file=(files.lookup(hashes, 0) % 0xFFFF + 1).astype(np.uint16))
        if "timing" not in rows:
            return rows
        # With no time, a label is for the latest prediction so far; in a report, for any of them.
        latest = np.minimum(rows["at"], self.watermarks.newest("predictions"))
        aim, timing = (latest, READ) if self.live else (np.full(rows.size, np.inf), BACKLOG)
        return rows.replace(aim=np.where(rows["timing"] == timing, aim, np.nan))

    def _predictions(self, origin: InputBatch, now: float) -> JoinRows:
        rows = self.names.prediction_rows(origin.batch, now)
        timed = rows["timing"] == TIMED
        self.watermarks.note(origin.source, "predictions", None, rows["at"], now, timed)
        if "earlier_time" in origin.batch:
            version = self.names.encode("version", origin.batch.columns["earlier_version"])
            time = np.fmax(origin.batch["earlier_time"], -np.inf)
            rows = rows.replace(earlier_time=time, earlier_version=np.maximum(version, -1))
        return rows

    def _ids(self, batch: Batch, has_id: Mask) -> Array:
        """A record that brings its own label needs no id, so it gets one that nothing else has."""
        if JOIN_ID in batch:
            ids = batch[JOIN_ID].copy()
        else:
            ids = np.zeros(batch.size, np.uint64) if batch.id is None else hash_ids(batch.id)
        if missing := int((~has_id).sum()):
            ids[~has_id] = (np.arange(missing, dtype=np.uint64) + self.counts.made_up_ids) * _SPREAD
            self.counts.made_up_ids += missing
        return ids

    def _without_overflow(self, rows: JoinRows) -> JoinRows:
        for name, codes in rows.columns.items():
            if codes.dtype in (np.int16, np.int32) and (lost := int((codes == OVERFLOW).sum())):
                field = name.removeprefix(SLICE)
                self.counts.unnamed[field] = self.counts.unnamed.get(field, 0) + lost
                rows = rows.replace(**{name: np.maximum(codes, -1)})
        return rows


def _faults(rows: JoinRows, role: Role, has_id: Mask) -> Iterator[tuple[Mask, str, str]]:
    """Each kind of unusable row: which they are, the reason, and the message."""
    unlabelled = rows["label"] == -1
    if role == "labels":
        yield ~has_id, "missing_id", "a label needs an id; name its field with --label-id-field"
        yield unlabelled & ~rows["revised"], "missing_label", "the label is empty"
    else:
        detail = "a prediction needs an id or its own label; name the id with --id-field"
        yield ~has_id & unlabelled, "missing_id", detail
    for name, kind in _ESSENTIAL.items():
        if name in rows:
            detail = f"the join holds {most_names(name):,} {kind}"
            yield rows[name] == OVERFLOW, f"too_many_{kind}", detail


def _has_id(batch: Batch) -> Mask:
    if batch.id is None or not batch.id.null_count:
        return np.full(batch.size, batch.id is not None or JOIN_ID in batch)
    return np.array(batch.id.is_valid().to_pylist())


def _own_labels(predictions: JoinRows) -> JoinRows:
    """The labels inside prediction records, each for its own model and version only.

    An edited record with no label gives a blank one, in case the edit removed its label.
    """
    rows = predictions.keep((predictions["label"] >= 0) | predictions["revised"])
    names = ("id", "at", "timing", "label", "true_tags", "version", "revised", "arrival")
    columns = {name: rows[name] for name in names if name in rows}
    return JoinRows(rows.size, columns).replace(
        scope=rows["model"], inline=np.ones(rows.size, bool)
    )
