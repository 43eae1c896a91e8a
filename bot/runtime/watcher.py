"""Waits for new mail while any watch exists, and hands each watch the mail that matches it."""

import asyncio
import contextlib
import logging
import time

from bot.approval.policy import Policy
from bot.chat.outgoing import alert_admins
from bot.runtime.backoff import Backoff
from bot.services.watches import handle_news
from storage import Store, watches
from storage.reminders import Reminder
from tools import ToolError
from tools.builtin.mail.arrivals import WatchMatcher
from tools.connections.mailbox import LoginRefused, MailboxUnavailable
from tools.i18n import N_
from tools.support.redaction import redact

log = logging.getLogger(__name__)

# All of these are in seconds.
TICK = 0.5  # How soon a change to the watches is noticed.
# A back end can miss a mail that comes just as a wait begins. So the first wait after any news is
# short, and each later one is twice as long.
FIRST_WAIT, LONGEST_WAIT = 2.0, 120.0
QUIET, LONGEST_BURST = 1.0, 10.0  # Mails that follow each other closely are reported together.
HELD = 30.0  # How long a watch is skipped after it hits its rate limit or its search fails.
LONGEST_BACKOFF = 60.0
REFUSED = N_("The mailbox refuses my login, so watches hear of no mail. Run `sayso doctor`.")


class Watcher:
    """Serves the watches on one mailbox, which it closes whenever there are none."""

    def __init__(self, matcher: WatchMatcher, store: Store, policy: Policy) -> None:
        self._matcher = matcher
        self._mailbox = matcher.mailbox
        self._store = store
        self._policy = policy
        self._backoff = Backoff("The mailbox", LONGEST_BACKOFF)
        self._held_until: dict[int, float] = {}  # By the watch's number.

    async def run(self) -> None:
        """Run until cancelled, and retry after any outage."""
        while True:
            try:
                while not await self._store.read(watches.numbers):
                    await asyncio.sleep(2 * TICK)
                with contextlib.closing(self._mailbox):
                    await self._serve()
            except Exception as error:
                if isinstance(error, LoginRefused):
                    await self._store.write(alert_admins, "watch login", REFUSED)
                elif not isinstance(error, ToolError):
                    log.exception("The watches failed.")
                await self._backoff.wait(ToolError(redact(str(error))))

    async def _serve(self) -> None:
        """Update the watches and wait for mail, in turn, until no watch is left."""
        state = await self._mailbox.inbox_state()
        seconds = FIRST_WAIT
        up_to_date: set[tuple[int, str]] = set()  # The numbers and cursors that have seen `state`.
        while ours := await self._store.read(watches.ours):
            for reminder in ours:
                assert reminder.watch
                is_behind = (reminder.id, reminder.watch.cursor) not in up_to_date
                if is_behind and (cursor := await self._update(reminder)):
                    up_to_date.add((reminder.id, cursor))
            new_state = await self._wait(state, seconds, [reminder.id for reminder in ours])
            if new_state == state:
                # A short wait proves little, since a server may drop every long one.
                if seconds > FIRST_WAIT:
                    self._backoff.reset()
                seconds = min(2 * seconds, LONGEST_WAIT)
            else:
                state = await self._after_burst(new_state)
                seconds = FIRST_WAIT
                up_to_date.clear()

    async def _update(self, reminder: Reminder) -> str | None:
        """Deal with a watch's new mail. Returns its new cursor, or None if it has to wait."""
        assert reminder.watch
        now = time.monotonic()
        self._held_until = {number: end for number, end in self._held_until.items() if end > now}
        if reminder.id in self._held_until:
            return None
        try:
            news = await self._matcher.news(reminder.watch, with_text=reminder.is_task)
        except MailboxUnavailable:
            raise
        except ToolError as error:  # One refused search must not stop the other watches.
            log.warning("The mailbox refused watch %d: %s", reminder.id, redact(str(error)))
        else:
            if news.cursor == reminder.watch.cursor:
                return news.cursor
            if await self._store.write(handle_news, self._policy, reminder, news):
                self._backoff.reset()
                return news.cursor
        self._held_until[reminder.id] = now + HELD
        return None

    async def _wait(self, state: str, seconds: float, numbers: list[int]) -> str:
        """Wait for mail, but stop if a watch is made or cancelled. Returns the inbox's state."""
        stop = asyncio.Event()
        waiting = asyncio.create_task(self._mailbox.wait_for_mail(state, seconds, stop))
        try:
            while not waiting.done():
                if await self._store.read(watches.numbers) != numbers:
                    stop.set()
                await asyncio.wait([waiting], timeout=TICK)
            return waiting.result()
        finally:
            waiting.cancel()

    async def _after_burst(self, state: str) -> str:
        """Wait until mail has stopped coming for a moment. Returns the inbox's state."""
        deadline = time.monotonic() + LONGEST_BURST
        earlier = None
        while state != earlier and time.monotonic() < deadline:
            await asyncio.sleep(QUIET)
            earlier = state
            state = await self._mailbox.inbox_state()
        return state
