"""Hands updates to the inbox. Only after that may they be confirmed to Telegram."""

import contextlib
import logging

from bot.chat.platform import Inbox
from bot.platforms.telegram import updates
from bot.platforms.telegram.api import Api, Json
from tools.i18n import _

log = logging.getLogger(__name__)

LONGEST_TOAST = 200


class Intake:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.me: updates.Me | None = None  # Known once the bot has logged in.

    async def take(self, inbox: Inbox, update: Json) -> None:
        assert self.me, "Updates are taken only after connect()."
        toast = ""
        try:
            event = updates.parse(update, self.me)
        except Exception:  # Left unconfirmed, it would hold up every update after it.
            log.exception("Update %s cannot be handled, and is set aside.", update["update_id"])
            event = updates.garbled(update)
            toast = _("Something went wrong with that message, so I have set it aside.")
        if event:
            toast = await inbox.take(str(update["update_id"]), event) or toast
        with contextlib.suppress(KeyError, TypeError):
            inbox.spawn(self._answer(update["callback_query"]["id"], toast))

    async def _answer(self, press_id: str, toast: str) -> None:
        await self._api.call(
            "answerCallbackQuery", callback_query_id=press_id, text=toast[:LONGEST_TOAST]
        )
