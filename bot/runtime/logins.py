"""Tells the admins when a connection or a plugin needs a new login."""

from functools import partial

from bot.chat.outgoing import alert_admins
from storage import Store
from tools.i18n import N_
from tools.support.revocations import Revocation

REVOKED = N_(
    "The login for {account} has expired or was revoked. "
    "To log in again, run this on Sayso's machine: {command}"
)
ONCE = 100 * 365 * 86400  # This interval in seconds is so long that each alert is sent only once.


async def tell_admins(store: Store, revocation: Revocation) -> None:
    key, name, command = revocation
    alert = partial(alert_admins, within=ONCE, account=name, command=command)
    await store.write(alert, f"revoked {key}", REVOKED)
