"""Who can get into each room, and so whether it is a private chat or a group."""

import json
import logging
import time
from dataclasses import dataclass
from typing import Any

from bot.chat.events import Address, Past, Sender
from bot.chat.platform import Inbox
from bot.platforms.matrix import ids
from bot.platforms.matrix.api import Api, Json, Rejected
from bot.platforms.matrix.crypto import ENCRYPTED, Crypto
from bot.platforms.matrix.ids import Chat

log = logging.getLogger(__name__)

ENCRYPTION = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
VISIBILITY = "m.room.history_visibility"
BY_INVITATION = ("invite", "knock")  # Under any other join rule, people may let themselves in.
HIDING_THE_PAST = ("invited", "joined")
REOPEN_SECONDS = 3600  # A refused try at opening a room may leave an empty one behind.


@dataclass(frozen=True)
class Room:
    id: str
    name: str
    members: dict[str, str]  # The display names of those who have joined or are invited.
    joined: frozenset[str]
    visitors: frozenset[str]  # All who have ever had a membership of any kind.
    creator: str
    empowered: frozenset[str]  # Its creators, and all whom its power levels name.
    is_encrypted: bool
    is_open: bool  # People who are not named here may be able to join it or read it.

    def is_only_for(self, *users: str) -> bool:
        """Whether they made it, and nobody else has been in it, has power there or can get in."""
        return not self.is_open and self.visitors | self.empowered <= set(users)

    def sender(self, user: str) -> Sender:
        return Sender(ids.external(user), self.members.get(user) or user[1:].split(":")[0])


class Rooms:
    def __init__(self, api: Api, crypto: Crypto) -> None:
        self.inbox: Inbox | None = None
        self._api, self._crypto = api, crypto
        self._known: dict[str, Room] = {}
        self._changes = 0
        self._closed_until: dict[str, float] = {}  # For each person whose room was refused.

    def changed(self, room_id: str | None = None) -> None:
        """Forget one room's state, or with None every room's."""
        self._changes += 1
        for stale in [room_id] if room_id else list(self._known):
            self._known.pop(stale, None)

    async def get(self, room_id: str, fresh: bool = False) -> Room:
        if not fresh and room_id in self._known:
            return self._known[room_id]
        changes = self._changes
        events: Any = await self._api.call("GET", "rooms", room_id, "state")
        has_encryption = any(
            (e["type"], e["state_key"]) == (ENCRYPTION["type"], "") for e in events
        )
        room = _room_from(room_id, events, await self._crypto.is_encrypted(room_id, has_encryption))
        if changes == self._changes:
            self._known[room_id] = room
        return room

    async def is_private(self, room: Room, person: str) -> bool:
        """Whether the room may hold that person's private things, even if they have left it."""
        if not room.is_only_for(self._api.me, person):
            return False
        return not (self.inbox and await self.inbox.is_group(ids.external(room.id)))

    async def chat(self, room: Room, person: str) -> Chat:
        """The room as that person's private chat if it is one, or else as a group."""
        has_both = set(room.members) == {self._api.me, person}
        return Chat(room.id, person if has_both and await self.is_private(room, person) else "")

    async def find_private(self, person: str) -> Room | None:
        """A private chat that the person has joined, or else one to which they are invited."""
        invited = None
        for room_id in (await self._api.call("GET", "joined_rooms"))["joined_rooms"]:
            room = await self.get(room_id)
            if (await self.chat(room, person)).person:
                room = await self.get(room_id, fresh=True)  # The sync may be behind.
            if (await self.chat(room, person)).person:
                if person in room.joined:
                    return room
                invited = invited or room
        return invited

    async def private(self, person: str) -> Address | None:
        """A room that Sayso shares with that person alone. It makes one if need be."""
        if room := await self.find_private(person):
            return Chat(room.id, person).address()
        if time.monotonic() < self._closed_until.get(person, 0):
            return None
        try:
            can_decrypt = (await self._crypto.keys_of(person)).get("device_keys", {}).get(person)
            body: Json = {"preset": "trusted_private_chat", "is_direct": True, "invite": [person]}
            body["initial_state"] = [ENCRYPTION] if can_decrypt else []
            made = await self._api.call("POST", "createRoom", body=body)
            # A homeserver may put others into every new room, and another try would do no better.
            if (await self.get(made["room_id"])).is_only_for(self._api.me, person):
                return Chat(made["room_id"], person).address()
        except Rejected as error:
            log.warning("A room for %s cannot be opened: %s", person, error)
        self._closed_until[person] = time.monotonic() + REOPEN_SECONDS
        return None

    async def past(self, room_id: str) -> Past:
        """Each message keeps the visibility under which it was sent, whatever is set later."""
        wanted = json.dumps({"types": [VISIBILITY, "m.room.message", ENCRYPTED]})
        is_hidden = False
        try:
            async for event in self._api.events(room_id, dir="f", filter=wanted):
                if event["type"] == VISIBILITY:
                    if event.get("state_key") == "":
                        is_hidden = event["content"].get("history_visibility") in HIDING_THE_PAST
                elif not is_hidden:
                    return Past.ENCRYPTED if event["type"] == ENCRYPTED else Past.READABLE
        except Rejected:
            return Past.READABLE  # Sayso may no longer look, so it assumes the worst.
        return Past.HIDDEN if is_hidden else Past.READABLE


def _room_from(room_id: str, events: list[Json], is_encrypted: bool) -> Room:
    state = {e["type"]: e["content"] for e in events if not e["state_key"]}
    # A room's state keeps the last membership of everybody, even of those who have left.
    people = {e["state_key"]: e["content"] for e in events if e["type"] == "m.room.member"}
    creation = next(e for e in events if (e["type"], e["state_key"]) == ("m.room.create", ""))
    more_creators = creation["content"].get("additional_creators")
    empowered = {creation["sender"], *(state.get("m.room.power_levels", {}).get("users") or ())}
    if isinstance(more_creators, list):  # Before room version 12, it may hold anything.
        empowered.update(map(str, more_creators))
    return Room(
        id=room_id,
        name=str(state.get("m.room.name", {}).get("name") or ""),
        members={
            user: str(content.get("displayname") or "")
            for user, content in people.items()
            if content["membership"] in ("join", "invite")
        },
        joined=frozenset(user for user in people if people[user]["membership"] == "join"),
        visitors=frozenset(people),
        creator=creation["sender"],
        empowered=frozenset(empowered),
        is_encrypted=is_encrypted,
        is_open=(
            state.get("m.room.join_rules", {}).get("join_rule", "invite") not in BY_INVITATION
            or state.get(VISIBILITY, {}).get("history_visibility") == "world_readable"
            # Somebody was invited by their mail address.
            or any(e["type"] == "m.room.third_party_invite" for e in events)
        ),
    )
