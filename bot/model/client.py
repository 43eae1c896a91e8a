"""Asks an OpenAI-compatible server, and tries again when that can help."""

import asyncio
import contextlib
import json
import logging
import random
import re
import time
from collections.abc import AsyncIterator, Iterator

import httpx2
import openai
import pydantic_core

from bot.model import (
    Answer,
    Failure,
    ModelError,
    Progress,
    Prompt,
    Usage,
    User,
    chat,
    errors,
    quirks,
    responses,
)
from bot.model.transport import Transport
from bot.model.wire import Draft, Json, Options
from tools.support.http import Http
from tools.support.redaction import redact

log = logging.getLogger(__name__)

PAUSES = (0.25, 1, 2, 4)  # Seconds before each retry.
RETRY_WITHIN = 120  # After that, a person would rather be told.
FORMATS = {
    "chat": (chat.PATH, chat.body, chat.ChatDraft),
    "functions": (chat.PATH, chat.body, chat.ChatDraft),
    "responses": (responses.PATH, responses.body, responses.ResponsesDraft),
}


class Client:
    def __init__(self, http: Http, key: str, api: str, options: Options) -> None:
        self._api, self._options = api, options
        options.quirks |= quirks.known(options.base_url, options.model)
        self._openai = openai.AsyncOpenAI(
            api_key=key or "none",
            base_url=options.base_url,
            max_retries=0,  # Its retries miss a broken stream, and repeat a spent quota.
            http_client=httpx2.AsyncClient(transport=Transport(http), trust_env=False),
        )

    async def answer(self, prompt: Prompt, progress: Progress) -> Answer:
        pauses, last_try = iter(PAUSES), time.monotonic() + RETRY_WITHIN
        while True:
            known = set(self._options.quirks)
            try:
                return await self._ask(prompt, progress)
            except ModelError as error:
                if error.failure is Failure.REFUSED and (
                    new := quirks.shown_by(str(error)) - known
                ):
                    log.warning("Adapting to the model server: %s", [q.name for q in new])
                    self._options.quirks |= new
                    continue
                if error.failure in (Failure.REFUSED, Failure.BLIND):
                    pictures = any(isinstance(m, User) and m.pictures for m in prompt.messages)
                    error.failure = Failure.BLIND if pictures else Failure.REFUSED
                error.args = (errors.without_echoes(str(error), prompt),)
                pause = next(pauses, None) if error.failure is Failure.UNAVAILABLE else None
                if pause is None or time.monotonic() + error.retry_after > last_try:
                    raise
                log.info("The model failed, trying again: %s", error)
                await asyncio.sleep(max(error.retry_after, pause * random.uniform(0.75, 1)))

    async def transcribe(self, name: str, audio: bytes) -> str:
        with _translated():
            listener = self._openai.with_options(max_retries=2).audio.transcriptions
            return (await listener.create(model=self._options.model, file=(name, audio))).text

    async def models(self) -> list[str]:
        with _translated():
            response = await self._openai.get("/models", cast_to=httpx2.Response)
            return [model["id"] for model in response.json()["data"] or ()]

    async def _ask(self, prompt: Prompt, progress: Progress) -> Answer:
        path, body, new_draft = FORMATS[self._api]
        draft: Draft = new_draft(self._options, self._options.origin(self._api))
        content = pydantic_core.to_json(body(prompt, self._options, self._api))
        with _translated():
            stream = await self._openai.post(
                path,
                content=content,
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
            async with contextlib.aclosing(stream.response) as response:
                async for events in _events(response):
                    _take(draft, events)
                    if draft.too_long():
                        draft.ended = draft.cut_short = True
                        break
                    progress(draft.visible())
        if not draft.ended:
            raise ModelError(Failure.UNAVAILABLE, "The answer stopped before its end.")
        if not draft.usage.input:  # A server that reports nothing must not be free of the budgets.
            written = len(draft.text) + sum(len(call.arguments) for call in draft.calls)
            draft.usage = Usage(
                len(re.sub(rb';base64,[^"]*', b"", content)) // 4, 0, written // 4 + 1
            )
        return draft.finish()


def _take(draft: Draft, events: list[Json | None]) -> None:
    for event in events:
        if event is None:
            draft.ended = True
        elif event.get("error"):
            raise errors.from_body(None, event["error"])
        else:
            draft.take(event)


async def _events(response: httpx2.Response) -> AsyncIterator[list[Json | None]]:
    """The events of each read, with None for `[DONE]`.

    The library's own reader hides that mark, and with it whether the answer is whole.
    """
    if "json" in response.headers.get("content-type", ""):
        yield [json.loads(await response.aread()), None]
        return
    rest = b""
    async for chunk in response.aiter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        yield _parse(lines)
    yield _parse([rest])


def _parse(lines: list[bytes]) -> list[Json | None]:
    data = (line[5:].strip() for line in lines if line.startswith(b"data:"))
    return [None if item == b"[DONE]" else json.loads(item.decode()) for item in data if item]


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except openai.APIStatusError as error:
        raise errors.from_body(error.status_code, error.body, error.response.headers) from None
    except (openai.APIConnectionError, httpx2.HTTPError) as error:
        raise ModelError(Failure.UNAVAILABLE, redact(str(error.__cause__ or error))) from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        detail = f"The server's answer is not in OpenAI's format ({type(error).__name__})."
        raise ModelError(Failure.UNAVAILABLE, detail) from error
