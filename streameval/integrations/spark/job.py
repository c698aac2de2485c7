"""The settings and fields that the driver chooses, so that every executor counts alike."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema
from xxhash import xxh3_64_hexdigest

from streameval.batch import Floats, Ints, bucket_of
from streameval.errors import InputError
from streameval.formats.fields.chooser import FieldChooser, Fields, FieldUsage
from streameval.formats.fields.passed_over import passed_over
from streameval.formats.fields.view import FieldView
from streameval.formats.rejections import RecordError
from streameval.formats.syntax.parquet import table_of
from streameval.formats.usual_names import listing, matching
from streameval.integrations.spark.options import wait_step, waits
from streameval.settings import Role, Settings
from streameval.state import meaning_of
from streameval.summary import Scoring
from streameval.tasks import Task, task_of

MICRO_BATCH_PROPERTY = "streameval.micro_batch"
_SAMPLE_ROWS = 1000
_EARLY_SECONDS = 86_400.0  # a label that has only a date may seem this much older than it is


class MicroBatch(msgspec.Struct, frozen=True):
    """What the driver fixes for one micro-batch. A replay gets the same."""

    batch: int
    now: float
    backlog: bool = False  # it is the first since a start
    progress: float | None = None  # of the slower source
    clock: int = 0  # what Spark's watermark follows
    first_drop: float = 0.0  # the clock at which Spark first drops a row
    started_at: float = 0.0  # when this run of the query began
    stopped_at: float | None = None  # when the last micro-batch of the run before it began


class MaturityCutoff(NamedTuple):
    """How old a report's predictions must be for an assumed label, and so the latest time."""

    age: float
    cutoff: float


@dataclass(frozen=True)
class Input:
    """How one DataFrame is read."""

    chooser: FieldChooser
    fields: Fields
    columns: tuple[str, ...]
    named: frozenset[str]  # the fields that options name, of those that it has
    notes: tuple[str, ...]  # on columns that were passed over


@dataclass(frozen=True)
class Job:
    settings: Settings
    live: bool
    inputs: dict[Role, Input]
    made_at: float
    maturity: dict[str, MaturityCutoff] = field(default_factory=dict)  # by model

    @classmethod
    def of(cls, settings: Settings, live: bool, frames: dict[Role, DataFrame], now: float) -> Job:
        joining = "labels" in frames
        inputs = {
            role: _input(FieldChooser(settings, role, joining), df) for role, df in frames.items()
        }
        job = cls(settings, live, inputs, now)
        job._check(frames["predictions"].columns)
        return job

    def _check(self, columns: list[str]) -> None:
        settings, side = self.settings, self.inputs["predictions"]
        roles, found = side.fields.by_role, listing(columns)
        either = {settings.label_field, settings.weight_field, *dict(settings.where)}
        for name in sorted(_named(side.chooser) - side.named):
            if not (self.joining and name in either and name in self.inputs["labels"].named):
                raise InputError(f"there is no column {name!r} among {found}")
        if self.joining and "id" not in roles:
            raise InputError(f"found no id among {found}; give id_field")
        if not self.joining and "label" not in roles:
            raise InputError(f"found no true label among {found}; give label_field or labels")
        if settings.every and "time" not in roles:
            raise InputError(f"every needs times, and there is none among {found}; give time_field")

    @property
    def joining(self) -> bool:
        return "labels" in self.inputs

    @property
    def timed(self) -> bool:
        """Whether the label wait runs on the records' own times, or else on when they are read."""
        return all("time" in side.fields.by_role for side in self.inputs.values())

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

    def task(self, model: str) -> Task:
        return task_of(Scoring.of(self.settings.for_model(model)))

    def assumed_label(self, model: str) -> str | None:
        return self.settings.for_model(model).assume_label

    def assumes(self, model: str) -> bool:
        return self.assumed_label(model) is not None

    def end_of_wait(self, model: str, steps: Ints) -> Floats:
        return (steps + 1) * self.step_seconds + self.settings.for_model(model).label_wait

    def steps(self, since: Floats) -> Ints:
        return bucket_of(since, self.step_seconds).astype(np.int64)

    def first_open_step(self, model: str | None, progress: float | None) -> float:
        """The wait is over for earlier steps of a model's predictions or, for None, of labels."""
        if progress is None:
            return -inf
        wait = (
            self.retention_seconds if model is None else self.settings.for_model(model).label_wait
        )
        return (progress - wait) // self.step_seconds

    def micro_batch(self) -> MicroBatch:
        """On an executor, the micro-batch that it is working on."""
        if not self.live:
            return MicroBatch(0, self.made_at)
        return msgspec.json.decode(
            TaskContext.get().getLocalProperty(MICRO_BATCH_PROPERTY), type=MicroBatch
        )

    def fingerprint(self) -> str:
        """Equal wherever summaries mean the same and fall into the same buckets."""
        models = [self.settings, *map(self.settings.for_model, self.settings.models)]
        facts: list[Any] = [meaning_of(self.settings, self.joining), self.step_seconds]
        facts += [side.fields for side in self.inputs.values()]
        facts += [repr((each.by, each.window, each.every)) for each in models]
        return xxh3_64_hexdigest(msgspec.json.encode(facts))


def _named(chooser: FieldChooser) -> set[str]:
    settings = chooser.settings
    names = {*chooser.given.values(), *dict(settings.where), *settings.slice_fields()}
    return names | {path for _, path in settings.score_field}


def _input(chooser: FieldChooser, frame: DataFrame) -> Input:
    """Choose fields from the first rows or, as a stream has none yet, from its schema."""
    view = FieldView(table_of(_sample(frame)))
    try:
        fields = chooser.choose(view, FieldUsage())
    except RecordError as error:
        raise InputError(f"{chooser.role}: {error}") from None
    named = {name: path for name in _named(chooser) if (path := chooser.find(view, name))}
    paths = {*fields.by_role.values(), *fields.class_scores.values(), *named.values()}
    roots = paths | {path.split(".")[0] for path in paths}
    roots |= {
        key
        for path in paths
        for key in matching(path, frame.columns, chooser.settings.classes).values()
    }
    columns = tuple(name for name in frame.columns if name in roots)
    return Input(chooser, fields, columns, frozenset(named), passed_over(view, fields, chooser))


def _sample(frame: DataFrame) -> Any:
    if not frame.isStreaming:
        head = frame.limit(_SAMPLE_ROWS)
        if hasattr(type(head), "toArrow"):
            return head.toArrow()
        if batches := head._collect_as_arrow():  # Spark 3.5 has no public way.
            return pa.Table.from_batches(batches)
    return to_arrow_schema(frame.schema).empty_table()
