"""Tables to one reading: filter, choose the fields, convert, and restore the order of the lines."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
from msgspec import Struct, field

from streameval.batch import Batch, Floats, Reading, group_rows
from streameval.formats.fields import class_scores
from streameval.formats.fields.batch_builder import BatchBuilder
from streameval.formats.fields.chooser import FieldChooser, Fields, FieldUsage
from streameval.formats.fields.passed_over import passed_over
from streameval.formats.fields.view import FieldView
from streameval.formats.rejections import RecordError, RejectionCounts
from streameval.formats.table import RecordTable
from streameval.formats.usual_names import FoundFields, listing
from streameval.utils.limits import MAX_MODELS
from streameval.values.classes import class_name

_SEVERAL_MODELS = range(2, MAX_MODELS + 1)


class BlockReader(Struct, dict=True):
    """Reads one block. It shares nothing that changes, so blocks can be read in parallel."""

    chooser: FieldChooser
    usage: FieldUsage  # a copy of its own
    learnt: FieldUsage = field(default_factory=FieldUsage)
    rejected: RejectionCounts = field(default_factory=RejectionCounts)
    ignored: RejectionCounts = field(default_factory=RejectionCounts)
    found: FoundFields = field(default_factory=FoundFields)  # of the largest table
    tables: list[RecordTable] = []  # until their rows are sampled
    blanks: list[Batch] = []
    _parts: list[tuple[Batch, Floats]] = []

    def add_all(self, tables: Iterable[RecordTable]) -> None:
        self.tables = sorted(tables, key=lambda table: table.lines[0])
        views = list(map(FieldView, self.tables))
        for name in dict(self.chooser.settings.where):
            if any(view.find(name) for view in views):
                self._learn(FieldUsage(_uses({f"where {name}": name}, 1)))
        for view in views:
            self.add(view)

    def add(self, view: FieldView, fields: Fields | None = None) -> None:
        """Read a table, with the fields that it suggests unless they are given."""
        example = view.table.example
        if is_largest := len(view.table) >= self.found.rows or fields is not None:
            self.found = max(
                self.found, FoundFields(len(view.table), tuple(example), listing(example))
            )
        view = self._filter(view)
        if not len(view.table):
            return
        rejected, ignored = RejectionCounts(), RejectionCounts()
        try:
            fields = fields or self.chooser.choose(view, self.usage)
            if len(parts := _by_model(view, fields)) > 1:
                for part in parts:
                    self.add(part, fields)
                return
            rows = BatchBuilder(view, fields, self.chooser, rejected, self.usage)
            batch = rows.batch(ignored)
        except (RecordError, pa.ArrowException) as error:
            known = RecordError.of(error)
            self.rejected.add(known.reason, view.table.lines[0], str(known), len(view.table))
            return
        self.rejected.extend(rejected.by_reason.values())
        self.ignored.extend(ignored.by_reason.values())
        self.blanks.append(rows.blanks)
        if batch.size:
            used = fields.by_role | {f"by {name}": path for name, path in fields.slices.items()}
            used |= {rows.date_order: fields.by_role["time"]} if rows.date_order else {}
            if is_largest and self.found.names == tuple(example):
                self.found = self.found._replace(notes=passed_over(view, fields, self.chooser))
            self._learn(FieldUsage(_uses(used, batch.size), fields.class_scores, rows.kinds))
            self._parts.append((batch, rows.lines))

    def _learn(self, usage: FieldUsage) -> None:
        self.usage.learn(usage)
        self.learnt.learn(usage)

    def _filter(self, view: FieldView) -> FieldView:
        """Keep the rows that have, in every field of --where, one of the values given for it."""
        kept = np.ones(len(view.table), bool)
        where = self.chooser.settings.where
        for name in dict(where):
            if path := view.find(name):
                wanted = {class_name(value) for key, value in where if key == name}
                names = view.names(path)[0]
                kept &= names.lookup([each in wanted for each in names.values], None in wanted)
            # In a join, the field may belong to the other side.
            elif not self.chooser.joining or self.usage.rows[f"where {name}", name]:
                kept[:] = False
        self.rejected.filtered += int(np.count_nonzero(~kept))
        return view.keep(kept)

    @cached_property
    def batch(self) -> Batch:
        batch = Batch.concat([batch for batch, _ in self._parts])
        if len(self._parts) < 2:
            return batch
        return batch[np.argsort(np.concatenate([lines for _, lines in self._parts]), stable=True)]

    @property
    def lines(self) -> Floats:
        """The lines of the rows in the batch, with their fractions."""
        lines = [lines for _, lines in self._parts]
        return np.sort(np.concatenate(lines)) if len(lines) > 1 else lines[0]

    def reading(self, file: str = "", backlog: bool = False) -> Reading:
        rejections, ignored = self.rejected.of_file(file), self.ignored.of_file(file)
        return Reading(self.batch, file, backlog, self.rejected.filtered, rejections, ignored)


def _by_model(view: FieldView, fields: Fields) -> list[FieldView]:
    """Each model's rows apart, where their arrays of scores may differ in length."""
    model, path = fields.by_role.get("model"), fields.score_path
    if model is None or path is None or len(view.names(model)[0].values) not in _SEVERAL_MODELS:
        return [view]
    if "*" in path or view.parsed_numbers(path):
        return [view]
    if not class_scores.holds_vectors(view.column(path)):
        return [view]
    codes = view.names(model)[0].codes
    return [view.keep(codes == code) for code, _ in group_rows(codes)]


def _uses(by_role: dict[str, str], rows: int) -> Counter[tuple[str, str]]:
    return Counter(dict.fromkeys(by_role.items(), rows))
