"""/api/examples, which holds ids. `Auth` guards it as it does a change."""

import asyncio
from collections.abc import Callable, Mapping

from aiohttp import web
from msgspec.json import encode

from streameval.errors import InputError
from streameval.status import ModelExamples
from streameval.web.auth import EXAMPLES_PATH

# Gives one model's examples, or those of all.
Examples = Callable[[str | None], Mapping[str, ModelExamples]]


def add_route(app: web.Application, examples: Examples) -> None:
    async def reply(request: web.Request) -> web.Response:
        if unknown := request.query.keys() - {"model"}:
            raise InputError(f"unknown parameter {min(unknown)!r}; filter by model")
        try:
            found = await asyncio.to_thread(examples, request.query.get("model"))
        except InputError as error:
            raise web.HTTPNotFound(text=str(error)) from None
        headers = {"Content-Type": "application/json", "Cache-Control": "no-store"}
        return web.Response(body=encode(found), headers=headers)

    app.router.add_get(EXAMPLES_PATH, reply)
