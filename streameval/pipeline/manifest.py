"""What a state folder says about itself: its identity, and the settings its counts depend on."""

import json
import uuid
from collections.abc import Iterable
from typing import Any

import msgspec

from streameval.batch import Reading
from streameval.pipeline.source_reader import SourceReader
from streameval.utils.limits import MAX_MODELS, MAX_TIMES_LIMIT_KEPT

_MOST_MODELS = MAX_MODELS * MAX_TIMES_LIMIT_KEPT


class Manifest(msgspec.Struct):
    """Stored as JSON under these field names."""

    meaning: dict[str, Any]
    identity: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    models: set[str] = set()
    fields: dict[str, set[str]] = {}  # that were read, by role
    running: bool = False  # when found set, the last run did not stop cleanly
    worth_keeping: bool = False  # it holds an outcome, or a row that may become one
    has_labels: bool = True  # a state that does not say may have some

    @classmethod
    def from_bytes(cls, saved: bytes) -> "Manifest":
        return msgspec.convert(json.loads(saved), cls)

    def to_bytes(self) -> bytes:
        return json.dumps(msgspec.to_builtins(self, order="sorted")).encode()

    def note(self, reader: SourceReader, reading: Reading) -> None:
        batch = reading.batch
        if not batch.size:
            return
        self.worth_keeping |= self.meaning["joining"] or batch.label is not None
        self.has_labels |= reader.feed.role == "labels" or batch.label is not None
        if reader.feed.role == "predictions" and len(self.models) <= _MOST_MODELS:
            self.models.update(batch.model.values[:_MOST_MODELS] if batch.model else ())
            if batch.model is None or not batch.has("model").all():
                self.models.add(reader.feed.settings.model)

    def note_fields(self, readers: Iterable[SourceReader]) -> None:
        for reader in readers:
            for role, name in reader.parser.fields.items():
                self.fields.setdefault(role, set()).add(name)
