"""`sayso console`, which prints a one-time link for an admin or a member."""

import socket
import sys

from yarl import URL

from bot.cli.people import account_named, first_admin, listed_person
from bot.services import sign_ins
from bot.settings import Settings, SettingsError
from storage import Db, Store, consoles
from storage.people import Person
from storage.sign_ins import LINK_MINUTES
from storage.values import TRUSTED

PORT_TAKEN = "The console's port is taken or cannot be used. Choose another with SAYSO_CONSOLE."


async def print_link(settings: Settings, whom: str = "") -> None:
    """Print the link alone on standard output, and what there is to say on standard error."""
    async with Store.open(settings.store_url) as store:
        running = await store.read(consoles.best)
        if running and not running.is_served:
            raise SettingsError(PORT_TAKEN)
        if not running:
            _check_it_could_start(settings)
        url = running.url if running else settings.console_origin
        person = await store.write(_person, settings, whom)
        print(await store.write(sign_ins.new_link, url, person))
    words = f"It signs in {person.label}, once, within {LINK_MINUTES} minutes."
    print(words if running else f"{words} Start Sayso before you open it.", file=sys.stderr)


def _person(db: Db, settings: Settings, whom: str) -> Person:
    if not whom:
        return first_admin(db, settings) or sign_ins.first_admin(db)
    person = listed_person(db, settings, account_named(db, whom.strip()))
    if person and person.role in TRUSTED:
        return person
    raise SettingsError(f"{whom} is no member or admin. An admin must let them in first.")


def _check_it_could_start(settings: Settings) -> None:
    if not settings.console_address:
        raise SettingsError("The console is turned off: SAYSO_CONSOLE is off.")
    place = URL(f"//{settings.console_address}")
    family = socket.AF_INET6 if ":" in str(place.host) else socket.AF_INET
    try:
        socket.create_server((place.host, place.port), family=family).close()
    except OSError:
        raise SettingsError(PORT_TAKEN) from None
