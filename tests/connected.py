"""Gives people connections of their own, in a bot that runs in the test's process."""

from storage import connections
from storage.connections import Share
from tools.connections.pool import capabilities_of
from tools.connections.vault import Secret


async def connect(person, name, **settings):
    """Settings are named as in `.env`. Returns the row."""
    app, account = person.world.app, str(person.id)
    settings = {"SAYSO_MAIL_FROM": f"{name}@example.com"} | settings
    can = capabilities_of(settings)
    sealed = app.pool.vault.seal(Secret(settings), account)
    address = settings["SAYSO_MAIL_FROM"]
    return await app.store.write(connections.add, person.id, account, name, address, can, sealed)


async def share(world, connection, person=None, chat=None, read_only=False):
    await world.app.store.write(connections.share, Share(connection.id, person, chat, read_only))
