"""/metrics, /api/results, /api/history, /api/examples, /healthz and /api/baseline/reset.

Replies are rendered off the event loop. Results are streamed, since they can be gigabytes.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec
from aiohttp import web
from prometheus_client.exposition import choose_encoder, gzip_accepted
from zlib_ng import zlib_ng

from streameval.errors import InputError
from streameval.export.json_stream import json_pieces
from streameval.export.prometheus import Exposition, Scrapes, samples_of
from streameval.result import Result
from streameval.snapshot import Snapshot
from streameval.status import ModelExamples
from streameval.web.auth import EXAMPLES_PATH
from streameval.web.history_api import Histories, history_pieces

STALLED_READER_SECONDS = 30.0
MAX_RESULTS_READERS = 4  # Each keeps a snapshot alive.
_BLOCK_BYTES = 256 * 1024
_MAX_SCRAPE_FORMATS = 8

# Gives one model's examples, or those of all.
Examples = Callable[[str | None], Mapping[str, ModelExamples]]


class _Reset(msgspec.Struct, forbid_unknown_fields=True):
    # A misspelt key must not be read as "every model".
    model: str | None = None


class ApiRoutes:
    def __init__(
        self,
        snapshot: Callable[[], Snapshot],
        reset_baseline: Callable[[str | None], object],
        healthy: Callable[[], bool],
        history: Histories,
        examples: Examples,
    ) -> None:
        self._snapshot, self._history, self._examples = snapshot, history, examples
        self._reset_baseline, self._healthy = reset_baseline, healthy
        self._scrapes: dict[tuple[str, bool], Scrapes] = {}  # by content type and compression
        # Results have a thread of their own, so that a scrape never queues behind them.
        self._worker = ThreadPoolExecutor(1, "streameval-results")
        self._results_slots = asyncio.Semaphore(MAX_RESULTS_READERS)

    def add_routes(self, app: web.Application) -> None:
        app.router.add_get("/metrics", self._metrics)
        app.router.add_get("/api/results", self._api_results)
        app.router.add_get("/api/history", self._api_history)
        app.router.add_get(EXAMPLES_PATH, self._api_examples)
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
        if scrapes is None:
            scrapes = Scrapes(self._snapshot, partial(_exposition, Exposition(encode), zipped))
        self._scrapes[content_type, zipped] = scrapes
        if len(self._scrapes) > _MAX_SCRAPE_FORMATS:
            self._scrapes.pop(next(iter(self._scrapes))).close()  # the least recently used
        body = await asyncio.to_thread(scrapes.body)
        return web.Response(body=body, headers=_headers(content_type, zipped))

    async def _api_results(self, request: web.Request) -> web.StreamResponse:
        pieces = self._result_pieces(*_filters(request, "model", "window"))
        return await self._stream(request, pieces)

    def _result_pieces(self, model: str | None, window: str | None) -> Iterator[bytes]:
        snapshot = self._snapshot()
        yield from json_pieces(snapshot, _select(snapshot, model, window))

    async def _api_history(self, request: web.Request) -> web.StreamResponse:
        pieces = history_pieces(self._snapshot, self._history, list(request.query.items()))
        return await self._stream(request, pieces)

    async def _api_examples(self, request: web.Request) -> web.Response:
        """They hold ids, so `Auth` guards this as it does a change."""
        (model,) = _filters(request, "model")
        try:
            found = await asyncio.to_thread(self._examples, model)
        except InputError as error:
            raise web.HTTPNotFound(text=str(error)) from None
        body = msgspec.json.encode(found)
        return web.Response(body=body, headers=_headers("application/json", False))

    async def _stream(self, request: web.Request, pieces: Iterator[bytes]) -> web.StreamResponse:
        zipped = _accepts_gzip(request)
        blocks = _blocks(_gzipped(pieces) if zipped else pieces)
        response = web.StreamResponse(headers=_headers("application/json", zipped))
        async with self._results_slots:
            # The first block comes before the status is sent, as the query may name nothing.
            while block := await asyncio.wrap_future(self._worker.submit(next, blocks, b"")):
                await response.prepare(request)
                if request.method == "HEAD":
                    break
                try:
                    await asyncio.wait_for(response.write(block), STALLED_READER_SECONDS)
                except (TimeoutError, ConnectionError):
                    # Ending normally would pass off half of the JSON as a complete reply.
                    if request.transport:
                        request.transport.abort()
                    break
        return response

    async def _health(self, request: web.Request) -> web.Response:
        if not self._healthy():
            raise web.HTTPServiceUnavailable(text="the monitor has stopped reading; see its log")
        return web.Response(text="ok\n")

    async def _reset(self, request: web.Request) -> web.Response:
        if request.query:
            raise InputError('name the model in the body, as {"model": "NAME"}')
        try:
            model = msgspec.json.decode(await request.read() or b"{}", type=_Reset).model
        except ValueError as error:
            raise InputError(f'send {{"model": "NAME"}}, or null for all: {error}') from None
        await asyncio.to_thread(self._reset_baseline, model)
        return web.json_response({"reset": model})


def _filters(request: web.Request, *names: str) -> list[str | None]:
    if unknown := request.query.keys() - {*names}:
        raise InputError(f"unknown parameter {min(unknown)!r}; filter by {' or '.join(names)}")
    return list(map(request.query.get, names))


def _accepts_gzip(request: web.Request) -> bool:
    return bool(gzip_accepted(request.headers.get("Accept-Encoding", "")))


def _headers(content_type: str, zipped: bool) -> dict[str, str]:
    headers = {"Content-Type": content_type, "Cache-Control": "no-store"}
    return headers | ({"Content-Encoding": "gzip"} if zipped else {})


def _gzipped(pieces: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib_ng.compressobj(level=2, wbits=31)  # 31 selects gzip's framing
    yield from map(compressor.compress, pieces)
    yield compressor.flush()


def _blocks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    block = bytearray()
    for piece in pieces:
        block += piece
        if len(block) >= _BLOCK_BYTES:
            yield bytes(block)
            block.clear()
    yield bytes(block)


def _exposition(exposition: Exposition, zipped: bool, snapshot: Snapshot) -> bytes:
    text = exposition.write(samples_of(snapshot))
    return b"".join(_gzipped([text])) if zipped else text


def _select(snapshot: Snapshot, model: str | None, window: str | None) -> list[Result]:
    """All results, or those of one model and one window, where "all" is the total."""
    results = snapshot.results
    if model is not None:
        _require("model", model, list(snapshot.models))
        results = [each for each in results if each.model == model]
    if window is not None and results:
        _require("window", window, list(dict.fromkeys(each.window or "all" for each in results)))
        results = [each for each in results if (each.window or "all") == window]
    return results


def _require(kind: str, name: str, known: list[str]) -> None:
    if name not in known:
        raise web.HTTPNotFound(text=f"no {kind} is named {name!r}; there are {known}")
