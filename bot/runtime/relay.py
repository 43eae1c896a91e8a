"""Relays progress from a worker process to the active process, which shows it as a preview."""

import asyncio
import contextlib
import time
import uuid
from collections.abc import Iterator
from typing import Any

from bot.chat.events import Address
from bot.model import Progress
from bot.runtime.previews import Previews
from storage import Store
from storage.conversations import Conversation
from storage.engine import postgres
from storage.ids import External, Place
from tools.support.redaction import scrub

EVERY = 0.1  # A worker announces new progress at most this often, in seconds.
AT_LEAST_EVERY = 3.0  # It repeats itself this often even if nothing has changed.
FORGOTTEN_AFTER = 10.0  # Work that is not announced for this long counts as ended.
LONGEST = 1200  # The most characters of a preview. A PostgreSQL notification holds 8,000 bytes.


class Announcer:
    """A worker's `Presence`. It notifies the active process, which alone talks to the chats."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @contextlib.contextmanager
    def working(self, conversation: Conversation, status: str = "") -> Iterator[Progress]:
        news = {
            "work": uuid.uuid4().hex,
            "place": conversation.place,
            "chat": conversation.chat.external,
            "is_group": conversation.chat.is_group,
            "status": status,
        }
        latest = ""

        def progress(text: str) -> None:
            nonlocal latest
            latest = text

        async def announce() -> None:
            sent, sent_at = None, 0.0
            while True:
                if latest != sent or time.monotonic() > sent_at + AT_LEAST_EVERY:
                    sent, sent_at = latest, time.monotonic()
                    await self._store.read(postgres.notify, text=scrub(sent)[-LONGEST:], **news)
                await asyncio.sleep(EVERY)

        task = asyncio.create_task(announce())
        try:
            yield progress
        finally:
            task.cancel()
            self._store.post(postgres.notify, ended=True, **news)


class Relay:
    """Passes what the workers announce to the active process's `Previews`."""

    def __init__(self) -> None:
        self._previews: Previews | None = None
        self._works: dict[str, tuple[contextlib.ExitStack, Progress]] = {}
        self._heard: dict[str, float] = {}

    def show_on(self, previews: Previews) -> None:
        self._previews = previews

    def take(self, news: dict[str, Any]) -> None:
        """Start, update or end a preview, as one notification says."""
        work = news["work"]
        if news.get("ended"):
            self._end(work)
        elif self._previews:
            if work not in self._works:
                stack, place = contextlib.ExitStack(), Place(*news["place"])
                address = Address(External(*news["chat"]), news["is_group"], place.topic)
                showing = self._previews.at(place, address, news["status"])
                self._works[work] = stack, stack.enter_context(showing)
            self._heard[work] = time.monotonic()
            if news["text"]:
                _stack, progress = self._works[work]
                progress(news["text"])

    def end_stale(self) -> None:
        """End the previews of work whose process seems to have died."""
        moment = time.monotonic() - FORGOTTEN_AFTER
        for work in [work for work, at in self._heard.items() if at < moment]:
            self._end(work)

    def _end(self, work: str) -> None:
        if self._heard.pop(work, None) is not None:
            self._works.pop(work)[0].close()
