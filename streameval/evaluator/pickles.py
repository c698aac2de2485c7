"""Read evaluators out of a pickle file without importing what it names.

The first release pickled its internal objects. Here each becomes an inert placeholder, and their
attributes are rewritten as a `StoredEvaluator`. The names below are that release's, so they must
not follow the source.
"""

import pickle
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import IO, Any

from streameval.evaluator.stored import StoredEvaluator
from streameval.utils import codec

_EVALUATORS = {"streameval.Evaluator", "streameval.evaluator.evaluator.Evaluator"}
_ALLOWED = {
    "__builtin__.bytes",
    "__builtin__.set",
    "_codecs.encode",
    "builtins.bytearray",
    "builtins.set",
    "collections.Counter",
    "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar",
    "numpy._core.numeric._frombuffer",
    "numpy.dtype",
    "numpy.ndarray",
}
_BATCH_FIELDS = (
    *("size", "label", "prediction", "score", "confidence", "scores", "score_classes", "cut"),
    *("weight", "time", "known_at"),
)
_BUCKETS_IN_A_WINDOW = 60


class _Placeholder:
    """Takes whatever a pickle does to an object, and keeps only its state."""

    state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def _ignore(self, *_: object) -> None:
        pass

    __init__ = __call__ = __setitem__ = append = extend = add = _ignore


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.states: list[Any] = []  # of the evaluators, wherever in the file they are

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" in _ALLOWED:
            return super().find_class(module, name)
        if f"{module}.{name}" in _EVALUATORS:
            return type(name, (), {"__setstate__": self.states.append})
        if name == "_reconstructor":  # How protocols 0 and 1 make an object.
            return lambda kind, *_: object.__new__(kind)
        return type(name, (_Placeholder,), {"__module__": module})


def read_evaluators(
    file: IO[bytes],
) -> Iterator[tuple[StoredEvaluator, Callable[[], float] | None]]:
    """Each evaluator, with its clock if that can be found."""
    unpickler = _Unpickler(file)
    unpickler.load()
    for state in unpickler.states:
        if isinstance(state, dict):
            yield _migrate(state), _clock(state["_clock"])
        else:
            yield StoredEvaluator.from_bytes(state[0]), _clock(state[1])


def _clock(named: object) -> Callable[[], float] | None:
    """The default, or a plain function that the application has already imported."""
    if not isinstance(named, type):
        return None
    module, name = named.__module__, named.__name__
    if module == "time" and name in ("time", "monotonic"):
        return time.time if name == "time" else time.monotonic
    found = getattr(sys.modules.get(module), name, None)
    in_python_itself = module.partition(".")[0] in sys.stdlib_module_names
    return found if isinstance(found, FunctionType) and not in_python_itself else None


def _migrate(state: dict[str, Any]) -> StoredEvaluator:
    span, scope = state["window"] and state["window"].state, state["_scope"].state
    window, summaries, batches = scope["window"], [], scope["_waiting"]
    if span is None:
        summaries = [(0.0, each) for each in _bucket(window)]
    elif span["rows"]:
        batches = [*window.state["_parts"].values(), *batches]
    else:
        summaries = [
            ((index + 0.5) * span["seconds"] / _BUCKETS_IN_A_WINDOW, each)
            for index, bucket in window.state["_buckets"].items()
            for each in _bucket(bucket)
        ]
    positive, threshold = state["scoring"].state
    return StoredEvaluator(
        window=span and (span["name"], span["seconds"], span["rows"]),
        classes=state["classes"],
        positive=positive,
        threshold=threshold,
        rejected=state["_rejected"],
        labels=state["_labels"],
        predictions=state["_predictions"],
        predicted=scope["predicted"],
        summaries=summaries,
        rows=[_batch(each) for each in batches],
    )


def _bucket(bucket: _Placeholder) -> Iterator[bytes]:
    _, slots = bucket.state
    if (packed := slots["_packed"]) is not None:
        yield zlib.decompress(packed) if packed.startswith(b"\x78") else packed
    for summary in slots["_parts"]:
        confusion, by_kind, cut_rows, bins = summary.state
        scores = {
            kind: ({name: each.state for name, each in histograms.items()}, sums, truths.state)
            for kind, part in by_kind.items()
            for histograms, sums, truths in [part.state]
        }
        yield codec.encode((confusion.state, scores, cut_rows, bins))


def _batch(batch: _Placeholder) -> dict[str, Any]:
    # An evaluator's rows have none of the later fields.
    columns = dict(zip(_BATCH_FIELDS, batch.state, strict=False))
    for name in ("label", "prediction"):
        columns[name] = dict(zip(("codes", "values"), columns[name].state, strict=True))
    return {name: column for name, column in columns.items() if column is not None}
