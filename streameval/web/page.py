"""The live page of a monitor.

All its computing happens on one thread, off the event loop, and is throttled by what it cost: the
longer an answer took, the longer it is served again. So an open page, or ten, takes a small fixed
share of a core however many models, classes and slices there are.
"""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import msgspec
from aiohttp import web

from streameval.errors import InputError
from streameval.history import HistoryQuery
from streameval.metrics import HEADLINE
from streameval.result import Result
from streameval.snapshot import Snapshot
from streameval.utils.units import LAST_TIME
from streameval.web import views
from streameval.web.decision_views import comparisons_view
from streameval.web.document import CHART_LIBRARY, chart_library, live_document
from streameval.web.history_api import Histories
from streameval.web.throttle import Clocks, Pause
from streameval.web.timeline import NO_HISTORY, Range, home_range, period_between, timeline_view

MAX_CACHED_VIEWS = 16
TOTAL = "all"
# With fewer outcomes than this, a window's figures are mostly chance.
_MIN_DEFAULT_OUTCOMES = 100
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",  # the rest is in the document
    "Cache-Control": "no-cache",
}


class Choice(NamedTuple):
    """What the reader picked. Anything unknown falls back to a default, with a notice."""

    model: str | None = None
    window: str | None = None
    metric: str | None = None
    period: str | None = None  # "START..END"


class ChartChoice(NamedTuple):
    model: str | None = None
    metric: str | None = None
    range: str | None = None  # "START..END", or "SECONDS" up to the end of the data


class Page:
    """The data behind the page. One thread at a time may use it."""

    def __init__(
        self,
        snapshot: Callable[[], Snapshot],
        clocks: Clocks,
        history: Histories,
        healthy: Callable[[], bool],
    ) -> None:
        self._snapshot, self._clocks = snapshot, clocks
        self._history, self._healthy = history, healthy
        self._cached: dict[Choice | ChartChoice, tuple[Pause, bytes]] = {}

    def answer(self, choice: Choice | ChartChoice) -> bytes:
        self._cached = {key: kept for key, kept in self._cached.items() if not kept[0].is_over()}
        if choice not in self._cached:
            start = self._clocks.thread()
            snapshot = self._snapshot()
            body = msgspec.json.encode(
                self._view(snapshot, choice)
                if isinstance(choice, Choice)
                else self._timeline(snapshot, choice)
            )
            # Answers that are wanted side by side divide the share between them.
            cost = (self._clocks.thread() - start) * (len(self._cached) + 1)
            if len(self._cached) >= MAX_CACHED_VIEWS:
                del self._cached[next(iter(self._cached))]
            self._cached[choice] = (Pause(self._clocks, snapshot, cost), body)
        return self._cached[choice][1]

    def _view(self, snapshot: Snapshot, choice: Choice) -> dict[str, Any]:
        overview = views.overview(snapshot)
        metric = _metric(snapshot, choice.metric)
        data = {"overview": overview, "metric": metric, "stalled": not self._healthy()}
        if not snapshot.models:
            return data
        status = snapshot.models.get(choice.model or "")
        status = status or snapshot.models[overview["models"][0]["name"]]
        own = [result for result in snapshot.results if result.model == status.name]
        total, *windowed = (result for result in own if not result.slice)
        windows = {each.window or TOTAL: each for each in (*windowed, total)}
        result = windows.get(choice.window or "") or _default_window(total, windowed)
        in_window = [each for each in snapshot.results if each.window == result.window]
        slices = [each for each in in_window if each.slice and each.model == status.name]
        compared = [each for each in in_window if not each.slice]
        window, span = result.window or TOTAL, _parse_range(choice.period)
        if period := self._period(status.name, span, by="*"):
            result, *slices = period
            compared = [each for name in snapshot.models for each in self._period(name, span)]
        shown = Choice(status.name, window, metric, choice.period if period else None)
        return data | {
            "unknown": [
                [kind, asked]
                for kind, asked, given in zip(Choice._fields, choice, shown, strict=True)
                if asked not in (None, given)
            ],
            "compared": [[each.model, getattr(each, metric)] for each in compared],
            "model": views.model_view(status),
            "comparisons": comparisons_view(snapshot.comparisons, status.name),
            "windows": list(windows),
            "window": window,
            "period": [result.start, result.end] if period else None,
            "result": views.result_view(result, slices, status),
        }

    def _period(self, model: str, span: Range | None, by: str | None = None) -> list[Result]:
        """The whole model's result in one period and then its slices', if the period is kept."""
        if span is None or (history := self._history(model)) is None:
            return []
        query = HistoryQuery(every=period_between(*span), start=span[0], end=span[1], by=by)
        try:
            results = history.results(query, totals=False)
            return [each for each in results if (each.start, each.end) == span]
        except InputError:
            return []

    def _timeline(self, snapshot: Snapshot, choice: ChartChoice) -> dict[str, Any]:
        history = self._history(choice.model) if choice.model in snapshot.models else None
        if history is None or (extent := history.extent()) is None:
            return NO_HISTORY
        home = home_range(extent, snapshot.time)
        start, end = _parse_range(choice.range, last=home[1]) or home
        metric = _metric(snapshot, choice.metric)
        chart = history.chart(HistoryQuery(start=start, end=end, metrics=(metric,)))
        return timeline_view(chart, (start, end), snapshot.time)


def _metric(snapshot: Snapshot, key: str | None) -> str:
    return key if key and key in views.catalogue(snapshot) else HEADLINE[0]


def _default_window(total: Result, windows: Sequence[Result]) -> Result:
    """The first with enough outcomes, or with all there are. For an old log it is the total."""
    enough = max(min(_MIN_DEFAULT_OUTCOMES, total.outcomes), 1)
    timed = [each for each in windows if not str(each.window).endswith("rows")]
    return next((each for each in timed or windows if each.outcomes >= enough), total)


def _parse_range(text: str | None, last: float | None = None) -> Range | None:
    """
    >>> _parse_range("60..120"), _parse_range("60", last=600), _parse_range("nan..1")
    ((60.0, 120.0), (540.0, 600), None)
    """
    try:
        ends = [float(each) for each in (text or "").split("..")]
        start, end = (last - ends[0], last) if last is not None and len(ends) == 1 else ends
    except ValueError:
        return None
    return (start, end) if -LAST_TIME / 4 < start <= end - 1 < LAST_TIME else None


def add_routes(
    app: web.Application,
    snapshot: Callable[[], Snapshot],
    history: Histories,
    healthy: Callable[[], bool],
) -> None:
    """Serve the page at ``/``."""
    page = Page(snapshot, Clocks(), history, healthy)
    worker = ThreadPoolExecutor(1, "streameval-page")

    async def document(request: web.Request) -> web.Response:
        text = await asyncio.to_thread(live_document)
        return web.Response(text=text, content_type="text/html", headers=_HEADERS)

    async def library(request: web.Request) -> web.FileResponse:
        headers = _HEADERS | {"Content-Type": "text/javascript; charset=utf-8"}
        return web.FileResponse(chart_library(), headers=headers)

    async def answer(choice: Choice | ChartChoice) -> web.Response:
        body = await asyncio.wrap_future(worker.submit(page.answer, choice))
        return web.Response(body=body, content_type="application/json", headers=_HEADERS)

    async def view(request: web.Request) -> web.Response:
        return await answer(Choice(*map(request.query.get, Choice._fields)))

    async def timeline(request: web.Request) -> web.Response:
        return await answer(ChartChoice(*map(request.query.get, ChartChoice._fields)))

    async def close(app: web.Application) -> None:
        worker.shutdown(cancel_futures=True)

    app.on_cleanup.append(close)
    app.router.add_get("/", document)
    app.router.add_get(f"/{CHART_LIBRARY}", library)
    app.router.add_get("/api/page", view)
    app.router.add_get("/api/page/timeline", timeline)
