"""Receives Discord's events from its gateway: first the missed messages, then the live events."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial
from typing import Any

from discord.gateway import DiscordWebSocket
from yarl import URL

from bot.chat.cursor import Cursor
from bot.chat.events import Address, Edited, Event, Garbled, Said
from bot.chat.markup import Styled
from bot.chat.platform import ChatGone, Inbox, Known, MessageGone, Refused, Unavailable
from bot.platforms.discord import ids, parse, send
from bot.platforms.discord.api import Api, Json, translating

log = logging.getLogger(__name__)

LATENESS = 60 * ids.SECOND  # How far one channel's events may lag behind another's.
PRESS = 3  # The type of the interaction that a button sends.
WILL_UPDATE = 6  # The type of response that only acknowledges an interaction.
ONLY_FOR_PRESSER = 1 << 6  # The flag of a message that only one person sees.

Job = Callable[[], Coroutine[Any, Any, None]]
FREE_SESSIONS = 30  # So many sessions a day begin without a pause.
SPARE_SESSIONS = 100  # So many of the day's sessions are never used.
PULSE_SECONDS = 20


class Receiver:
    """Passes the events of one session to the inbox, one at a time and in order."""

    def __init__(self, api: Api, inbox: Inbox, cursor: Cursor) -> None:
        self._api, self._inbox, self._cursor = api, inbox, cursor
        # None in the queue means that the session has ended.
        self._jobs: asyncio.Queue[Job | None] = asyncio.Queue()
        self._read_back: dict[str, int] = {}  # For each channel, the last message from history.

    async def run(self) -> None:
        # Saving the cursor now records the time of the first start.
        await self._inbox.take(None, None, str(self._cursor))
        self._api.client.receive = self._receive
        session = asyncio.create_task(_hold_session(self._api, self._inbox))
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
                async with asyncio.timeout(PULSE_SECONDS):
                    return await self._jobs.get()
            except TimeoutError:
                continue

    def _receive(self, kind: str, data: Json) -> None:
        if kind == "READY":
            self._jobs.put_nowait(self._catch_up)
        elif kind == "MESSAGE_CREATE":
            self._jobs.put_nowait(partial(self._on_message, data))
        # A message is also updated when it gains a link preview, but then it has no edit time.
        elif kind == "MESSAGE_UPDATE" and data.get("edited_timestamp"):
            self._jobs.put_nowait(partial(self._on_edit, data))
        elif kind == "INTERACTION_CREATE" and data.get("type") == PRESS:
            # Discord waits three seconds for an answer, and the queue may take longer.
            self._inbox.spawn(self._acknowledge(data, acknowledged := asyncio.Event()))
            self._jobs.put_nowait(partial(self._on_press, data, acknowledged))

    async def _catch_up(self) -> None:
        async for place, message in _missed(self._api, self._inbox, self._cursor):
            self._read_back[message["channel_id"]] = int(message["id"])
            await self._take(place, message, is_live=False)

    async def _on_message(self, message: Json) -> None:
        is_new = int(message["id"]) > self._read_back.get(message["channel_id"], 0)
        if is_new and (place := await self._place(message)):
            await self._take(place, message, is_live=True)

    async def _take(self, place: Address, message: Json, is_live: bool) -> None:
        if event := await self._said(place, message):
            self._cursor.advance(message["channel_id"], int(message["id"]))
            if is_live:
                self._cursor.raise_floor(int(message["id"]) - LATENESS)
            await self._inbox.take(message["id"], event, str(self._cursor))

    async def _said(self, place: Address, message: Json) -> Event | None:
        """Parse a message. Until Sayso has spoken in a thread, it quotes the thread's start."""
        event = _parsed(place, partial(parse.said, message, place, self._api.client))
        if not (isinstance(event, Said) and place.topic and event.addressed) or event.command:
            return event
        already_seen = (message["id"], (message.get("referenced_message") or {}).get("id"))
        if place.topic not in already_seen and (starter := await self._starter(place)):
            return _parsed(place, partial(parse.with_starter, event, starter))
        return event

    async def _starter(self, thread: Address) -> Json | None:
        """Fetch a thread's first message, unless Sayso wrote it or has lately spoken there.

        That message has the thread's id. It is in the channel, or for a forum's post in the thread.
        """
        api = self._api
        for channel in (thread.chat.id, thread.topic):
            with contextlib.suppress(ChatGone, MessageGone, Refused):
                starter: Json = await api.call(
                    "GET", send.MESSAGE, channel_id=channel, message_id=thread.topic
                )
                latest = await api.call(
                    "GET", send.MESSAGES, {"params": {"limit": 100}}, channel_id=thread.topic
                )
                authors = {one["author"]["id"] for one in (starter, *latest)}
                return None if api.me["id"] in authors else starter
        return None

    async def _on_edit(self, message: Json) -> None:
        if place := await self._place(message):
            event = await self._said(place, message)
            if isinstance(event, Said):
                await self._inbox.take(
                    f"{message['id']} {message['edited_timestamp']}", Edited(event)
                )

    async def _on_press(self, press: Json, acknowledged: asyncio.Event) -> None:
        if place := await self._place(press):
            event = _parsed(place, partial(parse.pressed, press, place))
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
        body = send.text_fields(send.pieces(Styled(words))[0])
        body["flags"] |= ONLY_FOR_PRESSER
        await acknowledged.wait()
        await self._answer(
            "/webhooks/{webhook_id}/{webhook_token}", press["application_id"], press, body
        )

    async def _answer(self, path: str, id: str, press: Json, body: Json) -> None:
        await self._api.call(
            "POST", path, {"json": body}, webhook_id=id, webhook_token=press["token"]
        )


def _parsed(place: Address, parser: Callable[[], Event | None]) -> Event | None:
    try:
        return parser()
    # Otherwise the event would fail again at each start, and block all later ones.
    except Exception:
        log.exception("An event in %s cannot be handled, and is set aside.", place.chat.handle)
        return Garbled(place)


async def _missed(api: Api, inbox: Inbox, cursor: Cursor) -> AsyncIterator[tuple[Address, Json]]:
    """Yield the messages that were written while Sayso was down. Discord does not queue them."""
    for place in await _places(api, await inbox.known()):
        channel = ids.channel_of(place)
        try:
            async for message in api.history(channel, cursor.last_in(channel)):
                inbox.pulse()
                yield place, message
        except (ChatGone, Refused) as error:
            log.info("Discord's channel %s cannot be read: %s", channel, error)
        inbox.pulse()


async def _places(api: Api, known: Known) -> list[Address]:
    """List the known places, and the private chats and threads that may have begun meanwhile."""
    places = [place for place in known.places if place.chat.id.isdecimal()]
    groups = {place.chat.id for place in places if place.is_group}
    servers = set()
    for account in known.accounts:
        if channel := await api.open_private(account):
            places.append(ids.private(channel))
    for group in sorted(groups):
        with contextlib.suppress(ChatGone, Refused):
            if server := getattr(await api.channel(group), "guild", None):
                servers.add(server.id)
    for server in sorted(servers):
        with contextlib.suppress(ChatGone, Refused):
            active = await api.call("GET", "/guilds/{guild_id}/threads/active", guild_id=server)
            places += [
                Address(ids.external(thread["parent_id"]), True, thread["id"])
                for thread in active["threads"]
                if thread["parent_id"] in groups
            ]
    return list(dict.fromkeys(places))


def session_pause(limit: Json) -> float:
    """Return the seconds to wait before starting another session on the gateway.

    Discord resets the token of a bot that starts 1,000 sessions in a day, and reports how many are
    left. Spreading those over the rest of the day makes a crash loop back off, with nothing to
    store.
    """
    if limit["total"] - limit["remaining"] < FREE_SESSIONS:
        return 0
    return float(limit["reset_after"] / 1000 / max(limit["remaining"] - SPARE_SESSIONS, 1))


async def _hold_session(api: Api, inbox: Inbox) -> None:
    """Run one session on the gateway, whose events go to the client's `receive`.

    The library resumes the session after a short break. This function ends only with an error.
    """
    await api.log_in()  # The operator may have changed what the bot may read.
    gateway = await api.call("GET", "/gateway/bot")
    with translating():
        seconds, url = session_pause(gateway["session_start_limit"]), URL(gateway["url"])
    if seconds:
        log.warning("Sayso has connected to Discord often today, so it waits %.0f s.", seconds)
    while seconds > 0:
        inbox.pulse()  # Otherwise a failed health check would restart Sayso, and the wait with it.
        await asyncio.sleep(min(seconds, PULSE_SECONDS))
        seconds -= PULSE_SECONDS
    DiscordWebSocket.DEFAULT_GATEWAY = url
    try:
        with translating():
            await api.client.connect(reconnect=False)
    finally:
        await api.client.close()
    raise Unavailable("The gateway ended the session")
