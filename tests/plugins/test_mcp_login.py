"""A remote MCP server that wants OAuth."""

import asyncio
import json
import stat

import pytest
from aiohttp import web

from tests.doubles.oauth import Provider, browser_elsewhere, browser_here
from tests.plugins.test_mcp_connection import Server
from tests.world import until
from tools import OutcomeUnknown, ToolError
from tools.plugins import entries
from tools.plugins.mcp import login
from tools.plugins.toolbox import Toolbox, discover
from tools.support import revocations
from tools.support.redaction import redact


class Guarded(Server):
    def __init__(self, provider):
        super().__init__()
        self.provider, self.hangs_up = provider, False

    async def handle(self, request):
        if request.headers.get("Authorization", "")[7:] not in self.provider.access:
            return web.Response(status=401, headers={"WWW-Authenticate": "Bearer"})
        if self.hangs_up and "tools/call" in await request.text():
            request.transport.abort()
        return await super().handle(request)

    async def answer(self, method):
        if method == "tools/call":
            return {"result": {"content": [{"type": "text", "text": "Done"}]}}
        return await super().answer(method)


class Context:
    """`before_call` runs after the tool has been confirmed, just before it is called."""

    def __init__(self, before_call=lambda: None):
        self.before_call = before_call

    async def point_of_no_return(self):
        self.before_call()


@pytest.fixture
async def server(world):
    provider = Provider()
    server = Guarded(provider)

    async def about(request):
        return web.json_response({"resource": server.url, "authorization_servers": [provider.url]})

    provider.app.router.add_route("*", "/mcp", server.handle)
    provider.app.router.add_post("/", server.handle)  # For the older transport.
    provider.app.router.add_get("/.well-known/oauth-protected-resource/mcp", about)
    provider.url = await world.serve(provider.app)
    server.url = f"{provider.url}/mcp"
    server.entry = entries.parse(entries.McpEntry, {"url": server.url})
    (world.home / "mcp.json").write_text(json.dumps({"mcpServers": {"crm": {"url": server.url}}}))
    return server


@pytest.fixture
async def plugin(server, tmp_path):
    await login.log_in(server.entry, tmp_path, browser_here)
    (plugin,) = discover(tmp_path)
    async with Toolbox([], [plugin]).running():
        await until(lambda: plugin.state == "ready")
        yield plugin


@pytest.mark.parametrize("sse", [False, True])
async def test_a_running_plugin_names_the_command_and_takes_the_login_up(server, tmp_path, sse):
    server.sse = sse
    (plugin,) = discover(tmp_path)
    async with Toolbox([], [plugin]).running():
        await until(plugin.tried.is_set, 60)
        assert "sayso plugins login crm" in plugin.detail
        await login.log_in(server.entry, tmp_path, browser_here)
        await until(lambda: plugin.state == "ready", 60)
    (file,) = (tmp_path / "tokens" / "mcp").iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert {redact(t) for t in server.provider.access | server.provider.refresh} == {"[hidden]"}


async def test_a_call_renews_a_refused_token(server, plugin):
    result = await plugin.tools[0].run(Context(server.provider.access.clear), {})
    assert result.text == "Done"
    assert server.provider.grants == ["authorization_code", "refresh_token"]


async def test_a_call_that_is_cut_off_after_a_renewal_may_have_acted(server, plugin):
    server.hangs_up = True
    with pytest.raises(OutcomeUnknown):
        await plugin.tools[0].run(Context(server.provider.access.clear), {})


async def test_a_revoked_login_is_reported_with_its_command(server, plugin):
    heard = set()

    async def hear(revocation):
        heard.add(revocation)

    with revocations.heard_by(hear):
        with pytest.raises(ToolError, match="must run: sayso plugins login crm"):
            await plugin.tools[0].run(Context(server.provider.revoke), {})
        await until(lambda: "revoked. Run: sayso plugins login crm" in plugin.detail)
    assert [revocation.command for revocation in heard] == ["sayso plugins login crm"]


@pytest.mark.own_store
@pytest.mark.parametrize("adding", [False, True])
async def test_the_commands_log_in(world, server, adding):
    if adding:
        (world.home / "mcp.json").unlink()
    arguments = ["add", server.url, "--name", "crm"] if adding else ["login", "crm"]
    process = await world.spawn("plugins", *arguments, stdin=asyncio.subprocess.PIPE)
    process.stdin.write(b"y\nn\n" if adding else b"n\n")
    async with asyncio.timeout(120):
        await process.stdout.readuntil(b"Log in at:\n\n")
        pasted = await browser_elsewhere((await process.stdout.readline()).decode().strip())
        output, _ = await process.communicate(f"{pasted}\ny\n".encode())
    assert process.returncode == 0
    assert b"crm__a" in output
    assert [name for name, _entry in entries.enabled(world.home, entries.MCP)] == ["crm"]
