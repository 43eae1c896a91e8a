"""What the Settings page needs from the runtime in order to change the set-up while Sayso runs."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from bot.chat.platform import Finding
from bot.settings.changes import Changes
from bot.settings.questions import LocalServer, PlatformQuestions, Provider
from storage.people import Person

PlatformState = Literal["absent", "connecting", "connected", "refused"]


class Checkup(NamedTuple):
    """The doctor's findings at one moment."""

    at: float
    findings: Sequence[Finding]


class Progress(Protocol):
    """How the last change of the settings is going. It outlasts the restart."""

    start_id: str  # It changes with each start.
    failure: str  # Why the change was taken back, if it was.
    findings: Sequence[Finding]  # What its trial found.

    @property
    def is_due(self) -> bool:
        """Whether the change is saved, and the restart is still to come."""

    def hurry(self) -> None:
        """Begin the restart now. Until then, the browser has a few seconds to load a page."""


class Setup(Protocol):
    """Each change is tried, saved, and followed by a restart, or else raises `SettingsError`."""

    local_servers: Sequence[LocalServer]  # What the last search found.
    checkup: Checkup | None

    @property
    def restarts(self) -> Progress: ...

    async def find_local_servers(self) -> None:
        """Look for model servers on this machine, and set `local_servers`."""

    async def examine(self) -> None:
        """Run the doctor's checks, and set `checkup`."""

    def state_of(self, platform: str) -> PlatformState: ...

    def missing_extra(self, platform: str) -> str:
        """Return the command that installs what a platform needs, or "" if nothing is missing."""

    async def change_model(
        self, by: Person, provider: Provider, url: str, key: str, model: str, zone: str
    ) -> None:
        """Use another model. If `model` is empty, a sensible one is chosen.

        `url` counts only if the provider has none. A `zone` becomes the default time zone.
        """

    async def add_platform(self, by: Person, platform: PlatformQuestions, answers: Changes) -> None:
        """Add a platform, or replace its login."""

    async def change_default_zone(self, by: Person, typed: str) -> None:
        """Set the time zone of everybody who has chosen none. An empty text unsets it."""
