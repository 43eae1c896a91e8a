"""Gives a bot in a test a Graph connection that is logged in, as `sayso connect` leaves it.

server.url = await world.serve(server.app)
await log_in_main(world, server)  # Before `world.start()`.
row = await connect_person(member, "work", server)  # Or this, while the bot runs.
"""

from yarl import URL

from storage import connections
from tests import connected
from tests.doubles.graph.server import USER
from tools.connections.oauth import Client, Grant, Issued, TokenFile
from tools.connections.vault import Secret

YEAR = 365 * 24 * 3600  # Tests move the clock, and the token must outlast that.


def grant_for(server, user=USER):
    token = next((token for token, owner in server.tokens.items() if owner == user), None)
    server.tokens[token := token or f"graph-token-of-{user}"] = user
    return Grant(
        user=user,
        hosts=[URL(server.url).host],
        client=Client(token_url=f"{server.url}/token", id="ours"),
        issued=Issued(access_token=token, refresh_token=f"renews-{token}", expires_in=YEAR),
    )


async def log_in_main(world, server, user=USER, mailbox=""):
    """Graph takes the place of any other servers in the world's settings."""
    for kind in ("IMAP", "SMTP", "CALDAV", "CARDDAV"):
        world.env[f"SAYSO_{kind}_URL"] = ""
    world.env["SAYSO_MAIL_FROM"] = ""
    world.env["SAYSO_GRAPH_URL"] = server.setting(user, mailbox)
    world.home.mkdir(parents=True, exist_ok=True)
    await TokenFile.of(world.home, user, "graph", None).save(grant_for(server, user))


async def connect_person(person, name, server, user=USER, mailbox=""):
    """Returns the row."""
    app = person.world.app
    settings = {
        "SAYSO_GRAPH_URL": server.setting(user, mailbox),
        "SAYSO_MAIL_FROM": mailbox or user,
    }
    row = await connected.connect(person, name, **settings)
    secret = Secret(settings, {"Graph": grant_for(server, user).model_dump()})
    sealed = app.pool.vault.seal(secret, row.brought_by)
    await app.store.write(connections.change, row.id, secret=sealed)
    return await app.store.read(connections.get, row.id)
