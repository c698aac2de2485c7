"""The limits on what a monitor takes in, applied before a row costs any memory.

A row past the limit on models or classes is rejected. A row past the limit on slice values still
counts for its model, under the slice value "(other)". A name that has long been idle keeps all its
figures, but no longer takes a place from a new one.
"""

from collections.abc import Collection, Iterable, Mapping

import msgspec
import numpy as np

from streameval.batch import LIST_COLUMNS, Batch, Mask, Names
from streameval.monitor.record_counts import RecordCounts
from streameval.status import Rejection
from streameval.status.slices import VERSION
from streameval.utils.codec import Changes
from streameval.utils.limits import (
    IDLE_DAYS,
    MAX_CLASSES,
    MAX_MODELS,
    MAX_SECONDS_AHEAD,
    MAX_SLICE_VALUES,
    MAX_SLICES,
    MAX_TIMES_LIMIT_KEPT,
)
from streameval.utils.units import DAY, format_seconds
from streameval.values.answers import stand_ins

OTHER = "(other)"
MISSING = "(missing)"


class _Admitted(msgspec.Struct, omit_defaults=True):
    """The names of one kind: models, classes, or the values of one model's slice field."""

    last_day: dict[str, int] = {}  # of each name's latest row, since the epoch
    # For a slice value that took an idle one's place, its first row. Earlier ones were pooled.
    first_serial: dict[str, int] = {}


class CardinalityLimits:
    def __init__(self) -> None:
        self._admitted: dict[str, _Admitted] = {}
        self._changed: set[str] = set()
        self._now = 0.0  # stands for the time of rows that have none

    def admit(self, batch: Batch, file: str, now: float | None) -> tuple[Batch, list[Rejection]]:
        """The rows within limits, and the rest by reason. With ``now``, the future is refused."""
        self._now = now or 0.0
        rejections = []

        def refuse(rows: Mask | None, reason: str, detail: str) -> Batch:
            if rows is None or not rows.any():
                return batch
            place = batch.place(int(rows.argmax()), file)
            rejections.append(Rejection(reason, int(rows.sum()), detail, *place))
            return batch[~rows]

        if now is not None and batch.time is not None:
            detail = (
                f"its time is over {format_seconds(MAX_SECONDS_AHEAD)} ahead; "
                "if the log's times are local, give --timezone"
            )
            batch = refuse(batch.time > now + MAX_SECONDS_AHEAD, "future_time", detail)
        detail = f"there are over {MAX_MODELS} models; check --model-field"
        excess = self._excess("models", batch.model, batch, MAX_MODELS)
        batch = refuse(excess, "too_many_models", detail)
        for role in ("prediction", "label"):
            detail = f"there are over {MAX_CLASSES:,} classes; check --{role}-field"
            excess = self._excess(f"{role}s", getattr(batch, role), batch, MAX_CLASSES)
            if role == "prediction" and excess is not None:
                batch, excess = self._with_stand_ins(batch, excess)
            batch = refuse(excess, "too_many_classes", detail)
        for name, role in LIST_COLUMNS.items():
            if name in batch:
                lists, detail = (
                    batch.lists(name),
                    f"there are over {MAX_CLASSES:,} classes in lists",
                )
                excess = self._excess(f"{role}s", lists.names, Batch(1), MAX_CLASSES)
                if excess is not None:
                    batch = refuse(lists.sums(excess) > 0, "too_many_classes", detail)
        return batch, rejections

    def _with_stand_ins(self, batch: Batch, excess: Mask) -> tuple[Batch, Mask]:
        """Free text past the limit is counted, since dropping it would flatter accuracy."""
        assert batch.prediction is not None
        values, kept = batch.prediction.values, self._admitted["predictions"].last_day
        labels = {*self._admitted.get("labels", _Admitted()).last_day, *batch.classes("label")}
        new = [name for name in values if name not in kept]
        found = dict(zip(new, stand_ins(new, kept, labels), strict=True))
        prediction = Names.folded(batch.prediction.codes, [found.get(n, n) for n in values])
        return batch.replace(prediction=prediction), excess & (prediction.codes < 0)

    def slices(
        self, model: str, batch: Batch, fields: tuple[str, ...], record_counts: RecordCounts | None
    ) -> dict[str, Names]:
        """A model's slice columns, its version among them, with their values within limits.

        ``record_counts`` is given when rows are first seen, and not when the join returns them.
        """
        columns = {
            name: Names.filled(batch.slices.get(name), MISSING, batch.size) for name in fields
        }
        if batch.version is not None:
            columns.setdefault(VERSION, batch.version)
        for name, column in columns.items():
            key = _slice_key(model, name)
            excess = self._excess(key, column, batch, MAX_SLICE_VALUES, record_counts is not None)
            if excess is not None and excess.any():
                codes = np.where(excess, len(column.values), column.codes)
                columns[name] = Names.folded(codes, [*column.values, OTHER]).compact()
                if record_counts is not None:
                    record_counts.hit_limit("slice_values", int(excess.sum()))
        return columns

    def names(self, kind: str) -> Collection[str]:
        return self._admitted.get(kind, _Admitted()).last_day

    def count_idle_slices(self, model: str) -> int:
        start = _slice_key(model, "")
        own = [each.last_day for key, each in self._admitted.items() if key.startswith(start)]
        today = max((max(days.values(), default=0) for days in own), default=0)
        return sum(len(days) - _count(days, today - IDLE_DAYS) for days in own)

    def keep_slices(self, model: str, fields: tuple[str, ...]) -> None:
        """Free the room taken by the values of a model's other fields."""
        kept = {_slice_key(model, name) for name in fields}
        for key in self._admitted.keys() - kept:
            if key.startswith(_slice_key(model, "")):
                self._admitted[key] = _Admitted()
                self._changed.add(key)

    def _excess(
        self, key: str, column: Names | None, batch: Batch, limit: int, displace: bool = True
    ) -> Mask | None:
        """Admit names while there is room, and give the rows of the rest, if any.

        With ``displace``, a new name may take the place of an idle one.
        """
        if column is None or not batch.size:
            return None
        admitted = self._admitted.get(key) or self._admitted.setdefault(key, _Admitted())
        known, new = admitted.last_day, {}
        for name, day in self._last_days(column, batch, known):
            if name not in known:
                new[name] = day
            elif day > known[name]:
                known[name] = day
                self._changed.add(key)
        if new:
            self._add(key, new, limit, batch if displace else None)
        excess = None
        if not new.keys() <= known.keys():
            excess = column.lookup([name not in known for name in column.values], False)
        if admitted.first_serial and batch.serial is not None:
            # A correction must be taken from the slice that counted the row.
            first = column.lookup([admitted.first_serial.get(n, 0) for n in column.values], 0)
            pooled = (batch.serial >= 0) & (batch.serial < first)
            excess = pooled if excess is None else excess | pooled
        return excess

    def _last_days(
        self, column: Names, batch: Batch, known: Mapping[str, int]
    ) -> Iterable[tuple[str, int]]:
        """The day of each name's latest row, unless that is plainly known already."""
        times = np.full(1, self._now) if batch.time is None else batch.time
        latest = np.fmax.reduce(times, initial=0.0)
        day = max(latest, self._now if np.isnan(times.sum()) else 0.0) // DAY
        if all(known.get(name, -1) >= day for name in column.values):
            return ()
        last = np.full(len(column.values) + 1, -1.0)
        np.maximum.at(last, column.codes, np.where(np.isnan(times), self._now, times).clip(min=0))
        days = zip(column.values, (last[:-1] // DAY).astype(int).tolist(), strict=True)
        return [(name, day) for name, day in days if day >= 0]

    def _add(self, key: str, new: dict[str, int], limit: int, displacing: Batch | None) -> None:
        own = self._admitted[key]
        # Each limit that applies, with the names that count towards it.
        limits = [(limit, [own])]
        if sliced := key.startswith("slices/"):
            every = [each for k, each in self._admitted.items() if k.startswith("slices/")]
            limits.append((MAX_SLICES, every))

        def room(times_limit: int = 1, since: int = 0) -> int:
            return min(
                times_limit * most - sum(_count(each.last_day, since) for each in counted)
                for most, counted in limits
            )

        def admit(names: Iterable[str], most: int) -> list[str]:
            taken = list(names)[: max(most, 0)]
            own.last_day |= {name: new[name] for name in taken}
            self._changed |= {key} if taken else set()
            return taken

        free = len(admit(new, room()))
        if displacing is None or free == len(new) or room(since=max(new.values()) - IDLE_DAYS) <= 0:
            return
        by_day: dict[int, list[str]] = {}
        for name in list(new)[free:]:
            by_day.setdefault(new[name], []).append(name)
        for day, names in sorted(by_day.items()):
            if (kept_room := room(MAX_TIMES_LIMIT_KEPT)) <= 0:
                return
            taken = admit(names, min(kept_room, room(since=day - IDLE_DAYS)))
            if sliced and displacing.serial is not None:
                own.first_serial |= dict.fromkeys(taken, int(displacing.serial.min()))

    def changes(self) -> Changes:
        changed, self._changed = self._changed, set()
        return {key: msgspec.msgpack.encode(self._admitted[key]) for key in changed}

    def restore(self, entries: Mapping[str, bytes]) -> None:
        for key, data in entries.items():
            stored = msgspec.msgpack.decode(data, type=_Admitted | list[str])
            # Format 1 has only the names, which count as idle until they are next seen.
            self._admitted[key] = (
                _Admitted(dict.fromkeys(stored, 0)) if isinstance(stored, list) else stored
            )


def _count(last_day: Mapping[str, int], since: int) -> int:
    if since <= 0:
        return len(last_day)
    return int((np.fromiter(last_day.values(), int, len(last_day)) >= since).sum())


def _slice_key(model: str, field: str) -> str:
    return f"slices/{model!r}/{field}"
