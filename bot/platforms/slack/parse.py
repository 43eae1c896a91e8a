"""Turns Slack's messages into events, asking Slack for the names and threads that they refer to."""

import contextlib
import html
import re
from dataclasses import replace

from bot.chat import urls
from bot.chat.events import (
    Address,
    Attachment,
    MessageId,
    Passage,
    PassageKind,
    Said,
    Sender,
    command_in,
    kind_of_file,
)
from bot.chat.platform import ChatGone, MessageGone, Refused
from bot.platforms.slack import blocks, ids
from bot.platforms.slack.api import Api, Json, past_rate_limit
from bot.platforms.slack.text import REFERENCE, is_forward, unescaped, whole_text
from tools.support.redaction import scrub

# The subtypes of messages that people write. The others are Slack's notices.
WRITTEN = (None, "file_share", "thread_broadcast", "me_message")
# An attachment with one of these fields is the preview of a link.
PREVIEW_FIELDS = {"from_url", "original_url", "app_unfurl_url"}


def place_of(channel: str, message: Json) -> Address:
    """Return the channel or thread of a message. A thread's first message is in the channel."""
    thread = message.get("thread_ts", "")
    return ids.address(channel, "" if thread == message["ts"] else thread)


class Parser:
    """Parses messages, and caches the names that it looks up. Each socket gets a new one."""

    def __init__(self, api: Api, me: str) -> None:
        self._api, self.me = api, me
        self._senders: dict[str, Sender] = {}
        self._chat_names: dict[str, str] = {}
        self._mention = re.compile(rf"<@{me}(?:\|[^<>]*)?>[,:]? ?")

    async def sender(self, account: str) -> Sender:
        if account not in self._senders:
            found = await self._look_up("users.info", user=account, include_locale=True)
            user = found.get("user", {})
            name = user.get("profile", {}).get("display_name") or user.get("real_name") or account
            self._senders[account] = Sender(ids.external(account), name, user.get("locale", ""))
        return self._senders[account]

    async def chat_name(self, place: Address) -> str:
        if place.is_group and place.chat.id not in self._chat_names:
            found = await self._look_up("conversations.info", channel=place.chat.id)
            self._chat_names[place.chat.id] = found.get("channel", {}).get("name", "")
        return self._chat_names.get(place.chat.id, "")

    async def said(self, channel: str, message: Json) -> Said | None:
        """Parse a message. Returns None for a bot's message or one of Slack's notices."""
        if not self._is_from_person(message) or message.get("subtype") not in WRITTEN:
            return None
        place, written = place_of(channel, message), message.get("text", "")
        bare, mentions = self._mention.subn("", written)
        command, text = command_in(unescaped(bare if bare.strip() else written))
        to_us = message.get("parent_user_id") == self.me
        said = Said(
            place,
            await self.sender(message["user"]),
            ids.message_ref(message["ts"]),
            text,
            command,
            (*_links(written), *_quotations(message)),
            addressed=not place.is_group or bool(command or mentions) or to_us,
            attachments=_attachments(message, is_own=True),
            chat_name=await self.chat_name(place),
            at=float(message["ts"]),
        )
        if not (text or command or said.passages or said.attachments):
            return replace(said, unreadable=True)
        return await self._as_reply(said) if place.topic and said.addressed else said

    async def _as_reply(self, said: Said) -> Said:
        """Treat a message in a thread as a reply to its first message, until Sayso speaks there."""
        here = said.address
        found = await self._look_up(
            "conversations.replies", channel=here.chat.id, ts=here.topic, limit=1
        )
        root: Json = next(iter(found.get("messages", ())), {})
        if not root or self.me in root.get("reply_users", ()):
            return said
        if root.get("user") == self.me:
            # A thread under a card counts as the card's own conversation.
            here = replace(here, topic="") if blocks.buttons_of(root) else here
            quoted = Passage(PassageKind.REPLY_TO_SAYSO, blocks.text_of(root))
            said = replace(said, address=here, answers=MessageId(root["ts"]))
        else:
            author = await self.sender(root["user"]) if self._is_from_person(root) else None
            name = author.name if author else _app_name(root)
            quoted = Passage(PassageKind.REPLY, whole_text(root), name)
            files = _attachments(root, is_own=False)
            said = replace(said, regarding=author, attachments=(*files, *said.attachments))
        return replace(said, passages=(*said.passages, quoted)) if quoted.text else said

    def _is_from_person(self, message: Json) -> bool:
        return "bot_id" not in message and message.get("user") not in (None, self.me, "USLACKBOT")

    async def _look_up(self, method: str, **parameters: object) -> Json:
        """Call a method that reads something. Returns {} if Slack refuses."""
        with contextlib.suppress(Refused, ChatGone, MessageGone):
            return await past_rate_limit(lambda: self._api.get(method, **parameters))
        return {}


def _links(written: str) -> list[Passage]:
    """Return the URLs of the links whose labels hide them."""
    found = (map(html.unescape, pair) for pair in REFERENCE.findall(written))
    return [
        Passage(PassageKind.LINK, scrub(url))
        for url, label in found
        if url.startswith("http") and label and urls.key(label) != urls.key(url)
    ]


def _app_name(message: Json) -> str:
    return str(message.get("username") or message.get("bot_profile", {}).get("name") or "an app")


def _quotations(message: Json) -> list[Passage]:
    """Return the messages that a message forwards, and whatever an app has attached to it.

    A link's preview is left out. It would make a message untrusted merely for holding a link.
    """
    found = []
    for one in message.get("attachments", ()):
        if is_forward(one):
            author = one.get("author_name") or "someone"
            found.append(Passage(PassageKind.FORWARD, whole_text(one), author))
        elif not one.keys() & PREVIEW_FIELDS and (text := whole_text(one)):
            found.append(Passage(PassageKind.QUOTE, text, "an app"))
    return found


def _attachments(message: Json, is_own: bool) -> tuple[Attachment, ...]:
    """List a message's files, including those of the messages that it forwards."""

    def attachment(file: Json) -> Attachment:
        is_clip = file.get("subtype") == "slack_audio" and file.get("user") == message.get("user")
        media_type = file.get("mimetype", "")
        kind = kind_of_file("audio/" if is_clip else media_type, is_voice=is_own and is_clip)
        name = scrub(file.get("name") or "file")
        return Attachment(kind, file["id"], name, media_type, file.get("size", 0))

    forwards = filter(is_forward, message.get("attachments", ()))
    forwarded = (file for one in forwards for file in _attachments(one, is_own=False))
    return (*map(attachment, message.get("files", ())), *forwarded)
