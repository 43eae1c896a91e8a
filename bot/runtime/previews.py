"""Shows work under way: the typing indicator, a status, and the answer as it is written.

A chat gets drafts if its platform has them there. Otherwise it may get a real message, which is
edited and then becomes the answer. Any of this may be dropped, and none of it is waited for.
"""

import asyncio
import contextlib
import time
import uuid
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TypeVar

from bot.chat.events import Address
from bot.chat.markup import Styled
from bot.chat.messages import Message, Span
from bot.chat.outgoing import address_of
from bot.chat.platform import Part, PlatformError, RetryAfter
from bot.model import Progress
from bot.runtime.channels import Channel, Channels
from storage import Store, previews
from storage.chats import Chat
from storage.conversations import Conversation
from storage.ids import MessageId, Place
from tools.support.redaction import scrub

T = TypeVar("T")

FIRST_WORDS = 0.35  # Seconds. An answer that is whole before this is one plain message.
LINGER = 4.0  # How long a preview message waits for its answer before it is deleted.
CALL_SECONDS = 2.0
STRETCH = 4000  # Characters. A preview is laid out from at most two such stretches of an answer.


@dataclass
class _Stage:
    """What is going on in one place."""

    place: Place
    address: Address
    link: Channel
    has_drafts: bool = True  # Until the platform says otherwise.
    spans: dict[object, Span] = field(default_factory=dict)  # Of each piece of work.
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    calling: asyncio.Lock = field(default_factory=asyncio.Lock)
    message_id: MessageId | None = None
    shown: Span | None = None
    show_at: float | None = None
    refresh_at: float = 0  # The indicator, or the draft that has replaced it.

    @property
    def wanted(self) -> Span | None:
        return next((span for span in reversed(self.spans.values()) if span.text.strip()), None)

    async def call(self, work: Awaitable[T]) -> T | None:
        """One short try. None if it failed."""
        try:
            async with asyncio.timeout(CALL_SECONDS):
                return await work
        except RetryAfter as error:
            self.link.rates.bar(self.address, error.seconds)
        except (PlatformError, TimeoutError):
            pass
        return None


def start_of(span: Span) -> Span:
    """Secrets are hidden before the cut, since half of one would not be recognised."""
    return span._replace(text=scrub(span.text)[: 2 * STRETCH])


def end_of(span: Span) -> Span:
    """Its start moves a stretch at a time, so that a draft does not shift with every word."""
    text = scrub(span.text)
    if len(text) < 2 * STRETCH:
        return span
    start = (len(text) // STRETCH - 1) * STRETCH
    start = text.find("\n", start, start + STRETCH // 2) + 1 or start
    is_in_code = text.count("```", 0, start) % 2
    return span._replace(text="```\n" * is_in_code + text[start:])


class Previews:
    def __init__(self, links: Channels, store: Store, tasks: asyncio.TaskGroup) -> None:
        self._links, self._store, self._tasks = links, store, tasks
        self._stages: dict[Place, _Stage] = {}

    def working(
        self, conversation: Conversation, status: str = ""
    ) -> AbstractContextManager[Progress]:
        return self.at(
            conversation.place, address_of(conversation.chat, conversation.topic), status
        )

    @contextlib.contextmanager
    def at(self, place: Place, address: Address, status: str) -> Iterator[Progress]:
        if not (stage := self._stages.get(place)):
            link = self._links[address.chat.platform]
            stage = self._stages[place] = _Stage(
                place, address, link, bool(link.platform.limits.drafts)
            )
            self._tasks.create_task(self._perform(stage))

        def show(span: Span) -> None:
            stage.spans[work] = span
            if stage.show_at is None and span.text:
                stage.show_at = time.monotonic() + FIRST_WORDS
                stage.changed.set()

        work = object()
        show(Span(status, "italic"))
        stage.changed.set()
        try:
            yield lambda text: show(Span(text, "markdown"))
        finally:
            del stage.spans[work]
            if not stage.spans:
                stage.show_at = None
                stage.changed.set()

    async def make_way(self, place: Place, for_answer: bool) -> MessageId | None:
        """Called before a real message. Returns the preview that an answer is to replace."""
        if not (stage := self._stages.get(place)):
            return None
        async with stage.calling:  # A draft that arrived after the answer would stay on screen.
            message_id = stage.message_id
            stage.message_id, stage.shown, stage.refresh_at = None, None, 0
        if message_id and not for_answer:
            await self._delete(stage, message_id)
        return message_id if for_answer else None

    async def tidy(self, link: Channel, left_behind: Sequence[tuple[Chat, MessageId]]) -> None:
        """Delete the half-written previews that a crash left on a platform."""
        for chat, message_id in left_behind:
            if chat.platform == link.platform.name:
                await self._delete(_Stage(Place(chat.id), address_of(chat), link), message_id)

    async def _perform(self, stage: _Stage) -> None:
        while True:
            stage.changed.clear()
            if stage.spans:
                async with stage.calling:
                    wait = await self._update(stage) if stage.link.connected.is_set() else LINGER
            elif stage.message_id:
                wait = LINGER
            else:
                del self._stages[stage.place]
                return
            try:
                async with asyncio.timeout(wait):
                    await stage.changed.wait()
            except TimeoutError:
                if not stage.spans and stage.link.rates.of(stage.address).wait() <= 0:
                    await self.make_way(stage.place, for_answer=False)

    async def _update(self, stage: _Stage) -> float:
        """Returns the seconds until it is worth looking again."""
        now, wanted, platform = time.monotonic(), stage.wanted, stage.link.platform
        fresh = wanted != stage.shown or (stage.has_drafts and now >= stage.refresh_at)
        if wanted and fresh and now >= (stage.show_at or 0):
            if stage.has_drafts:
                await self._show_draft(stage, wanted)
            if not stage.has_drafts:
                await self._show_message(stage, wanted)
        elif now >= stage.refresh_at and stage.link.rates.take_indicator(stage.address):
            stage.refresh_at = now + platform.limits.indicator_seconds
            await stage.call(platform.show_work(stage.address, None))
        due = [stage.refresh_at, *([stage.show_at] if stage.show_at else [])]
        return max(0.1, min(due) - time.monotonic())

    async def _show_draft(self, stage: _Stage, span: Span) -> None:
        platform = stage.link.platform
        if stage.link.rates.take_draft(stage.address):
            stage.shown, stage.show_at = span, None
            stage.refresh_at = time.monotonic() + platform.limits.draft_seconds
            if await stage.call(platform.show_work(stage.address, end_of(span))) is False:
                stage.has_drafts, stage.shown, stage.refresh_at = False, None, 0

    async def _show_message(self, stage: _Stage, span: Span) -> None:
        platform = stage.link.platform
        if not platform.limits.preview_edits:
            stage.shown, stage.show_at = span, None
        elif stage.link.rates.take_preview_edit(stage.address):
            stage.shown, stage.show_at = span, None
            stage.refresh_at = time.monotonic() + platform.limits.indicator_seconds
            part = next(iter(platform.split(Message([start_of(span)]))), Part(Styled("…")))
            if stage.message_id:
                await stage.call(platform.edit(stage.address, stage.message_id, part))
            elif sent := await stage.call(
                platform.send(stage.address, part, uuid.uuid4().hex[:24])
            ):
                stage.message_id = sent.id
                await self._store.write(previews.add, stage.place.chat, sent.id)

    async def _delete(self, stage: _Stage, message_id: MessageId) -> None:
        await stage.call(stage.link.platform.delete(stage.address, message_id))
        await self._store.write(previews.remove, stage.place.chat, message_id)
