"""The live page of a monitor.

All its computing happens on one thread, off the event loop, and is throttled by what it cost: the
longer a view took, the longer it is served again. So an open page, or ten, takes a small fixed
share of a core however many models, classes and slices there are.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import msgspec
from aiohttp import web

from streameval.metrics import HEADLINE
from streameval.result import Result
from streameval.snapshot import Snapshot
from streameval.web import views
from streameval.web.document import CHART_LIBRARY, chart_library, live_document
from streameval.web.history import RANGES, History
from streameval.web.throttle import HISTORY, VIEW, Clocks, Pause, Throttle

log = logging.getLogger(__name__)

SAMPLING_SECONDS = 1.5
REFRESH_SECONDS = 1.0
MAX_CACHED_VIEWS = 16

TOTAL = "all"
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",  # the rest is in the document
    "Cache-Control": "no-cache",
}


class Choice(NamedTuple):
    """What the reader picked. Anything unknown falls back to a default."""

    model: str | None = None
    window: str | None = None
    range: str | None = None
    metric: str | None = None


class Page:
    """The data behind the page. One thread at a time may use it."""

    def __init__(self, snapshot: Callable[[], Snapshot], clocks: Clocks) -> None:
        self._snapshot, self._clocks = snapshot, clocks
        self._throttle = Throttle(clocks)
        self._history = History()
        self._sampled: Pause | None = None
        self._cached: dict[Choice, tuple[Pause, bytes]] = {}

    def sample(self) -> None:
        """Add to every model's history, unless it is too soon."""
        if self._sampled and not self._throttle.is_over(self._sampled):
            return
        start = self._clocks.thread()
        snapshot = self._snapshot()
        self._history.record((each for each in snapshot.results if not each.slice), snapshot.time)
        self._sampled = self._throttle.pause(snapshot, self._clocks.thread() - start, HISTORY)

    def view(self, choice: Choice) -> bytes:
        self._cached = {
            key: (pause, body)
            for key, (pause, body) in self._cached.items()
            if not self._throttle.is_over(pause)
        }
        if choice not in self._cached:
            start = self._clocks.thread()
            snapshot = self._snapshot()
            body = msgspec.json.encode(self._data(snapshot, choice))
            # Views that are open side by side divide the share between them.
            cost = (self._clocks.thread() - start) * (len(self._cached) + 1)
            if len(self._cached) >= MAX_CACHED_VIEWS:
                del self._cached[next(iter(self._cached))]
            self._cached[choice] = (self._throttle.pause(snapshot, cost, VIEW), body)
        return self._cached[choice][1]

    def _data(self, snapshot: Snapshot, choice: Choice) -> dict[str, Any]:
        overview = views.overview(snapshot)
        data = {"overview": overview, "refresh_seconds": REFRESH_SECONDS}
        if not snapshot.models:
            return data
        status = snapshot.models[_chosen_model(overview["models"], choice.model)]
        own = [result for result in snapshot.results if result.model == status.name]
        total, *windowed = (result for result in own if not result.slice)
        windows = {each.window or TOTAL: each for each in (*windowed, total)}
        result = windows.get(choice.window or "") or _first_with_outcomes([*windows.values()])
        slices = [each for each in own if each.slice and each.window == result.window]
        self._history.record([result], snapshot.time)
        range = choice.range if choice.range in RANGES else next(iter(RANGES))
        metric = choice.metric if choice.metric in HEADLINE else HEADLINE[0]
        peers = (
            each for each in snapshot.results if not each.slice and each.window == result.window
        )
        return data | {
            "compared": {metric: [[each.model, getattr(each, metric)] for each in peers]},
            "model": views.model_view(status),
            "windows": [[name, "All" if name == TOTAL else name] for name in windows],
            "window": result.window or TOTAL,
            "result": views.result_view(result, slices, status),
            "history": {
                "axis": "time",
                "ranges": RANGES,
                "range": range,
                "points": self._history.recent(status.name, result.window, range),
            },
        }


def _chosen_model(models: list[dict[str, str]], name: str | None) -> str:
    """The one named, else the first with an active alert, else the first."""
    return max(models, key=lambda each: (each["name"] == name, each["state"] == "alert"))["name"]


def _first_with_outcomes(results: list[Result]) -> Result:
    return next((result for result in results if result.outcomes), results[0])


def add_routes(app: web.Application, snapshot: Callable[[], Snapshot]) -> None:
    """Serve the page at ``/``, and keep its history for as long as the application runs."""
    page = Page(snapshot, Clocks())
    worker = ThreadPoolExecutor(1, "streameval-page")

    async def compute(work: Callable[[], Any]) -> Any:
        return await asyncio.get_running_loop().run_in_executor(worker, work)

    async def document(request: web.Request) -> web.Response:
        text = await asyncio.to_thread(live_document)
        return web.Response(text=text, content_type="text/html", headers=_HEADERS)

    async def library(request: web.Request) -> web.FileResponse:
        headers = _HEADERS | {"Content-Type": "text/javascript; charset=utf-8"}
        return web.FileResponse(chart_library(), headers=headers)

    async def data(request: web.Request) -> web.Response:
        choice = Choice(*map(request.query.get, Choice._fields))
        body = await compute(partial(page.view, choice))
        return web.Response(body=body, content_type="application/json", headers=_HEADERS)

    async def keep_sampling() -> None:
        while True:
            try:
                await compute(page.sample)
                await asyncio.sleep(SAMPLING_SECONDS)
            except Exception:
                log.exception("the page's history missed a sample")
                await asyncio.sleep(60)

    async def sampling(app: web.Application) -> AsyncIterator[None]:
        task = asyncio.create_task(keep_sampling())
        yield
        task.cancel()
        worker.shutdown(cancel_futures=True)

    app.cleanup_ctx.append(sampling)
    app.router.add_get("/", document)
    app.router.add_get(f"/{CHART_LIBRARY}", library)
    app.router.add_get("/api/page", data)
