"""Makes the servers around Sayso slow and unreliable, so that kills land inside its requests."""

import asyncio
import contextlib
from collections import Counter

from aiohttp import web

from tests.doubles.model import Fail, Raw, chunk

RATE = 0.04  # Of requests to Telegram and the model. Sending a mail fails twice as often.
FLOOD = {"ok": False, "description": "Too Many Requests", "parameters": {"retry_after": 1}}


class Faults:
    def __init__(self, random):
        self.random = random
        self.rate = 0
        self.in_flight = Counter()  # The requests that each server is holding now.

    def _strikes(self, times=1):
        return self.random.random() < self.rate * times

    @contextlib.contextmanager
    def _holding(self, server):
        self.in_flight[server] += 1
        try:
            yield
        finally:
            self.in_flight[server] -= 1

    async def _delay(self, server, longest):
        with self._holding(server):
            await asyncio.sleep(self.random.uniform(0, longest))

    async def model(self):
        """Return a failure, or None if the model is to answer."""
        await self._delay("the model", 0.03)
        failures = [Fail(500), Fail(429), Raw([chunk(content="Half")], done=False)]
        return self.random.choice(failures) if self._strikes() else None

    async def telegram(self, method, serve):
        if method not in ("sendMessage", "editMessageText", "getUpdates"):
            return await serve()
        if not self._strikes():
            answer = await serve()
            await self._delay("Telegram", 0.005)
            return answer
        if self.random.random() < 0.3:
            await serve()  # It is done, but Sayso never learns of it.
        if self.random.random() < 0.2:
            return web.json_response(FLOOD, status=429)
        return web.Response(status=502, text="{}")

    def spoil(self, smtp):
        """Have an SMTP server refuse some mails, and take others but hang up without a word."""

        async def judge():
            await self._delay("SMTP", 0.02)
            return self.random.choice(["451 Later", ""]) if self._strikes(2) else "250 OK"

        smtp.judge, smtp.pause = judge, 0.02  # The pause comes after the mail is taken.

    async def graph(self, request, handler):
        """Lose some requests to send a mail, and the answers to some others."""
        if not request.path.endswith("/send"):
            return await handler(request)
        await self._delay("Graph", 0.1)
        if self._strikes(2):
            return web.Response(status=502)
        answer = await handler(request)
        await self._delay("Graph", 0.1)
        return web.Response(status=502) if self._strikes(2) else answer
