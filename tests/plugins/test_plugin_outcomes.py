"""How calls to MCP servers and OpenAPI services end, and which settings a yes is given for."""

import asyncio
import contextlib
import json
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tools import Context, OutcomeUnknown, ToolError
from tools.plugins import entries, identity
from tools.plugins.toolbox import Toolbox, from_entry

JSON, STREAM = "application/json", "text/event-stream"


def rpc(status=200, **fields):
    return lambda request, id: web.json_response(
        {"jsonrpc": "2.0", "id": id} | fields, status=status
    )


def error(code, status=200):
    return rpc(status, error={"code": code, "message": "No"})


def raw(status, text="", kind="text/html"):
    return lambda request, id: web.Response(status=status, text=text, content_type=kind)


def hang_up(request, id):
    request.transport.close()
    return web.Response()


@contextlib.asynccontextmanager
async def plugin(kind, answer, home):
    """A real server with one acting tool. `events` has each mark, and each call that arrived."""
    events = []
    act = {"name": "act", "inputSchema": {"type": "object"}}
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "test", "version": "1"},
        },
        "tools/list": {"tools": [act | {"outputSchema": {"type": "object", "required": ["id"]}}]},
    }

    async def handle(request):
        asked = await request.json() if request.method == "POST" else {"id": 0}
        if request.method == "PUT" or asked.get("method") == "tools/call":
            events.append("call")
            return answer(request, asked["id"])
        if "id" not in asked:
            return web.Response(status=202)
        result = results.get(asked.get("method"))
        return (rpc(result=result) if result else error(-32601))(request, asked["id"])

    async def mark():
        events.append("mark")

    app = web.Application()
    app.router.add_route("*", "/", handle)
    (home / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": {"/": {"put": {}}}}))
    async with TestServer(app) as server:
        url = str(server.make_url("/"))
        api = {"spec": "api.json", "baseUrl": url, "operations": ["*"]}
        made = from_entry(kind, "test", {"url": url} if kind == entries.MCP else api, home)
        async with Toolbox([], [made]).running():
            await asyncio.wait_for(made.tried.wait(), 60)
            (tool,) = made.tools
            yield SimpleNamespace(
                tool=tool,
                server=server,
                events=events,
                run=lambda mark=mark: tool.run(
                    Context(None, 1, None, 0, on_point_of_no_return=lambda trace: mark()), {}
                ),
            )


@pytest.mark.parametrize(
    ("kind", "answer", "outcome"),
    [
        (entries.MCP, raw(202), OutcomeUnknown),
        (entries.MCP, raw(204), OutcomeUnknown),
        (entries.MCP, raw(303), OutcomeUnknown),
        (entries.MCP, raw(200, "<p>Thanks"), OutcomeUnknown),
        (entries.MCP, raw(200, "", JSON), OutcomeUnknown),
        (entries.MCP, raw(200, ": bye\n\n", STREAM), OutcomeUnknown),
        (entries.MCP, raw(502), OutcomeUnknown),
        (entries.MCP, error(-32602, 500), OutcomeUnknown),
        (entries.MCP, error(-32603), OutcomeUnknown),
        (entries.MCP, rpc(result={"content": 7}), OutcomeUnknown),
        (entries.MCP, hang_up, OutcomeUnknown),
        (entries.MCP, raw(401), ToolError),
        (entries.MCP, raw(429), ToolError),
        (entries.MCP, error(-32600), ToolError),
        (entries.MCP, error(-32602), ToolError),
        (entries.MCP, rpc(result={"content": [], "isError": True}), ToolError),
        (entries.OPENAPI, hang_up, OutcomeUnknown),
        (entries.OPENAPI, raw(500), OutcomeUnknown),
        (entries.OPENAPI, raw(422), ToolError),
    ],
)
async def test_a_call_is_sent_once_and_only_a_refusal_fails(kind, answer, outcome, tmp_path):
    async with plugin(kind, answer, tmp_path) as it:
        with pytest.raises(outcome):
            await it.run()
        assert it.events == ["mark", "call"]


async def test_a_result_that_misses_its_schema_is_still_a_result(tmp_path):
    result = {"content": [], "structuredContent": {"number": 7}}
    async with plugin(entries.MCP, rpc(result=result), tmp_path) as it:
        assert (await it.run()).text == '{"number": 7}'


@pytest.mark.parametrize("kind", [entries.MCP, entries.OPENAPI])
async def test_nothing_leaves_without_the_mark(kind, tmp_path):
    async def refuse():
        raise ToolError("Paused")

    async with plugin(kind, raw(200), tmp_path) as it:
        assert it.tool.marks_point_of_no_return
        assert any(str(it.server.port) in value for value in it.tool.depends_on.values())
        with pytest.raises(ToolError, match="Paused"):
            await it.run(refuse)
        await it.server.close()
        with pytest.raises(ToolError, match="nothing was done"):
            await it.run()
        assert it.events == []


async def test_a_connection_refused_after_the_mark_is_a_failure(tmp_path):
    async with plugin(entries.MCP, raw(200), tmp_path) as it:
        with pytest.raises(ToolError, match="not reachable"):
            await it.run(it.server.close)


@pytest.mark.parametrize(
    ("entry", "same"),
    [
        ({"url": "https://${PLACE}.test/"}, False),
        ({"url": "https://a.test/?team=${PLACE}"}, False),
        ({"url": "https://a.test/", "headers": {"X-Team": "${PLACE}"}}, False),
        ({"command": "${PLACE}"}, False),
        ({"command": "a", "args": ["--token", "x", "${PLACE}"]}, False),
        ({"command": "a", "cwd": "${PLACE}"}, False),
        ({"command": "a", "env": {"PROJECT_KEY": "${PLACE}"}}, False),
        ({"command": "a", "env": {"DB": "postgres://${PLACE}:x@db/"}}, False),
        ({"url": "https://a.test/${CRM_TOKEN}/mcp"}, True),
        ({"url": "https://a.test/?api_key=${PLACE}"}, True),
        ({"url": "https://a.test/", "headers": {"Authorization": "Bearer ${PLACE}"}}, True),
        ({"command": "a", "args": ["--token", "${PLACE}", "--password=${PLACE}"]}, True),
        ({"command": "a", "env": {"API_KEY": "${PLACE}", "DB": "mysql://me:${PLACE}@db/"}}, True),
    ],
)
def test_a_yes_depends_on_the_place_and_not_on_the_credential(entry, same, monkeypatch):
    seen = []
    for value in ("one", "two"):
        monkeypatch.setenv("PLACE", value)
        monkeypatch.setenv("CRM_TOKEN", value)
        seen.append(identity.of_server(entry))
    assert (seen[0] == seen[1]) is same
