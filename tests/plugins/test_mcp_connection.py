"""Connecting to an MCP server over HTTP, and staying connected."""

import asyncio
import contextlib

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.world import until
from tools.plugins import entries
from tools.plugins.mcp import server as mcp_server
from tools.plugins.toolbox import Toolbox, from_entry


class Server:
    def __init__(self, sse=False, status=200, later_lists="work"):
        self.sse, self.status, self.later_lists = sse, status, later_lists
        self.asked, self.events = [], asyncio.Queue()

    async def handle(self, request):
        if self.status != 200:
            return web.Response(status=self.status)
        if self.sse and request.method == "GET":
            stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
            await stream.prepare(request)
            await stream.write(b"event: endpoint\ndata: /?session\n\n")
            while True:
                await stream.write(b"data: " + await self.events.get() + b"\n\n")
        if request.method != "POST" or (self.sse and not request.query_string):
            return web.Response(status=405)
        if "id" in (asked := await request.json()):
            answer = await self.answer(asked["method"])
            response = web.json_response({"jsonrpc": "2.0", "id": asked["id"]} | answer)
            if not self.sse:
                return response
            self.events.put_nowait(response.body)
        return web.Response(status=202)

    async def answer(self, method):
        self.asked.append(method)
        if method == "initialize":
            about = {
                "serverInfo": {"name": "a", "version": "1"},
                "instructions": "Be brief. " * 999,
            }
            return {"result": {"protocolVersion": "2025-06-18", "capabilities": {}} | about}
        lists = self.later_lists if self.asked.count("tools/list") > 1 else "work"
        if method == "tools/list" and lists == "hang":
            await asyncio.Event().wait()
        if method == "tools/list" and lists == "work":
            return {"result": {"tools": [{"name": "a", "inputSchema": {"type": "object"}}]}}
        return {"error": {"code": -32601, "message": "No"}}


@contextlib.asynccontextmanager
async def connected(server, home, **entry):
    app = web.Application()
    app.router.add_route("*", "/", server.handle)
    async with TestServer(app) as listening:
        plugin = from_entry(entries.MCP, "a", {"url": str(listening.make_url("/"))} | entry, home)
        async with Toolbox([], [plugin]).running():
            await asyncio.wait_for(plugin.tried.wait(), 60)
            yield plugin


@pytest.mark.parametrize("sse", [False, True])
async def test_either_transport_is_found_and_instructions_are_bounded(tmp_path, sse):
    async with connected(Server(sse), tmp_path) as plugin:
        assert plugin.tools[0].instructions == "Be brief. " * 400


@pytest.mark.parametrize("kind", ["", "sse"])
async def test_a_login_is_asked_for_plainly(tmp_path, kind):
    async with connected(Server(status=401), tmp_path, type=kind) as plugin:
        assert plugin.detail.startswith("It wants a login")


@pytest.mark.parametrize("later_lists", ["fail", "hang"])
async def test_a_bad_list_keeps_the_connection_and_a_lost_session_ends_it(
    tmp_path, monkeypatch, later_lists
):
    for name in ("LIST_EVERY", "LIST_SECONDS", "SHORTEST_GAP"):
        monkeypatch.setattr(mcp_server, name, 0.05)
    async with connected(server := Server(later_lists=later_lists), tmp_path) as plugin:
        await until(lambda: server.asked.count("tools/list") > 3)
        assert (plugin.state, server.asked.count("initialize")) == ("ready", 1)
        server.status = 404
        await until(lambda: plugin.state == "down")


def test_only_pictures_go_to_the_model_as_pictures():
    blocks = [
        {"type": kind.split("/")[0], "data": "YQ==", "mimeType": kind}
        for kind in ("image/png", "image/svg+xml", "audio/wav")
    ]
    result = mcp_server._result(mcp_server.types.CallToolResult.model_validate({"content": blocks}))
    assert (result.pictures, len(result.files)) == ([b"a"], 3)
