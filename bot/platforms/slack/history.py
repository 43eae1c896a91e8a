"""Takes each chat's messages in order, beginning with those that came while no socket was open."""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import AsyncIterator
from functools import partial

from bot.chat.cursor import Cursor
from bot.chat.events import Address, Event, Garbled
from bot.chat.platform import ChatGone, Inbox, Refused
from bot.platforms.slack import ids
from bot.platforms.slack.api import Api, Json, patiently
from bot.platforms.slack.reading import Reader, place_of

log = logging.getLogger(__name__)

# A message may reach us this much later than a newer one elsewhere: Slack retries for six minutes.
LATENESS = 600 * 10**6  # Microseconds.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError)


class History:
    """It lasts for one connection."""

    def __init__(self, api: Api, reader: Reader, inbox: Inbox, cursor: Cursor) -> None:
        self._api, self._reader, self._inbox, self._cursor = api, reader, inbox, cursor
        self._locks: defaultdict[Address, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._is_behind = True
        self._read: set[Address] = set()  # The places that have been caught up with.
        self._found: set[str] = set()  # The messages that catching up has found.
        self._latest_replies: dict[Address, int] = {}  # Of threads whose first message was seen.

    async def catch_up(self) -> None:
        known = await self._inbox.known()
        for account in known.accounts:
            if place := await patiently(partial(self._api.private_chat, account)):
                await self._visit(place)
        for place in known.places:
            await self._visit(ids.address(place.chat.id))
        # Slack allows some fifty such calls a minute, so a thread known to be quiet gets none.
        for place in dict.fromkeys([*self._latest_replies, *reversed(known.places)]):
            latest = self._latest_replies.get(place)
            if latest is None or latest > self._cursor.last_in(_key(place)):
                await self._visit(place)
        self._is_behind = False

    async def _visit(self, place: Address) -> None:
        async with self.turn_at(place):
            pass

    @contextlib.asynccontextmanager
    async def turn_at(self, place: Address) -> AsyncIterator[None]:
        """Waits until all that came earlier in this place has been taken. No other place waits."""
        async with self._locks[place]:
            if self._is_behind and place not in self._read:
                for message in await self._missed(place):
                    await self._take(place, message)
                    self._found.add(_event_id(place, message))
                self._read.add(place)
            yield

    async def take_live(self, channel: str, message: Json) -> None:
        """A retry may be older than the cursor and yet be new, so its id decides."""
        async with self.turn_at(place := place_of(channel, message)):
            is_since_start = ids.position(message["ts"]) > self._cursor.began
            if is_since_start and _event_id(place, message) not in self._found:
                await self._take(place, message)

    async def _take(self, place: Address, message: Json) -> None:
        event: Event | None
        try:
            event = await self._reader.said(place.chat.id, message)
        except MALFORMED:
            log.exception("Slack's message %s is set aside.", _event_id(place, message))
            event = Garbled(place)
        if event:
            self._cursor.advance(_key(place), position := ids.position(message["ts"]))
            if not self._is_behind:
                self._cursor.raise_floor(position - LATENESS)
            await self._inbox.take(_event_id(place, message), event, str(self._cursor))

    async def _missed(self, place: Address) -> list[Json]:
        """A channel's page reaches beyond the cursor, and so shows replies to older messages."""
        since, page = self._cursor.last_in(_key(place)), None
        missed: dict[int, Json] = {}
        while True:
            try:
                messages, page = await patiently(partial(self._api.page, place, page))
            except (ChatGone, Refused) as error:
                log.warning("Slack does not show the history of %s: %s", place.chat.handle, error)
                break
            positions = [ids.position(message["ts"]) for message in messages]
            for position, message in zip(positions, messages, strict=True):
                if latest := message.get("latest_reply"):
                    thread = ids.address(place.chat.id, message["ts"])
                    self._latest_replies[thread] = ids.position(latest)
                if position > since and place_of(place.chat.id, message) == place:
                    missed[position] = message
            if not page or (not place.topic and any(at <= since for at in positions)):
                break
        return [missed[position] for position in sorted(missed)]


def _key(place: Address) -> str:
    return f"{place.chat.id}/{place.topic}"


def _event_id(place: Address, message: Json) -> str:
    """The same however the message arrives: live, in a retry, as a mention, or from history."""
    return f"{place.chat.id}:{message['ts']}"
