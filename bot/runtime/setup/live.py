"""Changes the settings of a running bot: tries them, saves them, and starts again with them."""

import asyncio
import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING

from yarl import URL

from bot.chat import signs
from bot.chat.outgoing import tell
from bot.chat.platform import Finding
from bot.console.setup import Checkup, PlatformState
from bot.runtime import extras
from bot.runtime.setup import trials
from bot.services.errors import require_admin
from bot.settings import Settings, SettingsError, changes, questions
from bot.settings.changes import Changes
from bot.settings.questions import MODEL, ZONE, LocalServer, PlatformQuestions, Provider
from storage import Db, audit, chats, flags, people
from storage.flags import Flag
from storage.ids import Place
from storage.people import Person
from storage.values import TRUSTED
from tools.i18n import _, punctuation, speaking

if TYPE_CHECKING:
    from bot.runtime.app import App

MOST_NAMED = 8  # How many of a server's models a failure names.


class LiveSetup:
    """Implements `bot.console.setup.Setup`, which describes the methods."""

    def __init__(self, app: "App") -> None:
        self._app, self._home = app, app.settings.home
        self._saving = asyncio.Lock()
        self.restarts = app.restarts
        self.local_servers: Sequence[LocalServer] = ()
        self.checkup: Checkup | None = None

    async def find_local_servers(self) -> None:
        self.local_servers = await trials.local_servers(self._home, questions.LOCAL_PLACES)

    async def examine(self) -> None:
        from bot.runtime import doctor

        found = await doctor.findings(self._app.settings, self._app.policy.toolbox)
        found.sort(key=lambda one: ("FAILED", "warning", "ok").index(one.verdict))
        self.checkup = Checkup(self._app.store.clock(), found)

    def state_of(self, platform: str) -> PlatformState:
        if not (channel := self._app.channels.get(platform)):
            return "absent"
        if channel.refused.is_set():
            return "refused"
        return "connected" if channel.connected.is_set() else "connecting"

    def missing_extra(self, platform: str) -> str:
        return extras.install_command(platform)

    async def change_model(
        self, by: Person, provider: Provider, url: str, key: str, model: str, zone: str
    ) -> None:
        saved = changes.preview(self._home, {})  # Somebody may have edited `.env` since the start.
        url = provider.url or url
        if url.rstrip("/") == questions.without_logins(saved.openai_base_url):
            url = saved.openai_base_url  # The page showed it without its login.
        new = questions.server_changes(saved, url, key)
        if zone:
            new[ZONE.variable] = questions.zone_named(zone)
        if model:
            new[MODEL.variable] = model
        self._check(by, new)
        if provider.keys_at and not changes.preview(self._home, new).openai_api_key:
            raise SettingsError(_("{provider} needs a key.", provider=provider.title))
        listed = await trials.listed_models(self._home, new)
        if not (model := model or provider.suggestion(listed)):
            raise SettingsError(
                _("The server lists no models. Check its address and key, or name the model.")
            )
        new[MODEL.variable] = model
        try:
            answer = await trials.greet_model(self._home, new)
        except SettingsError as error:
            if not listed or model in listed:
                raise
            names = punctuation.listed(listed[:MOST_NAMED])
            hint = _("Its models include: {names}", names=names)
            raise SettingsError(f"{error}\n{hint}") from None
        await self._apply(by, new, saved, [Finding(model, "ok", answer)])

    async def add_platform(self, by: Person, platform: PlatformQuestions, answers: Changes) -> None:
        # Every field is replaced, so a saved password never goes to another server.
        new = {one.variable: answers[one.variable] for one in platform.questions}
        saved = changes.preview(self._home, {})
        self._check(by, new)
        await self._apply(by, new, saved, await trials.log_in(self._home, platform.name, new))

    async def change_default_zone(self, by: Person, typed: str) -> None:
        new = {ZONE.variable: questions.zone_named(typed) if typed else ""}
        await self._apply(by, new, changes.preview(self._home, {}), [])

    def _check(self, by: Person, new: Changes) -> None:
        """Refuse a change that is not valid, could not be saved, or would not hold."""
        require_admin(by)
        if words := changes.why_read_only(self._home):
            raise SettingsError(words)
        if obstacles := changes.obstacles(self._home, new):
            raise SettingsError("\n".join(obstacles))
        changes.preview(self._home, new)

    async def _apply(
        self, by: Person, new: Changes, saved: Settings, findings: Sequence[Finding]
    ) -> None:
        """Save `new` and start again. `saved` are the settings from which `new` was worked out."""
        store = self._app.store
        self._check(await store.read(people.get, by.id), new)  # A trial can take minutes.
        async with self._saving:
            if self.restarts.is_due or changes.preview(self._home, {}) != saved:
                raise SettingsError(_("The settings have just been changed. Please try again."))
            address = changes.preview(self._home, new).openai_base_url
            is_moved = address != self._app.settings.openai_base_url
            undo = changes.save(self._home, new)
            try:
                await store.write(_announce, by, sorted(undo), address if is_moved else "")
            finally:  # Once it is saved, it takes effect even if the browser has left.
                self.restarts.request(undo, findings)


def _announce(db: Db, by: Person, names: list[str], new_address: str) -> None:
    """Record the change, and tell everybody else if their chats will go to another server."""
    flags.put(db, Flag.SETTINGS_SAVED, secrets.token_hex(8))
    if names:
        audit.add(db, "settings changed", None, by, ", ".join(names))
    for person in people.with_roles(db) if new_address else ():
        if person.role in TRUSTED and person.id != by.id:
            chat = chats.private(db, person.id)
            with speaking(person.language), signs.on(chat.platform):
                words = _(
                    "{name} has changed my model's server. What you write to me, and what I read "
                    "for you, now goes to {host}.",
                    name=by.label,
                    host=URL(new_address).host_port_subcomponent,
                )
                tell(db, Place(chat.id), words)
