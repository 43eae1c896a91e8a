"""Shows work under way: the typing indicator, a status, and the answer as it is written.

A chat gets drafts if its platform supports them there. Otherwise it may get a real message, which
is edited and then becomes the answer. Previews may be skipped, and no turn waits for one.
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

FIRST_WORDS = 0.35  # An answer that is complete within this many seconds gets no preview.
LINGER = 4.0  # How long a preview message waits for its answer before it is deleted.
CALL_SECONDS = 2.0  # The time limit on each request for a preview.
STRETCH = 4000  # A preview shows at most two stretches of this many characters.


@dataclass
class _Preview:
    """The state of the preview in one chat or topic."""

    place: Place
    address: Address
    channel: Channel
    has_drafts: bool = True  # It becomes False if the platform refuses drafts in this chat.
    # What each running piece of work wants to show.
    spans: dict[object, Span] = field(default_factory=dict)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    # It is held during a request to the platform.
    calling: asyncio.Lock = field(default_factory=asyncio.Lock)
    message_id: MessageId | None = None  # The real message that serves as the preview, if any.
    shown: Span | None = None
    show_at: float | None = None  # When to show the text that has changed.
    refresh_at: float = 0  # When to renew the typing indicator, or the draft that replaced it.

    @property
    def wanted(self) -> Span | None:
        """Return the text to show, which is that of the newest work that has any."""
        return next((span for span in reversed(self.spans.values()) if span.text.strip()), None)

    async def call(self, work: Awaitable[T]) -> T | None:
        """Make one request with a short time limit. Returns None if it failed."""
        try:
            async with asyncio.timeout(CALL_SECONDS):
                return await work
        except RetryAfter as error:
            self.channel.rates.bar(self.address, error.seconds)
        except (PlatformError, TimeoutError):
            pass
        return None


def start_of(span: Span) -> Span:
    """Return the start of a text. Secrets are hidden first, since half of one would be missed."""
    return span._replace(text=scrub(span.text)[: 2 * STRETCH])


def end_of(span: Span) -> Span:
    """Return the end of a text. The cut moves in large steps, so a draft does not keep shifting."""
    text = scrub(span.text)
    if len(text) < 2 * STRETCH:
        return span
    start = (len(text) // STRETCH - 1) * STRETCH
    start = text.find("\n", start, start + STRETCH // 2) + 1 or start
    is_in_code = text.count("```", 0, start) % 2 == 1
    fence = "```\n" if is_in_code else ""
    return span._replace(text=fence + text[start:])


class Previews:
    """Keeps the previews of all chats up to date, with one task for each busy place."""

    def __init__(self, channels: Channels, store: Store, tasks: asyncio.TaskGroup) -> None:
        self._channels, self._store, self._tasks = channels, store, tasks
        self._by_place: dict[Place, _Preview] = {}

    def working(
        self, conversation: Conversation, status: str = ""
    ) -> AbstractContextManager[Progress]:
        """Show that a conversation is busy while the `with` block lasts. See `at`."""
        return self.at(
            conversation.place, address_of(conversation.chat, conversation.topic), status
        )

    @contextlib.contextmanager
    def at(self, place: Place, address: Address, status: str) -> Iterator[Progress]:
        """Show work in a place, and yield the function that takes the answer so far."""
        # The API shows no previews, and nor can a private chat that is still to be opened.
        if address.chat.platform not in self._channels or not address.chat.id:
            yield lambda text: None
            return
        if not (preview := self._by_place.get(place)):
            channel = self._channels[address.chat.platform]
            preview = self._by_place[place] = _Preview(
                place, address, channel, bool(channel.platform.limits.drafts)
            )
            self._tasks.create_task(self._keep_updated(preview))

        def show(span: Span) -> None:
            preview.spans[work] = span
            if preview.show_at is None and span.text:
                preview.show_at = time.monotonic() + FIRST_WORDS
                preview.changed.set()

        work = object()
        show(Span(status, "italic"))
        preview.changed.set()
        try:
            yield lambda text: show(Span(text, "markdown"))
        finally:
            del preview.spans[work]
            if not preview.spans:
                preview.show_at = None
                preview.changed.set()

    async def make_way(self, place: Place, for_answer: bool) -> MessageId | None:
        """Clear the preview before a real message is sent.

        If that message is the answer, the preview's id is returned, so that the answer can replace
        it.
        """
        if not (preview := self._by_place.get(place)):
            return None
        async with preview.calling:  # A draft that arrived after the answer would stay on screen.
            message_id = preview.message_id
            preview.message_id, preview.shown, preview.refresh_at = None, None, 0
        if message_id and not for_answer:
            await self._delete(preview, message_id)
        return message_id if for_answer else None

    async def tidy(self, channel: Channel, left_behind: Sequence[tuple[Chat, MessageId]]) -> None:
        """Delete the half-written previews that a crash left on a platform."""
        for chat, message_id in left_behind:
            if chat.platform == channel.platform.name:
                await self._delete(_Preview(Place(chat.id), address_of(chat), channel), message_id)

    async def _keep_updated(self, preview: _Preview) -> None:
        """Keep one place's preview up to date, until its work has ended and the preview is gone."""
        while True:
            preview.changed.clear()
            if preview.spans:
                async with preview.calling:
                    wait = (
                        await self._update(preview)
                        if preview.channel.connected.is_set()
                        else LINGER
                    )
            elif preview.message_id:
                wait = LINGER
            else:
                del self._by_place[preview.place]
                return
            try:
                async with asyncio.timeout(wait):
                    await preview.changed.wait()
            except TimeoutError:
                if not preview.spans and preview.channel.rates.of(preview.address).wait() <= 0:
                    await self.make_way(preview.place, for_answer=False)

    async def _update(self, preview: _Preview) -> float:
        """Send whatever update is due, and return the seconds until the next check."""
        now, wanted, platform = time.monotonic(), preview.wanted, preview.channel.platform
        fresh = wanted != preview.shown or (preview.has_drafts and now >= preview.refresh_at)
        if wanted and fresh and now >= (preview.show_at or 0):
            if preview.has_drafts:
                await self._show_draft(preview, wanted)
            if not preview.has_drafts:
                await self._show_message(preview, wanted)
        elif now >= preview.refresh_at and preview.channel.rates.take_indicator(preview.address):
            preview.refresh_at = now + platform.limits.indicator_seconds
            await preview.call(platform.show_work(preview.address, None))
        due = [preview.refresh_at, *([preview.show_at] if preview.show_at else [])]
        return max(0.1, min(due) - time.monotonic())

    async def _show_draft(self, preview: _Preview, span: Span) -> None:
        platform = preview.channel.platform
        if preview.channel.rates.take_draft(preview.address):
            preview.shown, preview.show_at = span, None
            preview.refresh_at = time.monotonic() + platform.limits.draft_seconds
            if await preview.call(platform.show_work(preview.address, end_of(span))) is False:
                preview.has_drafts, preview.shown, preview.refresh_at = False, None, 0

    async def _show_message(self, preview: _Preview, span: Span) -> None:
        platform = preview.channel.platform
        if not platform.limits.preview_edits:
            preview.shown, preview.show_at = span, None
        elif preview.channel.rates.take_preview_edit(preview.address):
            preview.shown, preview.show_at = span, None
            preview.refresh_at = time.monotonic() + platform.limits.indicator_seconds
            part = next(iter(platform.split(Message([start_of(span)]))), Part(Styled("…")))
            if preview.message_id:
                await preview.call(platform.edit(preview.address, preview.message_id, part))
            elif sent := await preview.call(
                platform.send(preview.address, part, uuid.uuid4().hex[:24])
            ):
                preview.message_id = sent.id
                await self._store.write(previews.add, preview.place.chat, sent.id)

    async def _delete(self, preview: _Preview, message_id: MessageId) -> None:
        await preview.call(preview.channel.platform.delete(preview.address, message_id))
        await self._store.write(previews.remove, preview.place.chat, message_id)
