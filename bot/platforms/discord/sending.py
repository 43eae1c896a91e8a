"""Sends and edits one part. Each alerts only those whom it mentions, and previews no link."""

import hashlib
import io
import json
import time
from collections.abc import Sequence

import discord

from bot.chat.events import Address, MessageId, MessageRef
from bot.chat.markup import Styled
from bot.chat.messages import Button
from bot.chat.platform import ChatGone, Part, Refused
from bot.platforms.discord import ids, markdown
from bot.platforms.discord.api import Api, Json

MESSAGES = "/channels/{channel_id}/messages"
MESSAGE = MESSAGES + "/{message_id}"
NO_PREVIEWS = 1 << 2  # A message's flag.
NONCE_SECONDS = 60  # Discord remembers a nonce for "a few minutes".
ROW, MOST_ROWS, LONGEST_LABEL = 5, 5, 80


class Sending:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._last: dict[str, tuple[str, str]] = {}  # For each channel: a key, and its message.

    async def send(self, to: Address, part: Part, key: str) -> MessageRef:
        channel = ids.channel_of(to)
        try:
            sent = await self._sent_before(channel, part, key) or await self._api.call(
                "POST", MESSAGES, _new_message(part, key), channel_id=channel
            )
        except ChatGone as error:
            # A thread, or files, may be closed to Sayso where the channel is open.
            if to.topic or (to.is_group and part.file is not None):
                raise Refused(str(error)) from None
            raise
        self._last[channel] = key, sent["id"]
        return ids.message_ref(channel, sent["id"])

    async def edit(self, message: MessageId, part: Part) -> None:
        body = {"json": words(part.whole) | _buttons(part.buttons)}
        await self._api.call("PATCH", MESSAGE, body, **ids.located(message))

    async def _sent_before(self, channel: str, part: Part, key: str) -> Json | None:
        """Once a nonce may be forgotten, history tells whether an earlier try arrived.

        Parts go in order, so only Sayso's latest message can be this one.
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


def words(styled: Styled) -> Json:
    """Discord reads an edit afresh, so it needs all of this too."""
    mentioned = sorted({mark.detail for mark in styled.marks if mark.style == "mention"})
    return {
        "content": markdown.written(styled),
        "allowed_mentions": {"parse": [], "users": mentioned, "replied_user": False},
        "flags": NO_PREVIEWS,
    }


def _new_message(part: Part, key: str) -> Json:
    nonce = hashlib.sha256(key.encode()).hexdigest()[:25]
    body = words(part.whole) | _buttons(part.buttons) | {"nonce": nonce, "enforce_nonce": True}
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
    if len(rows) > MOST_ROWS or any(len(row) > ROW for row in rows):
        every = [button for row in rows for button in row][: ROW * MOST_ROWS]
        rows = [every[at : at + ROW] for at in range(0, len(every), ROW)]
    return {"components": [{"type": 1, "components": [*map(_button, row)]} for row in rows if row]}


def _button(button: Button) -> Json:
    return {"type": 2, "style": 2, "label": button.label[:LONGEST_LABEL], "custom_id": button.data}
