"""/metrics, /api/results, /healthz and /api/baseline/reset.

Replies are rendered off the event loop, and once for each snapshot however many ask.
"""

import asyncio
import gzip
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import msgspec
from aiohttp import web
from prometheus_client.exposition import choose_encoder, gzip_accepted

from streameval.errors import InputError
from streameval.export.prometheus import Collector, Scrapes
from streameval.snapshot import Snapshot

_MAX_KEPT_FORMS = 8


class _Reset(msgspec.Struct, forbid_unknown_fields=True):
    # A misspelt key must not be read as "every model".
    model: str | None = None


class _Query(NamedTuple):
    model: str | None
    window: str | None
    zipped: bool


class Api:
    def __init__(
        self,
        snapshot: Callable[[], Snapshot],
        reset_baseline: Callable[[str | None], object] | None,
        healthy: Callable[[], bool] | None,
    ) -> None:
        self._snapshot = snapshot
        self._reset_baseline = reset_baseline
        self._healthy = healthy
        self._scrapes: dict[tuple[str, bool], Scrapes] = {}  # by content type and compression
        # Results have a thread of their own, so that a scrape never queues behind them.
        self._worker = ThreadPoolExecutor(1, "streameval-results")
        self._latest: Snapshot | None = None
        self._results: dict[_Query, bytes] = {}

    def add_routes(self, app: web.Application) -> None:
        app.router.add_get("/metrics", self._metrics)
        app.router.add_get("/api/results", self._api_results)
        app.router.add_get("/healthz", self._health)
        app.router.add_post("/api/baseline/reset", self._reset)
        app.on_cleanup.append(self._close)

    async def _close(self, app: web.Application) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)
        for scrapes in self._scrapes.values():
            scrapes.close()

    async def _metrics(self, request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(",".join(request.headers.getall("Accept", ())))
        zipped = _accepts_gzip(request)
        scrapes = self._scrapes.pop((content_type, zipped), None)
        scrapes = scrapes or Scrapes(self._snapshot, partial(_exposition, encode, zipped))
        self._scrapes[content_type, zipped] = scrapes
        if len(self._scrapes) > _MAX_KEPT_FORMS:
            self._scrapes.pop(next(iter(self._scrapes))).close()  # the least recently used
        return _reply(await asyncio.to_thread(scrapes.body), content_type, zipped)

    async def _api_results(self, request: web.Request) -> web.Response:
        if unknown := request.query.keys() - {"model", "window"}:
            raise InputError(f"unknown parameter {min(unknown)!r}; filter by model or window")
        zipped = _accepts_gzip(request)
        query = _Query(request.query.get("model"), request.query.get("window"), zipped)
        body = await asyncio.wrap_future(self._worker.submit(self._results_body, query))
        return _reply(body, "application/json", zipped)

    def _results_body(self, query: _Query) -> bytes:
        snapshot = self._snapshot()
        if snapshot is not self._latest or len(self._results) > _MAX_KEPT_FORMS:
            self._latest, self._results = snapshot, {}
        if query not in self._results:
            body = _results_json(query.model, query.window, snapshot)
            self._results[query] = _packed(body, query.zipped)
        return self._results[query]

    async def _health(self, request: web.Request) -> web.Response:
        if self._healthy is not None and not self._healthy():
            raise web.HTTPServiceUnavailable(text="the monitor has stopped reading; see its log")
        return web.Response(text="ok\n")

    async def _reset(self, request: web.Request) -> web.Response:
        if self._reset_baseline is None:
            raise web.HTTPNotFound(text="this monitor's baselines cannot be reset")
        if request.query:
            raise InputError('name the model in the body, as {"model": "NAME"}')
        try:
            model = msgspec.json.decode(await request.read() or b"{}", type=_Reset).model
        except ValueError as error:
            raise InputError(f'send {{"model": "NAME"}}, or null for all: {error}') from None
        await asyncio.to_thread(self._reset_baseline, model)
        return web.json_response({"reset": model})


def _accepts_gzip(request: web.Request) -> bool:
    return bool(gzip_accepted(request.headers.get("Accept-Encoding", "")))


def _packed(body: bytes, zipped: bool) -> bytes:
    return gzip.compress(body, compresslevel=1) if zipped else body


def _reply(body: bytes, content_type: str, zipped: bool) -> web.Response:
    headers = {"Content-Type": content_type, "Cache-Control": "no-store"}
    return web.Response(
        body=body, headers=headers | ({"Content-Encoding": "gzip"} if zipped else {})
    )


def _exposition(encode: Callable[[Any], bytes], zipped: bool, snapshot: Snapshot) -> bytes:
    return _packed(encode(Collector(lambda: snapshot)), zipped)


def _results_json(model: str | None, window: str | None, snapshot: Snapshot) -> bytes:
    """All results, or those of one model and one window, where "all" is the total."""
    results = snapshot.results
    if model is not None:
        _require("model", model, list(snapshot.models))
        results = [each for each in results if each.model == model]
    if window is not None and results:
        _require("window", window, list(dict.fromkeys(each.window or "all" for each in results)))
        results = [each for each in results if (each.window or "all") == window]
    return msgspec.json.encode(snapshot.to_dict(results))


def _require(kind: str, name: str, known: list[str]) -> None:
    if name not in known:
        raise web.HTTPNotFound(text=f"no {kind} is named {name!r}; there are {known}")
