"""Shows work under way: the typing indicator, a status, and the answer as it is written.

A private chat has drafts. A group gets a real message, which is edited and then becomes the
answer. Any of this may be dropped, and none of it is waited for.
"""

import asyncio
import contextlib
import random
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from telegram.error import RetryAfter, TelegramError

from bot.chat.markup import Styled
from bot.chat.messages import Message, Span
from bot.chat.rates import Rates
from bot.model import Progress
from bot.platforms.telegram import parts
from bot.platforms.telegram.api import Api, Json, seconds_to_wait
from storage import Store, marks
from storage.conversations import TELEGRAM, Address

FIRST_WORDS = 0.35  # An answer that is whole before this is one plain message.
TYPING_EVERY = 4.0  # Telegram shows it for five seconds,
DRAFT_EVERY = 20.0  # and a draft for thirty.
LINGER = 4.0  # How long a group's preview waits for its answer before it is deleted.
MARK = "preview "
# A draft cannot turn link previews off, so its addresses are broken with a word joiner.
ADDRESS = re.compile(r"(?<=:/)(?=/)|(?<=\w\.)(?=[^\W\d_]{2})")


@dataclass
class _Stage:
    """What is going on at one address."""

    spans: dict[object, Span] = field(default_factory=dict)  # Of each piece of work.
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    calling: asyncio.Lock = field(default_factory=asyncio.Lock)
    draft_id: int = field(default_factory=lambda: random.randrange(1, 2**31))
    message_id: int | None = None
    shown: Span | None = None
    show_at: float | None = None
    refresh_at: float = 0  # The indicator, or the draft that has replaced it.

    @property
    def wanted(self) -> Span | None:
        return next((span for span in reversed(self.spans.values()) if span.text.strip()), None)


class Previews:
    platform = TELEGRAM

    def __init__(self, api: Api, rates: Rates, store: Store, tasks: asyncio.TaskGroup) -> None:
        self._api, self._rates, self._store, self._tasks = api, rates, store, tasks
        self._stages: dict[Address, _Stage] = {}

    async def download(self, handle: str) -> bytes:
        return await self._api.download(handle)

    @contextlib.contextmanager
    def working(self, address: Address, status: str = "") -> Iterator[Progress]:
        if not (stage := self._stages.get(address)):
            stage = self._stages[address] = _Stage()
            self._tasks.create_task(self._perform(address, stage))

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

    async def make_way(self, address: Address, for_answer: bool) -> int | None:
        """Called before a real message. Returns the preview that an answer is to replace."""
        if not (stage := self._stages.get(address)):
            return None
        async with stage.calling:  # A draft that arrived after the answer would stay on screen.
            message_id, stage.message_id, stage.shown, stage.refresh_at = (
                stage.message_id,
                None,
                None,
                0,
            )
        if message_id and not for_answer:
            await self._delete(address.chat, message_id)
        return message_id if for_answer else None

    async def forget(self, chat: int, message_id: int) -> None:
        await self._store.write(marks.clear, f"{MARK}{chat} {message_id}")

    async def tidy(self) -> None:
        """Delete the half-written previews that a crash left behind."""
        for name in await self._store.read(marks.beginning, MARK):
            await self._delete(*map(int, name.removeprefix(MARK).split()))

    async def _perform(self, address: Address, stage: _Stage) -> None:
        while True:
            stage.changed.clear()
            if stage.spans:
                async with stage.calling:
                    wait = await self._update(address, stage)
            elif stage.message_id:
                wait = LINGER
            else:
                del self._stages[address]
                return
            try:
                async with asyncio.timeout(wait):
                    await stage.changed.wait()
            except TimeoutError:
                if not stage.spans and self._rates.of(address.chat).wait() <= 0:
                    await self.make_way(address, for_answer=False)

    async def _update(self, address: Address, stage: _Stage) -> float:
        """Returns the seconds until it is worth looking again."""
        now, wanted = time.monotonic(), stage.wanted
        fresh = wanted != stage.shown or (not address.is_group and now >= stage.refresh_at)
        if wanted and fresh and now >= (stage.show_at or 0):
            if self._rates.take_preview(address.chat):
                stage.shown, stage.show_at = wanted, None
                stage.refresh_at = now + (TYPING_EVERY if address.is_group else DRAFT_EVERY)
                await self._show(address, stage, wanted)
        elif now >= stage.refresh_at and self._rates.take_indicator(address.chat):
            stage.refresh_at = now + TYPING_EVERY
            await self._call("sendChatAction", address, action="typing")
        due = [stage.refresh_at, *([stage.show_at] if stage.show_at else [])]
        return max(0.1, min(due) - time.monotonic())

    async def _show(self, address: Address, stage: _Stage, span: Span) -> None:
        pieces = parts.of(Message([span])) or [Styled("…")]
        if not address.is_group:
            text = parts.plain(Styled(ADDRESS.sub("\u2060", pieces[-1].text))).text
            await self._call(
                "sendMessageDraft",
                address,
                draft_id=stage.draft_id,
                text=parts.split(Styled(text))[-1].text,
            )
        elif stage.message_id:
            await self._call(
                "editMessageText",
                address,
                message_id=stage.message_id,
                **parts.parameters(pieces[0]),
            )
        elif sent := await self._call("sendMessage", address, **parts.parameters(pieces[0])):
            stage.message_id = sent["message_id"]
            await self._store.write(marks.put, f"{MARK}{address.chat} {stage.message_id}", True)

    async def _delete(self, chat: int, message_id: int) -> None:
        await self._call("deleteMessage", Address(TELEGRAM, chat), message_id=message_id)
        await self.forget(chat, message_id)

    async def _call(self, method: str, address: Address, **parameters: Any) -> Any:
        where: Json = {"chat_id": address.chat, "message_thread_id": address.topic or None}
        try:
            return await self._api.call(method, patience=2, **where, **parameters)
        except RetryAfter as error:
            self._rates.bar(address.chat, seconds_to_wait(error))
        except TelegramError:
            pass
        return None
