"""What the driver settles, so that every executor reads and counts alike."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf
from typing import Any

import msgspec
import numpy as np
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema
from xxhash import xxh3_64_hexdigest

from streameval.batch import Floats, Ints
from streameval.errors import InputError
from streameval.formats.fields import Chooser, Fields, Habits, listing
from streameval.formats.table import UnusableError
from streameval.formats.typed import table_of
from streameval.formats.view import View
from streameval.integrations.spark.options import wait_step, waits
from streameval.settings import Role, Settings
from streameval.state import meaning_of

TICK_PROPERTY = "streameval.tick"
_SAMPLE_ROWS = 1000
_EARLY_SECONDS = 86_400.0  # a label that has only a date may seem this much older than it is


class Tick(msgspec.Struct, frozen=True):
    """What the driver fixes for one micro-batch. A replay gets the same."""

    batch: int
    now: float
    backlog: bool = False
    progress: float | None = None  # of the slower source
    clock: int = 0  # what Spark's watermark follows


@dataclass(frozen=True)
class Side:
    """How one DataFrame is read."""

    chooser: Chooser
    fields: Fields
    columns: tuple[str, ...]
    named: frozenset[str]  # the fields that options name, of those that it has


@dataclass(frozen=True)
class Plan:
    settings: Settings
    live: bool
    sides: dict[Role, Side]
    made_at: float

    @classmethod
    def of(cls, settings: Settings, live: bool, frames: dict[Role, DataFrame], now: float) -> Plan:
        joining = "labels" in frames
        sides = {role: _side(Chooser(settings, role, joining), df) for role, df in frames.items()}
        plan = cls(settings, live, sides, now)
        plan._check(frames["predictions"].columns)
        return plan

    def _check(self, columns: list[str]) -> None:
        settings, side = self.settings, self.sides["predictions"]
        roles, found = side.fields.by_role, listing(columns)
        either = {settings.label_field, settings.weight_field, *dict(settings.where)}
        for name in sorted(_named(side.chooser) - side.named):
            if not (self.joining and name in either and name in self.sides["labels"].named):
                raise InputError(f"there is no column {name!r} among {found}")
        if self.joining and "id" not in roles:
            raise InputError(f"found no id among {found}; give id_field")
        if not self.joining and "label" not in roles:
            raise InputError(f"found no true label among {found}; give label_field or labels")
        if settings.every and "time" not in roles:
            raise InputError(f"every needs times, and there is none among {found}; give time_field")

    @property
    def joining(self) -> bool:
        return "labels" in self.sides

    @property
    def timed(self) -> bool:
        """Whether the label wait runs on the records' own times, or else on when they are read."""
        return all("time" in side.fields.by_role for side in self.sides.values())

    @property
    def step_seconds(self) -> float:
        return wait_step(self.settings)

    @property
    def early_seconds(self) -> float:
        """How long before its prediction a label may be."""
        longest = max(waits(self.settings))
        return min(longest, _EARLY_SECONDS) if self.timed else longest

    @property
    def retention_seconds(self) -> float:
        """How long rows are kept. A label must last as long as any prediction that it may serve."""
        return max(waits(self.settings)) + self.early_seconds + self.step_seconds

    def holds(self, model: str) -> bool:
        """Whether a model's outcomes count only once their wait is over."""
        return (
            self.live and self.joining and self.settings.for_model(model).assume_label is not None
        )

    def steps(self, since: Floats) -> Ints:
        return np.floor(since / self.step_seconds).astype(np.int64)

    def first_open_step(self, model: str | None, progress: float | None) -> float:
        """The wait is over for earlier steps of a model's predictions or, for None, of labels."""
        if progress is None:
            return -inf
        wait = (
            self.retention_seconds if model is None else self.settings.for_model(model).label_wait
        )
        return (progress - wait) // self.step_seconds

    def tick(self) -> Tick:
        """On an executor, the micro-batch that it is working on."""
        if not self.live:
            return Tick(0, self.made_at)
        return msgspec.json.decode(TaskContext.get().getLocalProperty(TICK_PROPERTY), type=Tick)

    def fingerprint(self) -> str:
        """Equal wherever summaries mean the same and fall into the same buckets."""
        models = [self.settings, *map(self.settings.for_model, self.settings.models)]
        facts: list[Any] = [meaning_of(self.settings, self.joining), self.step_seconds]
        facts += [side.fields for side in self.sides.values()]
        facts += [repr((each.by, each.window, each.every)) for each in models]
        return xxh3_64_hexdigest(msgspec.json.encode(facts))


def _named(chooser: Chooser) -> set[str]:
    settings = chooser.settings
    names = {*chooser.given.values(), *dict(settings.where), *settings.slice_fields()}
    return names | {path for _, path in settings.score_field}


def _side(chooser: Chooser, frame: DataFrame) -> Side:
    """Choose fields from the first rows or, as a stream has none yet, from its schema."""
    if frame.isStreaming:
        sample = to_arrow_schema(frame.schema).empty_table()
    else:
        sample = frame.limit(_SAMPLE_ROWS).toArrow()
    view = View(table_of(sample))
    try:
        fields = chooser.choose(view, Habits())
    except UnusableError as error:
        raise InputError(f"{chooser.role}: {error}") from None
    named = {name: path for name in _named(chooser) if (path := view.find(name))}
    paths = {*fields.by_role.values(), *fields.class_scores.values(), *named.values()}
    roots = paths | {path.split(".")[0] for path in paths}
    columns = tuple(name for name in frame.columns if name in roots)
    return Side(chooser, fields, columns, frozenset(named))
