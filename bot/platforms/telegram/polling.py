"""Long polling. Asking for the next batch is what confirms the last one."""

import asyncio
import logging

from bot.chat.platform import Inbox, RetryAfter
from bot.platforms.telegram import updates
from bot.platforms.telegram.api import Api, Conflict
from bot.platforms.telegram.intake import Intake
from tools.i18n import N_

log = logging.getLogger(__name__)

POLL = 20  # Seconds that Telegram holds a poll open.
GRACE = 10  # More than this on top, and the poll has hung.
RIVAL_SECONDS = 3
RIVAL = N_(
    "Another program is taking this bot's messages, by polling or by a webhook, so I am missing "
    "some. Stop it, or get a new token from @BotFather."
)


class Poller:
    def __init__(self, api: Api, intake: Intake) -> None:
        self._api, self._intake = api, intake
        self._has_begun = False
        self._offset: int | None = None

    async def listen(self, inbox: Inbox) -> None:
        if not self._has_begun:  # A webhook that is set later is a rival's, and is only reported.
            await self._api.call("deleteWebhook")
            self._has_begun = True
        while True:
            try:
                batch = await self._api.call(
                    "getUpdates",
                    offset=self._offset,
                    timeout=POLL,
                    allowed_updates=updates.KINDS,
                    silence=POLL + GRACE,
                )
            except Conflict as error:
                log.error("%s Telegram said: %s", RIVAL, error)
                await inbox.alert("rival", RIVAL)
                raise RetryAfter(RIVAL_SECONDS) from None
            await asyncio.gather(*(self._intake.take(inbox, update) for update in batch))
            inbox.pulse()
            # No high-water mark is kept: after a quiet week, ids may begin lower.
            self._offset = batch[-1]["update_id"] + 1 if batch else None
