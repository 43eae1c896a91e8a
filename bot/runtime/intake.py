"""Stores the events that a platform receives. Only after that may the platform confirm them."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from bot.agent.failures import SET_ASIDE
from bot.chat.events import Event, External, Garbled, Pressed, Reacted, Said
from bot.chat.outgoing import address_of, alert_admins
from bot.chat.platform import Known, PlatformError, Refused, RetryAfter, Unavailable
from bot.commands.router import Router
from bot.runtime.backoff import Backoff
from bot.runtime.channels import LONGEST_AFTER_CRASH, Channel
from bot.services import strangers
from storage import Db, Store, chats, conversations, people, seen_events
from storage.values import TRUSTED, Role
from tools.i18n import _

log = logging.getLogger(__name__)

STUCK_AFTER = 90  # Intake counts as stuck after this many seconds without a `pulse`.


class Intake:
    """The `Inbox` that a platform is given."""

    def __init__(
        self, channel: Channel, store: Store, router: Router, tasks: asyncio.TaskGroup
    ) -> None:
        self.channel = channel
        self._store, self._router, self._tasks = store, router, tasks
        self._name = channel.platform.name
        self._backoff = Backoff(channel.platform.title)
        # The time of the last pulse. It is None unless this process is the one that listens.
        self._pulsed: float | None = None
        self._idle: Callable[[], Awaitable[None]] | None = None

    async def listen(
        self, idle: Callable[[], Awaitable[None]] | None, outlives_crashes: bool
    ) -> None:
        """Run the platform's `listen` through any outage, until it returns or is refused."""
        self._idle = idle
        self.pulse()
        try:
            await self.channel.connected.wait()
            while True:
                began = time.monotonic()
                try:
                    return await self.channel.platform.listen(self)
                except (RetryAfter, Unavailable) as error:
                    await self._backoff.wait(error)
                except Exception as error:
                    if isinstance(error, Refused) or not outlives_crashes:
                        raise
                    if time.monotonic() > began + LONGEST_AFTER_CRASH:
                        self.channel.crashes.reset()
                    await self.channel.recover(error)
        except Refused as error:
            self.channel.give_up(error)
        finally:
            self._pulsed = None

    def is_stuck(self) -> bool:
        """Whether the platform has given no sign of life for too long."""
        return self._pulsed is not None and time.monotonic() > self._pulsed + STUCK_AFTER

    async def take(
        self, event_id: str | None, event: Event | None, cursor: str | None = None
    ) -> str:
        if isinstance(event, Pressed | Reacted) or (isinstance(event, Said) and event.addressed):
            self.channel.rates.hurry(event.address)
        try:
            return await self._store.write(self._commit, event_id, event, cursor)
        except Exception:
            log.exception("The event %s from %s is set aside.", event_id, self._name)
        garbled = Garbled(event.address) if isinstance(event, Said) else None
        await self._store.write(self._commit, event_id, garbled, cursor)
        return _(SET_ASIDE)

    def _commit(self, db: Db, event_id: str | None, event: Event | None, cursor: str | None) -> str:
        if cursor is not None:
            seen_events.set_cursor(db, self._name, cursor)
        return self._router.receive(db, self._name, event_id, event) if event else ""

    async def cursor(self) -> str | None:
        return await self._store.read(seen_events.cursor, self._name)

    async def known(self) -> Known:
        return await self._store.read(_known, self._name)

    async def is_group(self, chat: External) -> bool:
        return bool((found := await self._store.read(chats.find, chat)) and found.is_group)

    async def welcomes(self, account: External) -> bool:
        return await self._store.read(strangers.is_welcome, account)

    def pulse(self) -> None:
        self._pulsed = time.monotonic()
        self._backoff.reset()

    async def alert(self, subject: str, words: str) -> None:
        await self._store.write(alert_admins, subject, words)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        async def run() -> None:
            try:
                await work
            except PlatformError:
                pass
            except Exception:
                log.exception("Some work for %s failed.", self._name)

        self._tasks.create_task(run()).add_done_callback(lambda task: work.close())

    async def idle(self) -> None:
        if self._idle:
            await self._idle()


def _known(db: Db, platform: str) -> Known:
    allowed = [c for c in chats.groups(db) if c.platform == platform and c.role == Role.MEMBER]
    places = [address_of(chat) for chat in allowed]
    places += [address_of(one.chat, one.topic) for one in conversations.on(db, platform)]
    trusted = (person for person in people.with_roles(db) if person.role in TRUSTED)
    accounts = (people.accounts(db, person.id).get(platform) for person in trusted)
    return Known(list(dict.fromkeys(places)), list(filter(None, accounts)))
