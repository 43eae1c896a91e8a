"""Reloads the rules and plugins while Sayso runs.

The process that is asked writes a new random id to the store. Every other process sees the id
change, and reloads its own files.
"""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from bot.approval import decisions
from bot.approval.policy import Policy
from bot.chat.outgoing import alert_admins
from bot.services import hooks, library
from bot.settings import SettingsError, load_rules_and_hooks
from storage import Db, Store, audit, flags
from storage.flags import Flag
from storage.people import Person
from storage.values import DetailKind
from tools.i18n import N_
from tools.plugins.plugin import Broken
from tools.plugins.toolbox import Toolbox, discover
from tools.support.redaction import redact

log = logging.getLogger(__name__)

LOOK_SECONDS = 1.0  # How often to check for a signal or another process's reload.
LEFT_BEHIND = N_(
    "One of my processes could not read the rules or plugins again, and keeps the old ones. Its "
    "log says why."
)


def check_names(policy: Policy) -> None:
    """Raise a `SettingsError` if a rule seems to misspell a tool's name."""
    for name, meant in policy.misspelt():
        raise SettingsError(f"sayso.toml has a rule for {name}. Did you mean {meant}?")


class Reloader:
    def __init__(
        self,
        home: Path,
        store: Store,
        policy: Policy,
        reload_id: str | None,
        readers: Sequence[Callable[[], Awaitable[None]]] = (),
    ) -> None:
        """`readers` read the home's other folders, in every process, after each good reload."""
        self._readers = readers
        self._home, self._store, self._policy = home, store, policy
        self._reload_id = reload_id  # The id of the last reload that this process knows of.
        self._one_at_a_time = asyncio.Lock()
        self.signalled = False

    async def reload(self, by: Person | None) -> str:
        """Reload here, and tell the other processes. Returns "", or the reason why it failed."""
        async with self._one_at_a_time:
            if not (fault := await self._read()):
                reload_id = secrets.token_hex(8)
                await self._store.write(self._announce, reload_id, by)
                self._reload_id = reload_id
                await library.read_folder(self._store, self._home)
            return fault

    async def follow(self) -> None:
        """Reload after a signal, and whenever another process has."""
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            try:
                signalled, self.signalled = self.signalled, False
                if await (self.reload(None) if signalled else self._catch_up()):
                    await self._store.write(alert_admins, "reload", LEFT_BEHIND)
            except Exception as error:
                log.warning("Looking for a reload failed, and will be tried again: %s", error)

    async def _catch_up(self) -> str:
        async with self._one_at_a_time:
            before = self._reload_id
            self._reload_id = await self._store.read(flags.get, Flag.RELOADED)
            return "" if self._reload_id == before else await self._read()

    async def _read(self) -> str:
        """Load the files and put them to use. On a fault, change nothing and return it."""

        def vet(toolbox: Toolbox) -> None:
            check_names(Policy(toolbox, rules))

        try:
            rules, entries = await asyncio.to_thread(load_rules_and_hooks, self._home)
            # An old hook's fault does not block a reload, which may be meant for something else.
            changed = [hook for hook in entries if hook != self._policy.hooks.get(hook.name)]
            if faults := await self._store.read(hooks.faults, changed):
                raise SettingsError("\n".join(faults))
            await self._policy.toolbox.replace(await asyncio.to_thread(discover, self._home), vet)
        except (SettingsError, Broken) as error:
            log.error("Nothing was reloaded. %s", error)
            return redact(str(error))
        self._policy.use(rules)
        self._policy.hooks = {hook.name: hook for hook in entries}
        await self._store.write(hooks.apply, self._policy)
        for read in self._readers:
            await read()
        log.info("The rules and plugins were read again.")
        return ""

    def _announce(self, db: Db, reload_id: str, by: Person | None) -> None:
        flags.put(db, Flag.RELOADED, reload_id)
        counts = len(self._policy.rules), len(self._policy.toolbox.plugins)
        audit.add(db, "reloaded", None, by, audit.Detail(DetailKind.RULES_AND_PLUGINS, counts))
        decisions.judge_again(db, self._policy)
