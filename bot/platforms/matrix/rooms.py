"""Tracks who can get into each room, which decides whether it is a private chat or a group."""

import json
import logging
import time
from dataclasses import dataclass
from typing import Any

from bot.chat.events import Address, Past, Sender
from bot.chat.platform import Inbox
from bot.platforms.matrix import ids
from bot.platforms.matrix.api import Api, Json, Rejected
from bot.platforms.matrix.encryption import ENCRYPTED, Crypto
from bot.platforms.matrix.ids import Chat

log = logging.getLogger(__name__)

ENCRYPTION = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
VISIBILITY = "m.room.history_visibility"
BY_INVITATION = ("invite", "knock")  # Under any other join rule, people may let themselves in.
HIDING_THE_PAST = ("invited", "joined")
# Seconds before trying again to create a private room. Each failed try may leave an empty room.
REOPEN_SECONDS = 3600


@dataclass(frozen=True)
class Room:
    """What Sayso needs to know of a room's state."""

    id: str
    name: str
    members: dict[str, str]  # The display names of those who have joined or are invited.
    joined: frozenset[str]
    # Everybody who was ever a member, or was invited, knocked or was banned.
    visitors: frozenset[str]
    creator: str
    empowered: frozenset[str]  # The room's creators, and everybody in its power levels.
    is_encrypted: bool
    is_open: bool  # People who are not named here may be able to join it or read it.

    def is_only_for(self, *users: str) -> bool:
        """Whether nobody but these users has been in the room, has power there or can get in."""
        return not self.is_open and self.visitors | self.empowered <= set(users)

    def sender(self, user: str) -> Sender:
        return Sender(ids.external(user), self.members.get(user) or user[1:].split(":")[0])


class Rooms:
    """A cache of the rooms' states, which also finds and creates private chats."""

    def __init__(self, api: Api, crypto: Crypto) -> None:
        self.inbox: Inbox | None = None
        self._api, self._crypto = api, crypto
        self._known: dict[str, Room] = {}
        self._changes = 0
        # When to try again, for each person whose room could not be created.
        self._closed_until: dict[str, float] = {}

    def changed(self, room_id: str | None = None) -> None:
        """Drop one room's cached state, or every room's if `room_id` is None."""
        self._changes += 1
        for stale in [room_id] if room_id else list(self._known):
            self._known.pop(stale, None)

    async def get(self, room_id: str, fresh: bool = False) -> Room:
        """Return a room's state. With `fresh`, the cache is bypassed."""
        if not fresh and room_id in self._known:
            return self._known[room_id]
        changes = self._changes
        events: Any = await self._api.call("GET", "rooms", room_id, "state")
        has_encryption = any(
            (e["type"], e["state_key"]) == (ENCRYPTION["type"], "") for e in events
        )
        room = _room_from(room_id, events, await self._crypto.is_encrypted(room_id, has_encryption))
        if changes == self._changes:  # A state that changed during the request is not cached.
            self._known[room_id] = room
        return room

    async def is_private(self, room: Room, person: str) -> bool:
        """Whether the room may hold that person's private things, even if they have left it."""
        if not room.is_only_for(self._api.me, person):
            return False
        return not (self.inbox and await self.inbox.is_group(ids.external(room.id)))

    async def chat(self, room: Room, person: str) -> Chat:
        """Return the room as that person's private chat if it is one, or else as a group."""
        has_both = set(room.members) == {self._api.me, person}
        return Chat(room.id, person if has_both and await self.is_private(room, person) else "")

    async def find_private(self, person: str) -> Room | None:
        """Find a private room that the person has joined, or else one that they are invited to."""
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
        """Return the person's private chat, creating a room if need be. None if that fails."""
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
        """Work out how much of a room's history somebody who joins now could read.

        The whole history is examined, since each message keeps the visibility that it was sent
        with.
        """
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
