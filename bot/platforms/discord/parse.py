"""Turns Discord's messages and button presses into Sayso's events."""

import re
from collections.abc import Iterable
from dataclasses import replace

import discord

from bot.chat.events import (
    Address,
    Attachment,
    AttachmentKind,
    Passage,
    PassageKind,
    Pressed,
    Said,
    Sender,
    command_in,
    kind_of_file,
)
from bot.platforms.discord import ids
from bot.platforms.discord.api import Json
from tools.support.redaction import scrub

WRITTEN = (0, 19)  # The types of a plain message and a reply. The others are Discord's notices.
VOICE = 1 << 13  # The flag of a voice message.


def said(message: Json, here: Address, client: discord.Client) -> Said | None:
    """Parse a message. Returns None for a notice, a bot's message or one with nothing in it."""
    assert client.user, "Messages come only after READY."
    if message["type"] not in WRITTEN or not (sender := _person(message["author"])):
        return None
    earlier = message.get("referenced_message") or {}
    to_us = bool(earlier) and int(earlier["author"]["id"]) == client.user.id
    # Discord gives a bot a role of the same name, which people pick by mistake.
    roles = "".join(f"|&{role.id}" for guild in client.guilds if (role := guild.self_role))
    written = scrub(message["content"])
    text, mentions = re.subn(rf"<@(?:!?{client.user.id}{roles})>[,:]? ?", "", written)
    command, text = command_in(text.strip() or written)
    passages = [
        Passage(PassageKind.STICKER, scrub(sticker["name"]))
        for sticker in message.get("sticker_items", ())
    ]
    forwards = _forwards(message)
    passages += [Passage(PassageKind.FORWARD, _whole_text(one), "someone") for one in forwards]
    # A link's preview is left out. It would make a message untrusted merely for holding a link.
    embeds = [one for one in message.get("embeds", ()) if not _is_preview(one, written)]
    if embedded := scrub(_lines(map(_embed, embeds))):
        passages.append(Passage(PassageKind.QUOTE, embedded, "an app"))
    attachments, unreadable = _attachments(message, is_own=True), "poll" in message
    if not (text or command or passages or attachments or unreadable):
        return None  # Without the Message Content Intent, most messages in a server arrive empty.
    if quoted := _whole_text(earlier):
        passages.append(
            Passage(PassageKind.REPLY_TO_SAYSO, quoted)
            if to_us
            else Passage(PassageKind.REPLY, quoted, _name(earlier["author"]))
        )
    # A reply to a file is taken to ask about it. Sayso's own files are already stored, but its
    # pictures must be attached again for the model to see them.
    asked = [a for a in _attachments(earlier, False) if not to_us or a.kind == AttachmentKind.PHOTO]
    group = client.get_channel(int(here.chat.id)) if here.is_group else None
    return Said(
        here,
        sender,
        ids.message_ref(message["channel_id"], message["id"]),
        text,
        command,
        tuple(passages),
        unreadable,
        addressed=not here.is_group or bool(command or mentions) or to_us,
        answers=ids.message_ref(earlier["channel_id"], earlier["id"]).id if to_us else None,
        regarding=_person(earlier["author"]) if earlier else None,
        attachments=(*asked, *attachments),
        chat_name=getattr(group, "name", ""),
        at=ids.made_at(message["id"]),
        bulk=bool(forwards),  # A comment on a forward follows as a message of its own.
    )


def with_starter(said: Said, starter: Json) -> Said:
    """Quote the message that a thread began with, and attach its files."""
    text = _whole_text(starter)
    quoted = [Passage(PassageKind.REPLY, text, _name(starter["author"]))] if text else []
    files = _attachments(starter, is_own=False)
    return replace(
        said, passages=(*said.passages, *quoted), attachments=(*files, *said.attachments)
    )


def pressed(press: Json, here: Address) -> Pressed | None:
    """Parse the press of a button."""
    card, data = press["message"], press["data"]["custom_id"]
    buttons = [button for row in card["components"] for button in row.get("components", ())]
    is_genuine = any(button.get("custom_id") == data for button in buttons) if buttons else None
    sender = _person(press.get("user") or press["member"]["user"])
    ref = ids.message_ref(card["channel_id"], card["id"])
    return Pressed(here, sender, ref, data, is_genuine) if sender else None


def files_in(message: Json) -> list[Json]:
    """Return a message's files, including those of the messages that it forwards."""
    return [file for one in (message, *_forwards(message)) for file in one.get("attachments", ())]


def _forwards(message: Json) -> list[Json]:
    return [snapshot["message"] for snapshot in message.get("message_snapshots", ())]


def _whole_text(message: Json) -> str:
    """Return all that a message shows. Bots and webhooks often write only embeds or components."""
    pieces = [
        message.get("content"),
        *map(_embed, message.get("embeds", ())),
        *map(_component, message.get("components", ())),
        *map(_whole_text, _forwards(message)),
    ]
    return scrub(_lines(pieces))


def _embed(embed: Json) -> str:
    return _lines(
        [
            (embed.get("author") or {}).get("name"),
            embed.get("title"),
            embed.get("url"),
            embed.get("description"),
            *(f"{field['name']}: {field['value']}" for field in embed.get("fields") or ()),
            (embed.get("footer") or {}).get("text"),
            embed.get("timestamp"),
        ]
    )


def _component(component: Json) -> str:
    """Return the text in a component and in those inside it. Buttons have none."""
    return _lines([component.get("content"), *map(_component, component.get("components", ()))])


def _is_preview(embed: Json, written: str) -> bool:
    """Whether Discord made an embed from a link in the message's text."""
    return embed.get("type", "rich") != "rich" or bool(embed.get("url") and "://" in written)


def _lines(pieces: Iterable[str | None]) -> str:
    return "\n".join(filter(None, pieces))


def _attachments(message: Json, is_own: bool) -> list[Attachment]:
    """List a message's files. Their URLs expire, so each handle names the message instead."""
    found = []
    is_voice = is_own and bool(message.get("flags", 0) & VOICE) and not _forwards(message)
    for file in files_in(message):
        media_type = (file.get("content_type") or "").partition(";")[0]
        kind = kind_of_file(media_type, is_voice)
        handle = f"{message['channel_id']}/{message['id']}/{file['id']}"
        found.append(Attachment(kind, handle, scrub(file["filename"]), media_type, file["size"]))
    return found


def _person(user: Json) -> Sender | None:
    """Return the sender, or None for a bot or a webhook. Discord does not give their language."""
    is_person = not (user.get("bot") or user.get("system"))
    return Sender(ids.external(user["id"]), _name(user)) if is_person else None


def _name(user: Json) -> str:
    return str(user.get("global_name") or user["username"])
