"""A proxy that gives Radicale the reported habits of servers that cannot be run in tests."""

import re
from xml.etree import ElementTree

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tools.connections.login import Login

NAMESPACES = 'xmlns="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav"'
PASSED = ("Authorization", "Content-Type", "Depth", "If-Match", "If-None-Match", "ETag", "DAV")


class Proxy:
    """Passes everything on, until a test gives it a habit."""

    def __init__(self, user):
        self.user = user
        self.home = f"/{user.login.url.user}/"
        self.login = None
        self.asked = []  # The method and body of each request.
        self.is_google = False
        self.if_none_match = None  # "ignore", or the status with which it is refused.
        self.refuse = lambda method, body: None  # It may give a response in the server's place.
        self.properties = {}  # More properties for each path, as XML. They replace the real ones.
        self.statuses = None  # If it schedules: each attendee's SCHEDULE-STATUS, if not 1.1.
        self.tells_of_changes = True

    async def serve(self, request):
        body, headers = await request.text(), _passed(request.headers)
        self.asked.append((request.method, body))
        if (refusal := self.refuse(request.method, body)) is not None:
            return refusal
        if self.if_none_match == "ignore":
            headers.pop("If-None-Match", None)
        elif self.if_none_match and "If-None-Match" in headers:
            return web.Response(status=self.if_none_match)
        if "getctag" in body and not self.tells_of_changes:
            return web.Response(status=404)
        if self.is_google and request.method == "REPORT":
            if 'xmlns="DAV:"' in body:
                return web.Response(status=400)
            if "addressbook-query" in body and "allof" not in body:
                return web.Response(status=207, text=f"<multistatus {NAMESPACES}/>")
            body = re.sub(r"<c:prop-filter [^>]*/>", "", body)
        if request.method == "PUT" and self.statuses is not None:
            body = re.sub(r"(?m)^ATTENDEE.*:mailto:(\S+)", self._marked, body.replace("\r\n ", ""))
        url = self.user.login.url.origin().with_path(request.raw_path, encoded=True)
        async with aiohttp.request(
            request.method, url, data=body.encode(), headers=headers
        ) as real:
            content, headers = await real.read(), _passed(real.headers)
        if "DAV" in headers and self.statuses is not None:
            headers["DAV"] += ", calendar-auto-schedule"
        if request.method == "PROPFIND" and real.status == 207:
            content = self._described(content, body)
        return web.Response(status=real.status, body=content, headers=headers)

    def _marked(self, line):
        return f"ATTENDEE;SCHEDULE-STATUS={self.statuses.get(line[1], '1.1')}:mailto:{line[1]}"

    def _described(self, content, question):
        wanted = {one.tag for one in ElementTree.fromstring(question).iterfind("{*}prop/*")}
        root = ElementTree.fromstring(content)
        for response in root:
            more = self.properties.get(response.findtext("{*}href"), "")
            group = ElementTree.fromstring(
                f"<propstat {NAMESPACES}><prop>{more}</prop>"
                "<status>HTTP/1.1 200 OK</status></propstat>"
            )
            group[0][:] = [one for one in group[0] if one.tag in wanted]
            replaced = {one.tag for one in group[0]}
            for real in response.iterfind("{*}propstat/{*}prop"):
                real[:] = [one for one in real if one.tag not in replaced]
            response.append(group)
        return ElementTree.tostring(root)


def _passed(headers):
    return {name: headers[name] for name in PASSED if name in headers}


@pytest.fixture
async def proxy(radicale):
    proxy, app = Proxy(radicale), web.Application()
    app.router.add_route("*", "/{path:.*}", proxy.serve)
    async with TestServer(app) as server:
        proxy.login = Login("SAYSO_CALDAV_URL", radicale.login.url.with_port(server.port))
        yield proxy
