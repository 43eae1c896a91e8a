"""Implements `Platform` for Discord. The methods are documented in `bot.chat.platform`.

No slash commands are registered, since Discord drops those while the bot is down. Plain messages
can be read afterwards.
"""

import contextlib
import re
import time
from collections.abc import Sequence

import discord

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
    checking,
    file_withheld,
    needing_token,
)
from bot.platforms.discord import ids, parse, send
from bot.platforms.discord.api import Api, translating
from bot.platforms.discord.receive import Receiver
from bot.platforms.discord.send import MESSAGE, MessageSender
from tools.i18n import N_
from tools.support.http import Http

HANDLE = re.compile(r"(\d+/\d+)/(\d+)")  # A file's handle is "channel/message/file".
NO_CONTENT = N_(
    "In Discord's channels I can read only messages that mention me, commands included. To change "
    "that, turn on Message Content Intent on the application's Bot page, and restart me."
)
PERMISSIONS = discord.Permissions(
    view_channel=True,
    send_messages=True,
    send_messages_in_threads=True,
    attach_files=True,
    read_message_history=True,
)


class Discord(Platform):
    name = ids.NAME
    title = "Discord"
    limits = Limits(
        command_sign="!",
        resends_safely=True,
        largest_upload=10 << 20,
        paste_seconds=1.5,
        all_messages=[(30, 1)],  # Discord allows 50 requests a second, of all kinds together.
        private_messages=[(5, 5)],
        group_messages=[(5, 5)],
        preview_edits=[(1, 2)],
        indicators=[(1, 2)],
        all_previews=[(10, 1)],
        indicator_seconds=8,  # Discord shows it for ten.
    )

    def __init__(self, http: Http, api_url: str, token: str) -> None:
        self.api = Api(http, api_url, token)
        self._sender = MessageSender(self.api)

    async def connect(self) -> str:
        with needing_token():
            await self.api.log_in()
        self.group_notice = "" if self.api.reads_all else NO_CONTENT
        return f"@{self.api.me['username']}"

    async def listen(self, inbox: Inbox) -> None:
        cursor = Cursor.of(await inbox.cursor(), ids.first_at(time.time()))
        with needing_token():
            await Receiver(self.api, inbox, cursor).run()

    def split(self, message: Message) -> Sequence[Part]:
        return send.split(message)

    async def send(self, to: Address, part: Part, key: str) -> MessageRef:
        return await self._sender.send(to, part, key)

    async def edit(self, at: Address, message: MessageId, part: Part) -> None:
        await self._sender.edit(message, part)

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
                for file in parse.files_in(message):
                    if file["id"] == at[2]:
                        return await self.api.client.http.get_from_cdn(file["url"])
        raise file_withheld(self.title)

    async def private_chat(self, account: str) -> Address | None:
        return ids.private(channel) if (channel := await self.api.open_private(account)) else None

    async def check(self) -> Sequence[Finding]:
        return await _findings(self.api)

    def identify(self, text: str) -> Named | None:
        return ids.identify(text, self.api.client)

    def invitation(self, code: str) -> str:
        return (
            f"Add the bot to a Discord server of yours:\n\n  {_install_link(self.api)}\n\n"
            f"To become the admin, send @{self.api.me['username']} this as a direct message. "
            f"It works once:\n\n  !start {code}\n"
        )


def _install_link(api: Api) -> str:
    """Return the URL at which an operator adds the bot to a server."""
    return discord.utils.oauth_url(api.application["id"], permissions=PERMISSIONS, scopes=["bot"])


async def _findings(api: Api) -> list[Finding]:
    """Check the token and the application's settings, without disturbing a running bot."""
    with checking("Discord", "DISCORD_API_URL"):
        await api.log_in()
        servers = await api.call("GET", "/users/@me/guilds")
    rows = [Finding("Discord", "ok", f"@{api.me['username']}")]
    if not servers:
        found = "The bot is in no server, so nobody can write to it."
        rows.append(Finding("Discord's servers", "warning", found, f"Open {_install_link(api)}"))
    if not api.reads_all:
        found, remedy = NO_CONTENT.split(" To change that, ")
        rows.append(Finding("Discord's channels", "warning", found, remedy))
    if api.application.get("interactions_endpoint_url"):
        found = "Presses go to another program."
        remedy = "Clear the application's Interactions Endpoint URL."
        rows.append(Finding("Discord's buttons", "FAILED", found, remedy))
    return rows
