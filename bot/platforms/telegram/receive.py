"""Polls for updates and hands them to the inbox.

An update is confirmed to Telegram only after the inbox has committed it, so a crash loses nothing.
The library's `Updater` confirms first, which is why it is not used.
"""

import asyncio
import contextlib
import logging

from telegram import Bot, User
from telegram.constants import CallbackQueryLimit

from bot.chat.platform import Inbox, RetryAfter
from bot.platforms.telegram import parse
from bot.platforms.telegram.api import Conflict, get_raw_updates, translating_errors
from bot.platforms.telegram.fields import Json
from tools.i18n import N_, _

log = logging.getLogger(__name__)

POLL_SECONDS = 20  # Telegram holds a poll open for this long.
GRACE_SECONDS = 10  # A poll that takes this much longer has hung.
RIVAL_SECONDS = 3
RIVAL = N_(
    "Another program is taking this bot's messages, by polling or by a webhook, so I am missing "
    "some. Stop it, or get a new token from @BotFather."
)


class Receiver:
    """Takes updates one at a time, whether they come by polling or by webhook."""

    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self.me: User | None = None  # It is known once the bot has logged in.

    async def take(self, inbox: Inbox, update: Json) -> None:
        """Parses and commits an update. Once this returns, the update may be confirmed."""
        assert self.me, "Updates are taken only after connect()."
        toast = ""
        try:
            event = parse.event(update, self.me)
        except Exception:  # Left unconfirmed, it would hold up every update after it.
            log.exception("Update %s cannot be handled, and is set aside.", update["update_id"])
            event = parse.garbled(update)
            toast = _("Something went wrong with that message, so I have set it aside.")
        if event:
            toast = await inbox.take(str(update["update_id"]), event) or toast
        # The id is read from the JSON, so that even a press that cannot be parsed is answered.
        with contextlib.suppress(KeyError, TypeError):
            inbox.spawn(self._answer_press(update["callback_query"]["id"], toast))

    async def _answer_press(self, press_id: str, toast: str) -> None:
        text = toast[: CallbackQueryLimit.ANSWER_CALLBACK_QUERY_TEXT_LENGTH]
        with translating_errors():
            await self._bot.answer_callback_query(press_id, text)


class Poller:
    """Gets updates by long polling. Asking for the next batch confirms the last one."""

    def __init__(self, bot: Bot, receiver: Receiver) -> None:
        self._bot = bot
        self._receiver = receiver
        self._has_begun = False
        self._offset: int | None = None

    async def listen(self, inbox: Inbox) -> None:
        # A webhook that is set later belongs to another program, and is only reported.
        if not self._has_begun:
            with translating_errors():
                await self._bot.delete_webhook()
            self._has_begun = True
        while True:
            try:
                batch = await get_raw_updates(
                    self._bot, self._offset, POLL_SECONDS, POLL_SECONDS + GRACE_SECONDS
                )
            except Conflict as error:
                log.error("%s Telegram said: %s", RIVAL, error)
                await inbox.alert("rival", RIVAL)
                raise RetryAfter(RIVAL_SECONDS) from None
            await asyncio.gather(*(self._receiver.take(inbox, update) for update in batch))
            inbox.pulse()
            # An empty batch resets the offset, because after a quiet week ids may begin lower.
            self._offset = batch[-1]["update_id"] + 1 if batch else None
