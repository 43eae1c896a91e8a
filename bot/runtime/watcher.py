"""Waits for new mail in every watched mailbox, and hands each watch the mail that matches it."""

import asyncio
import contextlib
import logging
import time
from dataclasses import replace

from bot.approval.policy import Policy
from bot.chat.outgoing import alert_admins
from bot.runtime.backoff import Backoff
from bot.services.watches import handle_news
from storage import Store, watches
from storage.ids import ConnectionId
from storage.reminders import Reminder
from storage.watches import Source
from tools import ToolError
from tools.builtin.mail.arrivals import WatchMatcher
from tools.builtin.mail.senders import untagged
from tools.connections.mailbox import LoginRefused, Mailbox, MailboxUnavailable
from tools.connections.pool import Pool
from tools.i18n import N_
from tools.support.redaction import redact

log = logging.getLogger(__name__)

# All of these are in seconds.
TICK = 1.0  # How soon a change to the watches or the connections is noticed.
# A back end can miss a mail that comes just as a wait begins. So the first wait after any news is
# short, and each later one is twice as long.
FIRST_WAIT, LONGEST_WAIT = 2.0, 120.0
QUIET, LONGEST_BURST = 1.0, 10.0  # Mails that follow each other closely are reported together.
HELD = 30.0  # How long a watch is skipped after it hits its rate limit or its search fails.
LONGEST_BACKOFF = 60.0
# The pause after a refused login doubles each time. Servers lock an account that fails too often.
FIRST_REFUSAL_PAUSE, LONGEST_REFUSAL_PAUSE = 600.0, 3600.0
REFUSED = N_("The mailbox refuses my login, so watches hear of no mail. Run `sayso doctor`.")


class Watcher:
    """Keeps one task running for each connection that has a watch, as the store lists them."""

    def __init__(self, pool: Pool, store: Store, policy: Policy) -> None:
        self._pool = pool
        self._store = store
        self._policy = policy
        self._running: dict[Source, tuple[InboxWatcher, asyncio.Task[None]]] = {}

    async def run(self) -> None:
        """Run until cancelled."""
        backoff = Backoff("The database", LONGEST_BACKOFF)
        async with asyncio.TaskGroup() as tasks:
            while True:
                try:
                    wanted = await self._store.read(watches.to_serve)
                except Exception as error:
                    await backoff.wait(ToolError(redact(str(error))))
                    continue
                backoff.reset()
                self._follow(wanted, tasks)
                await asyncio.sleep(TICK)

    def _follow(self, wanted: dict[Source, list[int]], tasks: asyncio.TaskGroup) -> None:
        """Start and stop tasks. New settings make a new source, so its task starts afresh."""
        for source in self._running.keys() - wanted.keys():
            _inbox, task = self._running.pop(source)
            task.cancel()
        for source, numbers in wanted.items():
            if source not in self._running:
                inbox = InboxWatcher(
                    source.connection_id, numbers, self._pool, self._store, self._policy
                )
                self._running[source] = inbox, tasks.create_task(inbox.run())
            self._running[source][0].note(numbers)


class InboxWatcher:
    """Serves the watches on one connection. It waits for no other connection's server."""

    def __init__(
        self,
        connection_id: ConnectionId | None,
        numbers: list[int],
        pool: Pool,
        store: Store,
        policy: Policy,
    ) -> None:
        self._connection_id = connection_id
        self._numbers = numbers
        self._pool = pool
        self._store = store
        self._policy = policy
        self._changed = asyncio.Event()  # A watch has been made or cancelled.
        self._title = (
            f"The mailbox of connection {connection_id}" if connection_id else "The mailbox"
        )
        self._backoff = Backoff(self._title, LONGEST_BACKOFF)
        self._refusal_pause = FIRST_REFUSAL_PAUSE
        self._held_until: dict[int, float] = {}  # By the watch's number.

    def note(self, numbers: list[int]) -> None:
        """Take note of which watches the connection has now."""
        if numbers != self._numbers:
            self._numbers = numbers
            self._changed.set()

    async def run(self) -> None:
        """Retry after any outage. Returns only if the connection has no mailbox."""
        while True:
            try:
                try:
                    return await self._serve()
                except LoginRefused as refusal:
                    await self._pause_after(refusal)
            except Exception as error:
                if not isinstance(error, ToolError):
                    log.exception("The watches failed.")
                await self._backoff.wait(ToolError(redact(str(error))))

    async def _pause_after(self, refusal: LoginRefused) -> None:
        """Wait long, unless the watches change: making one takes a login that works."""
        log.warning("%s refuses the login: %s", self._title, redact(str(refusal)))
        self._changed.clear()
        if self._connection_id is None:  # The pool tells the owner of any other connection.
            await self._store.write(alert_admins, "watch login", REFUSED)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), self._refusal_pause)
        self._refusal_pause = min(2 * self._refusal_pause, LONGEST_REFUSAL_PAUSE)

    async def _matcher(self) -> WatchMatcher | None:
        backends = await self._pool.open(self._store, self._connection_id)
        if not backends.mailbox:
            return None
        return WatchMatcher(backends.mailbox, backends.address, self._connection_id)

    async def _serve(self) -> None:
        """Update the watches and wait for mail, in turn."""
        if not (matcher := await self._matcher()):
            return
        state = await matcher.mailbox.inbox_state()
        self._refusal_pause = FIRST_REFUSAL_PAUSE
        seconds = FIRST_WAIT
        up_to_date: set[tuple[int, str]] = set()  # The numbers and cursors that have seen `state`.
        # Asking the pool in each round also tells it that the connection is still in use.
        while matcher := await self._matcher():
            mailbox = matcher.mailbox
            self._changed.clear()
            for reminder in await self._store.read(watches.on, self._connection_id):
                assert reminder.watch
                is_behind = (reminder.id, reminder.watch.cursor) not in up_to_date
                if is_behind and (cursor := await self._update(matcher, reminder)):
                    up_to_date.add((reminder.id, cursor))
            new_state = await mailbox.wait_for_mail(state, seconds, self._changed)
            if new_state == state:
                # A short wait proves little, since a server may drop every long one.
                if seconds > FIRST_WAIT:
                    self._backoff.reset()
                seconds = min(2 * seconds, LONGEST_WAIT)
            else:
                state = await _after_burst(mailbox, new_state)
                seconds = FIRST_WAIT
                up_to_date.clear()

    async def _update(self, matcher: WatchMatcher, reminder: Reminder) -> str | None:
        """Deal with a watch's new mail. Returns its new cursor, or None if it has to wait."""
        assert reminder.watch
        now = time.monotonic()
        self._held_until = {number: end for number, end in self._held_until.items() if end > now}
        if reminder.id in self._held_until:
            return None
        if reminder.is_task:
            addresses = [
                self._pool.main.address,
                *await self._store.read(watches.connected_addresses),
            ]
            matcher = replace(matcher, all_addresses={untagged(one) for one in addresses if one})
        try:
            news = await matcher.news(reminder.watch, with_text=reminder.is_task)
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


async def _after_burst(mailbox: Mailbox, state: str) -> str:
    """Wait until mail has stopped coming for a moment. Returns the inbox's state."""
    deadline = time.monotonic() + LONGEST_BURST
    earlier = None
    while state != earlier and time.monotonic() < deadline:
        await asyncio.sleep(QUIET)
        earlier = state
        state = await mailbox.inbox_state()
    return state
