"""Slack as a `Platform`. Its methods are described there."""

from collections.abc import Sequence

from bot.chat.events import Address, MessageId, MessageRef
from bot.chat.messages import Message
from bot.chat.platform import Finding, Inbox, Limits, Named, Part, Platform, needing_token
from bot.platforms.slack import blocks, checks, ids, socket_mode
from bot.platforms.slack.api import LARGEST_DOWNLOAD, Api
from bot.platforms.slack.sending import Sending
from tools.support.http import Http


class Slack(Platform):
    name = ids.NAME
    title = "Slack"
    # There are no previews: an answer made by edits could not turn off the unfurling of its links.
    limits = Limits(
        command_sign="!",
        resends_safely=True,
        largest_download=LARGEST_DOWNLOAD,
        private_messages=[(3, 3)],
        group_messages=[(3, 3)],
    )

    def __init__(self, http: Http, api_url: str, bot_token: str, app_token: str) -> None:
        self._api = Api(http, api_url, bot_token, app_token)
        self._sending = Sending(self._api)
        self._started = ids.now()
        self._me = self._handle = ""  # Known once the bot has logged in.

    async def connect(self) -> str:
        with needing_token():
            me, _scopes = await self._api.log_in()
        self._me, self._handle = me["user_id"], f"@{me['user']}"
        return self._handle

    async def listen(self, inbox: Inbox) -> None:
        self._sending.forget()
        with needing_token():
            await socket_mode.listen(self._api, self._me, self._started, inbox)

    def split(self, message: Message) -> Sequence[Part]:
        return blocks.parts(message)

    async def send(self, to: Address, part: Part, key: str) -> MessageRef:
        return await self._sending.send(to, part, key)

    async def edit(self, at: Address, message: MessageId, part: Part) -> None:
        await self._sending.edit(at, message, part)

    async def delete(self, at: Address, message: MessageId) -> None:
        await self._api.post("chat.delete", channel=at.chat.id, ts=message)

    async def download(self, handle: str) -> bytes:
        return await self._api.download(handle)

    async def private_chat(self, account: str) -> Address | None:
        return await self._api.private_chat(account)

    async def check(self) -> Sequence[Finding]:
        return await checks.findings(self._api)

    def identify(self, text: str) -> Named | None:
        return ids.identify(text)

    def invitation(self, code: str) -> str:
        words = f"In Slack, send this to {self._handle} in a direct message to become the admin."
        return f"{words} It works once:\n\n  !start {code}\n"
