"""Reads Telegram's updates. The address and the actor are worked out here, once."""

import re
from dataclasses import dataclass
from typing import Any

from bot.chat.events import (
    PICTURES,
    Address,
    Attachment,
    AttachmentKind,
    Edited,
    Event,
    External,
    Garbled,
    Membership,
    Moved,
    Passage,
    PassageKind,
    Pressed,
    Reachable,
    Said,
    Sender,
    as_ids,
)
from bot.platforms.telegram import ids
from bot.platforms.telegram.api import Json
from tools.support.redaction import scrub

KINDS = ["message", "edited_message", "callback_query", "my_chat_member"]
COMMAND = re.compile(r"/([A-Za-z0-9_]+)(?:@(\w+))?(?:\s+|$)")
MEDIA = ["video", "animation", "story", "poll", "dice", "game", "paid_media", "checklist"]
CAPTION_ONLY = "You cannot see it, and have only the words that came with it."  # For the model.


@dataclass(frozen=True)
class Me:
    id: int
    username: str


def parse(update: Json, me: Me) -> Event | None:
    if message := update.get("message"):
        chat = message["chat"]["id"]
        if "migrate_to_chat_id" in message or "migrate_from_chat_id" in message:
            return Moved(
                ids.external(message.get("migrate_from_chat_id", chat)),
                ids.external(message.get("migrate_to_chat_id", chat)),
            )
        return _said(message, me)
    if message := update.get("edited_message"):
        return Edited(said) if (said := _said(message, me)) else None
    if (press := update.get("callback_query")) and (card := press.get("message")):
        data, rows = press.get("data", ""), card.get("reply_markup", {}).get("inline_keyboard")
        real = any(button.get("callback_data") == data for row in rows or () for button in row)
        ref, is_genuine = ids.message_ref(card["message_id"]), real if rows else None
        return Pressed(_address(card), _sender(press["from"]), ref, data, is_genuine)
    if change := update.get("my_chat_member"):
        return _membership(change)
    return None


def garbled(update: Json) -> Garbled | None:
    """For an update that cannot be parsed. None if not even its chat can be made out."""
    try:
        body = next(update[kind] for kind in KINDS if kind in update)
        return Garbled(_address(body.get("message", body)))
    except (StopIteration, LookupError, TypeError, ValueError, AttributeError, OverflowError):
        return None


def _address(message: Json) -> Address:
    # A thread id also marks plain reply chains, which are not topics.
    topic = message["message_thread_id"] if message.get("is_topic_message") else 0
    return ids.address(int(message["chat"]["id"]), topic)


def _membership(change: Json) -> Event | None:
    was, now = (
        member["status"] not in ("left", "kicked") and member.get("is_member", True)
        for member in (change["old_chat_member"], change["new_chat_member"])
    )
    if change["chat"]["type"] == "private":
        return Reachable(_address(change), _sender(change["from"]), now)
    if change["chat"]["type"] == "channel" or was == now:
        return None
    return Membership(_address(change), _sender(change["from"]), _name(change["chat"]), now)


def _said(message: Json, me: Me) -> Said | None:
    if not (sender := _author(message)):
        return None
    earlier = message.get("reply_to_message") or {}
    if "forum_topic_created" in earlier:  # Not a reply: every message in a topic has it.
        earlier = {}
    to_us = earlier.get("from", {}).get("id") == me.id
    text, passages, command = _text(message), _passages(message), ""
    context = _replied_to(message, earlier, to_us)
    forwarded = message.get("forward_origin")
    mention = re.compile(rf"(?<![A-Za-z0-9_.])@{me.username}(?![A-Za-z0-9_])[,:]? ?", re.IGNORECASE)
    mentioned = not forwarded and bool(mention.search(text) or _links_to(message, me))
    media = next((kind for kind in MEDIA if kind in message), "")
    unreadable = bool(media) and not text
    if media and text:
        passages.append(Passage(PassageKind.UNREADABLE, CAPTION_ONLY, f"({media})"))
    if mentioned:
        text = mention.sub("", text).strip() or text
    if found := COMMAND.match(text):
        if forwarded or (found[2] or me.username).lower() != me.username.lower():
            return None
        command, text = found[1].lower(), as_ids(text[found.end() :].strip(), _mentions(message))
    elif forwarded and (text or passages):
        context = [Passage(PassageKind.FORWARD, text, _origin(forwarded)), *passages]
        text, passages = "", []
    attachments = () if media else _attachments(message)  # An animation is also a `document`.
    if not (text or passages or command or unreadable or attachments or (forwarded and context)):
        return None  # A service message.
    here = _address(message)
    return Said(
        here,
        sender,
        ids.message_ref(message["message_id"]),
        text,
        command,
        (*passages, *context),  # What follows a quotation belongs to it.
        unreadable,
        addressed=not here.is_group or bool(command) or mentioned or to_us,
        answers=ids.message_ref(earlier["message_id"]).id if to_us else None,
        regarding=_regarding(earlier, here) if earlier else None,
        attachments=(*_asked_about(earlier, to_us), *attachments),
        chat_name=_name(message["chat"]),
        at=float(message["date"]),
        bulk=bool(forwarded) or "media_group_id" in message,
    )


def _entities(message: Json) -> list[Json]:
    return message.get("entities") or message.get("caption_entities") or []


def _links_to(message: Json, me: Me) -> bool:
    """Whether it mentions the bot by display name. Any words can be such a link, so they stay."""
    return any(entity.get("user", {}).get("id") == me.id for entity in _entities(message))


def _mentions(message: Json) -> list[tuple[str, External]]:
    """Those by display name, which apps make for a person who has no @name."""
    units = (message.get("text") or message.get("caption") or "").encode("utf-16-le", "replace")
    return [
        (
            units[2 * one["offset"] :][: 2 * one["length"]].decode("utf-16-le", "replace"),
            ids.external(one["user"]["id"]),
        )
        for one in _entities(message)
        if "user" in one
    ]


def _attachments(message: Json, own: bool = True) -> tuple[Attachment, ...]:
    is_own = own and "forward_origin" not in message
    voice = AttachmentKind.VOICE if is_own else AttachmentKind.RECORDING
    kinds = {
        "document": (AttachmentKind.FILE, "file"),
        "photo": (AttachmentKind.PHOTO, "photo.jpg"),
        "voice": (voice, "voice.ogg"),
        "video_note": (voice, "voice.mp4"),
        "audio": (AttachmentKind.RECORDING, "audio.mp3"),
    }
    for key, (kind, name) in kinds.items():
        if file := message.get(key):
            file = file[-1] if key == "photo" else file  # Its sizes, smallest first.
            media_type, name = file.get("mime_type", ""), scrub(file.get("file_name", name))
            kind = AttachmentKind.PHOTO if media_type in PICTURES else kind
            return (Attachment(kind, file["file_id"], name, media_type, file.get("file_size", 0)),)
    return ()


def _asked_about(earlier: Json, is_ours: bool) -> tuple[Attachment, ...]:
    """A reply to a file asks about it. Ours are kept already, but a picture must be seen."""
    if any(kind in earlier for kind in MEDIA):
        return ()
    found = _attachments(earlier, own=False)
    return tuple(one for one in found if not is_ours or one.kind == AttachmentKind.PHOTO)


def _author(message: Json) -> Sender | None:
    """None for a bot. With `sender_chat`, `from` is a placeholder that many people share."""
    if chat := message.get("sender_chat"):
        return _sender(chat, is_chat=True)
    user = message.get("from")
    return (
        _sender(user)
        if user and not user.get("is_bot") and user["id"] not in ids.PLACEHOLDERS
        else None
    )


def _regarding(earlier: Json, here: Address) -> Sender | None:
    if not here.is_group and (contact := earlier.get("contact")):
        return (
            _author({"from": contact | {"id": contact["user_id"]}})
            if "user_id" in contact
            else None
        )
    if not here.is_group and (origin := earlier.get("forward_origin")):
        return _author({"from": origin.get("sender_user")})
    return _author(earlier)


def _sender(user: Json, is_chat: bool = False) -> Sender:
    language = str(user.get("language_code", ""))[:16]
    username = "" if is_chat else scrub(user.get("username", ""))[:64]
    return Sender(ids.external(user["id"]), _name(user), language, is_chat, username)


def _name(party: Json) -> str:
    return party.get("title") or f"{party.get('first_name', '')} {party.get('last_name', '')}"


def _origin(origin: Json) -> str:
    party = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat")
    return _name(party or {"title": origin.get("sender_user_name", "someone")})


def _text(message: Json) -> str:
    if rich := message.get("rich_message"):
        return scrub(_flatten(rich.get("blocks", []), "\n")).strip()
    return scrub(message.get("text") or message.get("caption") or "")


def _passages(message: Json) -> list[Passage]:
    """What a message holds beside its words."""
    if place := message.get("location"):
        point = f"{place['latitude']},{place['longitude']}"
        venue = scrub(message.get("venue", {}).get("title", ""))
        return [Passage(PassageKind.LOCATION, point, venue)]
    if contact := message.get("contact"):
        return [Passage(PassageKind.CONTACT, scrub(contact["phone_number"]), _name(contact))]
    if sticker := message.get("sticker"):
        return [Passage(PassageKind.STICKER, scrub(sticker.get("emoji", "")))]
    return [Passage(PassageKind.LINK, scrub(e["url"])) for e in _entities(message) if "url" in e]


def _flatten(node: Any, between: str = "") -> str:
    """A rich message's text, wherever its blocks keep it."""
    if isinstance(node, list):
        return between.join(_flatten(item) for item in node)
    if not isinstance(node, dict):
        return node if isinstance(node, str) else ""
    pieces = [
        _flatten(node.get(key))
        for key in (
            "label",
            "summary",
            "text",
            "expression",
            "alternative_text",
            "caption",
            "credit",
        )
    ]
    pieces += [_flatten(node.get(key), "\n") for key in ("blocks", "items")]
    rows = (row if isinstance(row, list) else [row] for row in node.get("cells", ()))
    pieces.append("\n".join(_flatten(row, " | ") for row in rows))
    if "url" in node and node["url"] not in pieces:
        pieces.append(f"({node['url']})")
    return " ".join(filter(None, pieces))


def _replied_to(message: Json, earlier: Json, to_us: bool) -> list[Passage]:
    fragment = scrub(message.get("quote", {}).get("text", ""))
    text, passages = (fragment, []) if fragment else (_text(earlier), _passages(earlier))
    if not (text or passages):
        return []
    if elsewhere := message.get("external_reply"):
        kind, author = PassageKind.QUOTE, _origin(elsewhere.get("origin", {}))
    elif to_us:
        kind, author = PassageKind.REPLY_TO_SAYSO, ""
    else:
        kind = PassageKind.REPLY
        author = _name(earlier.get("sender_chat") or earlier.get("from", {}))
    return [Passage(kind, text, author), *passages]
