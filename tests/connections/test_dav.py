import contextlib

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from yarl import URL

from tests.servers.radicale import radicale, radicale_server  # noqa: F401
from tools import OutcomeUnknown, ToolError
from tools.connections.dav.client import ADDRESS_BOOKS, CALENDARS, Collection, Dav
from tools.connections.login import Login
from tools.support.http import Http

CARD = "BEGIN:VCARD\r\nVERSION:3.0\r\nUID:kim\r\nFN:{}\r\nN:;;;;\r\nEND:VCARD\r\n"


@contextlib.asynccontextmanager
async def serving(handler, tokens=None):
    """A client of a server that answers with `handler`, and a calendar there."""
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handler)
    async with TestServer(app) as server, contextlib.aclosing(Http()) as http:
        login = Login("SAYSO_CALDAV_URL", server.make_url("/").with_user("ada"), tokens)
        yield Dav(login, http), Collection(CALENDARS, server.make_url("/c/"), "c", True)


async def test_each_kind_of_collection_is_found_from_the_root(radicale):  # noqa: F811
    dav = Dav(radicale.login, radicale.http)
    assert [(c.name, c.writable) for c in await dav.collections(CALENDARS)] == [("calendar", True)]
    assert [c.name for c in await dav.collections(ADDRESS_BOOKS)] == ["contacts"]


async def test_an_answer_is_kept_until_its_collection_changes(radicale):  # noqa: F811
    dav, fetches = Dav(radicale.login, radicale.http), []
    (book,) = await dav.collections(ADDRESS_BOOKS)

    async def names(collection):
        fetches.append(collection)
        return await dav.names(collection)

    before = await dav.unless_changed(book, names)
    assert await dav.unless_changed(book, names) == before
    assert len(fetches) == 1
    await radicale.put("contacts/kim.vcf", CARD.format("Kim").strip())
    assert set(await dav.unless_changed(book, names)) == {*before, "kim.vcf"}


async def test_nothing_is_kept_from_a_server_that_does_not_tell_of_changes():
    async def handler(request):
        return web.Response(status=404)

    async def fetch(collection):
        return next(answers)

    answers = iter(["old", "new"])
    async with serving(handler) as (dav, calendar):
        assert [await dav.unless_changed(calendar, fetch) for _ in range(2)] == ["old", "new"]


async def test_a_write_needs_the_current_version(radicale):  # noqa: F811
    dav, name = Dav(radicale.login, radicale.http), "kim lee@é.vcf"
    (book,) = await dav.collections(ADDRESS_BOOKS)
    await dav.put(book, name, CARD.format("Kim"), None)
    (first,) = await dav.report(book)
    assert first.name == name
    await dav.put(book, name, CARD.format("Kim Lee"), first.etag)
    for etag in (None, first.etag):
        with pytest.raises(ToolError, match="has changed"):
            await dav.put(book, name, CARD.format("Lost"), etag)
    with pytest.raises(ToolError, match="has changed"):
        await dav.delete(book, name, first.etag)
    await dav.delete(book, name, (await dav.get(book, name)).etag)
    assert await dav.get(book, name) is None


@pytest.mark.parametrize("name", ["", ".", "..", "../x", "/x", "a\\b", "a\r\nb"])
def test_a_name_cannot_leave_its_collection(name):
    with pytest.raises(ToolError, match="names nothing"):
        Collection(CALENDARS, URL("https://dav.example/c/"), "c", True).member(name)


async def test_the_login_does_not_follow_a_redirect_to_another_server():
    reached = []

    async def other(request):
        reached.append(request)
        return web.Response()

    async with serving(other) as (_dav, elsewhere):

        async def redirect(request):
            raise web.HTTPTemporaryRedirect(elsewhere.url)

        async with serving(redirect) as (dav, _calendar):
            with pytest.raises(ToolError, match="not sent there"):
                await dav.collections(CALENDARS)
    assert not reached


async def test_the_login_needs_tls_beyond_this_machine():
    login = Login("SAYSO_CALDAV_URL", URL("http://ada:secret@dav.example/"))
    with pytest.raises(ToolError, match="must use https"):
        await Dav(login, http=Http()).collections(CALENDARS)


async def test_the_well_known_address_is_tried_next():
    paths = []

    async def handler(request):
        paths.append(request.path)
        if request.path == "/.well-known/caldav":
            raise web.HTTPMovedPermanently("/dav/")
        return web.Response(status=405)

    async with serving(handler) as (dav, _calendar):
        with pytest.raises(ToolError, match="names no caldav account"):
            await dav.collections(CALENDARS)
    assert paths == ["/", "/.well-known/caldav", "/dav/"]


async def test_a_refused_token_is_replaced_once():
    seen = []

    class Tokens:
        async def get(self, refused=""):
            return refused + "t"

    async def handler(request):
        seen.append(request.headers["Authorization"])
        return web.Response(status=401)

    async with serving(handler, Tokens()) as (dav, calendar):
        with pytest.raises(ToolError, match="refused the login"):
            await dav.report(calendar)
    assert seen == ["Bearer t", "Bearer tt"]


async def test_xml_with_entities_is_refused():
    async def handler(request):
        return web.Response(status=207, text='<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>')

    async with serving(handler) as (dav, calendar):
        with pytest.raises(ToolError, match="entities"):
            await dav.report(calendar)


async def test_a_write_without_a_clear_answer_has_an_unknown_outcome():
    async def handler(request):
        return web.Response(status=504)

    async with serving(handler) as (dav, calendar):
        with pytest.raises(OutcomeUnknown):
            await dav.put(calendar, "a.ics", "text", None)


async def test_a_write_is_not_repeated_after_a_hang_up():
    methods = []

    async def handler(request):
        methods.append(request.method)
        if request.method == "PUT":
            request.transport.abort()
        return web.Response(status=404)

    async with serving(handler) as (dav, calendar):
        await dav.get(calendar, "a.ics")
        with pytest.raises(OutcomeUnknown):
            await dav.put(calendar, "a.ics", "text", None)
    assert methods == ["GET", "PUT"]
