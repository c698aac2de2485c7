"""A table and its chosen fields to a batch. Each row is kept or counted as rejected."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.batch import Batch, Floats, Mask, Names
from streameval.columns.classes import class_kinds, drop_null_words, range_names, settle_empty
from streameval.errors import InputError
from streameval.formats.cells import arrays
from streameval.formats.cells.convert import BadCells
from streameval.formats.cells.ids import ids
from streameval.formats.cells.times import DATE_ORDERS, TimeParser, date_orders
from streameval.formats.fields import class_columns, class_scores, score_columns
from streameval.formats.fields.chooser import FieldChooser, Fields, FieldUsage
from streameval.formats.fields.view import FieldView
from streameval.formats.rejections import RecordError, RejectionCounts
from streameval.formats.usual_names import abridged, listing
from streameval.summary.logits import are_shares, softmax
from streameval.utils.limits import MAX_WEIGHT
from streameval.values.classes import NULL_WORDS, is_binary_pair, match_classes

_FRACTION = re.compile(r"-?\d*\.(\d+)(e[+-]?\d+)?|-?\d(e-\d+)")


class BatchBuilder:
    def __init__(
        self,
        view: FieldView,
        fields: Fields,
        chooser: FieldChooser,
        rejected: RejectionCounts,
        usage: FieldUsage,
    ) -> None:
        self._view = view
        self._fields = fields
        self._paths = fields.by_role
        self._chooser = chooser
        self._settings = chooser.settings
        self._rejected = rejected
        self._kept = np.ones(len(view.table), bool)
        self._ignored: list[tuple[str, Mask, str]] = []
        self._classes, self._faults, self.kinds = class_columns.read(
            view, self._paths, chooser.reading, usage.kinds
        )
        self._usage = usage
        self.date_order: str | None = None  # if these rows show it
        self._blank: Mask | None = None
        self.blanks = Batch(0)  # the labels that are rejected as empty

    def batch(self, ignored: RejectionCounts) -> Batch:
        """The usable rows. Raises RecordError if there can be none."""
        columns = self._labels() if self._chooser.role == "labels" else self._predictions()
        columns |= {"weight": self._weight(), "time": self._time()}
        for reason, rows, detail in self._ignored:
            self._count(ignored, reason, rows, detail)
        lines = self._view.table.lines.astype(np.int64)
        batch = Batch(len(lines), line=lines, **self._classes | columns)
        if self._blank is not None and self._blank.any():
            self.blanks = batch[self._blank]
        return settle_empty(batch.keep(self._kept))

    @property
    def lines(self) -> Floats:
        """The lines of the rows in the batch, with their fractions."""
        return self._view.table.lines[slice(None) if self._kept.all() else self._kept]

    def _labels(self) -> dict[str, Any]:
        size = len(self._kept)
        label = self._names("label") or Names.constant(self._settings.label_value, size)
        label = self._without_null_words(Batch(size, label=label)).columns["label"]
        id_column = self._ids(self._settings.id_base == "hex", np.ones(size, bool))
        self._blank = self._kept & (label.codes < 0)
        self._reject("missing_label", label.codes < 0, "the label is empty")
        version = self._optional_names(self._paths.get("version"))
        return {"id": id_column, "label": label, "model": self._names("model"), "version": version}

    def _predictions(self) -> dict[str, Any]:
        self._refuse_regression()
        label, prediction = self._names("label"), self._names("prediction")
        columns = {"label": label, "prediction": prediction, **self._scores(label, prediction)}
        if self._settings.multilabel and columns.pop("score", None) is not None:
            self._ignored.append(("bad_score", self._kept.copy(), "each tag needs its own score"))
        batch = self._without_null_words(Batch(len(self._kept), **columns))
        columns |= {"label": batch.label, "prediction": batch.prediction}
        unscored = ~batch.has("prediction")
        if unscored.any():
            unscored &= ~(batch.has("score") | batch.has("scores"))
            # With no prediction to fall back on, a bad score is the reason.
            for reason, rows, detail in self._ignored:
                self._reject(reason, rows & unscored, detail)
            self._reject("missing_prediction", unscored, "there is no prediction and no score")
        if self._chooser.joining:
            columns["id"] = self._ids(False, ~batch.has("label"))
        elif path := self._fields.optional_id:
            with suppress(pa.ArrowException, RecordError):  # A row needs no id here.
                columns["id"] = ids(self._view.column(path), False)[0]
        if not self._settings.multilabel:
            columns["confidence"] = self._score(self._paths.get("confidence"))
        return columns | {
            "model": self._names("model"),
            "version": self._optional_names(self._paths.get("version")),
            "slices": {name: self._optional_names(p) for name, p in self._fields.slices.items()},
        }

    def _without_null_words(self, batch: Batch) -> Batch:
        if self._settings.multilabel:
            return batch
        self.kinds = self.kinds.merged(class_kinds(batch, self._settings.named_classes))
        return drop_null_words(batch, self.kinds, self._settings.named_classes)

    def _refuse_regression(self) -> None:
        if (path := self._paths.get("prediction")) is None:
            return
        predicted = self._classes["prediction"].values
        labels = {*self._classes["label"].values} - NULL_WORDS if "label" in self._classes else ()
        fractions = [
            match
            for name in predicted[:100]
            if name not in self._settings.classes and (match := _FRACTION.fullmatch(name))
        ]
        if 2 * len(fractions) <= len(predicted[:100]):
            return
        # Codes such as 250.1 are classes, if the truth has such codes too.
        long = 2 * sum(len(match[1] or "") > 3 for match in fractions) > len(fractions)
        if long or (labels and is_binary_pair(labels)):
            raise RecordError(
                "not_a_class",
                f"{path} holds fractions, which are not classes; if they "
                f"are scores, give --score-field {path}. Regression is not supported",
            )

    def _names(self, role: str) -> Names | None:
        if role not in self._paths:
            return self._classes.get(role)
        names: Names
        if role == "model":
            names, faults = self._view.names(self._paths[role])
        else:
            names, faults = self._classes[role], self._faults[role]
        if faults and role == "prediction":
            faults = BadCells(faults.rows, f"{faults.detail} (for scores, give --score-field)")
        self._reject_faults(f"bad_{role}", self._paths[role], faults)
        return names

    def _optional_names(self, path: str | None) -> Names | None:
        if path is None:
            return None
        names, faults = self._view.names(path)
        if faults:
            self._ignored.append(("bad_slice", faults.rows, f"{path}: {faults.detail}"))
        return names

    def _ids(self, hexadecimal: bool, needed: Mask) -> Any:
        if (path := self._paths.get("id")) is None:
            found = listing(self._view.table.example)
            self._reject("missing_id", needed, f"found no id among {found}; give --id-field")
            return None
        column, faults = ids(self._view.column(path), hexadecimal)
        self._reject_faults("bad_id", path, faults)
        self._reject("missing_id", needed & ~arrays.filled(column), f"{path} is empty")
        return column

    def _scores(self, label: Names | None, prediction: Names | None) -> dict[str, Any]:
        if per_class := self._fields.class_scores:
            matrix = np.array([self._view.numbers(path) for path in per_class.values()]).T
            return self._score_table(matrix, tuple(per_class), abridged(per_class.values(), 3))
        if (path := self._fields.score_path) is None:
            if columns := score_columns.unmatched_family(self._view):
                self._unnamed_scores(abridged(columns, 3))
            return {}
        try:
            vectors = class_scores.vectors(self._view, path, self._settings.classes)
        except InputError as error:
            self._ignored.append(("bad_score", self._kept.copy(), f"{path}: {error}"))
            return {}
        if vectors is None:
            return {"score": self._score(path)}
        matrix, classes = vectors
        if classes is not None:
            # An object may list only the likeliest classes.
            return self._score_table(matrix, classes, path, sparse=True)
        if matrix.shape[1] == 1:
            return {"score": self._finite(matrix[:, 0], path)}
        if self._settings.multilabel:
            label, prediction = (
                c.names if (c := self._classes.get(name)) else None
                for name in ("true_tags", "predicted_tags")
            )
        if classes := self._settings.classes or _positions(matrix.shape[1], label, prediction):
            return self._score_table(matrix, classes, path)
        self._unnamed_scores(path)
        return {}

    def _unnamed_scores(self, where: str) -> None:
        detail = f"{where}: which class each score is for is not stated; give --classes in order"
        self._ignored.append(("unnamed_scores", self._kept.copy(), detail))

    def _score_table(
        self, matrix: Floats, classes: tuple[str, ...], where: str, sparse: bool = False
    ) -> dict[str, Any]:
        finite = np.isfinite(matrix)
        if not finite.all() or not classes:
            lacking = ~finite.any(axis=1) if sparse else ~finite.all(axis=1)
            bad = np.asarray(lacking | np.isinf(matrix).any(axis=1))
            matrix = np.where(bad[:, None], np.nan, matrix)
            self._ignored.append(("bad_score", bad, f"{where}: not {len(classes)} finite numbers"))
        if "logit" in where.lower() and len(classes) > 1 and not self._settings.multilabel:
            # A logistic regression's probabilities may be named so too.
            matrix = matrix if are_shares(matrix).mean() > 0.9 else softmax(matrix)
        return {"scores": np.ascontiguousarray(matrix), "score_classes": classes} if classes else {}

    def _score(self, path: str | None) -> Floats | None:
        return None if path is None else self._finite(self._view.numbers(path), path)

    def _finite(self, values: Floats, path: str) -> Floats:
        if not (bad := ~np.isfinite(values)).any():
            return values
        filled = self._view.filled(path)
        self._ignored.append(("bad_score", bad & filled, f"{path} is not a finite number"))
        self._ignored.append(("missing_score", ~filled, f"{path} is empty"))
        return np.where(bad, np.nan, values)

    def _weight(self) -> Floats | None:
        if (path := self._paths.get("weight")) is None:
            return None
        weights = self._view.numbers(path)
        if not (bad := ~((weights >= 0) & (weights <= MAX_WEIGHT))).any():
            return weights
        wanted = f"{path} is not a number from 0 to {MAX_WEIGHT:g}"
        self._reject("bad_weight", bad & self._view.filled(path), wanted)
        return np.where(bad, 1.0, weights)

    def _time(self) -> Floats | None:
        if (path := self._paths.get("time")) is None:
            return None
        column = self._view.column(path)
        parser = TimeParser.of(self._settings, path, column, "time" in self._chooser.given)
        shown = [] if parser.layout else date_orders(column)
        orders = shown or [each for each in DATE_ORDERS if self._usage.rows[each, path]]
        if len(orders) == 1:
            parser, self.date_order = replace(parser, date_order=orders[0]), next(iter(shown), None)
        times = parser.read(column)
        if (unread := np.isnan(times)).any() and (unread := unread & self._view.filled(path)).any():
            cell = self._view.cell(path, int((unread & self._kept).argmax()))
            self._ignored.append(("bad_time", unread, f"{path}: {parser.explain(cell)}"))
        return times

    def _reject_faults(self, reason: str, path: str, faults: BadCells | None) -> None:
        if faults:
            self._reject(reason, faults.rows, f"{path}: {faults.detail}")

    def _reject(self, reason: str, rows: Mask, detail: str) -> None:
        self._count(self._rejected, reason, rows, detail)
        self._kept &= ~rows

    def _count(self, counts: RejectionCounts, reason: str, rows: Mask, detail: str) -> None:
        rows = rows & self._kept
        if count := int(np.count_nonzero(rows)):
            counts.add(reason, self._view.table.lines[rows.argmax()], detail, count)


def _positions(width: int, *named: Names | None) -> tuple[str, ...]:
    """The classes of an array's scores where the rows' own classes are its positions."""
    positions = range_names(0, width - 1)
    seen = set[str]().union(*(column.values for column in named if column)) - NULL_WORDS
    # Classes that count from 1 show themselves by reaching the width.
    if not seen or (2 * len(seen.intersection(positions)) > len(seen) and str(width) not in seen):
        return positions
    paired = match_classes(positions, seen)
    return tuple(paired.values()) if width == 2 and is_binary_pair(seen) else ()
