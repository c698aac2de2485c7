"""The stored form of an `Evaluator`."""

from typing import Any

import msgspec

from streameval.errors import StateError
from streameval.summary import Scoring
from streameval.utils import codec

VERSION = 1


class StoredEvaluator(msgspec.Struct):
    window: tuple[str, float, int] | None  # its name, seconds and rows
    classes: tuple[str, ...]
    positive: str | None
    threshold: float | None
    rejected: dict[str, int]
    labels: set[str]  # given so far, for the limit on classes
    predictions: set[str]
    predicted: set[str]  # by outcomes, including those that have left the window
    summaries: list[tuple[float, bytes]]  # a time, and `Summary.to_bytes`
    rows: list[dict[str, Any]]  # `Batch.to_plain`, oldest first
    rules: tuple[tuple[str, str], ...] = ()
    top_k: tuple[int, ...] = ()
    multilabel: bool = False
    tag_thresholds: tuple[tuple[str, float], ...] = ()
    logits: dict[str, int] = {}  # `LogitReader.balances`

    def scoring(self) -> Scoring:
        task = self.rules, self.top_k, self.multilabel, self.tag_thresholds
        return Scoring(self.positive, self.threshold, self.classes, *task)

    def to_bytes(self) -> bytes:
        return codec.encode((VERSION, self))

    @classmethod
    def from_bytes(cls, data: bytes) -> "StoredEvaluator":
        version, fields = codec.decode(data)
        if version > VERSION:
            raise StateError(
                f"this Evaluator was saved by a newer streameval (format {version}; "
                f"this one reads {VERSION}); upgrade"
            )
        return msgspec.convert(fields, cls)
