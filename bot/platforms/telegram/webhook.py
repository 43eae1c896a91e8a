"""Updates by webhook. Answering 200 is what confirms one."""

import asyncio
import hashlib
import hmac
import logging

from aiohttp import web
from yarl import URL

from bot.chat.platform import Inbox, Refused
from bot.platforms.telegram import updates
from bot.platforms.telegram.api import Api
from bot.platforms.telegram.intake import Intake

log = logging.getLogger(__name__)

HEADER = "X-Telegram-Bot-Api-Secret-Token"
COMMIT_SECONDS = 10  # After that, Telegram is told to try again.
CHECK_SECONDS = 60


class Webhook:
    def __init__(self, api: Api, intake: Intake, url: str, token: str) -> None:
        self._api, self._intake, self._url = api, intake, url
        self._is_set = False
        self._last_error: int | None = None  # When a delivery last failed, as Telegram tells it.
        # The same on every machine and after every restart, with nothing to store.
        self._secret = hmac.new(token.encode(), b"webhook", hashlib.sha256).hexdigest()

    def route(self, inbox: Inbox) -> web.RouteDef:
        async def receive(request: web.Request) -> web.Response:
            return await self._receive(inbox, request)

        return web.post(URL(self._url).path, receive)

    async def listen(self, inbox: Inbox) -> None:
        """Tell Telegram where we are, and watch that its deliveries arrive."""
        if not self._is_set:
            await self._set()
            inbox.pulse()
            await asyncio.sleep(CHECK_SECONDS)
        while True:
            info = await self._api.call("getWebhookInfo")
            error = info.get("last_error_date")
            failing = info.get("pending_update_count") and error != self._last_error
            self._last_error = error
            if info["url"] == self._url and not failing:
                inbox.pulse()
            else:
                why = info.get("last_error_message", "the webhook was changed")
                log.error("Telegram is not delivering to us: %s", why)
            await asyncio.sleep(CHECK_SECONDS)

    async def _set(self) -> None:
        try:
            await self._api.call(
                "setWebhook",
                url=self._url,
                secret_token=self._secret,
                allowed_updates=updates.KINDS,
            )
        except Refused as error:
            raise Refused(f"Telegram refuses SAYSO_WEBHOOK_URL: {error}") from None
        self._is_set = True

    async def _receive(self, inbox: Inbox, request: web.Request) -> web.Response:
        if not self._intake.me:
            raise web.HTTPServiceUnavailable
        given = request.headers.get(HEADER, "").encode(errors="replace")
        if not hmac.compare_digest(given, self._secret.encode()):
            raise web.HTTPForbidden
        try:
            update = await request.json()
            if type(update["update_id"]) is not int or not 0 <= update["update_id"] < 2**63:
                raise ValueError
        except (ValueError, LookupError, TypeError, RecursionError):
            raise web.HTTPBadRequest from None
        try:
            await asyncio.wait_for(self._intake.take(inbox, update), COMMIT_SECONDS)
        except TimeoutError:
            raise web.HTTPServiceUnavailable from None
        return web.Response()
