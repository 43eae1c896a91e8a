"""Sends and edits messages on Slack, without ever posting one twice.

Slack has no idempotency key, so ours is stored as the id of the message's first block. Metadata
would not do, since a file cannot carry it. Before a possible repeat, the chat is searched for it.
"""

import contextlib
from dataclasses import replace

from bot.chat.events import Address, MessageId, MessageRef
from bot.chat.markup import Styled
from bot.chat.platform import Part, Refused
from bot.platforms.slack import blocks, ids
from bot.platforms.slack.api import Api


class MessageSender:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._latest: dict[Address, str] = {}  # The key that was last tried in each place.

    def forget(self) -> None:
        """Forget the keys that were tried, since another process may have been sending."""
        self._latest.clear()

    async def send(self, to: Address, part: Part, key: str) -> MessageRef:
        # Parts are sent in order, so only a retry or the first part after a start can be a repeat.
        if self._latest.get(to, key) == key and (sent := await self._find(to, key)):
            return sent
        self._latest[to] = key
        if part.file is not None:
            caption = part if part.whole.text else replace(part, body=Styled(part.file_name))
            shown = blocks.content(caption, key, has_links=False)["blocks"]
            return ids.made_now(await self._api.upload(to, part.file_name, part.file, shown))
        posted = await self._api.post(
            "chat.postMessage",
            channel=to.chat.id,
            thread_ts=to.topic or None,
            mrkdwn=False,
            unfurl_links=False,
            unfurl_media=False,
            **blocks.content(part, key, has_links=True),
        )
        return ids.message_ref(posted["ts"])

    async def edit(self, at: Address, message: MessageId, part: Part) -> None:
        content = blocks.content(part, "", has_links=False)
        await self._api.post("chat.update", channel=at.chat.id, ts=message, **content)

    async def _find(self, place: Address, key: str) -> MessageRef | None:
        """Look for a message with this key in a whole thread, or in a channel's newest page."""
        cursor = None
        with contextlib.suppress(Refused):
            while True:
                messages, cursor = await self._api.page(place, cursor)
                for message in messages:
                    if blocks.has_key(message, key):
                        return ids.message_ref(message["ts"])
                if not (cursor and place.topic):
                    break
        return None
