import asyncio
import gzip
import socket

import aiohttp
import pytest
from aiohttp import web
from ddgs.ddgs import DDGS
from ddgs.exceptions import DDGSException
from yarl import URL

from tests import samples
from tests.doubles.model import call, never, say
from tests.doubles.services import Proxy
from tools import ToolError
from tools.builtin.web import fetch, search
from tools.support import private_hosts

ARTICLE = "<html><title>Bridge</title><nav>Menu</nav><article><p>{}</p></article></html>"


@pytest.fixture
async def site(world):
    await world.start(SAYSO_FETCH_ALLOW="127.0.0.1")
    return world.web


async def read(person, path, **more):
    url = path if "://" in path else person.world.web_url + path
    return await person.gets(call("read_page", url=url, **more), saying=f"Read {url}, please.")


async def test_an_answer_carries_its_sources(site, world, model, member):
    hits = [
        {"title": "<b>News</b>", "url": f"{world.web_url}/a", "content": "Soon"},
        {"url": "tg://x"},
    ]
    site.pages["/search"] = web.json_response({"results": hits})
    site.pages["/a"] = ARTICLE.format("The bridge opens on Friday, the mayor said. " * 9)
    searching = call("web_search", query="bridge", news=True, recency="week")
    model.script(searching, call("read_page", url=hits[0]["url"]), say("On Friday."))
    reply = await member.says("When does the bridge open?")
    assert "categories=news&time_range=week" in site.hits[0]
    assert "Friday" in model.last.results[1] and "Menu" not in model.last.results[1]
    assert reply.styled("text_link") == ["Bridge (127.0.0.1)"]


async def test_brave_and_keyless_search(world, member, monkeypatch):
    async def brave(request):
        said = f"{request.headers['X-Subscription-Token']} {request.query['freshness']}"
        return web.json_response(
            {"web": {"results": [{"url": "https://example.org", "description": said}]}}
        )

    world.web.pages["/web/search"] = brave
    monkeypatch.setattr(search, "BRAVE_URL", world.web_url)
    await world.start(SAYSO_SEARXNG_URL="", SAYSO_BRAVE_KEY="k3y")
    assert "k3y pd" in await member.gets(call("web_search", query="x", recency="day"))

    def text(self, query, timelimit, max_results):
        return [{"title": query, "href": "https://example.org", "body": timelimit}]

    monkeypatch.setattr(DDGS, "text", text)
    await world.start(SAYSO_BRAVE_KEY="")
    await member.says("/new")
    assert (
        await member.gets(call("web_search", query="x", recency="year"), saying="Search for x")
        == "x\nhttps://example.org\ny"
    )


async def test_pdfs_other_encodings_and_long_pages(site, member):
    site.pages["/a.pdf"] = web.Response(body=samples.pdf("The rent is 900"))
    russian = ARTICLE.format("Мост откроют").encode("cp1251")
    site.pages["/ru"] = web.Response(body=russian, content_type="text/html", charset="cp1251")
    site.pages["/long"] = ARTICLE.format(
        "</p><p>".join(f"Paragraph number {n}." for n in range(900))
    )
    assert "The rent is 900" in await read(member, "/a.pdf")
    assert "Мост откроют" in await read(member, "/ru")
    assert "number 899.\n(Part 2 of 2.)" in await read(member, "/long", part=2)


async def test_limits_on_time_redirects_and_size(site, member, monkeypatch):
    async def circle(request):
        raise web.HTTPFound("/circle")

    packed = gzip.compress(bytes(100 << 20), 1)
    site.pages["/bomb"] = web.Response(body=packed, headers={"Content-Encoding": "gzip"})
    site.pages |= {"/slow": never, "/circle": circle}
    assert "larger than 20 MB" in await read(member, "/bomb")
    assert "redirects more" in await read(member, "/circle")
    assert await read(member, "/nowhere") == "Error: The server answered 404."
    assert "Only http" in await read(member, "file:///etc/hostname")
    monkeypatch.setattr(fetch, "SECONDS", 0.1)
    assert "did not arrive" in await read(member, "/slow")


@pytest.mark.parametrize("behind_proxy", [False, True])
async def test_private_addresses_are_refused_at_each_hop(world, member, guest, behind_proxy):
    proxy, env = Proxy(), {}
    if behind_proxy:
        port = await world.listen(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader(), proxy.serve)
        )
        env = {"ALL_PROXY": f"socks5://127.0.0.1:{port}"}
    inside = world.web_url.replace("127.0.0.1", "localhost") + "/inside"
    world.web.pages["/hop"] = web.Response(status=302, headers={"Location": inside})
    await world.start(**env)
    for url in (inside, "/inside"):
        assert "private address" in await read(member, url)
    await world.start(SAYSO_FETCH_ALLOW="http://127.0.0.1/")
    assert "private address" in await read(member, "/hop")
    assert "private address" in await read(guest, "/inside")
    assert world.web.hits == ["/hop"] and "localhost" not in proxy.hosts


def test_which_addresses_are_public():
    private = (
        "10.0.0.1 100.64.0.1 169.254.0.1 0.0.0.0 224.0.0.1 :: ::1 fd00::1 fe80::1 ::ffff:10.0.0.1"
    )
    assert not any(
        map(private_hosts.is_public, [*private.split(), "64:ff9b::a00:1", "2002:a00:1::"])
    )
    assert all(map(private_hosts.is_public, ["1.2.3.4", "2a00::1", "64:ff9b::102:304"]))


@pytest.mark.parametrize(
    ("down", "said"), [([["brave", "CAPTCHA"]], "CAPTCHA"), ([], "Nothing was found")]
)
async def test_blocked_engines_are_not_an_empty_web(site, member, down, said):
    site.pages["/search"] = web.json_response({"results": [], "unresponsive_engines": down})
    assert said in await member.gets(call("web_search", query="tea"))


async def test_keyless_search_does_not_vouch_for_an_empty_web(world, member, monkeypatch):
    def text(*arguments, **options):
        raise DDGSException("No results found.")

    monkeypatch.setattr(DDGS, "text", text)
    await world.start(SAYSO_SEARXNG_URL="")
    assert "may be blocking" in await member.gets(call("web_search", query="tea"))


@pytest.fixture(params=["tunnel", "proxy"])
async def names(request, world, monkeypatch):
    """A resolver that gives any other name a stand-in. Every connection ends on this machine."""
    known, loop = {}, asyncio.get_running_loop()
    look_up, connect = socket.getaddrinfo, loop.sock_connect

    def resolve(host, port, family=0, type=0, proto=0, flags=0):
        address = host if host[0].isdigit() else known.get(host, "198.19.0.7")
        return look_up(address, port, family, type, proto, socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(aiohttp.connector, "DefaultResolver", aiohttp.ThreadedResolver)
    monkeypatch.setattr(loop, "sock_connect", lambda sock, to: connect(sock, ("127.0.0.1", to[1])))
    if request.param == "proxy":
        port = await world.listen(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader(), Proxy().serve)
        )
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{port}")
    world.web.pages["/a"] = "News"
    return known


async def fetch_from(world, host):
    return await fetch.fetch(f"http://{host}:{URL(world.web_url).port}/a", ())


async def test_pages_are_read_behind_a_fake_ip_proxy(world, names):
    assert (await fetch_from(world, "news.example.org")).content == b"News"


async def test_private_hosts_stay_refused_behind_a_fake_ip_proxy(world, names):
    names["inside.example.org"] = "127.0.0.1"
    for host in ("198.19.0.7", "0xc6.0x13.0.0x7", "inside.example.org", "nas", "router.lan."):
        with pytest.raises(ToolError, match="private address"):
            await fetch_from(world, host)
    assert not world.web.hits


async def test_a_real_network_in_the_proxies_range_is_private(world, names):
    names[private_hosts.PUBLIC_NAME] = "192.0.2.1"
    with pytest.raises(ToolError, match="private address"):
        await fetch_from(world, "news.example.org")
