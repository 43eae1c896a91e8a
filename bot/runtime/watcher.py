"""Waits for new mail in every watched mailbox, and hands it to its watches and filters."""

import asyncio
import logging
import time
from dataclasses import replace
from typing import NamedTuple

from bot.approval.policy import Policy
from bot.chat.outgoing import alert_admins
from bot.runtime.backoff import Backoff
from bot.services import filters
from bot.services.watches import handle_news
from storage import Store, watches
from storage.ids import ConnectionId
from storage.reminders import Reminder
from storage.watches import Source
from tools import OutcomeUnknown, ToolError
from tools.builtin.mail.arrivals import WatchMatcher
from tools.builtin.mail.filters import applies
from tools.builtin.mail.senders import is_from, untagged
from tools.connections.mailbox import LoginRefused, Mailbox, MailboxUnavailable, Summary
from tools.connections.pool import Pool
from tools.i18n import N_
from tools.support.pauses import pause
from tools.support.redaction import redact, using_connection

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


class _Catch(NamedTuple):
    """The new mail that a filter is about to move."""

    filter: Reminder
    mails: list[Summary]
    cursor: str  # The cursor to store once the mail has moved.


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
                with using_connection(source.connection_id):  # The task keeps this setting.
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
        # The filters whose last move is known to have ended. Any other may have been cut off.
        self._finished: set[int] = set()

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
        await pause(self._refusal_pause, self._changed)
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
            await self._catch_up(matcher, up_to_date)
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

    async def _catch_up(self, matcher: WatchMatcher, up_to_date: set[tuple[int, str]]) -> None:
        """Serve the watches and filters that are behind, and add them to `up_to_date`.

        A watch sees only mail that is in the inbox. So the filters first pick their mail, then
        every watch reads the inbox, and only then is the picked mail moved.
        """

        def is_behind(reminder: Reminder) -> bool:
            assert reminder.watch
            return (reminder.id, reminder.watch.cursor) not in up_to_date

        everything = await self._store.read(watches.on, self._connection_id)
        all_filters = [one for one in everything if one.is_filter]
        catches = []
        for place, one in enumerate(all_filters):
            older = all_filters[:place]
            if is_behind(one) and (catch := await self._pick(matcher.mailbox, one, older)):
                catches.append(catch)
        will_move = any(catch.mails for catch in catches)
        awaited_senders = []  # Those of the watches that could not read the inbox.
        for reminder in everything:
            assert reminder.watch
            if reminder.is_filter or not (will_move or is_behind(reminder)):
                continue
            if cursor := await self._update(matcher, reminder):
                up_to_date.add((reminder.id, cursor))
            else:
                awaited_senders.append(reminder.watch.sender)
        for catch in catches:
            is_awaited = any(
                is_from(mail.headers, sender) for mail in catch.mails for sender in awaited_senders
            )
            if not is_awaited and await self._move(matcher.mailbox, catch):
                up_to_date.add((catch.filter.id, catch.cursor))

    async def _pick(
        self, mailbox: Mailbox, reminder: Reminder, older: list[Reminder]
    ) -> _Catch | None:
        """Find a filter's new mail, leaving to the `older` filters what they apply to.

        Returns None if the filter has to wait, or has ended.
        """
        assert reminder.watch
        if self._is_held(reminder):
            return None
        if not await self._store.write(filters.may_move, self._policy, reminder):
            return None
        cursor = reminder.watch.cursor
        mails = []
        async for page in mailbox.changes(cursor):
            cursor = page.cursor
            mails += [mail for mail in page.mails if applies(reminder.watch, mail)]
        rivals = [one.watch for one in older if one.watch]
        mails = [mail for mail in mails if not any(applies(rival, mail) for rival in rivals)]
        return _Catch(reminder, mails, cursor)

    async def _move(self, mailbox: Mailbox, catch: _Catch) -> bool:
        """Move a filter's mail, and then save its cursor. Returns False if it has to wait.

        After a kill between the two, the mail has left the inbox, so it is not found again.
        """
        reminder = catch.filter
        assert reminder.watch
        if catch.mails:
            if not await self._store.write(filters.may_move, self._policy, reminder):
                return False
            folder = reminder.watch.folder
            may_be_repeat = reminder.id not in self._finished
            self._finished.discard(reminder.id)
            try:
                if folder not in (await mailbox.folders()).names:
                    folder = await mailbox.create_folder(folder)
                await mailbox.move(catch.mails, folder, may_be_repeat=may_be_repeat)
            except MailboxUnavailable:
                raise
            except (ToolError, OutcomeUnknown) as error:
                log.warning("The mailbox refused filter %d: %s", reminder.id, redact(str(error)))
                self._held_until[reminder.id] = time.monotonic() + HELD
                return False
            self._finished.add(reminder.id)
        if catch.mails or catch.cursor != reminder.watch.cursor:
            await self._store.write(filters.record, reminder, catch.cursor, len(catch.mails))
        return True

    def _is_held(self, reminder: Reminder) -> bool:
        now = time.monotonic()
        self._held_until = {number: end for number, end in self._held_until.items() if end > now}
        return reminder.id in self._held_until

    async def _update(self, matcher: WatchMatcher, reminder: Reminder) -> str | None:
        """Deal with a watch's new mail. Returns its new cursor, or None if it has to wait."""
        assert reminder.watch
        if self._is_held(reminder):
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
        self._held_until[reminder.id] = time.monotonic() + HELD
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
