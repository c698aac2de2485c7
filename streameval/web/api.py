"""/metrics, /api/results, /healthz and /api/baseline/reset.

Replies are rendered off the event loop, and once for each snapshot however many ask.
"""

import asyncio
import gzip
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import msgspec
from aiohttp import web
from prometheus_client.exposition import choose_encoder, gzip_accepted

from streameval.errors import InputError
from streameval.export.prometheus import Collector
from streameval.snapshot import Snapshot

_MAX_KEPT_RENDERINGS = 8


class _Reset(msgspec.Struct, forbid_unknown_fields=True):
    # A misspelt key must not be read as "every model".
    model: str | None = None


class _Renderings:
    """The forms in which the latest snapshot was asked for. One thread makes them, in turn."""

    def __init__(self, snapshot: Callable[[], Snapshot]) -> None:
        self._snapshot = snapshot
        self._latest: Snapshot | None = None
        self._bodies: dict[Hashable, bytes] = {}
        self._worker = ThreadPoolExecutor(1, "streameval-render")

    async def reply(
        self,
        request: web.Request,
        content_type: str,
        render: Callable[[Snapshot], bytes],
        variant: Hashable = None,
    ) -> web.Response:
        zipped = gzip_accepted(request.headers.get("Accept-Encoding", ""))
        form = (content_type, variant, zipped)
        body = await asyncio.wrap_future(self._worker.submit(self._body, form, render, zipped))
        headers = {"Content-Type": content_type, "Cache-Control": "no-store"}
        if zipped:
            headers["Content-Encoding"] = "gzip"
        return web.Response(body=body, headers=headers)

    async def close(self, app: web.Application) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _body(self, form: Hashable, render: Callable[[Snapshot], bytes], zipped: bool) -> bytes:
        snapshot = self._snapshot()
        if snapshot is not self._latest or len(self._bodies) > _MAX_KEPT_RENDERINGS:
            self._latest, self._bodies = snapshot, {}
        if form not in self._bodies:
            body = render(snapshot)
            self._bodies[form] = gzip.compress(body, compresslevel=1) if zipped else body
        return self._bodies[form]


class Api:
    def __init__(
        self,
        snapshot: Callable[[], Snapshot],
        reset_baseline: Callable[[str | None], object] | None,
        healthy: Callable[[], bool] | None,
    ) -> None:
        # Apart, so that a scrape never queues behind a large reply of results.
        self._scrapes = _Renderings(snapshot)
        self._results = _Renderings(snapshot)
        self._reset_baseline = reset_baseline
        self._healthy = healthy

    def add_routes(self, app: web.Application) -> None:
        app.router.add_get("/metrics", self._metrics)
        app.router.add_get("/api/results", self._api_results)
        app.router.add_get("/healthz", self._health)
        app.router.add_post("/api/baseline/reset", self._reset)
        app.on_cleanup.extend([self._scrapes.close, self._results.close])

    async def _metrics(self, request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(",".join(request.headers.getall("Accept", ())))
        return await self._scrapes.reply(request, content_type, partial(_exposition, encode))

    async def _api_results(self, request: web.Request) -> web.Response:
        if unknown := request.query.keys() - {"model", "window"}:
            raise InputError(f"unknown parameter {min(unknown)!r}; filter by model or window")
        filters = request.query.get("model"), request.query.get("window")
        render = partial(_results_json, *filters)
        return await self._results.reply(request, "application/json", render, filters)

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


def _exposition(encode: Callable[[Any], bytes], snapshot: Snapshot) -> bytes:
    return encode(Collector(lambda: snapshot))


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
