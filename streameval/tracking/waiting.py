"""Rows that are in no summary yet. They are stored as they are, so a few rewrite no summary.

The stored form is one numbered list: each track's held rows, then those that wait for a track.
"""

from collections.abc import Collection, Mapping

from streameval import codec
from streameval.batch import Batch, Names
from streameval.codec import Changes
from streameval.status import Slice
from streameval.windows import Track

_MOST_BATCHES = 512


class Waiting:
    def __init__(self, classes_per_row: int) -> None:
        self._classes_per_row = classes_per_row
        self._batches: list[Batch] = []
        self._load = 0
        # How many of the batches are stored, after how many tracks, in how long a list.
        self._stored_batches = self._stored_tracks = self._stored_length = 0

    def add(self, outcomes: Batch) -> None:
        self._batches.append(outcomes)
        # Scores count as further rows, though lightly: each class adds to the cost of a flush too.
        self._load += outcomes.size * (1 + len(outcomes.score_classes) // self._classes_per_row)

    def fills(self, room: int) -> bool:
        return self._load >= room or len(self._batches) >= _MOST_BATCHES

    def take(self) -> Batch:
        batches, self._batches = self._batches, []
        self._load = self._stored_batches = 0
        return Batch.concat(batches)

    def changes(self, tracks: Mapping[Slice | None, Track]) -> Changes:
        fresh: dict[int, Batch] = {}
        for number, (key, track) in enumerate(tracks.items()):
            if track.held_changed:
                own = {key.field: Names.constant(key.value, track.held.size)} if key else {}
                fresh[number], track.held_changed = track.held.replace(slices=own), False
        first, stored = len(tracks), self._stored_batches
        if first != self._stored_tracks:
            fresh |= enumerate(self._batches[:stored], first)
        if stored < len(self._batches):
            fresh[first + stored] = Batch.concat(self._batches[stored:])
            self._batches[stored:] = [fresh[first + stored]]
        length = first + len(self._batches)
        changes: Changes = {str(number): None for number in range(length, self._stored_length)}
        self._stored_batches, self._stored_tracks = len(self._batches), first
        self._stored_length = length
        return changes | {str(n): codec.encode(rows.to_plain()) for n, rows in fresh.items()}

    def restore(self, entries: Mapping[str, bytes], fields: Collection[str]) -> None:
        for number in range(len(entries)):
            rows = Batch.from_plain(codec.decode(entries[str(number)]))
            self.add(rows.replace(slices={f: c for f, c in rows.slices.items() if f in fields}))
        self._stored_batches = self._stored_length = len(entries)
