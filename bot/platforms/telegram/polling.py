"""Long polling. Asking for the next batch is what confirms the last one."""

import asyncio
import logging
from typing import Any

from telegram.error import BadRequest, Conflict, InvalidToken, RetryAfter, TelegramError

from bot.agent.failures import alert_admins
from bot.platforms.telegram import updates
from bot.platforms.telegram.api import Api, seconds_to_wait
from bot.runtime.intake import Intake
from bot.settings import SettingsError
from storage import Store
from tools.support.i18n import N_

log = logging.getLogger(__name__)

POLL = 20  # Seconds that Telegram holds a poll open.
GRACE = 10  # More than this on top, and the poll has hung.
WRONG_TOKEN = "Telegram refuses TELEGRAM_BOT_TOKEN. Get the bot's token from @BotFather."
RIVAL = N_(
    "Another program is taking this bot's messages, by polling or by a webhook, so I am missing "
    "some. Stop it, or get a new token from @BotFather."
)


async def insist(api: Api, method: str, **parameters: Any) -> Any:
    """Call until Telegram answers. Only a refusal ends the attempt."""
    pause = 0.25
    while True:
        try:
            return await api.call(method, **parameters)
        except InvalidToken:
            raise SettingsError(WRONG_TOKEN) from None
        except (Conflict, BadRequest):
            raise
        except RetryAfter as error:
            await asyncio.sleep(seconds_to_wait(error))
        except TelegramError as error:
            log.warning("Telegram (TELEGRAM_API_URL) is not answering, trying again: %s", error)
            await asyncio.sleep(pause := min(2 * pause, 8))


async def poll(api: Api, intake: Intake, store: Store) -> None:
    await insist(api, "deleteWebhook")
    offset = None
    while True:
        try:
            batch = await insist(
                api,
                "getUpdates",
                offset=offset,
                timeout=POLL,
                allowed_updates=updates.KINDS,
                patience=POLL + GRACE,
            )
        except Conflict as error:
            log.error("%s Telegram said: %s", RIVAL, error)
            await store.write(alert_admins, "rival", RIVAL)
            await asyncio.sleep(3)
            continue
        await asyncio.gather(*map(intake.take, batch))
        intake.pulse()
        # No high-water mark is kept: after a quiet week, ids may begin lower.
        offset = batch[-1]["update_id"] + 1 if batch else None
