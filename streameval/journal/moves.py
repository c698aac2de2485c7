"""Find the rows that have gone from one file and were counted from another, so count twice.

Either may happen first. A sample of the rows that went is compared with those counted shortly
before, and with all that are counted later. All are compared only once it shows a move.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streameval.batch import Array, Batch, Ints, Mask, Origin, Table, group_rows
from streameval.batch.arrays import ranges
from streameval.journal.blocks import BlockFile, RowBlock
from streameval.journal.file_comparison import FileComparison
from streameval.journal.hashing import hash_rows
from streameval.journal.matching import EVIDENCE_BITS, equal_ranges, is_among, keyed
from streameval.utils import codec

_SAMPLE_ROWS = 1024
_MOST_DEPARTURES = 1024
_ROWS_BEFORE, _ROWS_BEFORE_EACH_GONE = 500_000, 4
_BLOCK_COST_ROWS = 500
_HOUR = 3600
_EDITED_SHARE = 0.2  # of the outputs that would differ between unrelated rows
_RELABELLED_SHARE = 0.6  # likewise, of the labels of rows that have no time
_CORRECTED_SHARE = 0.1  # of all labels, which an export may correct however rare a class is


class Departure(msgspec.Struct):
    """A lineage has lost a file, or the earlier contents of one. Stored under these field names."""

    source: str
    streams: Sequence[str]  # all that it has lost
    time: float
    sample: dict[str, Any] | None = None  # as columns, once it has been taken


class Move(NamedTuple):
    source: str
    earlier: Ints  # the addresses of the rows that went
    edited: Ints  # those of their later selves that differ


class Moves:
    def __init__(
        self,
        blocks: BlockFile,
        comparisons: Mapping[str, Mapping[str, FileComparison]],
        compared_block: int,
        entries: Mapping[str, bytes],
    ) -> None:
        """``compared_block`` is the last that has been compared with the samples."""
        self._blocks, self._comparisons, self.compared_block = blocks, comparisons, compared_block
        self._departures = {key: Departure(**codec.decode(saved)) for key, saved in entries.items()}
        self._changed: set[str] = set()
        self._merged: Table | None = None  # the samples, by key
        self._ids = np.zeros(0, np.uint64)  # theirs, ascending

    def __bool__(self) -> bool:
        return bool(self._departures)

    def note_gone(self, origin: Origin, source: str) -> None:
        lineage = origin.lineage
        streams = {stream for _, _, stream in self._blocks.newest_first(lineage)}
        gone = sorted({*streams, *self._comparisons.get(lineage, ())} - {*origin.present})
        self._put(lineage, Departure(source, gone, time.time()) if gone else None)

    def forget(self, lineage: str) -> None:
        self._put(lineage, None)

    def _put(self, lineage: str, departure: Departure | None) -> None:
        if self._departures.pop(lineage, None) or departure:
            self._departures |= {lineage: departure} if departure else {}
            self._changed.add(lineage)
            self._merged = None

    def changes(self) -> codec.Changes:
        changed, self._changed, kept = self._changed, set(), self._departures
        return {key: codec.encode(kept[key]) if key in kept else None for key in changed}

    def find(self) -> Iterator[Move]:
        """The rows that went are entered as replaced, so each is found once."""
        departures, rows_before = self._departures, 0
        for lineage in [key for key, each in departures.items() if each.sample is None]:
            sample, size = self._sample(lineage)
            departures[lineage].sample = dict(sample.columns)
            self._put(lineage, departures[lineage] if size else None)
            if size:
                cost = max(size, _BLOCK_COST_ROWS)
                rows_before = max(rows_before, _ROWS_BEFORE) + _ROWS_BEFORE_EACH_GONE * cost
        if departures:
            yield from self._pair(*self._related(rows_before))
        self.compared_block = self._blocks.last
        for lineage in sorted(departures, key=lambda key: departures[key].time)[:-_MOST_DEPARTURES]:
            self.forget(lineage)

    def _standing(self, lineage: str) -> Iterator[tuple[Batch, Mask]]:
        """A lineage's rows that have an id and are not replaced, and which of them have gone."""
        departure = self._departures.get(lineage)
        gone = departure.streams if departure else ()
        comparisons = self._comparisons.get(lineage, {}).items() if gone else ()
        shown = [each.shown() for stream, each in comparisons if stream not in gone]
        replaced = np.zeros(0, int)
        for number, _, stream in self._blocks.newest_first(lineage):
            rows = self._blocks.read(number).rows
            if "replaces" in rows:
                replaced = np.union1d(replaced, rows["replaces"])
            if "id_hash" in rows:
                rows = rows.keep((rows["id_hash"] != 0) & ~is_among(rows["address"], replaced))
                went = np.full(rows.size, stream in gone)
                for has_shown in shown:
                    went &= ~has_shown(rows["address"])
                yield rows, went

    def _sample(self, lineage: str) -> tuple[Table, int]:
        """The rows with the lowest hashes among those that went, and how many went."""
        usual, parts, size, highest = list[Batch](), list[Batch](), 0, np.uint64(2**64 - 1)
        usual_rows = held = 0
        for rows, went in self._standing(lineage):
            if usual_rows < _SAMPLE_ROWS:
                usual.append(rows[:_SAMPLE_ROWS])
                usual_rows += usual[-1].size
            size += int(went.sum())
            parts.append(_lowest(rows[went & (rows["id_hash"] <= highest)]))
            if (held := held + parts[-1].size) > 2 * _SAMPLE_ROWS:
                parts, held = [_lowest(Batch.concat(parts))], _SAMPLE_ROWS
                highest = parts[0]["id_hash"].max()
        if not size:
            return Table(), 0
        lowest, any_rows = _lowest(Batch.concat(parts)), keyed(Batch.concat(usual), by_id=True)
        keys, outputs = any_rows["key"], any_rows["output"]
        if 2 * len(np.unique(keys)) < len(keys):  # The ids name users, not rows.
            return Table(), 0
        values, sample = np.sort(_but_for_id(any_rows)), keyed(lowest, by_id=True)
        scored = lowest.has("score") | lowest.has("scores") | lowest.has("confidence")
        is_alone = equal_ranges(values, _but_for_id(sample))[1] == 1
        is_exact = lowest.time is not None and lowest.time % _HOUR > 0  # and not only a date
        return sample.select("key", "output", "content").replace(
            id_hash=lowest["id_hash"],
            distinct=is_exact & scored & is_alone,
            truth=np.where(lowest.has("time"), np.uint64(0), hash_rows(lowest).truth),
            bits=np.full(sample.size, -np.log2(_chance_of_equal(values)), np.float32),
            differs=np.full(sample.size, 1 - _chance_of_equal(outputs), np.float32),
        ), size

    def _related(self, rows_before: int) -> tuple[set[str], set[str]]:
        """The lineages that rows have evidently moved from, and those that they have moved to."""
        if self._merged is None:
            samples = (each.sample or {} for each in self._departures.values())
            parts = enumerate(Table(len(each["key"]), each) for each in samples)
            merged = Table.concat([each.replace(owner=np.full(each.size, n)) for n, each in parts])
            self._merged = merged[np.argsort(merged["key"])]
            self._ids = np.sort(merged["id_hash"])
        sample, departures = self._merged, self._departures
        pairs: defaultdict[str, list[Table]] = defaultdict(list)
        for lineage, rows in self._with_sampled_ids(rows_before, but_for=departures):
            new = keyed(rows, by_id=True)
            starts, counts = equal_ranges(sample["key"], new["key"])
            old = sample[ranges(starts, counts)]
            now = {f"{name}_now": new[name] for name in ("output", "content")}
            now["truth_now"] = hash_rows(rows).truth
            pairs[lineage].append(old.replace(**{k: v.repeat(counts) for k, v in now.items()}))
        found = {lineage: Table.concat(parts) for lineage, parts in pairs.items()}
        moved = {lineage for lineage, both in found.items() if _is_evidence(both)}
        moved |= self._small_copies({key: found[key] for key in found.keys() - moved}, rows_before)
        lineages = list(departures)
        return {lineages[n] for each in moved for n in set(found[each]["owner"])}, moved

    def _small_copies(self, pairs: Mapping[str, Table], rows_before: int) -> set[str]:
        """The lineages that have too few rows for `_is_evidence`, but a telling one.

        An equal row with an id, a time and a score shows a move, unless other rows with that id
        share the time or the score. Then it may be equal by chance, as where files number rows.
        """
        copies = {
            lineage: both.keep(both["distinct"])
            for lineage, both in pairs.items()
            if both.size and both["distinct"].any() and all(both["content"] == both["content_now"])
        }
        if not copies:
            return set()
        recent = self._with_sampled_ids(rows_before + _ROWS_BEFORE, but_for={})
        rows = keyed(Batch.concat([each for _, each in recent]), by_id=True)
        rows = rows[np.unique(rows["content"], return_index=True)[1]]
        keys, outputs = np.sort(rows["key"]), rows["subject"] + rows["output"]
        shared = equal_ranges(keys, rows["key"])[1] + equal_ranges(np.sort(outputs), outputs)[1] > 2
        doubtful = np.sort(rows["key"][shared])
        return {key for key, each in copies.items() if not is_among(each["key"], doubtful).all()}

    def _with_sampled_ids(
        self, rows_before: int, but_for: Mapping[str, Departure]
    ) -> Iterator[tuple[str, Batch]]:
        """Rows with their lineage, from the new blocks and from ``rows_before`` them."""
        for number, lineage, stream in self._blocks.newest_first():
            is_old = number <= self.compared_block
            if is_old and rows_before <= 0:
                break
            if lineage in but_for and stream in but_for[lineage].streams:
                continue
            rows = self._blocks.read(number).rows
            rows_before -= max(rows.size, _BLOCK_COST_ROWS) * is_old
            if "id_hash" in rows and (rows := rows[self._are_sampled(rows["id_hash"])]).size:
                yield lineage, rows

    def _are_sampled(self, ids: Array) -> Mask:
        ordered = np.sort(ids)  # A search in order misses the cache less, so it is far quicker.
        return is_among(ids, ordered[is_among(ordered, self._ids)])

    def _pair(self, origins: Collection[str], targets: Collection[str]) -> Iterator[Move]:
        lineages = sorted(origins)
        gone = Table.concat(
            [
                _compared(rows[went]).replace(owner=np.full(went.sum(), owner, np.int32))
                for owner, lineage in enumerate(lineages)
                for rows, went in self._standing(lineage)
            ]
        )
        if not gone.size:
            return
        gone = gone[np.argsort(gone["key"])]
        found, edits = np.zeros(gone.size, bool), np.full(gone.size, -1)
        for rows, went in (each for lineage in targets for each in self._standing(lineage)):
            new = _compared(rows.keep(~went))
            starts, counts = equal_ranges(gone["key"], new["key"])
            old, new = ranges(starts, counts), new[np.repeat(np.arange(new.size), counts)]
            found[old] = True
            edits[old] = np.where(new["content"] == gone["content"][old], -1, new["address"])
        gone, edits = gone[found], edits[found]
        for owner, members in group_rows(gone["owner"]) if gone.size else ():
            lineage, earlier = lineages[owner], np.sort(gone["address"][members])
            self._blocks.append(lineage, "", RowBlock(Batch(len(earlier), replaces=earlier), {}))
            edited = np.unique(edits[members][edits[members] >= 0])
            departure = self._departures[lineage]
            yield Move(departure.source, earlier, edited)
            self._put(lineage, msgspec.structs.replace(departure, sample=None))


def _compared(rows: Batch) -> Table:
    return keyed(rows, by_id=True).select("key", "content", "address")


def _but_for_id(rows: Table) -> Array:
    """A hash of each keyed row's version, time and output."""
    return np.asarray(rows["key"] - rows["subject"] + rows["output"])


def _lowest(rows: Batch) -> Batch:
    if rows.size <= _SAMPLE_ROWS:
        return rows
    return rows[np.argpartition(rows["id_hash"], _SAMPLE_ROWS)[:_SAMPLE_ROWS]]


def _chance_of_equal(values: Array) -> float:
    """That two rows have the same value.

    >>> _chance_of_equal(np.array([7, 7, 7, 9]))
    0.5
    """
    counts = np.unique(values, return_counts=True)[1]
    return max(float(counts @ (counts - 1)), 1) / max(len(values) * (len(values) - 1), 1)


def _is_evidence(pairs: Table) -> bool:
    """Files that each number their rows share ids too, but their outputs agree only by chance.

    Runs on the same customers share their outputs as well, so only times or labels can tell.
    """
    if not pairs.size:
        return False
    labelled = pairs.keep((pairs["truth"] != 0) & (pairs["truth_now"] != 0))
    relabelled = np.count_nonzero(labelled["truth"] != labelled["truth_now"])
    by_chance = 1 - _chance_of_equal(labelled["truth"])
    if relabelled > max(_RELABELLED_SHARE * by_chance, _CORRECTED_SHARE) * labelled.size:
        return False
    differing = np.count_nonzero(pairs["output"] != pairs["output_now"])
    beyond_chance = differing <= _EDITED_SHARE * pairs["differs"].sum()
    return bool(beyond_chance and pairs["bits"].sum() >= EVIDENCE_BITS)
