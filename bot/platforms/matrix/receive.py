"""Receives Matrix's events by long polling (/sync), and downloads their files.

The sync token is saved only after a batch's events are stored. A crash in between repeats the
batch, and the events' ids let the inbox drop the duplicates.
"""

import asyncio
import json
import logging
import random
import re
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any, NamedTuple

from nio import EncryptionError
from nio.crypto import decrypt_attachment

from bot.chat.events import Exposed, Left, Membership, Sender
from bot.chat.platform import Inbox, PlatformError, Refused, file_withheld
from bot.platforms.matrix import ids
from bot.platforms.matrix.api import LARGEST_FILE, PAGE, Api, Json, Rejected
from bot.platforms.matrix.encryption import Crypto
from bot.platforms.matrix.ids import Chat
from bot.platforms.matrix.parse import Parser
from bot.platforms.matrix.rooms import Rooms
from bot.platforms.matrix.send import MessageSender
from tools.i18n import _
from tools.interface import ToolError
from tools.support.http import read_at_most

log = logging.getLogger(__name__)

POLL_MS = 25_000
MOST_AHEAD = 50  # The most syncs that are fetched ahead to collect room keys.
NOTHING: Json = {"not_types": ["*"]}
QUIET = {"ephemeral": NOTHING, "account_data": NOTHING}
MESSAGES = QUIET | {"timeline": {"limit": PAGE}}
INVITATIONS = QUIET | {"timeline": {"limit": 1}, "state": NOTHING}
MXC = re.compile(r"mxc://([\w\[][\w.:\[\]-]*)/([\w-]+)")  # The URL of a file.


class Cursor(NamedTuple):
    """How far Sayso has read. It is stored as a JSON list."""

    account: str
    first: str  # The sync token of the first start. Nothing from before it is answered.
    next: str  # The token for the next sync.


class Receiver:
    def __init__(self, api: Api, crypto: Crypto, rooms: Rooms, sender: MessageSender) -> None:
        self._api, self._crypto, self._rooms, self._sender = api, crypto, rooms, sender
        self._parser = Parser(api, crypto, rooms)
        self._start = Cursor("", "", "")
        self._inviters: dict[str, str] = {}  # For each open invitation: the room, and who sent it.

    async def begin(self) -> None:
        """Fetch the current sync token, where a first start begins, and the open invitations."""
        # This sync returns at once. The random timeout stops Synapse from using a cached answer.
        batch = await self._sync(INVITATIONS, timeout=random.randrange(POLL_MS))
        self._start = Cursor(self._api.me, batch["next_batch"], batch["next_batch"])
        self._note_invitations(batch)

    async def listen(self, inbox: Inbox) -> None:
        """Pass events to the inbox until an error occurs or the task is cancelled."""
        saved = await inbox.cursor()
        cursor = Cursor(*json.loads(saved)) if saved else self._start
        if not saved or cursor.account != self._api.me:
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
        """Sync until no more room keys are waiting, and return the batches.

        One sync holds a limited number of keys, and a message may need one that comes later.
        Reading ahead loses no message, since an older token brings the rooms' events again.
        """
        batches: list[Json] = []
        while len(batches) < MOST_AHEAD:
            batches.append(batch := await self._sync(MESSAGES, since=since, timeout=wait))
            await self._crypto.take(batch)
            if not batch.get("to_device", {}).get("events"):
                break
            since, wait = batch["next_batch"], 0
        return batches

    async def _take(self, inbox: Inbox, batch: Json, cursor: Cursor) -> None:
        self._note_invitations(batch)
        for room_id, update in batch.get("rooms", {}).get("leave", {}).items():
            self._rooms.changed(room_id)
            for event in filter(self._membership, _events(update)[-1:]):
                sender = Sender(ids.external(event["sender"]), "")
                left = Membership(Chat(room_id).address(), sender, "", False)
                await inbox.take(event["event_id"], left)
        for room_id, update in batch.get("rooms", {}).get("join", {}).items():
            try:
                if update.get("timeline", {}).get("limited") or any(
                    map(_is_state, _events(update))
                ):
                    self._rooms.changed(room_id)
                    if not any(map(self._is_joining, _events(update))):
                        await self._report_exposure(inbox, room_id)
                for event in await self._timeline(room_id, update, cursor, batch["next_batch"]):
                    await self._take_event(inbox, room_id, event)
                    inbox.pulse()
            except Rejected as error:
                if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                    raise
                log.warning("Sayso is no longer in the room %s: %s", room_id, error)

    async def _report_exposure(self, inbox: Inbox, room_id: str) -> None:
        """Tell the inbox if a room that may have been a private chat is no longer private."""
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
        elif _is_departure(event):
            left = Left(ids.external(room_id), ids.external(event["state_key"]))
            await inbox.take(event["event_id"], left)
        elif event["sender"] != self._api.me:
            if found := await self._parser.read(room_id, event):
                await inbox.take(*found)
        elif transaction := ids.card_transaction(event):
            await self._sender.recorded(transaction)
            inbox.spawn(self._sender.offer_reactions(room_id, event["event_id"]))

    async def _timeline(self, room_id: str, update: Json, cursor: Cursor, end: str) -> list[Json]:
        """Return a room's new events, oldest first, including any that the sync left out."""
        timeline = update.get("timeline", {})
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
            if self._membership(event) and _previous_membership(event) not in ("invite", "join"):
                break
        return events[::-1]

    def _pages(self, room: str, way: str, start: str, end: str) -> AsyncIterator[Json]:
        return self._api.events(room, **{"dir": way, "from": start, "to": end})

    def _membership(self, event: Json) -> str:
        """Return Sayso's new membership ("invite", "join"…) if the event sets it, or else ""."""
        is_ours = (event.get("type"), event.get("state_key")) == ("m.room.member", self._api.me)
        return str(event["content"].get("membership", "")) if is_ours else ""

    def _is_joining(self, event: Json) -> bool:
        return self._membership(event) == "join" and _previous_membership(event) != "join"

    def _note_invitations(self, batch: Json) -> None:
        rooms = batch.get("rooms", {})
        for room_id in [*rooms.get("join", ()), *rooms.get("leave", ())]:
            self._inviters.pop(room_id, None)
        for room_id, update in rooms.get("invite", {}).items():
            for event in filter(self._membership, update.get("invite_state", {}).get("events", ())):
                self._inviters[room_id] = event["sender"]

    async def _accept_invitations(self, inbox: Inbox) -> None:
        """Join the rooms of welcome people. A stranger's invitation waits until they are let in."""
        welcome = {p for p in set(self._inviters.values()) if await inbox.welcomes(ids.external(p))}
        for room_id in [room for room, inviter in self._inviters.items() if inviter in welcome]:
            inbox.spawn(self._join(room_id, self._inviters.pop(room_id)))

    async def _join(self, room_id: str, inviter: str) -> None:
        try:
            await self._api.call("POST", "rooms", room_id, "join", body={})
        except Refused as error:
            log.warning("The room %s cannot be joined: %s", room_id, error)
        except PlatformError:
            self._inviters[room_id] = inviter  # It is tried again after the next sync.


def _events(update: Json) -> list[Json]:
    return [
        event for part in ("state", "timeline") for event in update.get(part, {}).get("events", ())
    ]


def _is_state(event: Json) -> bool:
    return "state_key" in event


def _is_departure(event: Json) -> bool:
    is_about_a_member = event.get("type") == "m.room.member" and "state_key" in event
    return is_about_a_member and event.get("content", {}).get("membership") in ("leave", "ban")


def _previous_membership(event: Json) -> str:
    """Return the membership that a membership event replaced."""
    return str(event.get("unsigned", {}).get("prev_content", {}).get("membership", ""))


async def download(api: Api, handle: str) -> bytes:
    """Download a file. One from an encrypted room is decrypted with the key in its handle."""
    try:
        file = json.loads(handle)
        if not (found := MXC.fullmatch(file["url"])):
            raise file_withheld("Matrix")
        async with api.request("GET", "_matrix/client/v1/media/download", *found.groups()) as got:
            content = await read_at_most(got, LARGEST_FILE)
        if "key" not in file:
            return content
        secrets = file["key"]["k"], file["hashes"]["sha256"], file["iv"]
        return bytes(await asyncio.to_thread(decrypt_attachment, content, *secrets))
    except ToolError:
        words = _("It is larger than {count} MB, which is all that {platform} lets me download.")
        raise Refused(words.format(count=LARGEST_FILE >> 20, platform="Matrix")) from None
    except (Rejected, EncryptionError, LookupError, TypeError, ValueError):
        raise file_withheld("Matrix") from None
