"""The client for a model server, with retries."""

import asyncio
import contextlib
import dataclasses
import logging
import random
import time
from typing import Any

import pydantic_core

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
    messages,
    ollama,
    quirks,
    responses,
    schemas,
    stream,
    written,
)
from bot.model.libraries import AnthropicLibrary, OpenAiLibrary
from bot.model.listed_context import ListedContext
from bot.model.quirks import Quirk
from bot.model.wire import LONGEST_ANSWER, MOST_CALLS, PICTURE_DATA, Draft, DraftCall, Json, Options
from tools import OutcomeUnknown, ToolError
from tools.documents import pictures
from tools.support import descriptors
from tools.support.http import Http
from tools.workers import worker

log = logging.getLogger(__name__)

PAUSES = (0.25, 1, 2, 4)  # Seconds before each retry.
RETRY_WITHIN = 120  # Seconds. After that, the person is told of the failure.
LOOK_SECONDS = 10  # The time limit for a GET request, such as the list of models.
FORMATS = {
    "chat": (chat.PATH, chat.body, chat.ChatDraft),
    "functions": (chat.PATH, chat.body, chat.ChatDraft),
    "responses": (responses.PATH, responses.body, responses.ResponsesDraft),
    "messages": (messages.PATH, messages.body, messages.MessagesDraft),
}


class Client:
    """Talks to one model on one server."""

    def __init__(self, http: Http, key: str, api: str, options: Options) -> None:
        self._api = api
        self._options = options
        options.quirks |= quirks.known(options.base_url, options.model)
        self._openai = OpenAiLibrary(http, options.base_url, key)
        self._library = (
            AnthropicLibrary(http, options.base_url, key) if api == "messages" else self._openai
        )
        # Requests queue here and not in the connection pool, where their time limits would run.
        self._slots = asyncio.Semaphore(descriptors.for_a_model())
        self.context = ollama.Context(options.base_url, options.model, self._get)
        self._listed_context = ListedContext(options.model, self._list_models)

    def load_library(self) -> None:
        """Import the server's library now, so that the first request need not wait for it."""
        self._library.load()

    async def answer(self, prompt: Prompt, progress: Progress) -> Answer:
        """Ask the model. If it garbles a tool call by writing it as text, ask once more."""
        async with self._slots:
            try:
                return await self._answer(prompt, progress)
            except errors.Refusal as refusal:
                smaller = refusal.is_of_a_large_picture and await _with_smaller_pictures(prompt)
                if not smaller:
                    raise
                return await self._answer(smaller, progress)

    async def _answer(self, prompt: Prompt, progress: Progress) -> Answer:
        prompt = schemas.with_shown_keys(prompt)
        answer, garbled = _with_written_calls(
            await self._ask_with_retries(prompt, progress), prompt
        )
        if garbled:
            again = [*prompt.messages, Assistant(garbled[:4000]), User(written.SENT_BACK)]
            second = await self._ask_with_retries(
                dataclasses.replace(prompt, messages=again), progress
            )
            second = dataclasses.replace(second, usage=answer.usage + second.usage)
            answer, _garbled = _with_written_calls(second, prompt)
        if not answer.calls:
            return answer
        tools = {tool.name: tool for tool in prompt.tools}
        calls = [schemas.with_original_keys(call, tools.get(call.name)) for call in answer.calls]
        return dataclasses.replace(answer, calls=calls)

    async def _ask_with_retries(self, prompt: Prompt, progress: Progress) -> Answer:
        """Send a request, retrying temporary failures and adapting to the server's quirks.

        A quirk that a refusal suggests is tried on this request, and remembered only if it helped.
        """
        pauses = iter(PAUSES)
        last_try = time.monotonic() + RETRY_WITHIN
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
                is_temporary = error.failure is Failure.UNAVAILABLE
                may_retry = is_temporary and not isinstance(error, stream.Endless)
                pause = next(pauses, None) if may_retry else None
                if pause is None or time.monotonic() + error.retry_after > last_try:
                    raise
                log.info("The model failed, trying again: %s", error)
                await asyncio.sleep(max(error.retry_after, pause * random.uniform(0.75, 1)))
            else:
                if new := helpful - self._options.quirks - {Quirk.STALE_THINKING}:
                    log.warning("Adapting to the model server: %s", [q.name for q in new])
                    self._options.quirks |= new
                return answer

    def _adapt(
        self, refusal: errors.Refusal, prompt: Prompt, options: Options, helpful: set[Quirk]
    ) -> bool:
        """Add a quirk to `options` if the refusal suggests one that changes the request."""
        if refusal.failure not in (Failure.REFUSED, Failure.NO_SUCH_MODEL):  # OpenRouter says 404.
            return False
        suggested = quirks.shown_by(refusal.words)
        helpful.difference_update(suggested)
        body = FORMATS[self._api][1]
        for quirk in suggested:
            adapted = dataclasses.replace(options, quirks=options.quirks | {quirk})
            if body(prompt, adapted, self._api) != body(prompt, options, self._api):
                options.quirks.add(quirk)
                # Do not remember a quirk if the refusal may only be quoting the conversation.
                if quirk not in quirks.shown_by(errors.conversation(prompt)):
                    helpful.add(quirk)
                return True
        return False

    async def has_small_context(self, model: str) -> bool:
        tokens = self.context.tokens
        # Hosted servers use HTTPS. Their lists are long and their contexts large.
        if not self.context.is_ollama and self._options.base_url.startswith("http:"):
            tokens = await self._listed_context.tokens()
        return 0 < tokens < ollama.ENOUGH

    async def transcribe(self, name: str, audio: bytes) -> str:
        """Turn speech into text. Only OpenAI's API can, which a gateway may serve as well."""
        if Quirk.NO_TRANSCRIPTION in self._options.quirks:
            raise errors.NoTranscription
        with self._openai.as_model_errors():
            async with self._slots:
                return await self._openai.transcribe(self._options.model, name, audio)

    async def models(self) -> list[str]:
        with self._library.as_model_errors():
            listed = (await self._list_models())["data"] or ()
            return [model["id"] for model in listed if model.get("lifecycle") != "retired"]

    async def _list_models(self) -> Any:
        return await self._get(self._library.models_path)

    async def _get(self, path: str) -> Any:
        self._library.load()  # The time limit is for the server, not for the import.
        with self._library.as_model_errors():
            async with asyncio.timeout(LOOK_SECONDS):
                return await self._library.get(path)

    async def _ask(self, prompt: Prompt, options: Options, progress: Progress) -> Answer:
        """Send one request and read its streamed answer."""
        path, body, new_draft = FORMATS[self._api]
        draft: Draft = new_draft(options, options.origin(self._api))
        request = body(prompt, options, self._api)
        draft.begin(request)
        content = pydantic_core.to_json(request)
        estimated = await self._check_fit(content) if self.context.is_ollama else 0
        with self._library.as_model_errors():
            async with asyncio.timeout(None) as timeout, contextlib.AsyncExitStack() as stack:
                deadline = stream.Deadline(timeout)
                response = await self._library.open_stream(path, content)
                stack.push_async_callback(response.aclose)
                # Ollama can be recognised, and its context size read, only once it answers.
                unchecked = not self.context.tokens or not estimated
                async for events in stream.events(response):
                    if unchecked and events:
                        unchecked = False
                        mark = (events[0] or {}).get("system_fingerprint")
                        if self.context.is_ollama or mark == ollama.FINGERPRINT:
                            self.context.is_ollama = True
                            estimated = await self._check_fit(content)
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
        if not draft.usage.input:  # Estimate missing usage, so that the budgets still apply.
            read = len(PICTURE_DATA.sub(b"", content))
            draft.usage = Usage(read // 4, 0, draft.size // 4 + 1)
        return draft.finish()

    async def _check_fit(self, content: bytes) -> int:
        """Estimate the request's tokens, and raise `ModelError` if Ollama would truncate it."""
        await self.context.look()
        estimated = await asyncio.to_thread(ollama.estimate, content)
        self.context.must_fit(estimated)
        return estimated


async def _with_smaller_pictures(prompt: Prompt) -> Prompt | None:
    """Scale the prompt's pictures down. Return None if it has none, or if one cannot be read."""
    changed: list[User | Assistant] = []
    for message in prompt.messages:
        if isinstance(message, User) and message.pictures:
            smaller = []
            for picture in message.pictures:
                try:
                    smaller += await worker.run(pictures.one, picture, 1, seconds=30)
                except (ToolError, OutcomeUnknown):
                    return None
            message = dataclasses.replace(message, pictures=smaller)
        changed.append(message)
    if changed == list(prompt.messages):
        return None
    return dataclasses.replace(prompt, messages=changed)


def _with_written_calls(answer: Answer, prompt: Prompt) -> tuple[Answer, str]:
    """Turn tool calls that were written as text into real calls.

    Return the answer, and the text if its calls were too garbled to use.
    """
    if not written.SPECIAL.search(answer.text):
        return answer, ""
    offered = {tool.name for tool in prompt.tools}
    past = {c.name for m in prompt.messages if isinstance(m, Assistant) for c in m.calls}
    if not (known := offered | past) or not written.has_a_call(answer.text, known):
        return answer, ""
    # The echo's items still hold the text that is being removed.
    echo = answer.echo and {k: v for k, v in answer.echo.items() if k != "items"}
    if answer.calls:
        return dataclasses.replace(answer, text=written.settled(answer.text).strip(), echo=echo), ""
    drafts = []
    for name, arguments in written.calls(answer.text, offered)[:MOST_CALLS]:
        drafts.append(DraftCall(name=name))
        drafts[-1].add_arguments(arguments)
    calls = [draft.finish(cut_short=False) for draft in drafts]
    garbled = "" if calls else answer.text
    return dataclasses.replace(answer, text="", calls=calls, echo=echo), garbled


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
