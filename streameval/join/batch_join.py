"""One step of the join: new records meet everything that is retained under their ids."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from streameval.batch import Ints, Mask, order_of
from streameval.join import matching
from streameval.join.arrays import Array, changes_in
from streameval.join.counts import JoinCounts
from streameval.join.encoding import RowEncoder
from streameval.join.expiry import Expiry
from streameval.join.input_buffer import InputBuffer
from streameval.join.joined import Joined
from streameval.join.label_journal import LabelJournal
from streameval.join.matching import Links
from streameval.join.segment_log import Found, SegmentLog, gather
from streameval.join.store import REJECTED, SUPERSEDED, Store
from streameval.join.table import Table

MAX_RECORDS_PER_ID = 100_000
# Retained rows in memory at once. A step that would need more is halved.
_GATHER_BYTES = 64 << 20
_WORKING_BYTES_PER_ROW = 100

_CONTRADICTS = (
    "id {id} already has a different prediction from this model, and no time tells them apart; "
    "log a unique id, or name the time with --time-field"
)
_UNPLACED = (
    "id {id} was scored at several times, and its label has no time to say which is meant; "
    "log a unique id, or name the label's time with --label-time-field"
)
_OVERUSED = (
    f"id {{id}} already has {MAX_RECORDS_PER_ID:,} retained records; "
    "name a field that identifies one prediction with --id-field"
)


@dataclass
class BatchJoin:
    store: Store
    names: RowEncoder
    counts: JoinCounts
    journal: LabelJournal
    prediction_expiry: Expiry
    label_expiry: Expiry
    private: Collection[str]  # the models that have label sources of their own
    reread_rows: int = 0  # of reused ids, by the last run

    def run(self, buffer: InputBuffer) -> Iterator[Joined]:
        self.reread_rows = 0
        return self._step(buffer, Table.concat(buffer.predictions), Table.concat(buffer.labels))

    def _step(self, buffer: InputBuffer, predictions: Table, labels: Table) -> Iterator[Joined]:
        ids, groups = _distinct(np.concatenate([predictions["id"], labels["id"]]))
        predictions = predictions.adding(group=groups[: predictions.size])
        labels = labels.adding(group=groups[predictions.size :])
        found = self.store.predictions.search(ids), self.store.labels.search(ids)
        retained = _count(found[0] + found[1], len(ids))
        sides = predictions, labels
        # More than a prediction and a label for each model means that the id is being reused.
        reread = int(retained[retained > 4 + 2 * len(self.names.names("model"))].sum())
        row_bytes = self.store.predictions.row_bytes + _WORKING_BYTES_PER_ROW
        if (overused := retained >= MAX_RECORDS_PER_ID).any():
            records = Table.concat([predictions, labels.keep(~labels["inline"])])
            arrivals = records["arrival"][overused[records["group"]]]
            yield Joined(rejections=list(buffer.reject(arrivals, "id_overused", _OVERUSED)))
            yield from self._step(buffer, *(side.keep(~overused[side["group"]]) for side in sides))
        elif len(ids) > 1 and retained.sum() * row_bytes > _GATHER_BYTES:
            # Halving by arrival keeps the outcomes in order, but would read a reused id twice.
            for half in _halves(sides, "group" if 2 * reread > retained.sum() else "arrival"):
                yield from self._step(buffer, *half)
        else:
            self.reread_rows += reread
            old_predictions, old_labels = self._retained(found, ids)
            predictions = Table.concat([old_predictions, predictions])
            yield from self._join(buffer, predictions, Table.concat([old_labels, labels]), len(ids))

    def _retained(self, found: tuple[Found, Found], ids: Array) -> tuple[Table, Table]:
        predictions, labels = gather(found[0], ids), gather(found[1], ids)
        predictions = predictions.keep(self.prediction_expiry.is_open(predictions))
        labels = labels.keep(self.label_expiry.is_open(labels))
        return predictions, labels.keep(self.store.entries_about(labels)["kind"] != REJECTED)

    def _join(
        self, buffer: InputBuffer, predictions: Table, labels: Table, ids: int
    ) -> Iterator[Joined]:
        repeats, conflicts = matching.screen_predictions(predictions)
        self.counts.duplicates += int(repeats.sum())
        refused = predictions["arrival"][conflicts]
        if len(refused):
            yield Joined(rejections=list(buffer.reject(refused, "id_conflict", _CONTRADICTS)))
            labels = labels.keep(~np.isin(labels["arrival"], refused))
        predictions = predictions.keep(~(repeats | conflicts))
        accepted = predictions.keep(predictions["row"] < 0)
        if accepted.size:
            predictions = self._stored(self.store.predictions, predictions, predictions["row"] < 0)
            self.counts.count("accepted", accepted["model"])
            yield Joined(predictions=self.names.predictions(accepted))
        if not labels.size:
            return
        before = self.store.entries_about(predictions)
        links, unplaced = self._link(predictions, before, labels, ids)
        repeats = matching.repeated_labels(labels, links) & ~unplaced
        self.counts.duplicates += int((repeats & ~labels["inline"]).sum())
        links = links.keep(~repeats[links.label])
        if unplaced.any():
            yield self._reject(buffer, predictions, labels.keep(unplaced), ids)
        new = (labels["row"] < 0) & ~(repeats | unplaced)
        labels = self._stored(self.store.labels, labels, new)
        self._count_labels(labels, links, new)
        yield from self._judge(predictions, before, labels, links)

    def _stored(self, log: SegmentLog, rows: Table, new: Mask) -> Table:
        numbers = rows["row"].copy()
        if new.any():
            numbers[new] = self.store.add(log, rows.keep(new))
        return rows.adding(row=numbers)

    def _link(
        self, predictions: Table, before: Table, labels: Table, ids: int
    ) -> tuple[Links, Mask]:
        private = [self.names.code("model", name) for name in self.private]
        links, unplaced = matching.link(predictions, labels, ids, private)
        if links.early.any():
            horizons = self.prediction_expiry.horizons(predictions["model"])
            expired = self.prediction_expiry.closed > 0
            links = links.keep(
                ~matching.left_over(predictions, before, labels, links, horizons, expired)
            )
        return links, unplaced

    def _reject(self, buffer: InputBuffer, predictions: Table, labels: Table, ids: int) -> Joined:
        """Refuse labels that fit several predictions, including those that fitted one till now."""
        old = labels.keep(labels["row"] >= 0)
        matched = int((old["entry"] >= 0).sum())
        self.counts.matched_labels -= matched
        self.counts.unmatched_labels -= old.size - matched
        kinds = np.full(old.size, REJECTED, np.uint8)
        self.store.record(Table(old.size, {"label_row": old["row"], "kind": kinds}))
        # A stored label's line is gone, so name the record that brought the conflict to light.
        latest = np.zeros(ids, np.int64)
        for side in (labels, predictions):
            new = side["arrival"] >= 0
            latest[side["group"][new]] = side["arrival"][new]
        arrivals = np.where(labels["row"] < 0, labels["arrival"], latest[labels["group"]])
        return Joined(rejections=list(buffer.reject(arrivals, "id_conflict", _UNPLACED)))

    def _count_labels(self, labels: Table, links: Links, new: Mask) -> None:
        records = ~labels["inline"]
        linked = np.zeros(labels.size, bool)
        linked[links.label] = True
        added = int((new & records).sum())
        matched = int((linked & records & (labels["entry"] < 0)).sum())
        self.counts.matched_labels += matched
        self.counts.unmatched_labels += added - matched
        self.counts.labels_since_match = 0 if matched else self.counts.labels_since_match + added

    def _judge(
        self, predictions: Table, before: Table, labels: Table, links: Links
    ) -> Iterator[Joined]:
        first, winner = matching.choose(predictions, labels, links)
        judged = predictions["entry"] >= 0
        fresh = np.flatnonzero(~judged & (winner >= 0))
        completed = np.maximum(predictions["arrival"][fresh], labels["arrival"][first[fresh]])
        fresh = fresh[order_of(completed)]
        used = labels["entry"] >= 0
        if len(fresh):
            entries, joined = self.journal.give(predictions.take(fresh), labels.take(first[fresh]))
            used[first[fresh]] = True
            yield joined
            if (late := winner[fresh] != first[fresh]).any():
                rows = fresh[late]
                used[winner[rows]] = True
                latest = labels.take(winner[rows])
                yield self.journal.revise(predictions.take(rows), entries.keep(late), latest)
        if judged.any():
            # A blank row at the end stands for "no label", which is where -1 points.
            padded = Table.concat([labels, Table(1, {})])
            standing = before["label_row"]
            # With no winner, a label at hand has gone elsewhere. One that has expired still holds.
            moved = (winner >= 0) | np.isin(standing, labels["row"][labels["row"] >= 0])
            rows = np.flatnonzero(judged & moved & (padded["row"][winner] != standing))
            if len(rows):
                used[winner[rows][winner[rows] >= 0]] = True
                latest = padded.take(winner[rows])
                yield self.journal.revise(predictions.take(rows), before.take(rows), latest)
        self._note_superseded(predictions, labels, links.keep(~used[links.label]))

    def _note_superseded(self, predictions: Table, labels: Table, links: Links) -> None:
        if size := len(links.label):
            columns = {
                "prediction_row": predictions["row"][links.prediction],
                "label_row": labels["row"][links.label],
                "kind": np.full(size, SUPERSEDED, np.uint8),
            }
            self.store.record(Table(size, columns))


def _distinct(ids: Array) -> tuple[Array, Ints]:
    """The distinct ids, sorted, and the place of each id among them."""
    order = order_of((ids >> (len(ids).bit_length() + 1)).view(np.int64))
    ordered = ids[order]
    if (ordered[1:] < ordered[:-1]).any():  # Some differ only in the bits that were dropped.
        order = order[np.argsort(ordered, stable=True)]
        ordered = ids[order]
    starts = changes_in(ordered)
    groups = np.empty(len(ids), np.int64)
    if starts.all():
        groups[order] = np.arange(len(ids))
        return ordered, groups
    groups[order] = np.cumsum(starts) - 1
    return ordered.compress(starts), groups


def _halves(sides: tuple[Table, Table], column: str) -> Iterator[list[Table]]:
    values = np.concatenate([side[column] for side in sides])
    middle = (values.min() + values.max()) // 2
    yield [side.keep(side[column] <= middle) for side in sides]
    yield [side.keep(side[column] > middle) for side in sides]


def _count(found: Found, ids: int) -> Ints:
    counts = np.zeros(ids, np.int64)
    for hits in (hits for _, in_segment in found for hits in in_segment):
        counts[hits.groups] += hits.counts
    return counts
