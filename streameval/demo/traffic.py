"""The demo's services: they log predictions, and seconds later the labels, to rotating files.

The story is counted in ticks, not read from a clock, so it is the same on every run. Only the
last `KEPT_FILES` files of each log stay on disk.
"""

import heapq
import itertools
from pathlib import Path
from random import Random
from typing import Any

import msgspec

from streameval.demo.models import Model, PhishingFilter, Request, SceneTagger

TICKS_PER_SECOND = 10
# Logged before the monitor starts, so that it has a baseline from its first moment.
BACKLOG_SECONDS = 60
# Its ticks are stamped this far apart, so that the history has some minutes to show.
BACKLOG_TICK_SECONDS = 1.5
FIRST_RELEASE_SECONDS = 15
RELEASE_EVERY_SECONDS = 120
LABEL_DELAY_SECONDS = (1, 4)
ROTATE_SECONDS = 30
KEPT_FILES = 6
_TRAINING_ROWS = 6_000


class Traffic:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._random = Random(0)
        self._phishing = PhishingFilter()
        self._models: tuple[Model, ...] = (self._phishing, SceneTagger())
        self._ticks = 0
        self._ids = itertools.count(1)
        self._awaited: list[tuple[int, int, Model, Request]] = []  # a heap, by due tick
        for model in self._models:
            for _ in range(_TRAINING_ROWS):
                model.learn(model.request(self._random))

    @property
    def prediction_logs(self) -> list[str]:
        return [str(self._folder / model.name) for model in self._models]

    @property
    def label_log(self) -> str:
        return str(self._folder / "labels")

    def write_backlog(self, until: float) -> None:
        for ticks_left in range(BACKLOG_SECONDS * TICKS_PER_SECOND, 0, -1):
            self.tick(until - ticks_left * BACKLOG_TICK_SECONDS, BACKLOG_TICK_SECONDS)

    def tick(self, now: float, seconds: float = 1 / TICKS_PER_SECOND) -> bool:
        """Log one tick's predictions and the labels that are due. True if a release went out."""
        since_first = self._ticks - (BACKLOG_SECONDS + FIRST_RELEASE_SECONDS) * TICKS_PER_SECOND
        released = since_first >= 0 and not since_first % (RELEASE_EVERY_SECONDS * TICKS_PER_SECOND)
        if released:
            self._phishing.release()
        for model in self._models:
            requests = range(model.requests_per_second // TICKS_PER_SECOND)
            self._append(model.name, [self._serve(model, now, seconds) for _ in requests])
        self._append("labels", self._due_labels(now))
        self._ticks += 1
        return released

    def _serve(self, model: Model, now: float, tick_seconds: float) -> dict[str, Any]:
        request, id = model.request(self._random), next(self._ids)
        delay = round(self._random.uniform(*LABEL_DELAY_SECONDS) / tick_seconds)
        heapq.heappush(self._awaited, (self._ticks + delay, id, model, request))
        record = {"id": id, "timestamp": now, "model": model.name, "client": request.client}
        return record | model.predict(request) | {"features": request.features}

    def _due_labels(self, now: float) -> list[dict[str, Any]]:
        labels = []
        while self._awaited and self._awaited[0][0] <= self._ticks:
            _, id, model, request = heapq.heappop(self._awaited)
            model.learn(request)
            labels.append({"id": id, "timestamp": now, "label": request.truth})
        return labels

    def _append(self, log: str, records: list[dict[str, Any]]) -> None:
        folder = self._folder / log
        number, ticks_into_file = divmod(self._ticks, ROTATE_SECONDS * TICKS_PER_SECOND)
        if not ticks_into_file:
            folder.mkdir(exist_ok=True)
            (folder / f"{number - KEPT_FILES:08}.jsonl").unlink(missing_ok=True)
        with (folder / f"{number:08}.jsonl").open("ab") as file:
            file.write(msgspec.json.Encoder().encode_lines(records))
