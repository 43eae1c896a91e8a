"""Sends, edits and deletes, each under a transaction id so that a second try changes nothing."""

import asyncio
import contextlib
import uuid
from collections import defaultdict
from collections.abc import Iterator
from http import HTTPStatus

from bot.chat import markup
from bot.chat.events import Address, MessageId, MessageRef
from bot.chat.markup import Styled
from bot.chat.messages import Verb
from bot.chat.platform import ChatExposed, ChatGone, ChatMoved, MessageGone, Part, RetryAfter
from bot.platforms.matrix import files, ids, parts
from bot.platforms.matrix.api import Api, Json, Rejected
from bot.platforms.matrix.crypto import ENCRYPTED, Crypto
from bot.platforms.matrix.ids import Chat
from bot.platforms.matrix.reading import MESSAGE, NO, YES
from bot.platforms.matrix.rooms import Room, Rooms
from tools.i18n import _

RECORD_SECONDS = 3  # How long a card that a kill cut off may take to be sent again.
FALLBACK = 200  # Characters of an edit that are repeated for apps that cannot show edits.


class Sending:
    def __init__(self, api: Api, crypto: Crypto, rooms: Rooms) -> None:
        self._api, self._crypto, self._rooms = api, crypto, rooms
        self._sent_cards: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    async def send(self, to: Address, part: Part, key: str) -> MessageRef:
        transaction = _card_kind(part) + key
        with _needing_room():
            room = await self._room(to)
            if part.file is None:
                content = _content(room, part)
            else:
                content = await files.upload(
                    self._api, part.file_name, part.file, room.is_encrypted
                )
                room = await self._room(to)  # Somebody may have come during the upload.
            event_id = await self._put(room, content | _relation(to, part), transaction)
            # Its place in the chat is its time by the homeserver's clock.
            event = await self._api.call("GET", "rooms", room.id, "event", event_id)
        if _card_kind(part):
            self._sent_cards[transaction].set()
        return ids.message_ref(event)

    async def edit(self, at: Address, message: MessageId, part: Part) -> None:
        with _needing_room():
            room = await self._room(at)
            try:
                original = await self._api.call("GET", "rooms", room.id, "event", message)
            except Rejected:
                original = {}
            if not original.get("content"):
                raise MessageGone("It was deleted.")
            new = _content(room, part)
            content = {
                "msgtype": "m.text",
                "body": f"* {new['body'][:FALLBACK]}",
                "m.mentions": {},
                "m.new_content": new,
                "m.relates_to": {"rel_type": "m.replace", "event_id": message},
            }
            await self._put(room, content, uuid.uuid4().hex)

    async def delete(self, at: Address, message: MessageId) -> None:
        await self._api.put_event(Chat.at(at).room, "redact", message, message, content={})

    async def recorded(self, transaction: str) -> None:
        """Wait until a card that came back in a sync is known as one, so that its answers count."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._sent_cards[transaction].wait(), RECORD_SECONDS)
        del self._sent_cards[transaction]

    async def offer_reactions(self, room_id: str, card: str) -> None:
        """Put the two reactions under a card, so that one tap decides."""
        if (await self._rooms.get(room_id)).is_encrypted:
            return
        waiting = [YES, NO]
        while waiting:
            relation = {"rel_type": "m.annotation", "event_id": card, "key": waiting[0]}
            path = "send", "m.reaction", f"{card}-{len(waiting)}"
            try:
                await self._api.put_event(room_id, *path, content={"m.relates_to": relation})
                del waiting[0]
            except RetryAfter as error:
                await asyncio.sleep(error.seconds + 1)  # Messages that wait go first.

    async def _room(self, to: Address) -> Room:
        """A private room's state is asked for each time, since the sync may be behind."""
        chat = Chat.at(to)
        room = await self._rooms.get(chat.room, fresh=bool(chat.person))
        if not chat.person:
            return room
        if not await self._rooms.is_private(room, chat.person):
            raise ChatExposed(await self._rooms.past(room.id))
        if chat.person not in room.joined:
            # They have left, or have started a chat of their own instead of accepting this one.
            other = await self._rooms.find_private(chat.person)
            if other and other.id != room.id and chat.person in other.joined:
                raise ChatMoved(Chat(other.id, chat.person).address().chat)
        if chat.person not in room.members:
            raise ChatGone("They have left that room.")
        return room

    async def _put(self, room: Room, content: Json, transaction: str) -> str:
        kind = MESSAGE
        if room.is_encrypted:
            kind, content = ENCRYPTED, await self._crypto.encrypt(room.id, room.members, content)
        return await self._api.put_event(room.id, "send", kind, transaction, content=content)


@contextlib.contextmanager
def _needing_room() -> Iterator[None]:
    try:
        yield
    except Rejected as error:
        if error.status == HTTPStatus.FORBIDDEN:
            raise ChatGone(str(error)) from None
        raise


def _card_kind(part: Part) -> str:
    """Empty unless the part asks for a yes."""
    verbs = {button.verb for row in part.buttons for button in row}
    return ids.CARD if Verb.APPROVE in verbs else ids.BATCH if Verb.APPROVE_ALL in verbs else ""


def _content(room: Room, part: Part) -> Json:
    if not _card_kind(part):
        return parts.content(part.whole)
    if room.is_encrypted:
        hint = _("Reactions do not count in an encrypted room. Reply to this with ✅ or 🚫.")
    else:
        hint = _("Or react with ✅ or 🚫.")
    return parts.content(markup.join([part.whole, Styled(hint).marked("italic")], "\n"))


def _relation(to: Address, part: Part) -> Json:
    relation: Json = {}
    if parent := part.reply_to or to.topic:
        relation["m.in_reply_to"] = {"event_id": parent}
    if to.topic:
        relation |= {"rel_type": "m.thread", "event_id": to.topic}
        relation["is_falling_back"] = not part.reply_to
    return {"m.relates_to": relation} if relation else {}
