"""One step of the join: new records meet everything that is retained under their ids."""

from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streameval.batch import Array, Ints, Mask, order_of
from streameval.join import matching
from streameval.join.arrays import changes_in
from streameval.join.counts import JoinCounts
from streameval.join.encoding import RowEncoder
from streameval.join.expiry import Expiry
from streameval.join.input_buffer import InputBuffer
from streameval.join.joined import Joined
from streameval.join.matching import Links
from streameval.join.outcomes import Outcomes
from streameval.join.rows import TIMED, JoinRows, is_record
from streameval.join.segment_log import SegmentHits, SegmentLog, from_row, gather
from streameval.join.store import REJECTED, SUPERSEDED, RowStore

MAX_RECORDS_PER_ID = 100_000
# Joining a record rereads those with its id. Past this many, the closed ones are left out.
MAX_HISTORY_PER_ID = 1_000
# Retained rows in memory at once. A step that would need more is halved.
_GATHER_BYTES = 64 << 20
_WORKING_BYTES_PER_ROW = 100

_CONTRADICTS = (
    "its id already has a different prediction from this model, and no time tells them apart; "
    "log a unique id, or name the time with --time-field"
)
_UNPLACED = (
    "the id was scored at several times, and its label has no time to say which is meant; "
    "log a unique id, or name the label's time with --label-time-field. "
    "If versions scored one request, log the request's time for each"
)
_OVERUSED = (
    f"its id already has {MAX_RECORDS_PER_ID:,} records within the label wait; "
    "name a field that identifies one prediction with --id-field"
)


@dataclass
class JoinStep:
    store: RowStore
    names: RowEncoder
    counts: JoinCounts
    outcomes: Outcomes
    prediction_expiry: Expiry
    label_expiry: Expiry
    private: Collection[str]  # the models that have label sources of their own
    sources: Sequence[str]  # a later one's labels win ties
    reread_rows: int = 0  # of reused ids, by the last run

    def run(self, buffer: InputBuffer) -> Iterator[Joined]:
        self.reread_rows = 0
        return self._look_up(
            buffer, JoinRows.concat(buffer.predictions), JoinRows.concat(buffer.labels)
        )

    def _look_up(
        self, buffer: InputBuffer, predictions: JoinRows, labels: JoinRows
    ) -> Iterator[Joined]:
        ids, groups = _distinct(np.concatenate([predictions["id"], labels["id"]]))
        predictions = predictions.replace(group=groups[: predictions.size])
        labels = labels.replace(group=groups[predictions.size :])
        found = self.store.predictions.search(ids), self.store.labels.search(ids)
        retained = _count(found[0] + found[1], len(ids))
        if (busy := retained > MAX_HISTORY_PER_ID).any():
            found = (
                from_row(found[0], busy, self.prediction_expiry.first_open_row),
                from_row(found[1], busy, self.label_expiry.first_open_row),
            )
            retained = _count(found[0] + found[1], len(ids))
        sides = predictions, labels
        # More than a prediction and a label for each model means that the id is being reused.
        reread = int(retained[retained > 4 + 2 * len(self.names.names("model"))].sum())
        row_bytes = self.store.predictions.row_bytes + _WORKING_BYTES_PER_ROW
        if (overused := retained >= MAX_RECORDS_PER_ID).any():
            records = JoinRows.concat([predictions, labels.keep(~labels["inline"])])
            arrivals = records["arrival"][overused[records["group"]]]
            yield Joined(rejections=list(buffer.reject(arrivals, "id_overused", _OVERUSED)))
            yield from self._look_up(
                buffer, *(side.keep(~overused[side["group"]]) for side in sides)
            )
        elif len(ids) > 1 and retained.sum() * row_bytes > _GATHER_BYTES:
            # Halving by arrival keeps the outcomes in order, but would read a reused id twice.
            for half in _halves(sides, "group" if 2 * reread > retained.sum() else "arrival"):
                yield from self._look_up(buffer, *half)
        else:
            self.reread_rows += reread
            old_predictions, old_labels = self._retained(found, ids, busy)
            predictions = JoinRows.concat([old_predictions, predictions])
            if "revised" in predictions:
                predictions = yield from self._apply_edits(predictions)
            yield from self._join(buffer, predictions, JoinRows.concat([old_labels, labels]), busy)

    def _retained(
        self, found: tuple[SegmentHits, SegmentHits], ids: Array, busy: Mask
    ) -> tuple[JoinRows, JoinRows]:
        sides = []
        for hits, expiry in zip(found, (self.prediction_expiry, self.label_expiry), strict=True):
            rows = gather(hits, ids)
            if (closed := ~expiry.is_open(rows)).any():
                rows = rows.replace(closed=closed).keep(~(closed & busy[rows["group"]]))
            sides.append(rows)
        predictions, labels = sides
        return (
            predictions.keep(self.outcomes.can_change(predictions)),
            labels.keep(self.store.entries_about(labels)["kind"] != REJECTED),
        )

    def _apply_edits(self, predictions: JoinRows) -> Generator[Joined, None, JoinRows]:
        """Store revised predictions in place of their earlier selves, which become duplicates."""
        old_rows, new_rows, unchanged = matching.edits(predictions)
        predictions = predictions.replace(revised=None)
        self.counts.duplicates += len(new_rows) + len(unchanged)
        old = predictions[old_rows]
        new = predictions[new_rows].replace(serial=old["serial"], arrival=None)
        untimed = (old["timing"] != TIMED) & (new["timing"] != TIMED)
        new = new.replace(
            **{n: np.where(untimed, old[n], new[n]) for n in ("at", "timing", "reuse")}
        )
        new = new.replace(row=self.store.add(self.store.predictions, new))
        entries, joined = self.outcomes.replace(old, new)
        yield joined
        order = np.arange(predictions.size)
        order[old_rows] = predictions.size + np.arange(new.size)
        both = JoinRows.concat([predictions, new.replace(entry=entries)])
        return both[np.delete(order, np.concatenate([new_rows, unchanged]))]

    def _join(
        self, buffer: InputBuffer, predictions: JoinRows, labels: JoinRows, busy: Mask
    ) -> Iterator[Joined]:
        repeats, conflicts, reuses = matching.screen_predictions(predictions)
        if reuses.any():
            predictions = predictions.replace(reuse=predictions["reuse"] | reuses)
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
            sample = buffer.sample_of(accepted["arrival"])
            yield Joined(predictions=self.names.predictions(accepted).replace(sample=sample))
        if "revised" in labels:
            # A blank label matters only if it removes one.
            stored = labels["group"][labels["inline"] & (labels["row"] >= 0)]
            labels = labels.keep(
                (labels["label"] >= 0) | ~labels["inline"] | np.isin(labels["group"], stored)
            )
        if not labels.size:
            return
        before = self.store.entries_about(predictions)
        links, unplaced = self._link(predictions, before, labels, busy)
        blank = (labels["label"] < 0) & ~labels["inline"]
        if blank.any():
            gone = matching.withdrawn(labels, links, blank)
            self._withdraw(labels.keep(gone))
            # They stay at hand, so that their predictions are seen to have lost them.
            labels = labels.replace(label=np.where(gone, -1, labels["label"]))
            links, unplaced = links.keep(~(blank | gone)[links.label]), unplaced & ~(blank | gone)
        repeats = copies = matching.repeated_labels(labels, links, by_source=True) & ~unplaced
        if "source" in labels:
            copies = repeats | (
                matching.repeated_labels(labels, links, by_source=False) & ~unplaced
            )
            labels = labels.replace(copy=labels["copy"] | copies, rank=self._ranks(labels))
        self.counts.duplicates += int((copies & ~(labels["inline"] | blank)).sum())
        links = links.keep(~repeats[links.label])
        if unplaced.any():
            yield self._reject(buffer, predictions, labels.keep(unplaced), len(busy))
        new = (labels["row"] < 0) & ~(repeats | unplaced | blank)
        labels = self._stored(self.store.labels, labels, new)
        self._count_labels(labels, links, new)
        yield from self._assign(predictions, before, labels, links)

    def _ranks(self, labels: JoinRows) -> Ints:
        order = {name: rank for rank, name in enumerate(self.sources)}
        return np.array([order.get(name, -1) for name in self.names.names("source")])[
            labels["source"]
        ]

    def _stored(self, log: SegmentLog, rows: JoinRows, new: Mask) -> JoinRows:
        numbers = rows["row"].copy()
        if new.any():
            numbers[new] = self.store.add(log, rows.keep(new))
        return rows.replace(row=numbers)

    def _link(
        self, predictions: JoinRows, before: JoinRows, labels: JoinRows, busy: Mask
    ) -> tuple[Links, Mask]:
        private = [self.names.code("model", name) for name in self.private]
        links, unplaced = matching.link(predictions, labels, len(busy), private)
        if links.early.any():
            horizons = np.full(predictions.size, self.counts.forgotten_until)
            if self.prediction_expiry.closed:
                closed_until = self.prediction_expiry.horizons(predictions["model"])
                np.maximum(horizons, closed_until, out=horizons, where=busy[predictions["group"]])
            links = links.keep(~matching.left_over(predictions, before, labels, links, horizons))
        return links, unplaced

    def _reject(
        self, buffer: InputBuffer, predictions: JoinRows, labels: JoinRows, ids: int
    ) -> Joined:
        """Refuse labels that fit several predictions, including those that fitted one till now."""
        old = labels.keep(labels["row"] >= 0)
        records = old.keep(is_record(old))
        self.counts.undo_labels("matched_labels", int((records["entry"] >= 0).sum()))
        self._remove(old)
        # A stored label's line is gone, so name the record that revealed the conflict.
        latest = np.zeros(ids, np.int64)
        for side in (labels, predictions):
            new = side["arrival"] >= 0
            latest[side["group"][new]] = side["arrival"][new]
        labels = labels.keep(~labels["copy"])
        arrivals = np.where(labels["row"] < 0, labels["arrival"], latest[labels["group"]])
        return Joined(rejections=list(buffer.reject(arrivals, "id_conflict", _UNPLACED)))

    def _withdraw(self, labels: JoinRows) -> None:
        """One that has matched stays a matched label, as a corrected one does."""
        self.counts.duplicates += int((is_record(labels) & (labels["entry"] < 0)).sum())
        self._remove(labels)

    def _remove(self, labels: JoinRows) -> None:
        self._stop_waiting(labels, is_record(labels) & (labels["entry"] < 0))
        kinds = np.full(labels.size, REJECTED, np.uint8)
        self.store.record(JoinRows(labels.size, {"label_row": labels["row"], "kind": kinds}))

    def _count_labels(self, labels: JoinRows, links: Links, new: Mask) -> None:
        records = is_record(labels)
        linked = np.zeros(labels.size, bool)
        linked[links.label] = True
        added = int((new & records).sum())
        first_match = linked & records & (labels["entry"] < 0)
        matched = int(first_match.sum())
        self.counts.matched_labels += matched
        self.counts.unmatched_labels += added
        self._stop_waiting(labels, first_match)
        self.counts.labels_since_match = 0 if matched else self.counts.labels_since_match + added

    def _stop_waiting(self, labels: JoinRows, which: Mask) -> None:
        expired = int((which & labels["closed"]).sum())
        self.counts.undo_labels("expired_labels", expired)
        self.counts.unmatched_labels -= int(which.sum()) - expired

    def _assign(
        self, predictions: JoinRows, before: JoinRows, labels: JoinRows, links: Links
    ) -> Iterator[Joined]:
        first, winner = matching.choose(predictions, labels, links)
        known = predictions["entry"] >= 0
        fresh = np.flatnonzero(~known & (winner >= 0))
        completed = np.maximum(predictions["arrival"][fresh], labels["arrival"][first[fresh]])
        fresh = fresh[order_of(completed)]
        used = labels["entry"] >= 0
        if len(fresh):
            entries, joined = self.outcomes.give(predictions[fresh], labels[first[fresh]])
            used[first[fresh]] = True
            yield joined
            if (late := winner[fresh] != first[fresh]).any():
                rows = fresh[late]
                used[winner[rows]] = True
                latest = labels[winner[rows]]
                yield self.outcomes.correct(predictions[rows], entries.keep(late), latest)
        if known.any():
            # A blank row at the end stands for "no label", which is where -1 points.
            padded = JoinRows.concat([labels, JoinRows(1, {})])
            standing = before["label_row"]
            # With no winner, a label at hand has gone elsewhere. A forgotten one still holds.
            moved = (winner >= 0) | np.isin(standing, labels["row"][labels["row"] >= 0])
            rows = np.flatnonzero(known & moved & (padded["row"][winner] != standing))
            if len(rows):
                used[winner[rows][winner[rows] >= 0]] = True
                latest = padded[winner[rows]]
                yield self.outcomes.correct(predictions[rows], before[rows], latest)
        self._note_superseded(predictions, labels, links.keep(~used[links.label]))

    def _note_superseded(self, predictions: JoinRows, labels: JoinRows, links: Links) -> None:
        if size := len(links.label):
            columns = {
                "prediction_row": predictions["row"][links.prediction],
                "label_row": labels["row"][links.label],
                "kind": np.full(size, SUPERSEDED, np.uint8),
            }
            self.store.record(JoinRows(size, columns))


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


def _halves(sides: tuple[JoinRows, JoinRows], column: str) -> Iterator[list[JoinRows]]:
    values = np.concatenate([side[column] for side in sides])
    middle = (values.min() + values.max()) // 2
    yield [side.keep(side[column] <= middle) for side in sides]
    yield [side.keep(side[column] > middle) for side in sides]


def _count(found: SegmentHits, ids: int) -> Ints:
    counts = np.zeros(ids, np.int64)
    for hits in (hits for _, in_segment in found for hits in in_segment):
        counts[hits.groups] += hits.counts
    return counts
