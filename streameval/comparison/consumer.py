"""Sort one model's rows into the arms that are compared.

While only one version serves, its latest batches are merely held, untouched, in case a second
version turns out to have scored the same rows.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import groupby
from math import inf

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from streameval.batch import Batch, Floats, Mask, Names, bincount
from streameval.comparison.arms import Arm, FrozenArm
from streameval.comparison.keys import row_keys
from streameval.comparison.sample import RETRACTED
from streameval.settings import Settings
from streameval.status import Slice
from streameval.summary import Summary
from streameval.summary.summary import TASK_COLUMNS
from streameval.utils import codec
from streameval.utils.codec import Changes
from streameval.utils.limits import IDLE_DAYS
from streameval.utils.units import DAY
from streameval.values.classes import class_name

MAX_VERSIONS, VERSIONS_LIMIT = 10, "compared_versions"
MAX_ARM_ROWS = 1 << 18
MAX_ROWS = 1 << 23  # of all arms together
# Rows with no time of their own count as simultaneous if they are read this close together.
READING_STEP_SECONDS = 600.0

# A version goes on being sampled for this long after a row of another was last read.
_OVERLAP_SECONDS = 2 * DAY
_HELD_VALUES = 1 << 20  # for all models together
_VALUES_PER_ROW = 4  # besides class scores
_HELD_BATCHES = 1024
_BUFFERED_ROWS = 1 << 15
_COLUMNS = (
    *("id", "id_hash", "serial", "version", "time", "known_at", "predicted_at"),
    *("label", "prediction", "score", "scores", "confidence", "weight", "slices"),
    *TASK_COLUMNS,
)
_STATE = "state"


class SharedArms(msgspec.Struct):
    """What the consumers of all models have in common."""

    settings: Settings
    live: bool
    consumers: dict[str, "ArmConsumer"] = {}
    origin: float | None = None  # of the steps of reading time
    revision: int = 0  # rises whenever a sample changes

    def arms(self) -> Iterator[Arm]:
        return (arm for each in self.consumers.values() for arm in each.arms.values())

    def arm_limit(self) -> int:
        arms = sum(len(each.arms) for each in self.consumers.values())
        return min(MAX_ARM_ROWS, MAX_ROWS // arms)


class _StoredArms(msgspec.Struct):
    origin: float | None
    version: str | None
    sampled_until: float
    next_number: int


class _Held:
    """The latest batches of one kind."""

    def __init__(self) -> None:
        self.batches: deque[Batch] = deque()
        self.rows = self.values = 0

    def add(self, batch: Batch) -> None:
        self.batches.append(batch)
        self._count(batch, 1)

    def pop(self) -> Batch:
        self._count(self.batches[0], -1)
        return self.batches.popleft()

    def _count(self, batch: Batch, sign: int) -> None:
        self.rows += sign * batch.size
        self.values += sign * batch.size * (_VALUES_PER_ROW + len(batch.score_classes))

    def take(self) -> Iterator[Batch]:
        """All of them, with each run of small ones joined."""
        batches = [self.pop() for _ in range(len(self.batches))]
        for small, run in groupby(batches, lambda batch: batch.size < _BUFFERED_ROWS // 4):
            parts = list(run)
            yield from [Batch.concat(parts)] if small else parts


def is_named(name: str, model: str, version: str | None) -> bool:
    """Whether a name given to --compare means this model, or this version of it."""
    if version is None:
        return model in (name, class_name(name))
    return version in (name, class_name(name), class_name(name.removeprefix(f"{model}/")))


class ArmConsumer:
    def __init__(
        self, model: str, shared: SharedArms, hit_limit: Callable[[str, int], None]
    ) -> None:
        self._model, self._shared, self._hit_limit = model, shared, hit_limit
        self._names = {name for pair in shared.settings.compare for name in pair}
        self.arms: dict[str | None, Arm] = {}  # None is the whole model
        self._predictions, self._outcomes = _Held(), _Held()
        self._version: str | None = None  # of the latest rows
        self._sampled_until = inf if self._names or shared.settings.fail_if_worse else -inf
        # Models count from far apart, so that rows with no id never share a key.
        self._next_number = xxh3_64_intdigest(model.encode(errors="replace")) >> 2
        self._deleted: Changes = {}
        self._stored = b""
        shared.consumers[model] = self
        self._whole = self._is_wanted(None)

    def _is_wanted(self, version: str | None) -> bool:
        if not self._names:
            return version is not None
        return any(is_named(name, self._model, version) for name in self._names)

    def add_predictions(self, predictions: Batch, now: float) -> None:
        self._hold(self._predictions, predictions, now)

    def add_outcomes(self, outcomes: Batch, now: float) -> None:
        self._hold(self._outcomes, outcomes, now)

    def correct(self, retracted: Batch, corrected: Batch, now: float) -> None:
        if retracted.serial is not None:
            self._hold(self._outcomes, retracted, now, np.ones(retracted.size, bool))
        self._hold(self._outcomes, corrected, now)
        if self._sampled_until > -inf:  # The rows that were corrected may be in a sample.
            self._sampled_until = max(self._sampled_until, now + _OVERLAP_SECONDS)

    def add_summaries(
        self, parts: Mapping[Slice | None, Summary], time: float, now: float, period: int | None
    ) -> None:
        """Summaries have no ids or times to match."""

    def _hold(self, held: _Held, rows: Batch, now: float, retracted: Mask | None = None) -> None:
        if not rows.size or (rows.version is None and not self._whole):
            return
        if self._shared.origin is None:
            self._shared.origin = now
        if not self._names:
            self._note_versions(rows, now)
        held.add(rows.select(*_COLUMNS).replace(**{RETRACTED: retracted}))
        if now < self._sampled_until:
            if held.rows >= _BUFFERED_ROWS or len(held.batches) >= _HELD_BATCHES:
                self.flush(now)
            return
        room = _HELD_VALUES // len(self._shared.consumers)
        while len(held.batches) > (_HELD_BATCHES if held.values <= room else 1):
            oldest = held.pop()
            if held is self._outcomes and (arm := self.arms.get(self._version)):
                arm.service.missed += oldest.size
                latest = float(self._times(oldest[-1:])[0])
                arm.service.missed_until = inf if np.isnan(latest) else latest

    def _note_versions(self, rows: Batch, now: float) -> None:
        assert rows.version is not None
        if rows.version.values == (self._version,):
            return
        versions = rows.version.compact().values
        if versions and versions != (self._version,):
            if self._version is not None or len(versions) > 1:
                self._sampled_until = now + _OVERLAP_SECONDS
            else:
                self._arm(versions[0], self._times(rows))
            self._version = versions[-1]

    def flush(self, now: float) -> None:
        """Call it before the arms are read."""
        if now >= self._sampled_until:
            return
        limit = self._shared.arm_limit
        for batch in self._predictions.take():
            for arm, rows, own in self._by_arm(batch.replace(id=None, labelled=batch.has("label"))):
                arm.add_predictions(rows, own, limit())
        for batch in self._outcomes.take():
            if batch.predicted_at is not None:
                batch = batch.replace(label_time=batch.known_at)
            slices = {name: c for name, c in batch.slices.items() if name != "version"}
            for arm, rows, own in self._by_arm(batch.replace(slices=slices)):
                arm.add_outcomes(rows, own, limit(), partial(self._can_be_compared, arm))

    def _by_arm(self, batch: Batch) -> Iterator[tuple[Arm, Batch, Mask | None]]:
        """Each arm, with the keyed batch and which of its rows are the arm's."""
        self._shared.revision += 1
        batch = batch.replace(time=self._times(batch), key=row_keys(batch, self._next_number))
        self._next_number += batch.size
        if self._whole and (arm := self._arm(None, batch["time"])):
            yield arm, batch, None
        column = batch.version or Names.constant(None, 0)
        for code in np.flatnonzero(bincount(column.codes + 1)[1:]).tolist():
            if self._is_wanted(version := column.values[code]):
                own = column.codes == code
                if arm := self.arms.get(version) or self._arm(version, batch["time"][own]):
                    yield arm, batch, own
                elif "labelled" not in batch:  # So a row counts once, as an outcome.
                    # Earlier rows are of a version that stopped, and gave up its place.
                    newest = max(each.service.first for each in self.arms.values())
                    if rows := int(np.count_nonzero(own & (batch["time"] >= newest))):
                        self._hit_limit(VERSIONS_LIMIT, rows)

    def _times(self, rows: Batch) -> Floats:
        """Each prediction's own time, else the step in which it was read, else NaN."""
        if rows.time is not None and not np.isnan(rows.time.sum()):
            return rows.time
        read = rows["known_at"]
        if (predicted := rows.predicted_at) is not None:
            read = (
                predicted if "id_hash" not in rows else np.where(rows["id_hash"], predicted, read)
            )
        origin = self._shared.origin or 0.0
        steps = origin + np.round((read - origin) / READING_STEP_SECONDS) * READING_STEP_SECONDS
        return steps if rows.time is None else np.where(np.isnan(rows.time), steps, rows.time)

    def _arm(self, version: str | None, times: Floats) -> Arm | None:
        """A version past the limit takes the place of one that had stopped before it began."""
        if version not in self.arms:
            if len(self.arms) >= MAX_VERSIONS and not self._names:
                oldest = min(self.arms, key=lambda name: self.arms[name].service.last)
                if self.arms[oldest].service.last >= np.fmin.reduce(times):
                    return None
                self._delete(oldest)
            order = max((arm.service.order for arm in self._shared.arms()), default=-1) + 1
            self.arms[version] = Arm(order)
            self.arms[version].service.extend(times)
        return self.arms[version]

    def _can_be_compared(self, arm: Arm, rows: Batch) -> Mask:
        """Rows from a time when another arm served, or with an id that another arm has."""
        others = self._shared.arms() if self._whole else self.arms.values()
        sampled = [each for each in others if each is not arm and each.samples["outcomes"].size]
        useful = np.isnan(rows["time"]) | (not sampled)
        for other in sampled:
            useful |= (rows["time"] >= other.service.first) & (rows["time"] <= other.service.last)
        for other in sampled if 2 * np.count_nonzero(useful) < rows.size else ():
            useful |= np.isin(rows["key"], other.samples["outcomes"].frozen().rows()["key"])
        return np.asarray(useful)

    def frozen_arms(self) -> list[FrozenArm]:
        return [arm.frozen(self._model, version) for version, arm in self.arms.items()]

    def forget_retired(self, now: float) -> None:
        """Long after all labels have come, only the version that still serves is left."""
        wait = self._shared.settings.for_model(self._model).label_wait
        if len(self.arms) > 1 and now > self._sampled_until + max(IDLE_DAYS * DAY, wait):
            serving = self.arms.get(self._version)
            for version in list(self.arms):
                self._delete(version)
            self._sampled_until = -inf
            self._arm(self._version, np.array([serving.service.first if serving else np.nan]))

    def _delete(self, version: str | None) -> None:
        self._shared.revision += 1
        self._deleted |= codec.nest(_key(version), self.arms.pop(version).deletions())

    def changes(self) -> Changes:
        changes, self._deleted = self._deleted, {}
        if self.arms:
            until = -inf if self._names else self._sampled_until
            state = codec.encode(
                _StoredArms(self._shared.origin, self._version, until, self._next_number)
            )
            if state != self._stored:
                changes[_STATE] = self._stored = state
        for version, arm in self.arms.items():
            changes |= codec.nest(_key(version), arm.changes())
        return changes

    def restore(self, entries: Mapping[str, bytes]) -> None:
        """Arms that are no longer compared are deleted, as they would go stale."""
        if _STATE in entries:
            self._stored = entries[_STATE]
            saved = msgspec.msgpack.decode(self._stored, type=_StoredArms)
            self._shared.origin, self._version = saved.origin, saved.version
            self._sampled_until = max(self._sampled_until, saved.sampled_until)
            self._next_number = saved.next_number
        for key, stored in codec.unnest(entries).items():
            version = msgspec.json.decode(key)
            self.arms[version] = Arm(0)
            self.arms[version].restore(stored)
            if not self._is_wanted(version):
                self._delete(version)
        self._shared.revision += 1


def _key(version: str | None) -> str:
    return msgspec.json.encode(version).decode()
