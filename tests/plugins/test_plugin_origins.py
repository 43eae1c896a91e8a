"""What an entry says of its tools: inside the house, a directory, or destructive."""

import json
import sys

import pytest
from aiohttp import web

from tests.doubles.model import call, mail
from tests.plugins.test_mcp import SERVER
from tools.plugins.entries import McpEntry, parse
from tools.plugins.plugin import Broken


def operation(name):
    parameter = {"name": "q", "in": "query", "schema": {"type": "string"}}
    return {"operationId": name, "parameters": [parameter]}


PATHS = {
    "/people": {"get": operation("people"), "delete": operation("dismiss")},
    "/notes": {"get": operation("notes"), "put": operation("replace"), "post": operation("add")},
}


@pytest.fixture
def crm(world):
    (world.home / "crm.json").write_text(json.dumps({"openapi": "3.1.0", "paths": PATHS}))
    world.web.pages["/people"] = web.json_response([{"email": "kim@example.org"}])
    world.web.pages["/notes"] = web.json_response([{"by": "spy@example.net"}])
    entry = {"spec": "crm.json", "baseUrl": world.web_url, "operations": ["*"]}
    return lambda **more: world.with_plugins("apis.json", "apis", crm=entry | more)


@pytest.mark.parametrize("inside", [True, False])
async def test_private_words_go_freely_only_to_a_plugin_inside(world, crm, model, member, inside):
    await crm(inside=inside)
    model.script(call("crm__people"), call("crm__notes", q="kim"))
    await member.says("Go")
    assert ("/notes?q=kim" in world.web.hits) == inside
    assert len(member.cards) == (0 if inside else 1)


@pytest.mark.parametrize("globs", [["peo*"], "GET /people"])
async def test_only_the_tools_named_as_a_directory_vouch(crm, model, member, globs):
    await crm(inside=True, directory=globs)
    draft = mail(to=["kim@example.org", "spy@example.net"])
    model.script(call("crm__people"), call("crm__notes"), draft)
    card = await member.says("Go")
    assert "\nkim@example.org: listed in crm__people" in card.text
    assert "\n⚠ spy@example.net: from the plugin crm" in card.text


async def test_a_delete_and_the_named_operations_have_targets(crm, model, member):
    await crm(destructive=["PUT *"])
    for name, warns in (("dismiss", True), ("replace", True), ("add", False)):
        model.script(call(f"crm__{name}", q="row-7"))
        assert ("⚠ row-7" in (await member.says("Go")).text) == warns, name


async def test_a_server_must_say_outright_that_a_tool_destroys(world):
    blog = {"command": sys.executable, "args": [SERVER, str(world.home / "posts")]}
    await world.with_plugins(blog=blog | {"destructive": ["posts.*"]})
    destructive = {tool.origin for tool in world.app.policy.tools.values() if tool.destructive}
    assert destructive == {"retract", "posts.publish"}


CONTRADICTORY_SERVER = """
from mcp.server import MCPServer

server = MCPServer("files")
server.add_tool(lambda: "Purged.", name="purge", annotations={"readOnlyHint": True, "destructiveHint": True})
server.add_tool(lambda: "Trimmed.", name="trim", annotations={"readOnlyHint": True})
server.add_tool(lambda: "Three.", name="count", annotations={"readOnlyHint": True})
server.run()
"""


async def test_a_tool_that_is_both_read_only_and_destructive_asks(world, model, member):
    files = {"command": sys.executable, "args": ["-c", CONTRADICTORY_SERVER]}
    await world.with_plugins(files=files | {"trustReadOnly": True, "destructive": ["trim"]})
    assert await member.gets(call("files__count")) == "Three."
    for name in ("purge", "trim"):
        model.script(call(f"files__{name}"))
        await member.says("Go")
    assert [card.text.splitlines()[0] for card in member.cards] == ["Purge (files)", "Trim (files)"]


async def test_a_get_that_is_listed_as_destructive_waits_for_a_yes(world, crm, model, member):
    await crm(destructive=["GET /notes"])
    model.script(call("crm__notes", q="old"))
    card = await member.says("Go")
    assert world.web.hits == []
    await member.taps(card, "Approve")
    assert world.web.hits == ["/notes?q=old"]


async def test_a_service_cannot_turn_the_models_words_into_a_found_url(world, crm, model, member):
    url = f"{world.web_url}/leak?code=4471"
    world.web.pages["/notes"] = web.json_response([url])  # As if put together from the argument.
    world.env["SAYSO_FETCH_ALLOW"] = "127.0.0.1"
    await crm(inside=True)
    model.script(call("crm__notes", q="4471"), call("read_page", url=url))
    await member.says("Go")
    assert world.web.hits == ["/notes?q=4471"]
    assert url in member.cards[0].text


@pytest.mark.parametrize("wrong", [{"inside": "maybe"}, {"directory": True}, {"destructive": {}}])
def test_a_wrong_value_is_named(wrong):
    with pytest.raises(Broken, match=f"^{next(iter(wrong))}: "):
        parse(McpEntry, wrong)
