"""Hands one session's events to the inbox: first those that were missed, then the live ones."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from bot.chat.cursor import Cursor
from bot.chat.events import Address, Edited, Event, Garbled, Said
from bot.chat.markup import Styled
from bot.chat.platform import ChatGone, Inbox, Refused
from bot.platforms.discord import events, gateway, history, ids, parts, sending
from bot.platforms.discord.api import Api, Json

log = logging.getLogger(__name__)

LATENESS = 60 * ids.SECOND  # How far one channel's events may lag behind another's.
PRESS = 3  # A type of interaction.
WILL_UPDATE = 6  # A type of answer to one.
ONLY_FOR_PRESSER = 1 << 6  # A message's flag.

Job = Callable[[], Coroutine[Any, Any, None]]


class Intake:
    def __init__(self, api: Api, inbox: Inbox, cursor: Cursor) -> None:
        self._api, self._inbox, self._cursor = api, inbox, cursor
        self._jobs: asyncio.Queue[Job | None] = asyncio.Queue()  # None: the session has ended.
        self._read_back: dict[str, int] = {}  # For each channel, the last message from history.

    async def run(self) -> None:
        await self._inbox.take(None, None, str(self._cursor))  # The first start goes on record.
        self._api.client.receive = self._receive
        session = asyncio.create_task(gateway.hold_session(self._api, self._inbox))
        session.add_done_callback(lambda task: self._jobs.put_nowait(None))
        try:
            while job := await self._next():
                await job()
            await session
        finally:
            session.cancel()
            await asyncio.gather(session, return_exceptions=True)

    async def _next(self) -> Job | None:
        while True:
            if (socket := self._api.client.ws) and socket.open:
                self._inbox.pulse()
            try:
                async with asyncio.timeout(gateway.PULSE_SECONDS):
                    return await self._jobs.get()
            except TimeoutError:
                continue

    def _receive(self, kind: str, data: Json) -> None:
        if kind == "READY":
            self._jobs.put_nowait(self._catch_up)
        elif kind == "MESSAGE_CREATE":
            self._jobs.put_nowait(partial(self._on_message, data))
        elif kind == "MESSAGE_UPDATE" and data.get("edited_timestamp"):  # Not a link's preview.
            self._jobs.put_nowait(partial(self._on_edit, data))
        elif kind == "INTERACTION_CREATE" and data.get("type") == PRESS:
            # Discord waits three seconds for an answer, and the queue may take longer.
            self._inbox.spawn(self._acknowledge(data, acknowledged := asyncio.Event()))
            self._jobs.put_nowait(partial(self._on_press, data, acknowledged))

    async def _catch_up(self) -> None:
        async for place, message in history.missed(self._api, self._inbox, self._cursor):
            self._read_back[message["channel_id"]] = int(message["id"])
            await self._take(place, message, is_live=False)

    async def _on_message(self, message: Json) -> None:
        is_new = int(message["id"]) > self._read_back.get(message["channel_id"], 0)
        if is_new and (place := await self._place(message)):
            await self._take(place, message, is_live=True)

    async def _take(self, place: Address, message: Json, is_live: bool) -> None:
        if event := _parsed(place, partial(events.said, message, place, self._api.client)):
            self._cursor.advance(message["channel_id"], int(message["id"]))
            if is_live:
                self._cursor.raise_floor(int(message["id"]) - LATENESS)
            await self._inbox.take(message["id"], event, str(self._cursor))

    async def _on_edit(self, message: Json) -> None:
        if place := await self._place(message):
            event = _parsed(place, partial(events.said, message, place, self._api.client))
            if isinstance(event, Said):
                await self._inbox.take(
                    f"{message['id']} {message['edited_timestamp']}", Edited(event)
                )

    async def _on_press(self, press: Json, acknowledged: asyncio.Event) -> None:
        if place := await self._place(press):
            event = _parsed(place, partial(events.pressed, press, place))
            if words := await self._inbox.take(press["id"], event):
                self._inbox.spawn(self._tell_presser(press, words, acknowledged))

    async def _place(self, data: Json) -> Address | None:
        if not data.get("guild_id"):
            return ids.private(data["channel_id"])
        try:
            return ids.in_server(await self._api.channel(data["channel_id"]))
        except (ChatGone, Refused):
            return None

    async def _acknowledge(self, press: Json, acknowledged: asyncio.Event) -> None:
        path = "/interactions/{webhook_id}/{webhook_token}/callback"
        try:
            await self._answer(path, press["id"], press, {"type": WILL_UPDATE})
        finally:
            acknowledged.set()

    async def _tell_presser(self, press: Json, words: str, acknowledged: asyncio.Event) -> None:
        body = sending.words(parts.split(Styled(words))[0])
        body["flags"] |= ONLY_FOR_PRESSER
        await acknowledged.wait()
        await self._answer(
            "/webhooks/{webhook_id}/{webhook_token}", press["application_id"], press, body
        )

    async def _answer(self, path: str, id: str, press: Json, body: Json) -> None:
        await self._api.call(
            "POST", path, {"json": body}, webhook_id=id, webhook_token=press["token"]
        )


def _parsed(place: Address, parse: Callable[[], Event | None]) -> Event | None:
    try:
        return parse()
    except Exception:  # It would be met again at each start, and hold up all that follows it.
        log.exception("An event in %s cannot be handled, and is set aside.", place.chat.handle)
        return Garbled(place)
