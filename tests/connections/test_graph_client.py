"""Requests to Graph: its limits, its links, its tokens and its odd answers."""

# ruff: noqa: F811

import asyncio
from types import SimpleNamespace

import pytest
from aiohttp import web
from yarl import URL

from tests.connections.test_oauth import http, provider  # noqa: F401
from tests.doubles.graph.server import USER, GraphServer, Refused
from tests.world import until
from tools.connections.graph import client
from tools.connections.graph.client import Graph, NoAnswer, Refusal
from tools.connections.login import Login
from tools.connections.mailbox import LoginRefused, MailboxUnavailable
from tools.connections.oauth import Grant, Issued, TrialTokens


@pytest.fixture
async def server(world):
    """It gives the answers in `script` first, and then empty pages."""
    server = GraphServer()
    server.script = []

    async def handle(request):
        answer = server.script.pop(0) if server.script else {"value": []}
        if isinstance(answer, Refused):
            raise answer
        return web.json_response(answer)

    server.route("*", "/things", handle)
    server.url = await world.serve(server.app)
    return server


@pytest.fixture
def graph(server, http):
    return Graph(server.login(), http)


@pytest.fixture
def clock(monkeypatch):
    """The client's own clock, which its pauses move at once."""
    clock = SimpleNamespace(now=1000.0)

    async def sleep(seconds):
        clock.now += seconds

    monkeypatch.setattr(client, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(client, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))
    return clock


def throttled(seconds):
    return Refused(429, "ApplicationThrottled", "", {"Retry-After": str(seconds)})


async def test_four_requests_run_at_once(server, graph):
    gate = asyncio.Event()

    async def hold(request, handler):
        await gate.wait()
        return await handler(request)

    server.hooks.append(hold)
    asking = asyncio.gather(*(graph.get("/things") for _ in range(12)))
    await until(lambda: server.most_at_once >= 4)
    gate.set()
    await asking
    assert server.most_at_once == 4
    assert [one.status for one in server.log] == [200] * 12


async def test_retry_after_is_obeyed_also_for_a_change(server, graph, clock):
    server.script = [throttled(7)]
    await graph.request("POST", graph.url("/things"), {})
    assert (clock.now, [one.status for one in server.log]) == (1007, [429, 200])


async def test_a_long_pause_stops_the_requests_that_were_waiting_too(server, graph, clock):
    server.script = [throttled(3600)] * 12
    asking = (graph.get("/things") for _ in range(12))
    errors = await asyncio.gather(*asking, return_exceptions=True)
    assert all("too busy" in str(error) for error in errors)
    assert len(server.log) <= 4
    server.script, clock.now = [], clock.now + 3600
    assert await graph.get("/things") == {"value": []}


async def test_after_a_server_error_only_a_read_is_repeated(server, graph, clock):
    server.script = [Refused(503, "ServiceUnavailable")] * 2
    with pytest.raises(NoAnswer):
        await graph.request("POST", graph.url("/things"), {})
    await graph.get("/things")
    assert [one.method for one in server.log] == ["POST", "GET", "GET"]


@pytest.mark.parametrize("form", ["{other}/v1.0/me/things", "/v1.0/me/things", "http://[oops"])
async def test_a_link_to_elsewhere_is_not_followed(world, server, graph, form):
    other = GraphServer()
    server.script = [{"@odata.nextLink": form.format(other=await world.serve(other.app))}]
    with pytest.raises(MailboxUnavailable, match="another host"):
        [page async for page in graph.pages(graph.url("/things"))]
    assert (len(server.log), other.log) == (1, [])


async def test_a_link_is_kept_whole(server, graph):
    path = "/v1.0/me/things?%24skiptoken=a%2Fb%2bc%3D%3d&%24select=id%2csubject"
    server.script = [{"@odata.nextLink": server.url + path}]
    assert len([page async for page in graph.pages(graph.url("/things"))]) == 2
    assert server.log[1].url.raw_path_qs == path


async def test_a_refused_token_is_refreshed_once(server, provider, http):
    issued = Issued(**provider.issue())
    grant = Grant(user=USER, hosts=["127.0.0.1"], client=provider.client, issued=issued)
    graph = Graph(Login("SAYSO_GRAPH_URL", URL(server.setting()), TrialTokens(grant, http)), http)
    server.tokens = SimpleNamespace(get=lambda token: token != issued.access_token and USER)
    await graph.get("/things")
    assert ([one.status for one in server.log], provider.grants) == ([401, 200], ["refresh_token"])
    server.tokens = {}
    with pytest.raises(LoginRefused):
        await graph.get("/things")
    assert len(server.log) == 4


async def test_a_200_where_202_is_due_is_no_success_and_is_not_repeated(server, graph):
    with pytest.raises(NoAnswer, match="200"):
        await graph.request("POST", graph.url("/things"), expect=202)
    assert len(server.log) == 1


async def test_a_missing_licence_is_explained(server, graph):
    server.script = [Refused(404, "MailboxNotEnabledForRESTAPI", "The mailbox is inactive.")]
    with pytest.raises(Refusal, match="administrator must give it a licence"):
        await graph.get("/things")
