"""/v1/predictions, /v1/labels and OTLP's /v1/traces. 200 means that the records are on disk.

A request is refused only for its size or its encoding, never for a record in it: shippers discard
a whole batch on a 4xx. No error quotes the request, since errors are logged and shown.
"""

from __future__ import annotations

import asyncio
import io
import mmap
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from aiohttp import web

from streameval.errors import InputError
from streameval.settings import Role
from streameval.sources.messages import as_lines, cloud_event
from streameval.sources.otlp import spans_as_json
from streameval.sources.push import SMALL_BYTES, Delivery, Overloaded, PushSource, Receipt, Stopped
from streameval.utils.limits import MAX_RECORD_BYTES

MAX_BODY_BYTES = MAX_RECORD_BYTES
MAX_BODY_RECORDS = 1_000_000
MAX_RECEIVING_BYTES = 32 * 2**20
BODY_SECONDS = 60.0
COMMIT_SECONDS = 50.0  # under the 60 s after which Vector and nginx give up

# Arrow's gzip codec also reads the zlib framing that HTTP calls deflate.
_CODECS = {"identity": None, "gzip": "gzip", "x-gzip": "gzip", "deflate": "gzip", "zstd": "zstd"}
_OTHER_FORMATS = ("msgpack", "protobuf", "csv", "multipart", "parquet", "avro")
_SHIPPERS = ("vector", "fluent-bit")  # which wrap records in envelopes of their own
_SMALL_RESERVE_BYTES = 4 * 2**20  # so that large uploads cannot crowd out single events
_TRACES, _PROTOBUF = "/v1/traces", "application/x-protobuf"
_RETRY = {"Retry-After": "1"}
_MAPPED_BYTES = 4 * 2**20

_Buffer = io.BytesIO | mmap.mmap


class PushRoutes:
    def __init__(self, sources: Mapping[Role, PushSource]) -> None:
        self._sources = {f"/v1/{role}": source for role, source in sources.items()}
        if "predictions" in sources:
            self._sources[_TRACES] = sources["predictions"]
        self._receiving_bytes = 0
        # One thread, so that only one body is being inflated at a time.
        self._worker = ThreadPoolExecutor(1, "streameval-push")

    def add_routes(self, app: web.Application) -> None:
        for method in ("POST", "PUT"):
            app.router.add_route(method, "/v1/{role:predictions|labels|traces}", self._push)
        app.on_cleanup.append(self._close)

    def count_refusal(self, request: web.Request, status: int, cause: str) -> None:
        """Does nothing for a request that is not a push."""
        if request.method in ("POST", "PUT") and (source := self._sources.get(request.path)):
            source.refusals.add(status, cause, request.remote)

    async def _close(self, app: web.Application) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)

    async def _push(self, request: web.Request) -> web.Response:
        source = self._sources.get(request.path)
        if source is None:
            raise web.HTTPNotFound(text="this monitor takes no pushes; give it the source 'http'")
        try:
            records, digest, stored, repeated = await self._receive(request, source)
            try:
                async with asyncio.timeout(COMMIT_SECONDS):
                    await asyncio.wrap_future(stored)
            except (asyncio.CancelledError, TimeoutError):
                if digest is not None:
                    source.expect_retry(digest, stored)
                raise
        except Overloaded:
            raise web.HTTPTooManyRequests(text="overloaded; retry", headers=_RETRY) from None
        except (Stopped, TimeoutError):
            raise web.HTTPServiceUnavailable(text="not stored yet; retry", headers=_RETRY) from None
        if request.path == _TRACES:  # OTLP's reply is an empty message, in the request's encoding.
            return (
                web.Response(content_type=_PROTOBUF)
                if _is_otlp_protobuf(request)
                else web.json_response({})
            )
        return web.json_response({"records": records, "repeated": repeated})

    async def _receive(self, request: web.Request, source: PushSource) -> _Submitted:
        codec = _codec(request)
        self._check_room(request.content_length or 0, request.content_length or 0)
        buffer, size = _buffer(request.content_length or 0), 0
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for part in request.content.iter_any():
                    self._check_room(size + len(part), len(part))
                    size += buffer.write(part)
                    self._receiving_bytes += len(part)
            if codec is None and size <= SMALL_BYTES and not _is_otlp_protobuf(request):
                return _submit(source, _delivery(request, buffer, codec))
            unpacking = self._worker.submit(_delivery, request, buffer, codec)
            return _submit(source, await asyncio.wrap_future(unpacking))
        except TimeoutError:
            raise web.HTTPRequestTimeout(text=f"the body took over {BODY_SECONDS:g} s") from None
        finally:
            self._receiving_bytes -= size
            buffer.close()  # An error's traceback would keep the body alive.

    def _check_room(self, body_bytes: int, more_bytes: int) -> None:
        _check_size(body_bytes)
        reserve = _SMALL_RESERVE_BYTES if body_bytes <= SMALL_BYTES else 0
        if self._receiving_bytes + more_bytes > MAX_RECEIVING_BYTES + reserve:
            raise Overloaded


class _Submitted(NamedTuple):
    """What a reply needs. It holds no records, so they are freed as soon as they are counted."""

    records: int
    unkeyed_digest: int | None
    stored: Receipt
    repeated: bool


def _submit(source: PushSource, delivery: Delivery) -> _Submitted:
    digest = None if delivery.keyed else delivery.digest
    return _Submitted(delivery.records, digest, *source.submit(delivery))


def _buffer(size: int) -> _Buffer:
    """Large bodies that grow side by side would leave the heap full of holes."""
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE) if size > _MAPPED_BYTES else io.BytesIO()


def _codec(request: web.Request) -> str | None:
    encoding = request.headers.get("Content-Encoding", "").strip().lower() or "identity"
    if encoding not in _CODECS:
        raise web.HTTPUnsupportedMediaType(text="unknown Content-Encoding; use gzip or zstd")
    # KServe labels a JSON response with the type of the request behind it.
    if not (_is_event(request) or _is_otlp_protobuf(request)) and any(
        name in request.content_type for name in _OTHER_FORMATS
    ):
        raise web.HTTPUnsupportedMediaType(text="unreadable Content-Type; send JSON or JSON Lines")
    return _CODECS[encoding]


def _is_otlp_protobuf(request: web.Request) -> bool:
    return (request.path, request.content_type) == (_TRACES, _PROTOBUF)


def _is_event(request: web.Request) -> bool:
    return "Ce-Specversion" in request.headers


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise _too_large(f"{MAX_BODY_BYTES // 2**20} MiB, once decompressed")


def _too_large(limit: str) -> web.HTTPError:
    text = f"a request holds at most {limit}; send smaller batches"
    return web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, 0, text=text)


def _delivery(request: web.Request, buffer: _Buffer, codec: str | None) -> Delivery:
    buffer.seek(0)
    body = buffer.read()
    buffer.close()
    if codec is not None:
        try:
            body = pa.input_stream(pa.py_buffer(body), codec).read(MAX_BODY_BYTES + 1)
        except OSError as error:
            raise InputError(f"the body is not whole {codec} data: {error}") from None
        _check_size(len(body))
    elif body.startswith(b"\x1f\x8b"):
        raise InputError("the body is gzipped; say so with 'Content-Encoding: gzip'")
    key = request.headers.get("Idempotency-Key")
    if request.path == _TRACES:
        # Spans have ids, so the same request again is a retry.
        lines = spans_as_json(body) if _is_otlp_protobuf(request) else as_lines(body)
        return Delivery.of(lines, key or "", "traces")
    if _is_event(request):
        # An event names itself, so the same event again is a retry.
        return Delivery.of(cloud_event(request.headers.items(), body), key or "", "events")
    if len(body) > MAX_BODY_RECORDS and _most_marks(body) > MAX_BODY_RECORDS:
        raise _too_large(f"{MAX_BODY_RECORDS:,} lines or objects")
    agent = request.headers.get("User-Agent", "").partition("/")[0].lower()
    return Delivery.of(as_lines(body), key, agent if agent in _SHIPPERS else "records")


def _most_marks(body: bytes) -> int:
    """The number of line ends or of braces, whichever is more. Counted in parts, to save memory."""
    parts = np.array_split(np.frombuffer(body, np.uint8), 16)
    return max(sum(int(np.count_nonzero(part == mark)) for part in parts) for mark in b"\n{}")
