"""Turns Matrix's room events into Sayso's.

Other people write these events, so any field may be missing or have the wrong type.
"""

import contextlib
import hashlib
import html
import json
import logging
import re
from dataclasses import replace
from urllib.parse import unquote

from bot.chat.events import (
    Attachment,
    Edited,
    Event,
    Garbled,
    MessageId,
    Passage,
    PassageKind,
    Reacted,
    Said,
    as_ids,
    command_in,
    kind_of_file,
)
from bot.platforms.matrix import ids
from bot.platforms.matrix.api import Api, Json, Rejected
from bot.platforms.matrix.encryption import ENCRYPTED, Crypto
from bot.platforms.matrix.ids import Chat
from bot.platforms.matrix.rooms import Room, Rooms
from tools.support.redaction import scrub

log = logging.getLogger(__name__)

YES, NO = "✅", "🚫"
MESSAGE = "m.room.message"
# Older apps begin a reply with a quotation of the message that it answers.
QUOTATION = re.compile(r"\A> (?:\* )?<@.*\n(?:>.*\n)*\n?")
# A "pill" is Matrix's word for a mention: a link to a person, in the message's HTML.
PILL = re.compile(r"""<a href=["']https://matrix\.to/#/([^"'?<]+)[^<>]*>([^<]+)</a>""")
# Element X also writes a mention into the plain body, as a Markdown link.
MARKDOWN_PILL = re.compile(
    r"\[(?P<name>(?:\\.|[^\[\]\\]|\[[^\[\]]{0,99}\]){1,255})\]"
    r"\(<?https://matrix\.to/#/(?P<user>(?:@|%40)[^\s()?>]{1,765})(?:\?[^\s()>]{0,999})?>?\)"
)


class Parser:
    def __init__(self, api: Api, crypto: Crypto, rooms: Rooms) -> None:
        self._api, self._crypto, self._rooms = api, crypto, rooms

    async def read(self, room_id: str, event: Json) -> tuple[str, Event] | None:
        """Return an id by which to drop duplicates, and the event. None if it is to be ignored."""
        if event["type"] not in (MESSAGE, ENCRYPTED, "m.reaction") or not event["content"]:
            return None
        room = await self._rooms.get(room_id)
        chat = await self._rooms.chat(room, event["sender"])
        try:
            return await self._read(room, chat, event)
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            log.warning("The event %s makes no sense: %s", event["event_id"], type(error).__name__)
            return (event["event_id"], Garbled(chat.address())) if chat.person else None

    async def _read(self, room: Room, chat: Chat, event: Json) -> tuple[str, Event] | None:
        event_id, content = event["event_id"], event["content"]
        clear = await self._trusted_form(room, event)
        if room.is_encrypted and event["type"] == ENCRYPTED:
            if not clear:
                log.warning("The event %s in %s cannot be decrypted.", event_id, room.id)
                await self._crypto.repair_sessions(event["sender"])
                # The message may not have been parsed for Sayso, so a group is told only once for
                # each missing key.
                once = event_id if chat.person else _digest(content["session_id"])
                return once, Garbled(chat.address())
            # A replayed message has a new event id, but the same ciphertext.
            event_id = _digest(content["ciphertext"].rstrip("="))
        parsed: Event | None = None
        if clear and clear["type"] == MESSAGE:
            is_edit = _relation(clear).get("rel_type") == "m.replace"
            parsed = await (self._edited if is_edit else self._said)(room, chat, clear)
        elif clear and not room.is_encrypted:
            parsed = _reacted(room, chat, clear)
        return (event_id, parsed) if parsed else None

    async def _trusted_form(self, room: Room, event: Json) -> Json | None:
        """Return the event, decrypted if need be, or None if it cannot be read or trusted.

        A plain event in an encrypted room is not trusted, since the homeserver could forge it.
        """
        if not room.is_encrypted:
            return event
        return await self._crypto.decrypt(room.id, event) if event["type"] == ENCRYPTED else None

    async def _fetch(self, room: Room, event_id: str) -> Json | None:
        with contextlib.suppress(Rejected):
            event = await self._api.call("GET", "rooms", room.id, "event", event_id)
            return await self._trusted_form(room, event)
        return None

    async def _edited(self, room: Room, chat: Chat, edit: Json) -> Edited | None:
        original = await self._fetch(room, _relation(edit)["event_id"])
        # Synapse accepts an edit from anybody, so the author is checked here.
        if not original or original["sender"] != edit["sender"]:
            return None
        content = edit["content"]["m.new_content"] | {"m.relates_to": _relation(original)}
        said = await self._said(room, chat, original | {"content": content})
        return Edited(said) if said else None

    async def _said(self, room: Room, chat: Chat, event: Json) -> Said | None:
        content, relation = event["content"], _relation(event)
        if content["msgtype"] == "m.notice":  # Notices come from other bots.
            return None
        is_mentioned, words = self._without_mention(content, _words(content))
        command, text = command_in(words)
        if command:
            text = as_ids(text, [(name, ids.external(user)) for user, name in _pills(content)])
        thread = scrub(relation["event_id"]) if relation.get("rel_type") == "m.thread" else ""
        attachments, passages = _attachments(content, is_own=True), _location(content)
        said = Said(
            chat.address(thread),
            room.sender(event["sender"]),
            ids.message_ref(event),
            text,
            command,
            passages,
            unreadable=not (words or attachments or passages),
            addressed=bool(chat.person or command or is_mentioned),
            attachments=attachments,
            chat_name=room.name,
            at=event["origin_server_ts"] / 1000,
        )
        # In a thread, apps mark each message as a reply to the one before it. That counts only for
        # the first, which answers the thread's root.
        parent = relation.get("m.in_reply_to", {}).get("event_id")
        is_reply = parent and (parent == thread or not relation.get("is_falling_back"))
        earlier = await self._fetch(room, parent) if is_reply else None
        return self._as_reply(room, said, earlier) if earlier else said

    def _as_reply(self, room: Room, said: Said, earlier: Json) -> Said:
        """Add what the message replies to. A lone ✅ or 🚫 under a card becomes a command."""
        words = _words(earlier["content"])
        if earlier["sender"] != self._api.me:
            author = room.sender(earlier["sender"])
            quoted = [Passage(PassageKind.REPLY, words, author.name)] if words else []
            attachments = (*_attachments(earlier["content"], is_own=False), *said.attachments)
            passages = (*said.passages, *quoted)
            return replace(said, passages=passages, regarding=author, attachments=attachments)
        quoted = [Passage(PassageKind.REPLY_TO_SAYSO, words)] if words else []
        answers = MessageId(earlier["event_id"])
        said = replace(said, passages=(*said.passages, *quoted), answers=answers, addressed=True)
        if not (card := ids.card_transaction(earlier)):
            return said
        # A thread under a card counts as the card's own conversation.
        if said.address.topic == answers:
            said = replace(said, address=replace(said.address, topic=""))
        if not said.command and (sign := _sign(said.text)) in (YES, NO):
            scope = "all" if card.startswith(ids.BATCH) else ""
            return replace(said, command="approve" if sign == YES else "deny", text=scope)
        return said

    def _without_mention(self, content: Json, words: str) -> tuple[bool, str]:
        """Return whether the message mentions Sayso, and its text without that mention."""
        me = self._api.me
        names = [me, *(name for user, name in _pills(content) if user == me)]
        either = "|".join(map(re.escape, names))
        rest, count = re.subn(rf"(?<!\w)(?:{either})(?![\w-]|\.\w)[,:]? ?", "", words, count=1)
        listed = (content.get("m.mentions") or {}).get("user_ids", ())
        return bool(count) or me in listed, rest.strip() or words


def _reacted(room: Room, chat: Chat, event: Json) -> Reacted | None:
    relation = _relation(event)
    if relation.get("rel_type") != "m.annotation" or _sign(relation["key"]) not in (YES, NO):
        return None
    card, is_yes = MessageId(scrub(relation["event_id"])), _sign(relation["key"]) == YES
    return Reacted(
        chat.address(), room.sender(event["sender"]), ids.message_ref(event), card, is_yes
    )


def _pills(content: Json) -> list[tuple[str, str]]:
    """Return the id and the displayed name of each person whom the message mentions."""
    own = str(content.get("formatted_body", "")).rpartition("</mx-reply>")[2]
    found = [(pill["user"], _name_in(pill)) for pill in MARKDOWN_PILL.finditer(_body(content))]
    found += [(user, html.unescape(name)) for user, name in PILL.findall(own)]
    decoded = ((scrub(unquote(user)), name) for user, name in found)
    return [(user, name) for user, name in decoded if user.startswith("@")]


def _name_in(pill: re.Match[str]) -> str:
    """Return the name in a Markdown mention, without its escapes."""
    return re.sub(r"\\([^\w\s]|_)", r"\1", pill["name"])


def _relation(event: Json) -> Json:
    relation = event["content"].get("m.relates_to")
    return relation if isinstance(relation, dict) else {}


def _words(content: Json) -> str:
    """Return a message's text as its readers see it, with each mention as a name."""
    return MARKDOWN_PILL.sub(_name_in, _body(content))


def _body(content: Json) -> str:
    """Return a message's body. A file's body is a caption only if it differs from its name."""
    body = content.get("body", "")
    is_text = content.get("msgtype") in ("m.text", "m.emote", "m.notice")
    if not is_text and content.get("filename", body) == body:
        return ""
    return scrub(QUOTATION.sub("", body) if "m.relates_to" in content else body).strip()


def _location(content: Json) -> tuple[Passage, ...]:
    found = re.match(r"geo:(-?[\d.]+,-?[\d.]+)", content.get("geo_uri", ""))
    return (Passage(PassageKind.LOCATION, found[1]),) if found else ()


def _sign(text: str) -> str:
    """Remove the variation selector that some keyboards add to an emoji."""
    return text.replace("\ufe0f", "")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _attachments(content: Json, is_own: bool) -> tuple[Attachment, ...]:
    """Return a message's file, if it has one. `is_own` is False for a quoted message."""
    if content.get("msgtype") not in ("m.file", "m.image", "m.audio"):
        return ()
    info = content.get("info") or {}
    media_type = scrub(info.get("mimetype") or "")
    is_audio = content["msgtype"] == "m.audio"
    is_voice = is_own and is_audio and "org.matrix.msc3245.voice" in content
    kind = kind_of_file("audio/" if is_audio else media_type, is_voice)
    handle = json.dumps(content.get("file") or {"url": content["url"]})
    name = scrub(content.get("filename") or content["body"])
    return (Attachment(kind, handle, name, media_type, int(info.get("size") or 0)),)
