"""Implements `Platform` for Telegram. `bot/chat/platform.py` describes the methods."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bot.chat.events import Address, MessageId, MessageRef
from bot.chat.messages import Message, Span
from bot.chat.platform import Finding, Inbox, Limits, Menu, Named, Part, needing_token
from bot.platforms.telegram import api, checks, ids, menus, parts
from bot.platforms.telegram.receive import Poller, Receiver
from bot.platforms.telegram.send import Outgoing
from tools.support.http import Http

if TYPE_CHECKING:
    from aiohttp.web import RouteDef

    from bot.platforms.telegram.webhook import Webhook

PREVIEW_SECONDS = 2  # A preview that takes longer would hold up the answer.


class Telegram:
    name = ids.NAME
    title = "Telegram"
    limits = Limits(
        largest_download=api.LARGEST_DOWNLOAD,
        largest_upload=50_000_000,
        paste_length=2500,
        paste_seconds=1.5,
        all_messages=[(30, 1)],
        # An approval may bring four messages at once. After those, one a second is allowed.
        private_messages=[*((count, count - 3) for count in (4, 5, 6, 7, 8, 12)), (30, 30)],
        group_messages=[(3, 3), (20, 60)],
        # Drafts and the indicator share 20 calls in 5 s and 40 in 30 s.
        drafts=[(1, 1)],
        indicators=[(2, 1), (10, 30)],
        # A group's previews are real messages, and leave room for its replies.
        preview_edits=[(1, 2.5), (12, 60)],
        all_previews=[(20, 1)],
        indicator_seconds=4,  # Telegram shows the typing indicator for five seconds.
        draft_seconds=20,  # Telegram shows a draft for thirty seconds.
        menu_languages=tuple(menus.LANGUAGE_CODES),
    )

    def __init__(
        self, http: Http, api_url: str, token: str, webhook_url: str | None = None
    ) -> None:
        self.group_notice = ""
        self._bot = api.make_bot(http, api_url, token)
        self._receiver = Receiver(self._bot)
        self._poller = Poller(self._bot, self._receiver)
        self._outgoing = Outgoing(self._bot)
        self._webhook_url = webhook_url
        self._webhook: Webhook | None = None
        if webhook_url:
            from bot.platforms.telegram import webhook  # The web server is slow to import.

            self._webhook = webhook.Webhook(self._bot, self._receiver, webhook_url)

    async def connect(self) -> str:
        with needing_token(), api.translating_errors():
            me = await self._bot.get_me()
        self._receiver.me = me
        self.group_notice = checks.PRIVACY if checks.has_privacy_mode(me) else ""
        return f"@{me.username}"

    async def listen(self, inbox: Inbox) -> None:
        with needing_token():
            await (self._webhook or self._poller).listen(inbox)

    def routes(self, inbox: Inbox) -> Sequence["RouteDef"]:
        return [self._webhook.route(inbox)] if self._webhook else []

    def split(self, message: Message) -> Sequence[Part]:
        return parts.of(message)

    async def send(self, to: Address, part: Part, key: str) -> MessageRef:
        return await self._outgoing.send(to, part, key)

    async def edit(self, at: Address, message: MessageId, part: Part) -> None:
        await self._outgoing.edit(at, message, part)

    async def delete(self, at: Address, message: MessageId) -> None:
        await self._outgoing.delete(at, message, PREVIEW_SECONDS)

    async def show_work(self, at: Address, draft: Span | None) -> bool:
        if draft is None:
            await self._outgoing.show_typing(at, PREVIEW_SECONDS)
        elif at.is_group:
            return False  # Telegram has drafts only in private chats.
        else:
            await self._outgoing.show_draft(at, draft, PREVIEW_SECONDS)
        return True

    async def download(self, handle: str) -> bytes:
        return await api.download(self._bot, handle)

    async def private_chat(self, account: str) -> Address | None:
        named = ids.identify(account)
        return Address(named.id, is_group=False) if named and not named.is_group else None

    async def set_commands(self, menu: Menu, account: str | None) -> None:
        if account is None:
            await menus.set_for_all(self._bot, menu)
        else:
            await menus.set_for(self._bot, menu, account)

    async def check(self) -> Sequence[Finding]:
        with needing_token():
            return await checks.findings(self._bot, self._webhook_url)

    def identify(self, text: str) -> Named | None:
        return ids.identify(text)

    def invitation(self, code: str) -> str:
        assert self._receiver.me, "The link is known only after connect()."
        return f"Open this link to become the admin. It works once:\n\n  {self.start_link(code)}\n"

    def start_link(self, code: str) -> str | None:
        me = self._receiver.me
        return f"https://t.me/{me.username}?start={code}" if me else None
