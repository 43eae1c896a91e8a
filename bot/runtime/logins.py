"""Tells the admins when a connection or a plugin needs a new login, or the key is wrong."""

import logging
from functools import partial

from bot.chat.outgoing import alert_admins
from bot.services import connecting
from storage import Store, connections
from tools.connections.vault import Vault
from tools.i18n import N_
from tools.support.revocations import Revocation

log = logging.getLogger(__name__)

REVOKED = N_(
    "The login for {account} has expired or was revoked. "
    "To log in again, run this on Sayso's machine: {command}"
)
ONCE = 100 * 365 * 86400  # This interval in seconds is so long that each alert is sent only once.


async def tell_admins(store: Store, revocation: Revocation) -> None:
    key, name, command = revocation
    alert = partial(alert_admins, within=ONCE, account=name, command=command)
    await store.write(alert, f"revoked {key}", REVOKED)


async def check_key(store: Store, vault: Vault) -> None:
    """Say at the start if the key does not fit. All but those connections works without it."""
    if await store.read(connections.exist) and (
        fault := await store.write(connecting.report_wrong_key, vault)
    ):
        log.error("%s", fault)
