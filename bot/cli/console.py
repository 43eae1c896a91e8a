"""`sayso console`, which prints a one-time link for an admin."""

import socket
import sys

from yarl import URL

from bot.services import sign_ins
from bot.settings import Settings, SettingsError
from storage import Store, consoles
from storage.sign_ins import LINK_MINUTES

PORT_TAKEN = "The console's port is taken or cannot be used. Choose another with SAYSO_CONSOLE."


async def print_link(settings: Settings) -> None:
    """Print the link alone on standard output, and what there is to say on standard error."""
    async with Store.open(settings.store_url) as store:
        running = await store.read(consoles.best)
        if running and not running.is_served:
            raise SettingsError(PORT_TAKEN)
        if not running:
            _check_it_could_start(settings)
        url = running.url if running else settings.console_origin
        admin = await store.write(sign_ins.first_admin)
        print(await store.write(sign_ins.new_link, url, admin))
    words = f"It signs in {admin.label}, once, within {LINK_MINUTES} minutes."
    print(words if running else f"{words} Start Sayso before you open it.", file=sys.stderr)


def _check_it_could_start(settings: Settings) -> None:
    if not settings.console_address:
        raise SettingsError("The console is turned off: SAYSO_CONSOLE is off.")
    place = URL(f"//{settings.console_address}")
    family = socket.AF_INET6 if ":" in str(place.host) else socket.AF_INET
    try:
        socket.create_server((place.host, place.port), family=family).close()
    except OSError:
        raise SettingsError(PORT_TAKEN) from None
