"""The public `Client`. Logging never waits for the network and never raises for a value."""

import os
import time
import weakref
from datetime import datetime
from typing import Any, Self

import msgspec

from streameval.client import shutdown
from streameval.client.endpoint import Endpoint
from streameval.client.sender import Limits, Sender
from streameval.values.classes import native


def _name(value: object) -> object:
    """Bytes, in which TensorFlow gives names, would otherwise be written as base64."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _plain(value: Any) -> Any:
    """NumPy, pandas, Arrow and PyTorch values, without importing any of them."""
    if (held := native(value)) is not value:
        return _name(held)
    if hasattr(value, "tolist"):
        listed = value.tolist()
        holds_bytes = isinstance(listed, list) and listed and isinstance(listed[0], bytes)
        return list(map(_name, listed)) if holds_bytes else _name(listed)
    if isinstance(value, datetime):
        return value.isoformat()
    return str(value)


_encode = msgspec.json.Encoder(enc_hook=_plain).encode


class Client:
    """Batches records and posts them from a thread. Safe across threads and forks.

    Args:
        url: The monitor's address.
        token: Its bearer token; by default ``$STREAMEVAL_TOKEN``.
        model: The model of predictions that name none.
        max_queue_bytes: Past this many unsent bytes, new records are dropped.
        flush_seconds: How long a record may wait for others to share its request.
        exit_seconds: How long `close`, or the end of the process, waits for unsent records.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:19637",
        *,
        token: str | None = None,
        model: str | None = None,
        max_queue_bytes: int = 64 * 2**20,
        flush_seconds: float = 0.2,
        exit_seconds: float = 10.0,
    ) -> None:
        self._endpoint = Endpoint(url, token or os.environ.get("STREAMEVAL_TOKEN", ""))
        self._model = model
        self._limits = Limits(max_queue_bytes, flush_seconds, exit_seconds)
        self._new_sender()
        _clients.add(self)
        shutdown.install()

    def _new_sender(self) -> None:
        """Also runs after a fork: the parent sends what it had queued, and its locks are unsafe."""
        self._sender = Sender(self._endpoint, self._limits)

    def log_prediction(
        self,
        id: object,
        prediction: object = None,
        *,
        score: object = None,
        confidence: float | None = None,
        model: str | None = None,
        version: object = None,
        timestamp: float | datetime | None = None,
        weight: float | None = None,
        label: object = None,
        **fields: object,
    ) -> None:
        """Queue a prediction, made now unless ``timestamp`` says when. ``fields`` are for --by."""
        record = {
            "id": _name(id),
            "timestamp": time.time() if timestamp is None else timestamp,
        }
        if prediction is not None:
            record["prediction"] = _name(prediction)
        if isinstance(score, dict):
            # JSON has no keys like True and False, which are river's classes.
            record["score"] = {str(_name(native(key))): value for key, value in score.items()}
        elif score is not None:
            record["score"] = score
        if confidence is not None:
            record["confidence"] = confidence
        if model := model or self._model:
            record["model"] = _name(model)
        if version is not None:
            record["version"] = _name(version)
        if weight is not None:
            record["sample_weight"] = weight
        if label is not None:
            record["label"] = _name(label)
        if fields:
            # Nested, so that one named "target", say, is not taken for the label.
            record["fields"] = {key: _name(value) for key, value in fields.items()}
        self._log("predictions", record)

    def log_label(
        self,
        id: object,
        label: object,
        *,
        timestamp: float | datetime | None = None,
        weight: float | None = None,
        model: str | None = None,
        version: object = None,
    ) -> None:
        """Queue the truth for an id, known now unless ``timestamp`` says when.

        It serves every model and version that scored the id, unless one is named here.
        """
        record = {
            "id": _name(id),
            "label": _name(label),
            "timestamp": time.time() if timestamp is None else timestamp,
        }
        if weight is not None:
            record["sample_weight"] = weight
        if model is not None:
            record["model"] = _name(model)
        if version is not None:
            record["version"] = _name(version)
        self._log("labels", record)

    def _log(self, role: str, record: dict[str, object]) -> None:
        try:
            line = _encode(record)  # now, since the caller may reuse its arrays
        except Exception as error:  # A value's own methods may raise anything.
            # Only the error's type, as its text may quote the value.
            self._sender.drop(1, "a value cannot be written as JSON", f" ({type(error).__name__})")
        else:
            self._sender.put(role, line)

    @property
    def sent(self) -> int:
        """Records of this process that the monitor has stored."""
        return self._sender.sent

    @property
    def dropped(self) -> int:
        """Records of this process that were given up on. A warning gives each reason."""
        return self._sender.dropped

    @property
    def queued(self) -> int:
        """Records not yet sent or dropped."""
        return self._sender.queued

    def flush(self, timeout: float | None = 30.0) -> bool:
        """Wait until nothing logged so far is still queued. False if the time ran out."""
        return self._sender.flush(timeout)

    def close(self) -> None:
        """Flush for up to ``exit_seconds``, and drop what is left. Also runs at exit."""
        self._sender.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_clients: weakref.WeakSet[Client] = weakref.WeakSet()


def _after_fork() -> None:
    shutdown.pending_flushes.clear()
    for client in _clients:
        client._new_sender()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
