"""Starts Sayso again, within its process, when the console has saved new settings.

The app is closed as at a stop, and opened with the new settings. Nothing is lost, since rows are
the only truth. If the new settings fail, the old ones come back, in `.env` too.
"""

import asyncio
import contextlib
import dataclasses
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

from bot.chat.outgoing import alert_admins
from bot.chat.platform import Finding
from bot.settings import Settings, SettingsError, changes, environment
from bot.settings.changes import Changes
from storage import StoreError, flags, people
from storage.flags import Flag
from tools.i18n import N_
from tools.plugins.plugin import Broken
from tools.support.pauses import pause
from tools.support.redaction import redact

if TYPE_CHECKING:
    from bot.runtime.app import App

log = logging.getLogger(__name__)

GRACE_SECONDS = 5  # The longest that the console stays open for the browser to load its next page.
PROBATION_SECONDS = 120  # A failure this soon after a change is blamed on the change.
POLL_SECONDS = 1.0  # How often to check whether another process has saved settings.
WENT_BACK = N_("Sayso could not start with the new settings, so the old ones are back. {cause}")

OpenApp = Callable[[Settings], AbstractAsyncContextManager["App"]]
Service = Callable[["App"], Awaitable[None]]


class Restarts:
    """Runs one app after another, and remembers how the last change went."""

    def __init__(self) -> None:
        self.start_id = secrets.token_hex(8)  # It changes with each start, so that a page can wait.
        self.failure = ""  # Why the last change was taken back, if it was.
        self.findings: Sequence[Finding] = ()  # What the trial of the last change found.
        self._may_begin = asyncio.Event()
        self._wanted = asyncio.Event()
        self._undo: Changes = {}

    @property
    def is_due(self) -> bool:
        return self._wanted.is_set()

    def request(self, undo: Changes, findings: Sequence[Finding] = ()) -> None:
        """Start again in a moment. If that fails, `undo` is saved."""
        self._undo, self.findings, self.failure = undo, findings, ""
        self._wanted.set()

    def hurry(self) -> None:
        """Begin a restart that is due now, since no browser needs more time."""
        if self.is_due:
            self._may_begin.set()

    async def serve(self, settings: Settings, open_app: OpenApp, service: Service) -> None:
        """Run `service` until it ends or is cancelled, and start it again on each request."""
        last_good: Settings | None = None
        while True:
            began = time.monotonic()
            try:
                if last_good:
                    settings = changes.load_afresh(last_good.home)
                await self._serve_once(settings, open_app, service)
            except Exception as error:
                is_stopping = (task := asyncio.current_task()) and task.cancelling()
                if not last_good or is_stopping or time.monotonic() > began + PROBATION_SECONDS:
                    raise
                self._go_back(last_good, error)
                settings, last_good = last_good, None
                continue
            if not self.is_due:
                return
            log.info("Starting again, with the new settings.")
            last_good = settings

    async def _serve_once(self, settings: Settings, open_app: OpenApp, service: Service) -> None:
        self.start_id = secrets.token_hex(8)
        self._wanted.clear()
        self._may_begin.clear()
        async with open_app(settings) as opened:
            app = dataclasses.replace(opened, restarts=self)
            if self.failure:
                await app.store.write(
                    alert_admins, "settings", WENT_BACK, within=1, cause=self.failure
                )
            try:
                # A deadline that is moved to now cancels the service, just as a stop does.
                async with asyncio.timeout(None) as deadline:
                    waiting = asyncio.create_task(self._end_when_due(app, deadline))
                    try:
                        await service(app)
                    finally:
                        waiting.cancel()
            except TimeoutError:
                if not deadline.expired():
                    raise

    async def _end_when_due(self, app: "App", deadline: asyncio.Timeout) -> None:
        if app.store.is_shared:
            await self._follow_others(app)
        await self._wanted.wait()
        await pause(GRACE_SECONDS, self._may_begin)
        app.calls.close()  # A tool's call that began now might be cut off halfway.
        deadline.reschedule(0)

    async def _follow_others(self, app: "App") -> None:
        """Request a restart once another process has saved settings in this process's home."""
        file, known = app.settings.home / ".env", None
        while not self.is_due:
            try:
                now = await app.store.read(flags.get, Flag.SETTINGS_SAVED), environment.read(file)
            except (StoreError, OSError, ValueError) as error:
                log.warning("Looking for new settings failed, and will be tried again: %s", error)
            else:
                known = known or now
                if now[0] != known[0] and not self.is_due:
                    if now[1] != known[1]:
                        self.request({})
                        self.hurry()
                    known = now
            await pause(POLL_SECONDS, self._wanted)

    def _go_back(self, settings: Settings, error: Exception) -> None:
        """Note the cause, and put back the settings from before the change."""
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        is_expected = isinstance(error, SettingsError | StoreError | Broken)
        self.findings = ()
        self.failure = redact(str(error)) if is_expected else type(error).__name__
        log.error(WENT_BACK.format(cause=self.failure), exc_info=None if is_expected else error)
        try:
            changes.save(settings.home, self._undo)
        except SettingsError as fault:
            log.error("The old settings hold only until Sayso stops. %s", fault)
        with contextlib.suppress(SettingsError):  # This puts the old values in the environment.
            changes.load_afresh(settings.home)
        people.use_default_zone(settings.timezone or "")
