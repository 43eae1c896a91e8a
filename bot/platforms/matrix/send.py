"""Splits, formats, sends and edits messages on Matrix.

Each event is sent with a transaction id, so a retry does not post it twice.
"""

import asyncio
import contextlib
import html
import json
import mimetypes
import uuid
from collections import defaultdict
from collections.abc import Iterator
from http import HTTPStatus
from urllib.parse import quote

from nio.crypto import encrypt_attachment

from bot.chat import markup
from bot.chat.events import PICTURES, Address, MessageId, MessageRef
from bot.chat.layout import as_parts, fitted
from bot.chat.markup import Mark, Styled
from bot.chat.messages import Message, Verb
from bot.chat.platform import (
    ChatExposed,
    ChatGone,
    ChatMoved,
    MessageGone,
    Part,
    RetryAfter,
)
from bot.platforms.matrix import ids
from bot.platforms.matrix.api import Api, Json, Rejected
from bot.platforms.matrix.encryption import ENCRYPTED, Crypto
from bot.platforms.matrix.ids import Chat
from bot.platforms.matrix.parse import MESSAGE, NO, YES
from bot.platforms.matrix.rooms import Room, Rooms
from tools.i18n import _
from tools.support.pauses import pause

# Seconds to wait for a card to be sent again, after a crash interrupted its delivery.
RECORD_SECONDS = 3
FALLBACK = 200  # Characters of an edit that are repeated for apps that cannot show edits.
UNKNOWN = "application/octet-stream"
# The limits, in bytes of JSON. An event holds 65,536 bytes, and encryption adds a third.
BODY_BYTES, FOOTER_BYTES = 28_000, 12_000
TAGS = {
    "bold": ("<strong>", "</strong>"),
    "italic": ("<em>", "</em>"),
    "strikethrough": ("<del>", "</del>"),
    "code": ("<code>", "</code>"),
    "pre": ('<pre><code class="language-{}">', "</code></pre>"),
    "quote": ("<blockquote>", "</blockquote>"),
    "link": ('<a href="{}">', "</a>"),
    "mention": ('<a href="https://matrix.to/#/{}">', "</a>"),
}


class MessageSender:
    def __init__(self, api: Api, crypto: Crypto, rooms: Rooms) -> None:
        self._api, self._crypto, self._rooms = api, crypto, rooms
        self._sent_cards: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    async def send(self, to: Address, part: Part, key: str) -> MessageRef:
        transaction = _card_kind(part) + key
        with _forbidden_as_gone():
            room = await self._room(to)
            if part.file is None:
                content = _content(room, part)
            else:
                content = await _upload(self._api, part.file_name, part.file, room.is_encrypted)
                room = await self._room(to)  # Somebody may have joined during the upload.
            event_id = await self._put(room, content | _relation(to, part), transaction)
            # The event is fetched for its timestamp, which orders it in the chat.
            event = await self._api.call("GET", "rooms", room.id, "event", event_id)
        if _card_kind(part):
            self._sent_cards[transaction].set()
        return ids.message_ref(event)

    async def edit(self, at: Address, message: MessageId, part: Part) -> None:
        with _forbidden_as_gone():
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
        """Wait briefly until `send` has returned a card that a sync has already brought back.

        Replies to a card count only once its message id is recorded.
        """
        await pause(RECORD_SECONDS, self._sent_cards[transaction])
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
                # The extra second lets waiting messages go first.
                await asyncio.sleep(error.seconds + 1)

    async def _room(self, to: Address) -> Room:
        """Return the room to send to, or raise if a private chat is no longer usable.

        A private room's state is fetched each time, since the sync may be behind.
        """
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
def _forbidden_as_gone() -> Iterator[None]:
    """Turn the homeserver's "forbidden" into `ChatGone`."""
    try:
        yield
    except Rejected as error:
        if error.status == HTTPStatus.FORBIDDEN:
            raise ChatGone(str(error)) from None
        raise


def _card_kind(part: Part) -> str:
    """Return the prefix of a card's transaction id, or "" if the part asks for no approval."""
    verbs = {button.verb for row in part.buttons for button in row}
    if Verb.APPROVE in verbs:
        return ids.CARD
    return ids.BATCH if Verb.APPROVE_ALL in verbs else ""


def _content(room: Room, part: Part) -> Json:
    if not _card_kind(part):
        return text_content(part.whole)
    if room.is_encrypted:
        hint = _("Reactions do not count in an encrypted room. Reply to this with ✅ or 🚫.")
    else:
        hint = _("Or react with ✅ or 🚫.")
    return text_content(markup.join([part.whole, Styled(hint).marked("italic")], "\n"))


def _relation(to: Address, part: Part) -> Json:
    """Return the fields that make a message a reply, or put it in a thread."""
    relation: Json = {}
    if parent := part.reply_to or to.topic:
        relation["m.in_reply_to"] = {"event_id": parent}
    if to.topic:
        relation |= {"rel_type": "m.thread", "event_id": to.topic}
        relation["is_falling_back"] = not part.reply_to
    return {"m.relates_to": relation} if relation else {}


async def _upload(api: Api, name: str, content: bytes, is_encrypted: bool) -> Json:
    """Upload a file, and return the content of the message that shares it.

    In an encrypted room, the file is encrypted with a key of its own, which is in the message.
    """
    media_type = mimetypes.guess_type(name)[0] or UNKNOWN
    message: Json = {
        "msgtype": "m.image" if media_type in PICTURES else "m.file",
        "body": name,
        "filename": name,
        "info": {"mimetype": media_type, "size": len(content)},
        "m.mentions": {},
    }
    if not is_encrypted:
        return message | {"url": await api.upload(content, media_type)}
    sealed, key = await asyncio.to_thread(encrypt_attachment, content)
    return message | {"file": key | {"url": await api.upload(sealed, UNKNOWN)}}


def split(message: Message) -> list[Part]:
    """Cut a message into parts that each fit in one event."""
    bodies = map(_defused, fitted(markup.render(message.spans), _bytes, BODY_BYTES))
    footers = fitted(markup.render(message.footer), _bytes, FOOTER_BYTES)
    return as_parts(message, list(bodies), footers)


def text_content(styled: Styled) -> Json:
    """Write styled text as the content of a message event, in both plain text and HTML."""
    mentioned = sorted({mark.detail for mark in styled.marks if mark.style == "mention"})
    return {
        "msgtype": "m.text",
        "body": styled.text,
        "format": "org.matrix.custom.html",
        "formatted_body": _html(styled),
        # Even an empty m.mentions stops "@room" and names in the text from notifying anybody.
        "m.mentions": {"user_ids": mentioned} if mentioned else {},
        "com.beeper.linkpreviews": [],  # This turns previews off in the apps that follow MSC4095.
    }


def _bytes(styled: Styled) -> int:
    return len(json.dumps(text_content(styled)))


def _defused(styled: Styled) -> Styled:
    """Put an invisible character before a leading "!", so that no other bot obeys the text."""
    is_command = styled.text.lstrip().startswith("!")
    return markup.join([Styled("\u2060"), styled]) if is_command else styled


def _html(styled: Styled) -> str:
    written: list[str] = []
    inside: list[Mark] = []
    at = 0

    def write_to(end: int) -> None:
        nonlocal at
        text = html.escape(styled.text[at:end], quote=False)
        is_verbatim = any(mark.style == "pre" for mark in inside)
        written.append(text if is_verbatim else text.replace("\n", "<br>"))
        at = max(at, end)

    def close_to(end: int) -> None:
        while inside and inside[-1].end <= end:
            write_to(inside[-1].end)
            written.append(TAGS[inside.pop().style][1])
        write_to(end)

    for mark in sorted(styled.marks, key=lambda mark: (mark.start, -mark.end)):
        close_to(mark.start)
        detail = quote(mark.detail, safe="@:") if mark.style == "mention" else mark.detail
        written.append(TAGS[mark.style][0].format(html.escape(detail or "none")))
        inside.append(mark)
    close_to(len(styled.text))
    return "".join(written)
