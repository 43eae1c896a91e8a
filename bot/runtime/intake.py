"""Commits updates. Only after that may they be confirmed to Telegram."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator

from telegram.error import TelegramError

from bot.chat.messages import tell
from bot.commands.router import Router
from bot.platforms.telegram import updates
from bot.platforms.telegram.api import Api, Json
from storage import Db, Store, inbox, people
from tools.support.i18n import _, speaking

log = logging.getLogger(__name__)

STUCK_AFTER = 90  # Seconds without a sign that updates can reach us.


class Intake:
    def __init__(
        self, api: Api, me: updates.Me, store: Store, router: Router, tasks: asyncio.TaskGroup
    ) -> None:
        self._api, self._me, self._store = api, me, store
        self._reception, self._tasks = router, tasks
        self._pulsed: float | None = None

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """While this process is the one that takes updates in."""
        self.pulse()
        try:
            yield
        finally:
            self._pulsed = None

    def pulse(self) -> None:
        self._pulsed = time.monotonic()

    def is_stuck(self) -> bool:
        return self._pulsed is not None and time.monotonic() > self._pulsed + STUCK_AFTER

    async def take(self, update: Json) -> None:
        toast = ""
        try:
            if event := updates.parse(update, self._me):
                toast = await self._store.write(self._reception.receive, event, update["update_id"])
        except Exception:
            log.exception("Update %s cannot be handled, and is set aside.", update["update_id"])
            await self._store.write(_set_aside, update)
            toast = _("Something went wrong with that message, so I have set it aside.")
        with contextlib.suppress(KeyError, TypeError):
            self._tasks.create_task(self._answer(update["callback_query"]["id"], toast))

    async def _answer(self, press_id: str, toast: str) -> None:
        with contextlib.suppress(TelegramError):  # Too late for a toast; the press still counted.
            await self._api.call(
                "answerCallbackQuery", callback_query_id=press_id, text=toast[:200]
            )


def _set_aside(db: Db, update: Json) -> None:
    try:
        address = updates.address(update["message"])
    except (KeyError, TypeError, ValueError, AttributeError):
        return
    person = people.get(db, address.chat)
    if person.role in (people.Role.ADMIN, people.Role.MEMBER) and inbox.add(
        db, update["update_id"]
    ):
        with speaking(person.language):
            tell(db, address, _("Something went wrong with that message, so I have set it aside."))
