"""Reads Telegram's updates. The address and the actor are worked out here, once."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from bot.events import Event, Pressed, Reachable, Said, Sender
from bot.secrets import scrub
from bot.telegram.api import Json
from storage.conversations import TELEGRAM, Address

KINDS = ["message", "callback_query", "my_chat_member"]
COMMAND = re.compile(r"/([A-Za-z0-9_]+)(?:@(\w+))?(?:\s+|$)")
MEDIA = ["photo", "document", "voice", "audio", "video", "video_note", "animation", "story"]
MEDIA += ["poll", "dice", "game", "paid_media", "checklist", "location", "contact"]
LONGEST_QUOTE = 4096


@dataclass(frozen=True)
class Me:
    id: int
    username: str


def parse(update: Json, me: Me) -> Event | None:
    if message := update.get("message"):
        return _said(message, me)
    if (press := update.get("callback_query")) and (card := press.get("message")):
        return Pressed(
            address(card), _sender(press["from"]), card["message_id"], press.get("data", "")
        )
    if (change := update.get("my_chat_member")) and change["chat"]["type"] == "private":
        return Reachable(_sender(change["from"]), change["new_chat_member"]["status"] == "member")
    return None


def address(message: Json) -> Address:
    # A thread id also marks plain reply chains, which are not topics.
    topic = message["message_thread_id"] if message.get("is_topic_message") else 0
    return Address(TELEGRAM, int(message["chat"]["id"]), topic)


def _said(message: Json, me: Me) -> Said | None:
    if message["chat"]["type"] != "private" or message["from"].get("is_bot"):
        return None
    text, context, command = _text(message), _replied_to(message, me), ""
    forwarded = message.get("forward_origin")
    if found := COMMAND.match(text):
        if forwarded or (found[2] or me.username).lower() != me.username.lower():
            return None
        command, text = found[1].lower(), text[found.end() :].strip()
    elif forwarded and text:
        text, context = "", _quoted(f"Forwarded from {_origin(forwarded)}", text)
    unreadable = any(kind in message for kind in MEDIA)
    if not (text or command or unreadable or (forwarded and context)):
        return None  # A service message.
    sender = _sender(message["from"])
    return Said(address(message), sender, message["message_id"], text, command, context, unreadable)


def _sender(user: Json) -> Sender:
    return Sender(int(user["id"]), _name(user), str(user.get("language_code", ""))[:16])


def _name(party: Json) -> str:
    """One short visible line, since it goes onto cards and into prompts."""
    name = party.get("title") or f"{party.get('first_name', '')} {party.get('last_name', '')}"
    visible = (c if unicodedata.category(c)[0] != "C" else " " for c in scrub(name))
    return " ".join("".join(visible).split())[:64]


def _origin(origin: Json) -> str:
    party = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat")
    return _name(party or {"title": origin.get("sender_user_name", "someone")})


def _text(message: Json) -> str:
    if rich := message.get("rich_message"):
        return scrub(_flatten(rich.get("blocks", []), "\n")).strip()
    if sticker := message.get("sticker"):
        return f"(sticker {sticker.get('emoji', '')})"
    text = scrub(message.get("text") or message.get("caption") or "")
    entities = message.get("entities") or message.get("caption_entities") or ()
    return text + "".join(f"\n(link: {scrub(e['url'])})" for e in entities if "url" in e)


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


def _replied_to(message: Json, me: Me) -> str:
    earlier = message.get("reply_to_message") or {}
    if "forum_topic_created" in earlier:
        earlier = {}
    text = scrub(message.get("quote", {}).get("text", "")) or _text(earlier)
    if not text:
        return ""
    if elsewhere := message.get("external_reply"):
        return _quoted(f"Quoting {_origin(elsewhere.get('origin', {}))}", text)
    author = earlier.get("sender_chat") or earlier.get("from", {})
    return _quoted(
        f"In reply to {'you' if author.get('id') == me.id else _name(author)}", text[:LONGEST_QUOTE]
    )


def _quoted(source: str, text: str) -> str:
    return "\n".join([f"({source}:)", *(f"> {line}" for line in text.splitlines())])
