"""Updates by webhook. Answering 200 is what confirms one."""

import asyncio
import hashlib
import hmac
import logging

from aiohttp import web
from telegram.error import BadRequest
from yarl import URL

from bot.platforms.telegram import updates
from bot.platforms.telegram.api import Api
from bot.platforms.telegram.polling import insist
from bot.runtime.intake import Intake
from bot.runtime.server import matches
from bot.settings import SettingsError

log = logging.getLogger(__name__)

HEADER = "X-Telegram-Bot-Api-Secret-Token"
PATIENCE = 10  # Seconds for the commit. After that, Telegram is told to try again.
CHECK_EVERY = 60


class Webhook:
    def __init__(self, url: str, token: str, intake: Intake) -> None:
        self._url, self._intake = url, intake
        # The same on every machine and after every restart, with nothing to store.
        self._secret = hmac.new(token.encode(), b"webhook", hashlib.sha256).hexdigest()

    @property
    def route(self) -> web.RouteDef:
        return web.post(URL(self._url).path, self._receive)

    async def keep(self, api: Api) -> None:
        """Tell Telegram where we are, and watch that its deliveries arrive."""
        try:
            await insist(
                api,
                "setWebhook",
                url=self._url,
                secret_token=self._secret,
                allowed_updates=updates.KINDS,
            )
        except BadRequest as error:
            raise SettingsError(f"Telegram refuses SAYSO_WEBHOOK_URL: {error}") from None
        last_error = None
        while True:
            await asyncio.sleep(CHECK_EVERY)
            info = await insist(api, "getWebhookInfo")
            failing = info.get("pending_update_count") and info.get("last_error_date") != last_error
            last_error = info.get("last_error_date")
            if info["url"] == self._url and not failing:
                self._intake.pulse()
            else:
                why = info.get("last_error_message", "the webhook was changed")
                log.error("Telegram is not delivering to us: %s", why)

    async def _receive(self, request: web.Request) -> web.Response:
        if not matches(request.headers.get(HEADER, ""), self._secret):
            raise web.HTTPForbidden
        try:
            update = await request.json()
            if type(update["update_id"]) is not int or not 0 <= update["update_id"] < 2**63:
                raise ValueError
        except (ValueError, LookupError, TypeError, RecursionError):
            raise web.HTTPBadRequest from None
        try:
            await asyncio.wait_for(self._intake.take(update), PATIENCE)
        except TimeoutError:
            raise web.HTTPServiceUnavailable from None
        return web.Response()
