"""Who is in each room, and so whether it is a private chat or a group."""

import contextlib
from dataclasses import dataclass
from typing import Any

from bot.chat.events import Address, Sender
from bot.chat.platform import Inbox
from bot.platforms.matrix import ids
from bot.platforms.matrix.api import Api, Json, Rejected
from bot.platforms.matrix.crypto import Crypto
from bot.platforms.matrix.ids import Chat

ENCRYPTION = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}


@dataclass(frozen=True)
class Room:
    id: str
    name: str
    members: dict[str, str]  # The display names of those who have joined or are invited.
    is_encrypted: bool
    is_open: bool  # Anybody may join it or read it.

    def sender(self, user: str) -> Sender:
        return Sender(ids.external(user), self.members.get(user) or user[1:].split(":")[0])


class Rooms:
    def __init__(self, api: Api, crypto: Crypto) -> None:
        self.inbox: Inbox | None = None
        self._api, self._crypto = api, crypto
        self._known: dict[str, Room] = {}
        self._changes = 0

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
        state = {e["type"]: e["content"] for e in events if not e["state_key"]}
        members = {
            e["state_key"]: str(e["content"].get("displayname") or "")
            for e in events
            if e["type"] == "m.room.member" and e["content"]["membership"] in ("join", "invite")
        }
        room = Room(
            room_id,
            str(state.get("m.room.name", {}).get("name") or ""),
            members,
            await self._crypto.is_encrypted(room_id, "m.room.encryption" in state),
            state.get("m.room.join_rules", {}).get("join_rule") == "public"
            or state.get("m.room.history_visibility", {}).get("history_visibility")
            == "world_readable",
        )
        if changes == self._changes:
            self._known[room_id] = room
        return room

    async def chat(self, room: Room, person: str) -> Chat:
        """The room as that person's private chat if it is one, or else as a group."""
        is_group = room.is_open or set(room.members) != {self._api.me, person}
        is_group = is_group or bool(self.inbox and await self.inbox.is_group(ids.external(room.id)))
        return Chat(room.id, "" if is_group else person)

    async def private(self, person: str) -> Address | None:
        """A room that Sayso shares with that person alone. It makes one if need be."""
        for room_id in (await self._api.call("GET", "joined_rooms"))["joined_rooms"]:
            if (chat := await self.chat(await self.get(room_id), person)).person:
                return chat.address()
        with contextlib.suppress(Rejected):
            can_decrypt = (await self._crypto.keys_of(person)).get("device_keys", {}).get(person)
            body: Json = {"preset": "trusted_private_chat", "is_direct": True, "invite": [person]}
            body["initial_state"] = [ENCRYPTION] if can_decrypt else []
            made = await self._api.call("POST", "createRoom", body=body)
            return Chat(made["room_id"], person).address()
        return None
