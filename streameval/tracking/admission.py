"""The limits on what a monitor takes in, applied before a row costs any memory.

A row past the limit on models or classes is rejected. A row past the limit on slice values still
counts for its model, under the slice value "(other)".
"""

from collections.abc import Mapping

from streameval import codec
from streameval.batch import Batch, Mask, Names
from streameval.codec import Changes
from streameval.limits import (
    MAX_CLASSES,
    MAX_MODELS,
    MAX_SECONDS_AHEAD,
    MAX_SLICE_VALUES,
    MAX_SLICES,
)
from streameval.status import Rejection
from streameval.tracking.ledger import Ledger
from streameval.units import format_seconds

OTHER = "(other)"
MISSING = "(missing)"
VERSION = "version"


class Admission:
    def __init__(self) -> None:
        # The names admitted so far: of models, of classes, and of each slice field's values.
        self._seen: dict[str, set[str]] = {}
        self._changed: set[str] = set()

    def admit(self, batch: Batch, file: str, now: float | None) -> tuple[Batch, list[Rejection]]:
        """The rows within limits, and the rest by reason. With ``now``, the future is refused."""
        rejections = []

        def refuse(rows: Mask | None, reason: str, detail: str) -> Batch:
            if rows is None or not rows.any():
                return batch
            line = None if batch.line is None else int(batch.line[rows.argmax()])
            rejections.append(Rejection(reason, int(rows.sum()), detail, file, line))
            return batch[~rows]

        if now is not None and batch.time is not None:
            detail = (
                f"its time is over {format_seconds(MAX_SECONDS_AHEAD)} ahead; "
                "if the log's times are local, give --timezone"
            )
            batch = refuse(batch.time > now + MAX_SECONDS_AHEAD, "future_time", detail)
        detail = f"there are over {MAX_MODELS} models; check --model-field"
        batch = refuse(self._excess("models", batch.model, MAX_MODELS), "too_many_models", detail)
        for role in ("prediction", "label"):
            detail = f"there are over {MAX_CLASSES:,} classes; check --{role}-field"
            excess = self._excess(f"{role}s", getattr(batch, role), MAX_CLASSES)
            batch = refuse(excess, "too_many_classes", detail)
        return batch, rejections

    def slices(
        self, model: str, batch: Batch, fields: tuple[str, ...], ledger: Ledger | None
    ) -> dict[str, Names]:
        """A model's slice columns, its version among them, with their values within limits."""
        columns = {
            name: Names.filled(batch.slices.get(name), MISSING, batch.size) for name in fields
        }
        if batch.version is not None:
            columns.setdefault(VERSION, batch.version)
        for name, column in columns.items():
            key = _slice_key(model, name)
            if not self._seen.get(key, set()).issuperset(column.values):
                others = sum(len(v) for k, v in self._seen.items() if k.startswith("slices/"))
                room = min(MAX_SLICE_VALUES, MAX_SLICES - others + len(self._seen.get(key, ())))
                if (excess := self._excess(key, column, room)) is not None:
                    kept = [each if each in self._seen[key] else OTHER for each in column.values]
                    columns[name] = Names.folded(column.codes, kept)
                    if ledger is not None:
                        ledger.hit_limit("slice_values", int(excess.sum()))
        return columns

    def keep_slices(self, model: str, fields: tuple[str, ...]) -> None:
        """Free the room taken by the values of a model's other fields."""
        kept = {_slice_key(model, name) for name in fields}
        for key in self._seen.keys() - kept:
            if key.startswith(_slice_key(model, "")):
                self._seen[key].clear()
                self._changed.add(key)

    def _excess(self, key: str, column: Names | None, limit: int) -> Mask | None:
        """Admit names while there is room, and give the rows of the rest, if any."""
        if column is None:
            return None
        seen = self._seen.setdefault(key, set())
        if seen.issuperset(column.values):
            return None
        column = column.compact()
        new = [name for name in column.values if name not in seen]
        room = max(limit - len(seen), 0)
        if new and room:
            seen.update(new[:room])
            self._changed.add(key)
        if len(new) <= room:
            return None
        return column.lookup([name not in seen for name in column.values], False)

    def changes(self) -> Changes:
        changed, self._changed = self._changed, set()
        return {key: codec.encode(sorted(self._seen[key])) for key in changed}

    def restore(self, entries: Mapping[str, bytes]) -> None:
        self._seen = {key: set(codec.decode(data)) for key, data in entries.items()}


def _slice_key(model: str, field: str) -> str:
    return f"slices/{model!r}/{field}"
