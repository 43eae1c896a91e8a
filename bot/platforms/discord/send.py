"""Splits, sends and edits messages on Discord.

A message notifies only the people whom it mentions on purpose, and shows no link previews.
"""

import hashlib
import io
import json
import time
from collections.abc import Sequence

import discord

from bot.chat import markdown, markup
from bot.chat.events import Address, MessageId, MessageRef
from bot.chat.layout import FOOTER_ROOM, as_parts, fitted, with_links
from bot.chat.markup import Styled
from bot.chat.messages import Button, Message
from bot.chat.platform import ChatGone, Part, Refused
from bot.chat.text_pieces import units
from bot.platforms.discord import ids
from bot.platforms.discord.api import Api, Json

MESSAGES = "/channels/{channel_id}/messages"
MESSAGE = MESSAGES + "/{message_id}"
NO_PREVIEWS = 1 << 2  # The flag that turns off a message's link previews.
NONCE_SECONDS = 60  # Discord remembers a nonce for "a few minutes".
ROW, MOST_ROWS, LONGEST_LABEL = 5, 5, 80
LONGEST = 2000  # The limit on a message, in UTF-16 units and including its Markdown.
JOINT = 10  # How much the Markdown may grow where a body and its footer meet.


class MessageSender:
    def __init__(self, api: Api) -> None:
        self._api = api
        # For each channel: the last key that was sent, and the id of its message.
        self._last: dict[str, tuple[str, str]] = {}

    async def send(self, to: Address, part: Part, key: str) -> MessageRef:
        channel = ids.channel_of(to)
        try:
            sent = await self._sent_before(channel, part, key) or await self._api.call(
                "POST", MESSAGES, _new_message(part, key), channel_id=channel
            )
        except ChatGone as error:
            # Sayso may be barred from a thread, or from sending files, and still write in the
            # channel.
            if to.topic or (to.is_group and part.file is not None):
                raise Refused(str(error)) from None
            raise
        self._last[channel] = key, sent["id"]
        return ids.message_ref(channel, sent["id"])

    async def edit(self, message: MessageId, part: Part) -> None:
        body = {"json": text_fields(part.whole) | _buttons(part.buttons)}
        await self._api.call("PATCH", MESSAGE, body, **ids.located(message))

    async def _sent_before(self, channel: str, part: Part, key: str) -> Json | None:
        """Return the message if an earlier try sent this part, or else None.

        Discord drops a repeat by its nonce, but only for a few minutes. After that the history must
        be searched. Parts are sent in order, so only Sayso's latest message can be this one.
        """
        if not part.queued_at or time.time() - part.queued_at < NONCE_SECONDS:
            return None
        last_key, last_id = self._last.get(channel, (key, "0"))
        after = max(ids.first_at(part.queued_at), 0 if last_key == key else int(last_id))
        latest = None
        async for message in self._api.history(channel, after):
            latest = message if message["author"]["id"] == self._api.me["id"] else latest
        if not latest or latest["content"].strip() != markdown.written(part.whole).strip():
            return None
        sizes = [] if part.file is None else [len(part.file)]
        return latest if [file["size"] for file in latest["attachments"]] == sizes else None


def text_fields(styled: Styled) -> Json:
    """Return the fields that hold a message's text. An edit needs all of them again."""
    mentioned = sorted({mark.detail for mark in styled.marks if mark.style == "mention"})
    return {
        "content": markdown.written(styled),
        "allowed_mentions": {"parse": [], "users": mentioned, "replied_user": False},
        "flags": NO_PREVIEWS,
    }


def _new_message(part: Part, key: str) -> Json:
    """Return the options of the request that posts a part, with its file if it has one."""
    nonce = hashlib.sha256(key.encode()).hexdigest()[:25]
    body = (
        text_fields(part.whole) | _buttons(part.buttons) | {"nonce": nonce, "enforce_nonce": True}
    )
    if part.reply_to:
        body["message_reference"] = ids.located(part.reply_to) | {"fail_if_not_exists": False}
    if part.file is None:
        return {"json": body}
    name = "".join(c if c.isprintable() and c not in '"\\/' else "_" for c in part.file_name)
    file = discord.File(io.BytesIO(part.file), name)
    body["attachments"] = [{"id": 0, "filename": name}]
    form = [
        {"name": "payload_json", "value": json.dumps(body)},
        {"name": "files[0]", "value": file.fp, "filename": name},
    ]
    return {"files": [file], "form": form}


def _buttons(rows: Sequence[Sequence[Button]]) -> Json:
    """Lay out buttons. If the rows do not fit Discord's grid, they are filled from the left."""
    if len(rows) > MOST_ROWS or any(len(row) > ROW for row in rows):
        every = [button for row in rows for button in row][: ROW * MOST_ROWS]
        rows = [every[at : at + ROW] for at in range(0, len(every), ROW)]
    return {"components": [{"type": 1, "components": [*map(_button, row)]} for row in rows if row]}


def _button(button: Button) -> Json:
    return {"type": 2, "style": 2, "label": button.label[:LONGEST_LABEL], "custom_id": button.data}


def split(message: Message) -> list[Part]:
    """Cut a message into parts that Discord accepts."""
    body = markup.render(message.spans)
    footers = pieces(markup.render(message.footer), FOOTER_ROOM - JOINT)
    # URLs on a card are not made links, since Discord's apps alter the URL that a link shows.
    bodies = pieces(body, LONGEST - FOOTER_ROOM) if message.footer else pieces(with_links(body))
    return as_parts(message, bodies, footers)


def pieces(styled: Styled, longest: int = LONGEST) -> list[Styled]:
    """Cut text into pieces that are at most `longest` once they are written as Markdown."""
    return fitted(styled, lambda piece: units(markdown.written(piece)), longest)
