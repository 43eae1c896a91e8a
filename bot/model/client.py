"""Asks an OpenAI-compatible server, and tries again when that can help."""

import asyncio
import contextlib
import dataclasses
import functools
import logging
import random
import re
import ssl
import time
from collections.abc import Iterator
from typing import Any

import httpx2
import openai
import pydantic_core
from yarl import URL

from bot.model import (
    Answer,
    Assistant,
    Failure,
    ModelError,
    Progress,
    Prompt,
    Usage,
    User,
    chat,
    errors,
    ollama,
    quirks,
    responses,
    schemas,
    stream,
    written,
)
from bot.model.quirks import Quirk
from bot.model.wire import LONGEST_ANSWER, MOST_CALLS, Draft, DraftCall, Json, Options
from bot.settings import SettingsError
from tools.support.http import Http, proxy_for, socks_address
from tools.support.redaction import redact

log = logging.getLogger(__name__)

PAUSES = (0.25, 1, 2, 4)  # Seconds before each retry.
RETRY_WITHIN = 120  # After that, a person would rather be told.
CONNECT_SECONDS = 15
LOOK_SECONDS = 10  # The time limit for a GET request, such as the list of models.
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
            http_client=_http_client(options.base_url),
        )
        http.on_close(self._openai.close)
        self.context = ollama.Context(options.base_url, options.model, self._get)

    async def answer(self, prompt: Prompt, progress: Progress) -> Answer:
        prompt = schemas.with_shown_keys(prompt)
        answer, garbled = _with_written_calls(await self._insist(prompt, progress), prompt)
        if garbled:
            again = [*prompt.messages, Assistant(garbled[:4000]), User(written.SENT_BACK)]
            second = await self._insist(dataclasses.replace(prompt, messages=again), progress)
            second = dataclasses.replace(second, usage=answer.usage + second.usage)
            answer, _garbled = _with_written_calls(second, prompt)
        if not answer.calls:
            return answer
        tools = {tool.name: tool for tool in prompt.tools}
        calls = [schemas.with_original_keys(call, tools.get(call.name)) for call in answer.calls]
        return dataclasses.replace(answer, calls=calls)

    async def _insist(self, prompt: Prompt, progress: Progress) -> Answer:
        """A quirk that a refusal suggests is tried on this request, and kept only if it helped."""
        pauses, last_try = iter(PAUSES), time.monotonic() + RETRY_WITHIN
        options = dataclasses.replace(self._options, quirks=set(self._options.quirks))
        helpful: set[Quirk] = set()
        while True:
            try:
                answer = await self._ask(prompt, options, progress)
            except ModelError as error:
                if isinstance(error, errors.Refusal):
                    error.discount(prompt)
                    if self._adapt(error, prompt, options, helpful):
                        continue
                passes = error.failure is Failure.UNAVAILABLE
                pause = (
                    next(pauses, None) if passes and not isinstance(error, stream.Endless) else None
                )
                if pause is None or time.monotonic() + error.retry_after > last_try:
                    raise
                log.info("The model failed, trying again: %s", error)
                await asyncio.sleep(max(error.retry_after, pause * random.uniform(0.75, 1)))
            else:
                if new := helpful - self._options.quirks:
                    log.warning("Adapting to the model server: %s", [q.name for q in new])
                    self._options.quirks |= new
                return answer

    def _adapt(
        self, refusal: errors.Refusal, prompt: Prompt, options: Options, helpful: set[Quirk]
    ) -> bool:
        """Adds to `options` a quirk that changes the request, if the refusal suggests one."""
        if refusal.failure not in (Failure.REFUSED, Failure.NO_SUCH_MODEL):  # OpenRouter says 404.
            return False
        suggested = quirks.shown_by(refusal.words)
        helpful.difference_update(suggested)
        body = FORMATS[self._api][1]
        for quirk in suggested:
            adapted = dataclasses.replace(options, quirks=options.quirks | {quirk})
            if body(prompt, adapted, self._api) != body(prompt, options, self._api):
                options.quirks.add(quirk)
                if quirk not in quirks.shown_by(errors.conversation(prompt)):  # It may be a quote.
                    helpful.add(quirk)
                return True
        return False

    async def transcribe(self, name: str, audio: bytes) -> str:
        with _translated():
            listener = self._openai.with_options(max_retries=2).audio.transcriptions
            return (await listener.create(model=self._options.model, file=(name, audio))).text

    async def models(self) -> list[str]:
        with _translated():
            return [model["id"] for model in (await self._get("/models"))["data"] or ()]

    async def _get(self, path: str) -> Any:
        with _translated():
            async with asyncio.timeout(LOOK_SECONDS):
                return (await self._openai.get(path, cast_to=httpx2.Response)).json()

    async def _ask(self, prompt: Prompt, options: Options, progress: Progress) -> Answer:
        path, body, new_draft = FORMATS[self._api]
        draft: Draft = new_draft(options, options.origin(self._api))
        content = pydantic_core.to_json(body(prompt, options, self._api))
        estimated = await self._fitted(content) if self.context.is_ollama else 0
        with _translated():
            async with asyncio.timeout(None) as timeout, contextlib.AsyncExitStack() as stack:
                deadline = stream.Deadline(timeout)
                opened = await self._openai.post(
                    path,
                    content=content,
                    cast_to=object,
                    stream=True,
                    stream_cls=openai.AsyncStream[object],
                )
                stack.push_async_callback(opened.response.aclose)
                # Ollama names itself, and tells a model's context, only once it is answering.
                unchecked = not self.context.tokens or not estimated
                async for events in stream.events(opened.response):
                    if unchecked and events:
                        unchecked, mark = False, (events[0] or {}).get("system_fingerprint")
                        if self.context.is_ollama or mark == ollama.FINGERPRINT:
                            self.context.is_ollama = True
                            estimated = await self._fitted(content)
                    _take(draft, events)
                    in_time = deadline.allows(draft.size)
                    if draft.flooded or draft.size > LONGEST_ANSWER or not in_time:
                        draft.stop()
                        break
                    if self.context.is_roomy(estimated) and (text := draft.preview()) is not None:
                        progress(text)
        if not draft.ended:
            raise ModelError(Failure.UNAVAILABLE, "The answer stopped before its end.")
        if estimated:
            self.context.must_be_whole(estimated, draft.usage.input)
        if not draft.usage.input:  # A server that reports nothing must not be free of the budgets.
            read = len(re.sub(rb';base64,[^"]*', b"", content))
            draft.usage = Usage(read // 4, 0, draft.size // 4 + 1)
        return draft.finish()

    async def _fitted(self, content: bytes) -> int:
        """The request's estimated tokens. Refuses one that Ollama would cut."""
        await self.context.look()
        estimated = await asyncio.to_thread(ollama.estimate, content)
        self.context.must_fit(estimated)
        return estimated


def _http_client(base_url: str) -> httpx2.AsyncClient:
    """Make the `openai` library's HTTP client, with the proxy that the environment names."""
    proxy = proxy_for(URL(base_url))
    if proxy and "socks" in proxy.scheme:
        proxy = socks_address(proxy)
        if proxy.scheme == "socks4":
            raise SettingsError(
                "The model server cannot be reached through a SOCKS4 proxy. "
                "Use socks5:// or http://, or name the server in NO_PROXY."
            )
    return openai.DefaultAsyncHttpxClient(
        proxy=str(proxy) if proxy else None,
        trust_env=False,  # `proxy_for` reads the variables, in the same way for all our clients.
        verify=_tls_context(),
        follow_redirects=False,
        timeout=httpx2.Timeout(stream.SILENCE_SECONDS, connect=CONNECT_SECONDS),
        event_hooks={"response": [stream.limit_size]},
    )


@functools.cache
def _tls_context() -> ssl.SSLContext:
    """Trust the same certificates as our other clients, including those in SSL_CERT_FILE."""
    return ssl.create_default_context()


def _with_written_calls(answer: Answer, prompt: Prompt) -> tuple[Answer, str]:
    """The answer with no call left in its text, and that text if it has to be sent back."""
    if not written.SPECIAL.search(answer.text):
        return answer, ""
    offered = {tool.name for tool in prompt.tools}
    past = {c.name for m in prompt.messages if isinstance(m, Assistant) for c in m.calls}
    if not (known := offered | past) or not written.has_a_call(answer.text, known):
        return answer, ""
    echo = answer.echo and {k: v for k, v in answer.echo.items() if k != "items"}  # Has the text.
    if answer.calls:
        return dataclasses.replace(answer, text=written.settled(answer.text).strip(), echo=echo), ""
    drafts = []
    for name, arguments in written.calls(answer.text, offered)[:MOST_CALLS]:
        drafts.append(DraftCall(name=name))
        drafts[-1].add_arguments(arguments)
    calls = [draft.finish(cut_short=False) for draft in drafts]
    return dataclasses.replace(
        answer, text="", calls=calls, echo=echo
    ), "" if calls else answer.text


def _take(draft: Draft, events: list[Json | None]) -> None:
    for event in events:
        if event is None:
            draft.ended = True
        elif event.get("error"):
            raise errors.Refusal(None, event["error"])
        else:
            draft.take(event)
        if draft.flooded:
            return


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except openai.APIStatusError as error:
        raise errors.Refusal(error.status_code, error.body, error.response.headers) from None
    except (openai.APIConnectionError, httpx2.HTTPError) as error:
        cause = error.__cause__ or error
        detail = f"The connection failed: {str(cause) or type(cause).__name__}"
        raise ModelError(Failure.UNAVAILABLE, redact(detail)) from None
    except TimeoutError:
        raise stream.Endless(Failure.UNAVAILABLE, "The server did not answer in time.") from None
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError) as error:
        detail = f"The server's answer is not in OpenAI's format ({type(error).__name__})."
        raise ModelError(Failure.UNAVAILABLE, detail) from error
