"""The HTTP server, on a thread of its own. Nothing slow runs on its event loop."""

import asyncio
import errno
import logging
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler, Middleware

from streameval.errors import InputError, SettingsError
from streameval.settings import Role, Settings
from streameval.snapshot import Snapshot
from streameval.sources.push import PushSource
from streameval.web import page
from streameval.web.address import authority, reachable
from streameval.web.api import ApiRoutes, Examples
from streameval.web.auth import TOKEN_REMEDY, Auth
from streameval.web.history_api import Histories
from streameval.web.push import PushRoutes

logger = logging.getLogger(__name__)
# A caller that does not speak HTTP gets a 400, and should not fill our log with tracebacks.
logger.addFilter(lambda r: not (r.exc_info and isinstance(r.exc_info[1], HttpProcessingError)))

_SHUTDOWN_SECONDS = 2.0
_BACKLOG = 1024
_MAX_HEADER_BYTES = 64 * 1024  # sign-on proxies send cookies over aiohttp's default of 8 kB
# Other sites may not load a reply even as a script or an image.
_PRIVATE = {"X-Content-Type-Options": "nosniff", "Cross-Origin-Resource-Policy": "same-origin"}
_KEPT_ON_ERRORS = ("Allow", "Retry-After")


@contextmanager
def serve(
    settings: Settings,
    snapshot: Callable[[], Snapshot],
    *,
    push: Mapping[Role, PushSource] | None = None,
    reset_baseline: Callable[[str | None], object] = lambda model: None,
    healthy: Callable[[], bool] = lambda: True,
    history: Histories = lambda model: None,
    examples: Examples = lambda model: {},
) -> Iterator[str]:
    """Serve at ``settings.listen`` until the block ends, and yield the base URL."""
    host, port = settings.listen
    auth = Auth(settings)
    if push and not auth.allows_writes:
        raise SettingsError(f"accepting pushes on {host} needs a bearer token; {TOKEN_REMEDY}")
    pushes = PushRoutes(push or {})
    app = web.Application(middlewares=[_middleware(auth, pushes)])
    app.on_response_prepare.append(_keep_private)
    ApiRoutes(snapshot, reset_baseline, healthy, history, examples).add_routes(app)
    pushes.add_routes(app)
    page.add_routes(app, snapshot, history, healthy)
    with _running(app, host, port) as bound_port:
        yield f"http://{reachable(host, bound_port)}"


def _middleware(auth: Auth, pushes: PushRoutes) -> Middleware:
    """Check access, count refused pushes, and give every error the form ``{"error": cause}``."""

    @web.middleware
    async def handle(request: web.Request, handler: Handler) -> web.StreamResponse:
        headers = {}
        if refusal := auth.refusal(request.method, request.path, request.headers):
            status, cause = refusal
        else:
            try:
                return await handler(request)
            except InputError as error:
                status, cause = 400, str(error)
            except web.HTTPError as error:
                status, cause = error.status, error.text or error.reason
                headers = {k: error.headers[k] for k in _KEPT_ON_ERRORS if k in error.headers}
        if status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        pushes.count_refusal(request, status, cause)
        return web.json_response({"error": cause}, status=status, headers=headers)

    return handle


async def _keep_private(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_PRIVATE)


@contextmanager
def _running(app: web.Application, host: str, port: int) -> Iterator[int]:
    runner = web.AppRunner(
        app,
        logger=logger,
        access_log=None,
        max_field_size=_MAX_HEADER_BYTES,
        shutdown_timeout=_SHUTDOWN_SECONDS,
        handler_cancellation=True,  # so that a push knows when its sender has gone
        auto_decompress=False,  # aiohttp would take a gzip body that was cut short as complete
    )
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="streameval-http", daemon=True)
    thread.start()
    try:
        yield asyncio.run_coroutine_threadsafe(_listen(runner, host, port), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


async def _listen(runner: web.AppRunner, host: str, port: int) -> int:
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=_BACKLOG).start()
    except (OSError, UnicodeError) as error:
        code = getattr(error, "errno", None) or 0
        cause = os.strerror(code).lower() if code > 0 else str(error)
        if code == errno.EADDRINUSE:
            cause = "the port is taken, perhaps by another streameval"
        raise SettingsError(
            f"cannot listen on {authority(host, port)}: {cause}; choose another --listen HOST:PORT"
        ) from None
    return int(runner.addresses[0][1])
