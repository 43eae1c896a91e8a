"""Discord as a `Platform`. Its methods are described there.

It registers no slash commands: Discord drops those while the bot is down, but keeps plain text.
"""

import contextlib
import re
import time
from collections.abc import Sequence

from bot.chat.cursor import Cursor
from bot.chat.events import Address, MessageId, MessageRef
from bot.chat.messages import Message, Span
from bot.chat.platform import (
    ChatGone,
    Finding,
    Inbox,
    Limits,
    MessageGone,
    Named,
    Part,
    Platform,
    Refused,
    file_withheld,
    needing_token,
)
from bot.platforms.discord import checks, events, ids, parts
from bot.platforms.discord.api import Api, translating
from bot.platforms.discord.intake import Intake
from bot.platforms.discord.sending import MESSAGE, Sending
from tools.support.http import Http

HANDLE = re.compile(r"(\d+/\d+)/(\d+)")  # A message, and one of its files.


class Discord(Platform):
    name = ids.NAME
    title = "Discord"
    limits = Limits(
        command_sign="!",
        resends_safely=True,
        largest_upload=10 << 20,
        paste_seconds=1.5,
        all_messages=[(30, 1)],  # Of 50 requests a second, of any kind.
        private_messages=[(5, 5)],
        group_messages=[(5, 5)],
        preview_edits=[(1, 2)],
        indicators=[(1, 2)],
        all_previews=[(10, 1)],
        indicator_seconds=8,  # Discord shows it for ten.
    )

    def __init__(self, http: Http, api_url: str, token: str) -> None:
        self.api = Api(http, api_url, token)
        self._sending = Sending(self.api)

    async def connect(self) -> str:
        with needing_token():
            await self.api.log_in()
        self.group_notice = "" if self.api.reads_all else checks.NO_CONTENT
        return f"@{self.api.me['username']}"

    async def listen(self, inbox: Inbox) -> None:
        cursor = Cursor.of(await inbox.cursor(), ids.first_at(time.time()))
        with needing_token():
            await Intake(self.api, inbox, cursor).run()

    def split(self, message: Message) -> Sequence[Part]:
        return parts.of(message)

    async def send(self, to: Address, part: Part, key: str) -> MessageRef:
        return await self._sending.send(to, part, key)

    async def edit(self, at: Address, message: MessageId, part: Part) -> None:
        await self._sending.edit(message, part)

    async def delete(self, at: Address, message: MessageId) -> None:
        await self.api.call("DELETE", MESSAGE, **ids.located(message))

    async def show_work(self, at: Address, draft: Span | None) -> bool:
        if draft is not None:
            return False
        await self.api.call("POST", "/channels/{channel_id}/typing", channel_id=ids.channel_of(at))
        return True

    async def download(self, handle: str) -> bytes:
        if at := HANDLE.fullmatch(handle):
            with contextlib.suppress(ChatGone, MessageGone, Refused), translating():
                message = await self.api.call("GET", MESSAGE, **ids.located(at[1]))
                for file in events.files_in(message):
                    if file["id"] == at[2]:
                        return await self.api.client.http.get_from_cdn(file["url"])
        raise file_withheld(self.title)

    async def private_chat(self, account: str) -> Address | None:
        return ids.private(channel) if (channel := await self.api.open_private(account)) else None

    async def check(self) -> Sequence[Finding]:
        return await checks.findings(self.api)

    def identify(self, text: str) -> Named | None:
        return ids.identify(text, self.api.client)

    def invitation(self, code: str) -> str:
        return (
            f"Add the bot to a Discord server of yours:\n\n  {checks.install_link(self.api)}\n\n"
            f"To become the admin, send @{self.api.me['username']} this as a direct message. "
            f"It works once:\n\n  !start {code}\n"
        )
