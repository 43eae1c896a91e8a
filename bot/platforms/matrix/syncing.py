"""The sync loop. The token is committed after a batch's events, whose ids prevent repeats."""

import json
import logging
import random
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any, NamedTuple

from bot.chat.events import Exposed, Membership, Sender
from bot.chat.platform import Inbox, PlatformError, Refused
from bot.platforms.matrix import ids
from bot.platforms.matrix.api import PAGE, Api, Json, Rejected
from bot.platforms.matrix.crypto import Crypto
from bot.platforms.matrix.ids import Chat
from bot.platforms.matrix.reading import Reader
from bot.platforms.matrix.rooms import Rooms
from bot.platforms.matrix.sending import Sending

log = logging.getLogger(__name__)

POLL_MS = 25_000
MOST_AHEAD = 50  # Syncs that are read in advance for their keys.
NOTHING: Json = {"not_types": ["*"]}
QUIET = {"ephemeral": NOTHING, "account_data": NOTHING}
TALK = QUIET | {"timeline": {"limit": PAGE}}
INVITATIONS = QUIET | {"timeline": {"limit": 1}, "state": NOTHING}


class Cursor(NamedTuple):
    account: str
    first: str  # The sync token of the first start. Nothing from before it is answered.
    next: str


class Syncing:
    def __init__(self, api: Api, crypto: Crypto, rooms: Rooms, sending: Sending) -> None:
        self._api, self._crypto, self._rooms, self._sending = api, crypto, rooms, sending
        self._reader = Reader(api, crypto, rooms)
        self._start = Cursor("", "", "")
        self._inviters: dict[str, str] = {}  # Of each room whose invitation is open.

    async def begin(self) -> None:
        """Note the present, where a first start begins, and the open invitations."""
        # This sync never waits. A timeout of its own keeps Synapse from using a cached answer.
        batch = await self._sync(INVITATIONS, timeout=random.randrange(POLL_MS))
        self._start = Cursor(self._api.me, batch["next_batch"], batch["next_batch"])
        self._note_invitations(batch)

    async def listen(self, inbox: Inbox) -> None:
        kept = await inbox.cursor()
        cursor = Cursor(*json.loads(kept)) if kept else self._start
        if not kept or cursor.account != self._api.me:
            await inbox.take(None, None, json.dumps(cursor := self._start))
        self._rooms.changed()
        wait = 0
        while True:
            try:
                batches = await self._batches(cursor.next, wait)
            except Rejected as error:
                if error.status == HTTPStatus.BAD_REQUEST:
                    log.error("Matrix refuses the sync token, so what came meanwhile is skipped.")
                    await self.begin()
                    await inbox.take(None, None, json.dumps(self._start))
                raise
            for batch in batches:
                await self._take(inbox, batch, cursor)
                if batch["next_batch"] != cursor.next:
                    cursor = cursor._replace(next=batch["next_batch"])
                    await inbox.take(None, None, json.dumps(cursor))
            inbox.pulse()
            await self._accept_invitations(inbox)
            await self._crypto.replenish(batches[-1])
            wait = POLL_MS

    async def _sync(self, rooms: Json, **query: Any) -> Json:
        wanted = json.dumps({"presence": NOTHING, "account_data": NOTHING, "room": rooms})
        return await self._api.call("GET", "sync", filter=wanted, **query)

    async def _batches(self, since: str, wait: int) -> list[Json]:
        """A sync holds only so many room keys, so all that wait are fetched before any is needed.

        An older token brings the rooms' events again, so reading ahead loses none.
        """
        batches: list[Json] = []
        while len(batches) < MOST_AHEAD:
            batches.append(batch := await self._sync(TALK, since=since, timeout=wait))
            await self._crypto.take(batch)
            if not batch.get("to_device", {}).get("events"):
                break
            since, wait = batch["next_batch"], 0
        return batches

    async def _take(self, inbox: Inbox, batch: Json, cursor: Cursor) -> None:
        self._note_invitations(batch)
        for room_id, news in batch.get("rooms", {}).get("leave", {}).items():
            self._rooms.changed(room_id)
            for event in filter(self._membership, _events(news)[-1:]):
                sender = Sender(ids.external(event["sender"]), "")
                left = Membership(Chat(room_id).address(), sender, "", False)
                await inbox.take(event["event_id"], left)
        for room_id, news in batch.get("rooms", {}).get("join", {}).items():
            try:
                if news.get("timeline", {}).get("limited") or any(map(_is_state, _events(news))):
                    self._rooms.changed(room_id)
                    if not any(map(self._is_joining, _events(news))):
                        await self._report_exposure(inbox, room_id)
                for event in await self._timeline(room_id, news, cursor, batch["next_batch"]):
                    await self._take_event(inbox, room_id, event)
                    inbox.pulse()
            except Rejected as error:
                if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                    raise
                log.warning("Sayso is no longer in the room %s: %s", room_id, error)

    async def _report_exposure(self, inbox: Inbox, room_id: str) -> None:
        """Say so at once if the room may have been a private chat, and can no longer be one."""
        if await inbox.is_group(ids.external(room_id)):
            return
        room, me = await self._rooms.get(room_id), self._api.me
        owners = room.visitors - {me} if room.creator == me else {room.creator}
        if exposed := sorted(person for person in owners if not room.is_only_for(me, person)):
            past = await self._rooms.past(room_id)
            for person in exposed:
                address = Chat(room_id, person).address()
                await inbox.take(None, Exposed(address, room.sender(person), past=past))

    async def _take_event(self, inbox: Inbox, room_id: str, event: Json) -> None:
        if self._membership(event) == "invite":
            room = await self._rooms.get(room_id)
            if not (chat := await self._rooms.chat(room, event["sender"])).person:
                added = Membership(chat.address(), room.sender(event["sender"]), room.name, True)
                await inbox.take(event["event_id"], added)
        elif event["sender"] != self._api.me:
            if found := await self._reader.read(room_id, event):
                await inbox.take(*found)
        elif transaction := ids.card_transaction(event):
            await self._sending.recorded(transaction)
            inbox.spawn(self._sending.offer_reactions(room_id, event["event_id"]))

    async def _timeline(self, room_id: str, news: Json, cursor: Cursor, end: str) -> list[Json]:
        """A room's events that are new to Sayso, oldest first, with no gap."""
        timeline = news.get("timeline", {})
        events: list[Json] = timeline.get("events", [])
        if timeline.get("limited"):
            gap = self._pages(room_id, "f", cursor.next, timeline["prev_batch"])
            events = [event async for event in gap] + events
        if not any(map(self._is_joining, events)):
            return events
        # Sayso has just joined. What was said since its invitation counts, and nothing before.
        events = []
        async for event in self._pages(room_id, "b", end, cursor.first):
            events.append(event)
            if self._membership(event) and _was(event) not in ("invite", "join"):
                break
        return events[::-1]

    def _pages(self, room: str, way: str, start: str, end: str) -> AsyncIterator[Json]:
        return self._api.events(room, **{"dir": way, "from": start, "to": end})

    def _membership(self, event: Json) -> str:
        """What the event makes of Sayso's own place in its room, if anything."""
        is_ours = (event.get("type"), event.get("state_key")) == ("m.room.member", self._api.me)
        return str(event["content"].get("membership", "")) if is_ours else ""

    def _is_joining(self, event: Json) -> bool:
        return self._membership(event) == "join" and _was(event) != "join"

    def _note_invitations(self, batch: Json) -> None:
        rooms = batch.get("rooms", {})
        for room_id in [*rooms.get("join", ()), *rooms.get("leave", ())]:
            self._inviters.pop(room_id, None)
        for room_id, news in rooms.get("invite", {}).items():
            for event in filter(self._membership, news.get("invite_state", {}).get("events", ())):
                self._inviters[room_id] = event["sender"]

    async def _accept_invitations(self, inbox: Inbox) -> None:
        """A stranger's invitation stays open, in case they are let in."""
        welcome = {p for p in set(self._inviters.values()) if await inbox.welcomes(ids.external(p))}
        for room_id in [room for room, inviter in self._inviters.items() if inviter in welcome]:
            inbox.spawn(self._join(room_id, self._inviters.pop(room_id)))

    async def _join(self, room_id: str, inviter: str) -> None:
        try:
            await self._api.call("POST", "rooms", room_id, "join", body={})
        except Refused as error:
            log.warning("The room %s cannot be joined: %s", room_id, error)
        except PlatformError:
            self._inviters[room_id] = inviter  # To be tried after the next sync.


def _events(news: Json) -> list[Json]:
    return [
        event for part in ("state", "timeline") for event in news.get(part, {}).get("events", ())
    ]


def _is_state(event: Json) -> bool:
    return "state_key" in event


def _was(event: Json) -> str:
    """The membership that this one replaced."""
    return str(event.get("unsigned", {}).get("prev_content", {}).get("membership", ""))
