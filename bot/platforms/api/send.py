"""Answers and errors in the shapes of OpenAI's API."""

import asyncio
import contextlib
import json
import time
import uuid
from typing import Any

from aiohttp import web

from bot.chat.scripts import Reason, Reply, Unanswered
from bot.platforms.api import text
from tools.support.redaction import scrub

MODEL = {"id": "sayso", "object": "model", "created": 0, "owned_by": "sayso"}
KEEP_ALIVE = 1.0  # Seconds between the comments in a stream that waits.
# The status, type and code of each error.
ERRORS = {
    Reason.BAD_REQUEST: (400, "invalid_request_error", "invalid_request"),
    Reason.WRONG_KEY: (401, "invalid_request_error", "invalid_api_key"),
    Reason.NOT_ADMITTED: (403, "permission_error", "not_a_member"),
    Reason.NOT_FOUND: (404, "invalid_request_error", "not_found"),
    Reason.TOO_LARGE: (413, "invalid_request_error", "request_too_large"),
    Reason.KEY_REUSED: (422, "invalid_request_error", "idempotency_key_reused"),
    Reason.TOO_OFTEN: (429, "rate_limit_error", "rate_limit_exceeded"),
    Reason.BUDGET_SPENT: (429, "insufficient_quota", "insufficient_quota"),
    Reason.FAILED: (502, "server_error", "turn_failed"),
}


def error(failure: Unanswered) -> web.Response:
    """Sayso has already retried what is worth retrying, so the client is told not to."""
    headers = {"x-should-retry": "false"}
    if failure.reason == Reason.TOO_OFTEN:
        headers["Retry-After"] = "60"
    elif failure.reason == Reason.WRONG_KEY:
        headers["WWW-Authenticate"] = "Bearer"
    return web.json_response(_error(failure), status=ERRORS[failure.reason][0], headers=headers)


def _error(failure: Unanswered) -> dict[str, Any]:
    _status, kind, code = ERRORS[failure.reason]
    words = text.without_pictures(scrub(str(failure)))
    return {"error": {"message": words, "type": kind, "param": None, "code": code}}


def whole(reply: Reply) -> web.Response:
    message = {"role": "assistant", "content": text.for_client(reply)}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    body = _heading("chat.completion") | {"choices": [choice], "usage": _usage(reply)}
    return web.json_response(body | _requests(reply))


async def streamed(
    request: web.Request, waiting: asyncio.Task[Reply], wants_usage: bool
) -> web.StreamResponse:
    """Send comments until the answer is ready, and then all of it.

    The model's words are not passed on as they come, since a retry or the guard may replace them.
    """
    await asyncio.wait([waiting], timeout=KEEP_ALIVE)
    if waiting.done():
        waiting.result()  # Until the stream begins, a failure can still have its own status.
    headers = {
        "Content-Type": "text/event-stream",
        "Cache-Control": "no-cache",
        "X-Accel-Buffering": "no",  # Otherwise nginx holds the comments back.
    }
    response = web.StreamResponse(headers=headers)
    with contextlib.suppress(ConnectionError):
        await response.prepare(request)
        while not waiting.done():
            await response.write(b": working\n\n")
            await asyncio.wait([waiting], timeout=KEEP_ALIVE)
        try:
            events = _chunks(waiting.result(), wants_usage)
        except Unanswered as failure:
            events = [_error(failure)]
        for event in events:
            await response.write(f"data: {json.dumps(event)}\n\n".encode())
        await response.write_eof(b"data: [DONE]\n\n")
    return response


def _chunks(reply: Reply, wants_usage: bool) -> list[dict[str, Any]]:
    heading, content = _heading("chat.completion.chunk"), text.for_client(reply)

    def chunk(delta: dict[str, str], finish_reason: str | None = None) -> dict[str, Any]:
        return heading | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    size = 1000  # Characters. Some clients limit the length of a line.
    chunks = [chunk({"role": "assistant", "content": ""})]
    chunks += [chunk({"content": content[at : at + size]}) for at in range(0, len(content), size)]
    chunks.append(chunk({}, "stop") | _requests(reply))
    return [*chunks, heading | {"choices": [], "usage": _usage(reply)}] if wants_usage else chunks


def _usage(reply: Reply) -> dict[str, Any]:
    tokens = reply.tokens
    return {
        "prompt_tokens": tokens.input,
        "prompt_tokens_details": {"cached_tokens": tokens.cached},
        "completion_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.output,
    }


def _heading(kind: str) -> dict[str, Any]:
    id = f"chatcmpl-{uuid.uuid4().hex}"
    return {"id": id, "object": kind, "created": int(time.time()), "model": MODEL["id"]}


def _requests(reply: Reply) -> dict[str, Any]:
    """This field is Sayso's own, so that a script need not read the answer's words."""
    return {"requests": [request._asdict() for request in reply.requests]}
