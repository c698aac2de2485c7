"""Requests that a push route refused. Some senders never retry, so each may be a lost record."""

import logging
import time
from typing import Any

logger = logging.getLogger(__name__)

# By HTTP status. Each is exported from 0, so that a rate sees the first refusal.
_REASONS = {
    400: "bad_body",
    401: "bad_token",
    403: "forbidden",
    408: "slow_body",
    413: "too_large",
    415: "bad_body",
    429: "overloaded",
}
_RETRYABLE = (408, 429)
_LOG_EVERY_SECONDS = 60.0
_PROBLEM_SECONDS = 300.0


class Refusals:
    def __init__(self, path: str) -> None:
        self._path = path
        self.counts = dict.fromkeys(_REASONS.values(), 0)
        self._next_log: dict[str, float] = {}
        self._problem: str | None = None
        self._problem_ends = 0.0

    def add(self, status: int, cause: str, sender: str | None) -> None:
        """``cause`` is logged and shown, so it must quote nothing from the request."""
        if (reason := _REASONS.get(status)) is None:
            return
        self.counts[reason] += 1
        now = time.monotonic()
        text = f"with {status} ({self.counts[reason]:,} so far): {cause}"
        if status not in _RETRYABLE:
            self._problem, self._problem_ends = f"refused a push {text}", now + _PROBLEM_SECONDS
        if now >= self._next_log.get(reason, now):
            self._next_log[reason] = now + _LOG_EVERY_SECONDS
            logger.warning("%s: refused a push from %s %s", self._path, sender, text)

    def status(self) -> dict[str, Any]:
        problem = self._problem if time.monotonic() < self._problem_ends else None
        return {"refused_requests": dict(self.counts), "problem": problem}
