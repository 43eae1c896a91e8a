"""End-to-end encryption with nio's Olm machine, and the cross-signing of Sayso's device.

nio's own client is not used, for three reasons. It advances the sync token before events are
stored. It treats a room key as shared even if sending it failed. And it writes to its store on the
event loop.
"""

import asyncio
import contextlib
import copy
import logging
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import nio
import peewee
from nio import Api as Nio
from nio.crypto import Olm, OlmAccount
from nio.store import SqliteStore

from bot.platforms.matrix.api import Api, Json
from bot.platforms.matrix.folder import Folder
from tools.i18n import N_

log = logging.getLogger(__name__)
logging.getLogger("nio").setLevel(logging.CRITICAL)  # Its warnings quote what it has decrypted.
T = TypeVar("T")

ENCRYPTED = "m.room.encrypted"
# All of nio's stores share their table classes, so only one thread may use them.
THREAD = ThreadPoolExecutor(1, "matrix-keys")
NOT_OURS = N_(
    "My Matrix account's encryption was set up elsewhere, so some apps will not talk to me in "
    "encrypted rooms. Restore my matrix folder, or give me a new account."
)
USES = ("master", "self_signing")


class Crypto:
    """Holds this device's keys, and encrypts and decrypts room events with them."""

    def __init__(self, api: Api, folder: Folder) -> None:
        self._api, self._folder = api, folder
        self._olm: Olm | None = None
        self._rooms: set[str] = set()  # The rooms that were ever seen to be encrypted.
        self._known: set[str] = set()  # The people whose lists of devices are up to date.
        self._sharing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def forget(self) -> None:
        """Drop the cached keys, since another process may change them before their next use."""
        self._olm, self._known = None, set()

    async def is_encrypted(self, room: str, state_says_so: bool) -> bool:
        """Whether a room is encrypted. Once it is, it stays so, whatever the server says later."""

        def check(olm: Olm) -> bool:
            if state_says_so and room not in self._rooms:
                olm.store.save_encrypted_rooms([room])
                self._rooms.add(room)
            return room in self._rooms

        return await self._run(check)

    async def keys_of(self, *people: str) -> Json:
        """Ask the homeserver for the public keys of these people's devices."""
        body: Json = {"device_keys": {person: [] for person in people}}
        return await self._api.call("POST", "keys", "query", body=body)

    async def publish(self) -> None:
        """Give the homeserver this device's keys if it lacks them, as it does after a logout."""
        me = self._api.me
        if self._api.device not in (await self.keys_of(me)).get("device_keys", {}).get(me, {}):
            await self._run(lambda olm: setattr(olm.account, "shared", False))
            await self._upload(0)

    async def take(self, batch: Json) -> None:
        """Store the room keys that a sync brought. The homeserver drops them at the next sync."""
        changes = batch.get("device_lists", {})
        self._known -= {*changes.get("changed", ()), *changes.get("left", ())}
        if events := batch.get("to_device", {}).get("events"):
            await self._run(_take_keys, events)

    async def replenish(self, batch: Json) -> None:
        """Upload more one-time keys if needed. Each device that contacts this one uses one up."""
        left = batch.get("device_one_time_keys_count", {}).get("signed_curve25519", 0)
        if left < await self._run(lambda olm: olm.account.max_one_time_keys):
            await self._upload(left)

    async def decrypt(self, room: str, event: Json) -> Json | None:
        """Return the event with its decrypted type and content, or None if it cannot be read."""
        if not await self._run(_sending_device, room, event):
            await self._learn_devices([event["sender"]])
        return await self._run(_decrypt, room, event)

    async def encrypt(self, room: str, members: Collection[str], content: Json) -> Json:
        """Encrypt a message, after sending the room key to each member's device that lacks it."""
        async with self._sharing[room]:
            if unknown := set(members) - self._known:
                await self._learn_devices(unknown)
            if missing := await self._run(Olm.get_missing_sessions, list(members)):
                await self._open_sessions(missing)
            for devices, body in await self._run(_room_keys, room, members):
                await self._send_to_devices(body)
                await self._run(_note_shared, room, devices)
            return await self._run(_encrypt, room, content)

    async def repair_sessions(self, person: str) -> None:
        """Open new Olm sessions with the person's devices whose messages could not be decrypted."""
        if broken := await self._run(_broken_devices, person):
            await self._open_sessions({person: broken})
            for greeting in await self._run(_greetings):
                await self._send_to_devices(greeting)

    async def _upload(self, left: int) -> None:
        answer = await self._api.call("POST", "keys", "upload", body=await self._run(_keys, left))
        count = answer["one_time_key_counts"].get("signed_curve25519", 0)
        await self._run(Olm.handle_response, nio.KeysUploadResponse(0, count))

    async def _learn_devices(self, people: Collection[str]) -> None:
        # They are noted before the request, so that a change during the request is not lost.
        self._known.update(people)
        try:
            answer = await self.keys_of(*people)
        except BaseException:
            self._known.difference_update(people)
            raise
        found = answer.get("device_keys", {})
        self._known -= set(people) - set(found)  # Their homeserver did not answer.
        await self._run(Olm.handle_response, nio.KeysQueryResponse(found, {}))

    async def _open_sessions(self, devices: dict[str, list[str]]) -> None:
        wanted = {who: dict.fromkeys(ids, "signed_curve25519") for who, ids in devices.items()}
        answer = await self._api.call("POST", "keys", "claim", body={"one_time_keys": wanted})
        await self._run(Olm.handle_response, nio.KeysClaimResponse(answer["one_time_keys"], {}))

    async def _send_to_devices(self, body: Json) -> None:
        await self._api.call("PUT", "sendToDevice", ENCRYPTED, uuid.uuid4().hex, body=body)

    async def _run(self, work: Callable[..., T], *arguments: Any) -> T:
        """Run `work(olm, *arguments)` in the keys' thread, loading the keys at their first use."""

        def run() -> T:
            if not (olm := self._olm):
                file, me, device = self._folder.file("keys.db"), self._api.me, self._api.device
                store = SqliteStore(me, device, str(file.parent), database_name=file.name)
                olm = self._olm = Olm(me, device, store)
                self._rooms = store.load_encrypted_rooms()
            # One transaction covers it all, since a crash between saving an Olm session and saving
            # its room key would lose the key.
            with olm.store.database.atomic():
                return work(olm, *arguments)

        return await asyncio.get_running_loop().run_in_executor(THREAD, run)


def _keys(olm: Olm, left: int) -> Json:
    """Make the keys to upload, given how many one-time keys the homeserver has left."""
    olm.uploaded_key_count = left
    keys: Json = olm.share_keys()
    olm.save_account()  # The private halves must be on disk before anybody uses a public one.
    return keys


def _take_keys(olm: Olm, events: list[Json]) -> None:
    for event in events:
        try:
            if event["type"] == ENCRYPTED:
                olm.handle_to_device_event(nio.ToDeviceEvent.parse_event(event))
        except peewee.DatabaseError:
            raise
        except Exception as error:
            log.warning("A key from %s cannot be read: %s", event.get("sender"), type(error))


def _broken_devices(olm: Olm, person: str) -> list[str]:
    return [device.id for device in olm.wedged_devices if device.user_id == person]


def _greetings(olm: Olm) -> list[Json]:
    """Take from nio's queue the empty messages that tell devices of their new sessions."""
    queued, olm.outgoing_to_device_messages = olm.outgoing_to_device_messages, []
    return [message.as_dict() for message in queued if message.type == ENCRYPTED]


def _sending_device(olm: Olm, room: str, event: Json) -> Json | None:
    """Return the key and id of the sender's device that encrypted an event, or None if none did.

    nio does not check that the device is the sender's. It is the one that sent us the room key,
    since the event's own `sender_key` and `device_id` are deprecated and may be missing.
    """
    content, sender = event["content"], event["sender"]
    sessions = olm.inbound_group_store[room]
    keys = [key for key, by_id in sessions.items() if content.get("session_id") in by_id]
    # With no room key nothing is decrypted, but the event's claim lets nio notice a broken session.
    for key in keys or [content.get("sender_key")]:
        if sender == olm.user_id and key == olm.account.identity_keys["curve25519"]:
            return {"sender_key": key, "device_id": olm.device_id}
        if device := olm.device_store.device_from_sender_key(sender, key):
            return {"sender_key": key, "device_id": device.id}
    return None


def _decrypt(olm: Olm, room: str, event: Json) -> Json | None:
    if not (device := _sending_device(olm, room, event)):
        return None
    parsed = nio.Event.parse_event(copy.deepcopy(event | {"content": event["content"] | device}))
    if isinstance(parsed, nio.MegolmEvent):
        with contextlib.suppress(nio.EncryptionError):
            clear = olm.decrypt_megolm_event(parsed, room).source
            return event | {"type": clear["type"], "content": clear["content"]}
    return None


def _room_keys(olm: Olm, room: str, members: Collection[str]) -> list[tuple[Any, Json]]:
    """Make the messages that bring the room key to each device that lacks it.

    The key is replaced when it has expired, or when a device that had it has left.
    """
    devices = {(who, d.id) for who in members for d in olm.device_store.active_user_devices(who)}
    session = olm.outbound_group_sessions.get(room)
    if not session or session.expired or session.users_shared_with - devices:
        olm.create_outbound_group_session(room)
    olm.outbound_group_sessions[room].shared = False  # Otherwise nio would make a new key.
    return list(olm.share_group_session_parallel(room, list(members), True))


def _note_shared(olm: Olm, room: str, devices: set[tuple[str, str]]) -> None:
    olm.outbound_group_sessions[room].users_shared_with.update(devices)


def _encrypt(olm: Olm, room: str, content: Json) -> Json:
    olm.outbound_group_sessions[room].shared = True
    sealed: Json = olm.group_encrypt(room, {"type": "m.room.message", "content": content})
    return sealed | {key: content[key] for key in ["m.relates_to"] if key in content}


async def is_foreign(api: Api, folder: Folder, published: Json) -> bool:
    """Whether another app set up the account's cross-signing, so that we lack its keys."""
    master, saved = published.get("master_keys", {}).get(api.me), await folder.read("identity")
    return bool(master) and not (saved and _key_id(_signing_key(saved["master"])) in master["keys"])


async def sign_device(api: Api, folder: Folder, published: Json) -> None:
    """Cross-sign this device. Strict apps share no room keys with an unsigned one.

    `published` holds the account's keys on the server. Steps already done are skipped.
    """
    if not (saved := await folder.read("identity")):
        saved = {use: OlmAccount().pickle().decode() for use in USES}
        await folder.write("identity", saved)
    master, signer = (_signing_key(saved[use]) for use in USES)
    if api.me not in published.get("self_signing_keys", {}):
        body = {
            f"{use}_key": _signed(api.me, master, _description(api.me, use, key))
            for use, key in zip(USES, (master, signer), strict=True)
        }
        await api.call("POST", "keys", "device_signing", "upload", body=body)
    device = published["device_keys"][api.me][api.device]
    if _key_id(signer) not in device["signatures"][api.me]:
        body = {api.me: {api.device: _signed(api.me, signer, device)}}
        await api.call("POST", "keys", "signatures", "upload", body=body)


def _signing_key(pickled: str) -> OlmAccount:
    """Load a signing key. It is stored as an Olm account, of which only the Ed25519 key is used."""
    return OlmAccount.from_pickle(pickled.encode())


def _key_id(key: OlmAccount) -> str:
    return f"ed25519:{key.identity_keys['ed25519']}"


def _description(me: str, use: str, key: OlmAccount) -> Json:
    """Describe a cross-signing key in the form that the homeserver expects."""
    return {"user_id": me, "usage": [use], "keys": {_key_id(key): key.identity_keys["ed25519"]}}


def _signed(me: str, key: OlmAccount, value: Json) -> Json:
    """Return `value` with a signature by `key`."""
    bare = {name: inner for name, inner in value.items() if name not in ("signatures", "unsigned")}
    return bare | {"signatures": {me: {_key_id(key): key.sign(Nio.to_canonical_json(bare))}}}
