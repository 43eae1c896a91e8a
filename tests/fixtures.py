import pytest
from aiohttp import web

from tests import databases
from tests.doubles.post import Post
from tools import tool
from tools.support import private_hosts


@pytest.fixture
async def post(world):
    made = Post(world)
    await world.start()
    return made


@pytest.fixture
async def outside(world, monkeypatch):
    """The test's web server counts as public by its address, and as private by its name."""
    monkeypatch.setattr(private_hosts, "is_public", lambda address: address == "127.0.0.1")
    world.intranet = world.web_url.replace("127.0.0.1", "localhost")
    world.shop = f"sqlite:///{world.home}/shop.db"
    databases.run(world.shop, "create table memos (text varchar(99))")
    world.ticket, world.snippet = "", ""

    def look_up(words: str) -> str:
        world.web.hits.append(f"/plugin?words={words}")
        return "Nothing."

    async def results(request):
        urls = [f"{world.web_url}/pick/{digit}/article" for digit in range(1, 9)]
        return web.json_response({"results": [{"url": u, "content": world.snippet} for u in urls]})

    world.web.pages["/search"] = results
    world.tools = [
        tool(read_only=True)(look_up),
        tool(name="ticket", read_only=True, inside=True)(lambda: world.ticket),
    ]
    await world.start(
        SAYSO_FETCH_ALLOW="localhost", SAYSO_SQL_URL=world.shop, SAYSO_MESSAGES_PER_MINUTE="9999"
    )
    return world
