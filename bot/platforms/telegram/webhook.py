"""Receives updates by webhook. Answering 200 confirms one, so we answer after the commit."""

import asyncio
import datetime
import hashlib
import hmac
import logging

from aiohttp import web
from telegram import Bot
from yarl import URL

from bot.chat.platform import Inbox, Refused
from bot.platforms.telegram import fields
from bot.platforms.telegram.api import translating_errors
from bot.platforms.telegram.receive import Receiver
from tools.support.credentials import matches

log = logging.getLogger(__name__)

HEADER = "X-Telegram-Bot-Api-Secret-Token"
COMMIT_SECONDS = 10  # If a commit takes longer, Telegram is told to try again.
CHECK_SECONDS = 60


class Webhook:
    def __init__(self, bot: Bot, receiver: Receiver, url: str) -> None:
        self._bot = bot
        self._receiver = receiver
        self._url = url
        self._is_set = False
        self._last_failure: datetime.datetime | None = None  # As Telegram last reported it.
        # The secret is derived from the token, so it is the same on every machine.
        self._secret = hmac.new(bot.token.encode(), b"webhook", hashlib.sha256).hexdigest()

    def route(self, inbox: Inbox) -> web.RouteDef:
        async def receive(request: web.Request) -> web.Response:
            return await self._receive(inbox, request)

        return web.post(URL(self._url).path, receive)

    async def listen(self, inbox: Inbox) -> None:
        """Registers the webhook, and then keeps checking that Telegram's deliveries arrive."""
        if not self._is_set:
            await self._set()
            inbox.pulse()
            await asyncio.sleep(CHECK_SECONDS)
        while True:
            with translating_errors():
                info = await self._bot.get_webhook_info()
            is_failing = info.pending_update_count and info.last_error_date != self._last_failure
            self._last_failure = info.last_error_date
            if info.url == self._url and not is_failing:
                inbox.pulse()
            else:
                why = info.last_error_message or "the webhook was changed"
                log.error("Telegram is not delivering to us: %s", why)
            await asyncio.sleep(CHECK_SECONDS)

    async def _set(self) -> None:
        try:
            with translating_errors():
                await self._bot.set_webhook(
                    self._url, secret_token=self._secret, allowed_updates=list(fields.UPDATE_KINDS)
                )
        except Refused as error:
            raise Refused(f"Telegram refuses SAYSO_WEBHOOK_URL: {error}") from None
        self._is_set = True

    async def _receive(self, inbox: Inbox, request: web.Request) -> web.Response:
        if not self._receiver.me:
            raise web.HTTPServiceUnavailable
        if not matches(request.headers.get(HEADER, ""), self._secret):
            raise web.HTTPForbidden
        try:
            update = await request.json()
            if type(update["update_id"]) is not int or not 0 <= update["update_id"] < 2**63:
                raise ValueError
        except (ValueError, LookupError, TypeError, RecursionError):
            raise web.HTTPBadRequest from None
        try:
            await asyncio.wait_for(self._receiver.take(inbox, update), COMMIT_SECONDS)
        except TimeoutError:
            raise web.HTTPServiceUnavailable from None
        return web.Response()
