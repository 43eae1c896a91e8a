"""The API's routes.

Unlike a chat service, the API has no login, no connection and no messages of its own to send. So it
is not among the runtime's channels, and cannot make Sayso seem well when all of those are down.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from aiohttp import web

from bot.chat.scripts import Reason, Reply, Unanswered
from bot.platforms.api import receive, send
from bot.platforms.api.api import Backend, Caller

Handler = Callable[[web.Request, Caller], Awaitable[web.StreamResponse]]


def routes(backend: Backend) -> Sequence[web.RouteDef]:
    def route(method: str, path: str, handler: Handler) -> web.RouteDef:
        async def handle(request: web.Request) -> web.StreamResponse:
            try:
                return await handler(request, await backend.caller(receive.secret_of(request)))
            except Unanswered as failure:
                return send.error(failure)

        return web.route(method, path, handle)

    return [
        route("POST", "/v1/chat/completions", _complete),
        route("GET", "/v1/models", _list_models),
        route("GET", f"/v1/models/{send.MODEL['id']}", _show_model),
        route("*", "/v1/{rest:.*}", _not_found),
    ]


async def _complete(request: web.Request, caller: Caller) -> web.StreamResponse:
    asked = await receive.completion(request)
    if asked.is_background:
        waiting = asyncio.create_task(caller.complete(asked.question.text))
    else:
        waiting = asyncio.create_task(_reply(request, caller, await caller.ask(asked.question)))
    try:
        if asked.is_streamed:
            return await send.streamed(request, waiting, asked.wants_usage)
        return send.whole(await waiting)
    finally:
        if asked.is_background:  # Its tokens must be counted even if the client has left.
            await asyncio.gather(waiting, return_exceptions=True)
        else:
            waiting.cancel()


async def _reply(request: web.Request, caller: Caller, turn: int) -> Reply:
    def is_connected() -> bool:
        return request.transport is not None and not request.transport.is_closing()

    if reply := await caller.reply(turn, is_connected):
        return reply
    raise Unanswered(Reason.FAILED, "The client has left. A retry gets the answer.")


async def _list_models(request: web.Request, caller: Caller) -> web.Response:
    return web.json_response({"object": "list", "data": [send.MODEL]})


async def _show_model(request: web.Request, caller: Caller) -> web.Response:
    return web.json_response(send.MODEL)


async def _not_found(request: web.Request, caller: Caller) -> web.Response:
    words = "Sayso serves only POST /v1/chat/completions and GET /v1/models."
    raise Unanswered(Reason.NOT_FOUND, words)
