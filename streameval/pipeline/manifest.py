"""What a state folder says about itself: its identity, and the settings its counts depend on."""

import json
import logging
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from streameval.batch import Reading
from streameval.pipeline.source_reader import SourceReader
from streameval.sources.push import is_logged_request
from streameval.state import WATCH, Store, conflict, without_label_options
from streameval.utils.limits import MAX_MODELS, MAX_TIMES_LIMIT_KEPT

logger = logging.getLogger(__name__)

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


def resume(
    store: Store, entries: Mapping[str, bytes], meaning: dict[str, Any]
) -> tuple[Manifest, Mapping[str, bytes], bool]:
    """The manifest and entries to go on from, and whether label sources must be read again."""
    if not entries:
        return Manifest(meaning, has_labels=False), {}, False
    manifest = Manifest.from_bytes(entries[WATCH.key])
    stored, manifest.meaning = manifest.meaning, meaning
    if (change := conflict(stored, meaning, manifest.models, manifest.fields)) is None:
        return manifest, entries, False
    other = conflict(without_label_options(stored), meaning, manifest.models, manifest.fields)
    if meaning["joining"] and not manifest.has_labels and other is None:
        logger.info("reading the label files again: %s, and no label had been read", change)
        return manifest, entries, True
    if manifest.worth_keeping or any(map(is_logged_request, entries)):
        raise WATCH.refusal(store.folder, change)
    logger.info("starting afresh: %s, and nothing had been evaluated", change)
    store.reset()
    return Manifest(meaning, has_labels=False), store.load(), False
