"""The reply to GET /api/history, in pieces."""

from collections.abc import Callable, Iterator
from itertools import chain

import msgspec
from aiohttp import web

from streameval.errors import InputError, StateError
from streameval.export.json_stream import json_pieces
from streameval.history import HistoryQuery, HistoryView
from streameval.snapshot import Snapshot

# Gives a model's history, or that of the only model. None while there is no model.
Histories = Callable[[str | None], HistoryView | None]

_PARAMETERS = ("model", "every", "start", "end", "by", "value", "form", "metrics")


def history_pieces(
    snapshot: Callable[[], Snapshot], history: Histories, parameters: list[tuple[str, str]]
) -> Iterator[bytes]:
    """A bad request raises before the first piece."""
    given = dict(parameters)
    if unknown := given.keys() - set(_PARAMETERS):
        raise InputError(f"unknown parameter {min(unknown)!r}; there are {', '.join(_PARAMETERS)}")
    if len(given) < len(parameters):
        raise InputError("give each parameter only once")
    model, form = given.pop("model", None), given.pop("form", "full")
    if form not in ("full", "chart"):
        raise InputError(f"form cannot be {form!r}: choose full or chart")
    if misplaced := given.keys() & ({"by", "value"} if form == "chart" else {"metrics"}):
        raise InputError(f"{min(misplaced)} does not go with form={form}")
    HistoryQuery.parse("UTC", **given)
    latest = snapshot()  # First, since it is what brings a resting monitor up to date.
    try:
        view = history(model) if model is not None or form == "chart" else None
    except InputError as error:
        raise error if model is None else web.HTTPNotFound(text=str(error)) from None
    try:
        if form == "chart":
            yield _chart(view, given)
        else:
            yield from _full(latest, history, view, {"every": "1d"} | given)
    except StateError as error:
        raise web.HTTPInternalServerError(text=str(error)) from None


def _chart(view: HistoryView | None, given: dict[str, str]) -> bytes:
    if view is None:
        raise web.HTTPNotFound(text="there is no model yet")
    return msgspec.json.encode(view.chart(HistoryQuery.parse(view.timezone, **given)))


def _full(
    snapshot: Snapshot, history: Histories, view: HistoryView | None, given: dict[str, str]
) -> Iterator[bytes]:
    views = [view] if view else list(filter(None, map(history, snapshot.models)))
    results = [
        each.results(HistoryQuery.parse(each.timezone, **given), totals=True) for each in views
    ]
    extents = {each.model: each.extent() for each in views}
    return json_pieces(snapshot, chain.from_iterable(results), history=extents)
