"""Keeps one connection to the mailbox while any watch exists, and commits what comes."""

import asyncio
import contextlib
import logging
import selectors
import socket
import time
from functools import partial

from imapclient import IMAPClient

from bot.approval.policy import Policy
from bot.chat.outgoing import alert_admins
from bot.runtime.backoff import Backoff
from bot.services import watches as watching
from storage import Store, watches
from tools import ToolError
from tools.builtin.mail.bodies import in_reading_thread
from tools.builtin.mail.imap import FAILURES, LoginRefused, hang_up
from tools.builtin.mail.watch_news import End, Inbox
from tools.declare import in_thread
from tools.i18n import N_
from tools.support.redaction import redact

log = logging.getLogger(__name__)

# All in seconds.
TICK = 0.5  # How soon a mail, or a change to the watches, is noticed.
POLL = 10.0  # For a server without IDLE.
# The client can miss word of a mail that comes just as IDLE begins. So IDLE is renewed soon after
# any news, and then less and less often.
FIRST_IDLE, LONGEST_IDLE = 2.0, 120.0
QUIET, LONGEST_GATHERING = 1.0, 10.0  # Mails that follow each other closely are told together.
HELD = 30.0  # A watch that has told too often is left alone so long.
LONGEST_BACKOFF = 60.0
REFUSED = N_("The mailbox refuses my login, so watches hear of no mail. Run `sayso doctor`.")


class Watcher:
    def __init__(self, inbox: Inbox, store: Store, policy: Policy) -> None:
        self._inbox, self._store, self._policy = inbox, store, policy
        self._backoff = Backoff("The mailbox", LONGEST_BACKOFF)
        self._held: dict[int, float] = {}  # Until when, for each watch's number.

    async def run(self) -> None:
        """Until it is cancelled, through any outage."""
        while True:
            try:
                while not await self._store.read(watches.numbers):
                    await asyncio.sleep(2 * TICK)
                client = await self._inbox.mailbox.connect()
                try:
                    await self._attend(client)
                finally:
                    # Closing alone would wait for a thread that waits for the server.
                    with contextlib.suppress(OSError):
                        client.socket().shutdown(socket.SHUT_RDWR)
                    hang_up(client)
            except Exception as error:
                if isinstance(error, LoginRefused):
                    await self._store.write(alert_admins, "watch login", REFUSED)
                elif not isinstance(error, (*FAILURES, ToolError)):
                    log.exception("The watches failed.")
                await self._backoff.wait(ToolError(redact(str(error))))

    async def _attend(self, client: IMAPClient) -> None:
        """Until no watch is left."""
        idles = await in_thread(partial(client.has_capability, "IDLE"))
        seen, seconds = await self._end(client), FIRST_IDLE
        while numbers := await self._look(client, seen):
            if (end := await self._end(client)) == seen:
                if idles:
                    await in_thread(client.idle)
                    undisturbed = await self._wait(client, numbers, seconds)
                    await in_thread(client.idle_done)
                else:
                    undisturbed = await self._wait(None, numbers, POLL)
                end = await self._end(client)
                if undisturbed and seconds > FIRST_IDLE:  # A server may drop every IDLE soon.
                    self._backoff.reset()
                seconds = min(2 * seconds, LONGEST_IDLE)
            if end != seen:
                seen, seconds = await self._gathered(client, end), FIRST_IDLE

    async def _look(self, client: IMAPClient, end: End) -> list[int]:
        """Bring each watch up to `end`. Returns their numbers."""
        ours, now = await self._store.read(watches.ours), time.monotonic()
        self._held = {number: until for number, until in self._held.items() if until > now}
        for reminder in ours:
            if not (watch := reminder.watch) or reminder.id in self._held:
                continue
            try:
                news = await in_reading_thread(
                    partial(self._inbox.news, client, end, watch, reminder.is_task)
                )
            except IMAPClient.AbortError:
                raise
            except IMAPClient.Error as error:  # One refused search must not stop the others.
                log.warning("The mailbox refused watch %d: %s", reminder.id, redact(str(error)))
                self._held[reminder.id] = now + HELD
                continue
            if news.cursor == watch.cursor:
                continue
            if await self._store.write(watching.hear, self._policy, reminder, news):
                self._backoff.reset()
            else:
                self._held[reminder.id] = now + HELD
        return [reminder.id for reminder in ours]

    async def _wait(self, idling: IMAPClient | None, numbers: list[int], seconds: float) -> bool:
        """False if the server speaks or hangs up first, or the watches change."""
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            await asyncio.sleep(TICK)
            if idling and _has_spoken(idling):
                return False
            if await self._store.read(watches.numbers) != numbers:
                return False
        return True

    async def _gathered(self, client: IMAPClient, end: End) -> End:
        until, before = time.monotonic() + LONGEST_GATHERING, None
        while end != before and time.monotonic() < until:
            await asyncio.sleep(QUIET)
            before, end = end, await self._end(client)
        return end

    async def _end(self, client: IMAPClient) -> End:
        end: End = await in_thread(partial(self._inbox.open, client))
        return end


def _has_spoken(client: IMAPClient) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(client.socket(), selectors.EVENT_READ)
        return bool(selector.select(0))
