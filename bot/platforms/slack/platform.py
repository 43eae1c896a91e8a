"""Implements `Platform` for Slack. The methods are documented in `bot.chat.platform`."""

import re
from collections.abc import Sequence

from bot.chat.events import Address, MessageId, MessageRef
from bot.chat.messages import Message
from bot.chat.platform import Finding, Inbox, Limits, Named, Part, Platform, checking, needing_token
from bot.platforms.slack import MANIFEST, blocks, ids, receive
from bot.platforms.slack.api import LARGEST_DOWNLOAD, Api
from bot.platforms.slack.send import MessageSender
from tools.support.http import Http


class Slack(Platform):
    name = ids.NAME
    title = "Slack"
    # Answers are not previewed, since an edited message cannot stop Slack from unfurling its links.
    limits = Limits(
        command_sign="!",
        resends_safely=True,
        largest_download=LARGEST_DOWNLOAD,
        private_messages=[(3, 3)],
        group_messages=[(3, 3)],
    )

    def __init__(self, http: Http, api_url: str, bot_token: str, app_token: str) -> None:
        self._api = Api(http, api_url, bot_token, app_token)
        self._sender = MessageSender(self._api)
        self._started = ids.now()
        self._me = self._handle = ""  # Both are set by `connect`.

    async def connect(self) -> str:
        with needing_token():
            me, _scopes = await self._api.log_in()
        self._me, self._handle = me["user_id"], f"@{me['user']}"
        return self._handle

    async def listen(self, inbox: Inbox) -> None:
        self._sender.forget()
        with needing_token():
            await receive.listen(self._api, self._me, self._started, inbox)

    def split(self, message: Message) -> Sequence[Part]:
        return blocks.parts(message)

    async def send(self, to: Address, part: Part, key: str) -> MessageRef:
        return await self._sender.send(to, part, key)

    async def edit(self, at: Address, message: MessageId, part: Part) -> None:
        await self._sender.edit(at, message, part)

    async def delete(self, at: Address, message: MessageId) -> None:
        await self._api.post("chat.delete", channel=at.chat.id, ts=message)

    async def download(self, handle: str) -> bytes:
        return await self._api.download(handle)

    async def private_chat(self, account: str) -> Address | None:
        return await self._api.private_chat(account)

    async def check(self) -> Sequence[Finding]:
        return await _findings(self._api)

    def identify(self, text: str) -> Named | None:
        return ids.identify(text)

    def invitation(self, code: str) -> str:
        words = f"In Slack, send this to {self._handle} in a direct message to become the admin."
        return f"{words} It works once:\n\n  !start {code}\n"


async def _findings(api: Api) -> list[Finding]:
    """Check the tokens and their scopes, without disturbing a running bot."""
    with checking("Slack", "SLACK_API_URL"):
        me, scopes = await api.log_in()
        # Only the URL is fetched, since an open socket would take events from a running bot.
        await api.socket_url()
    tokens = Finding("Slack tokens", "ok", f"@{me['user']} in {me['team']}")
    if missing := [scope for scope in _needed_scopes() if scope not in scopes]:
        remedy = f"Paste {MANIFEST} under the app's App Manifest, and install the app again."
        return [tokens, Finding("Slack scopes", "FAILED", f"Missing: {', '.join(missing)}", remedy)]
    return [tokens, Finding("Slack scopes", "ok", "The app has all that it needs.")]


def _needed_scopes() -> list[str]:
    listed = MANIFEST.read_text().partition(" bot: [")[2].partition("]")[0]
    return re.findall(r"[\w:.]+", listed)
