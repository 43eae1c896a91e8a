"""A small client for CalDAV (RFC 4791) and CardDAV (RFC 6352)."""

import asyncio
import base64
import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

import aiohttp
from yarl import URL

from tools.connections.login import Login, is_loopback
from tools.connections.mailbox import LoginRefused
from tools.interface import OutcomeUnknown, ToolError
from tools.support.http import Http, read_at_most

LARGEST_REPLY = 20 << 20
REPLY_SECONDS = 25
MOST_REDIRECTS = 5
REMEMBER_SECONDS = 60  # How long the list of collections is cached.
CHANGED = "Nothing was done: it has changed on the server meanwhile. Look at it again."

_T = TypeVar("_T")


class Kind(NamedTuple):
    """The names by which the two protocols differ."""

    protocol: str
    collection: str
    data: str
    media_type: str

    @property
    def namespace(self) -> str:
        return f"urn:ietf:params:xml:ns:{self.protocol}"


CALENDARS = Kind("caldav", "calendar", "calendar-data", "text/calendar")
ADDRESS_BOOKS = Kind("carddav", "addressbook", "address-data", "text/vcard")


@dataclass(frozen=True)
class Collection:
    """A calendar or an address book."""

    kind: Kind
    url: URL
    name: str
    writable: bool

    def member(self, name: str) -> URL:
        """Return a file's URL. Refuse a name that could point outside this collection."""
        if not name.strip(". ") or re.search(r"[/\\\x00-\x1f]", name):
            raise ToolError("That id names nothing.")
        return URL(f"{str(self.url).rstrip('/')}/{quote(name, safe='@')}", encoded=True)


@dataclass(frozen=True)
class Item:
    """A file in a collection. Its name need not be its UID."""

    name: str
    etag: str
    text: str


class Listed(NamedTuple):
    """A file as a collection lists it."""

    url: URL
    etag: str
    size: int  # In bytes. It is 0 if the server does not say.


class _Reply(NamedTuple):
    url: URL
    status: int
    headers: Mapping[str, str]
    body: bytes


class Dav:
    """A client for one login.

    Its methods raise `ToolError`, or `OutcomeUnknown` if a write got no clear answer.
    """

    def __init__(self, login: Login, http: Http) -> None:
        self._login = login
        self._http = http
        self._root = login.url.with_user(None)
        self._known: dict[Kind, tuple[float, list[Collection]]] = {}
        self._kept: dict[URL, tuple[str, Any]] = {}  # Each collection's CTag and cached answer.

    async def collections(self, kind: Kind) -> list[Collection]:
        """List the address books, or the calendars that hold events, in a stable order."""
        until, found = self._known.get(kind, (0.0, []))
        if time.monotonic() >= until or not found:
            found = await self._discover(kind)
            self._known[kind] = time.monotonic() + REMEMBER_SECONDS, found
        return found

    async def report(
        self, collection: Collection, condition: str = "", only: Sequence[str] = ()
    ) -> list[Item]:
        """Fetch the files that match `condition`, which is the XML inside a query's filter.

        Its prefix `c:` is the protocol's namespace. `only` names the vCard lines that are wanted.
        """
        lines = "".join(f'<c:prop name="{name}"/>' for name in only)
        kind = collection.kind
        query = f"c:{kind.collection}-query"
        body = (
            f'<{query} xmlns="DAV:" xmlns:c="{kind.namespace}">'
            f"<prop><getetag/><c:{kind.data}>{lines}</c:{kind.data}></prop>"
            f"<c:filter>{condition}</c:filter></{query}>"
        )
        reply = self._checked(await self._request("REPORT", collection.url, body, {"Depth": "1"}))
        return [
            Item(url.name, found.findtext("{*}getetag", ""), text)
            for url, found in await asyncio.to_thread(_properties, reply)
            if (text := found.findtext("{*}" + kind.data))
        ]

    async def unless_changed(
        self, collection: Collection, fetch: Callable[[Collection], Awaitable[_T]]
    ) -> _T:
        """Call `fetch`, or return its cached answer if the collection's CTag has not changed.

        Only one answer is kept for a collection, so it must always be the same `fetch`.
        """
        wanted = '<getctag xmlns="http://calendarserver.org/ns/"/>'
        found = await self._find(collection.url, collection.kind, wanted)
        if not (tag := found[0][1].findtext("{*}getctag") if found else None):
            return await fetch(collection)
        kept = self._kept.get(collection.url)
        if not kept or kept[0] != tag:
            kept = self._kept[collection.url] = tag, await fetch(collection)
        answer: _T = kept[1]
        return answer

    async def names(self, collection: Collection) -> list[str]:
        """List the names of a collection's files."""
        listed = await self._find(collection.url, collection.kind, "<getetag/>", depth=1)
        return [url.name for url, _found in listed if url.name]

    async def listing(self, collection: Collection) -> list[Listed]:
        """List a collection's files with their versions and sizes."""
        wanted = "<getetag/><getcontentlength/>"
        listed = []
        for url, found in await self._find(collection.url, collection.kind, wanted, depth=1):
            if url.path.rstrip("/") != collection.url.path.rstrip("/"):
                size = found.findtext("{*}getcontentlength", "").strip()
                etag = found.findtext("{*}getetag", "")
                listed.append(Listed(url, etag, int(size) if size.isdecimal() else 0))
        return listed

    async def get_many(
        self, collection: Collection, files: Sequence[Listed], only: Sequence[str] = ()
    ) -> list[Item]:
        """Fetch some files with one request. `only` names the vCard lines that are wanted."""
        kind = collection.kind
        lines = "".join(f'<c:prop name="{name}"/>' for name in only)
        links = "".join(f"<d:href>{escape(file.url.raw_path)}</d:href>" for file in files)
        query = f"c:{kind.collection}-multiget"
        body = (
            f'<{query} xmlns:d="DAV:" xmlns:c="{kind.namespace}"><d:prop><d:getetag/>'
            f"<c:{kind.data}>{lines}</c:{kind.data}></d:prop>{links}</{query}>"
        )
        reply = self._checked(await self._request("REPORT", collection.url, body, {"Depth": "0"}))
        return [
            Item(url.name, found.findtext("{*}getetag", ""), text)
            for url, found in await asyncio.to_thread(_properties, reply)
            if (text := found.findtext("{*}" + kind.data))
        ]

    async def get(self, collection: Collection, name: str) -> Item | None:
        """Fetch a file, or return None if it is not there."""
        # Some servers change the ETag when they compress, and then refuse it in If-Match.
        plain = {"Accept-Encoding": "identity"}
        reply = await self._request("GET", collection.member(name), "", plain)
        if reply.status in (404, 410):
            return None
        text = self._checked(reply).body.decode(errors="replace")
        return Item(name, reply.headers.get("ETag", ""), text)

    async def put(self, collection: Collection, name: str, text: str, etag: str | None) -> None:
        """Replace the version that has this ETag. With None, make a file that is not there yet."""
        headers = {"If-None-Match": "*"} if etag is None else _if_match(etag)
        headers["Content-Type"] = f"{collection.kind.media_type}; charset=utf-8"
        self._checked(await self._request("PUT", collection.member(name), text, headers))

    async def delete(self, collection: Collection, name: str, etag: str) -> None:
        """Delete a file, provided that it still has this ETag."""
        self._checked(await self._request("DELETE", collection.member(name), "", _if_match(etag)))

    async def features(self, collection: Collection) -> set[str]:
        """List the features that the server announces, such as calendar-auto-schedule."""
        reply = self._checked(await self._request("OPTIONS", collection.url, "", {}))
        return set(reply.headers.get("DAV", "").replace(",", " ").split())

    async def own_addresses(self) -> list[str]:
        """List the mail addresses by which a calendar server knows the user."""
        wanted = "calendar-user-address-set"
        found = await self._find(await self._principal(CALENDARS), CALENDARS, f"<c:{wanted}/>")
        links = [link for _url, each in found for link in _links(each, wanted)]
        return [link[len("mailto:") :] for link in links if link.lower().startswith("mailto:")]

    async def _principal(self, kind: Kind) -> URL:
        for start in (self._root, self._root.with_path(f"/.well-known/{kind.protocol}")):
            for url, found in await self._find(start, kind, "<current-user-principal/>"):
                for link in _links(found, "current-user-principal"):
                    return _joined(url, link)
        raise ToolError(f"{self._login.setting} names no {kind.protocol} account.")

    async def _discover(self, kind: Kind) -> list[Collection]:
        home_set = f"{kind.collection}-home-set"
        homes = await self._find(await self._principal(kind), kind, f"<c:{home_set}/>")
        wanted = "<resourcetype/><displayname/><current-user-privilege-set/>"
        if kind is CALENDARS:
            wanted += "<c:supported-calendar-component-set/>"
        collections = []
        for home in [_joined(url, link) for url, each in homes for link in _links(each, home_set)]:
            for url, found in await self._find(home, kind, wanted, depth=1):
                if found.find("{*}resourcetype/{*}" + kind.collection) is None:
                    continue
                holds = {each.get("name") for each in found.iterfind("*/{*}comp")}
                if holds and "VEVENT" not in holds:
                    continue
                rights = {each.tag for each in found.iterfind("*/{*}privilege/*")}
                writing = {"{DAV:}all", "{DAV:}write", "{DAV:}write-content", "{DAV:}bind"}
                name = found.findtext("{*}displayname") or url.path.rstrip("/").rpartition("/")[2]
                collections.append(
                    Collection(kind, url, name, not rights or bool(rights & writing))
                )
        return sorted(collections, key=lambda each: str(each.url))

    async def _find(
        self, url: URL, kind: Kind, wanted: str, depth: int = 0
    ) -> list[tuple[URL, Element]]:
        """Fetch properties with PROPFIND. A URL that does not speak DAV has none."""
        body = f'<propfind xmlns="DAV:" xmlns:c="{kind.namespace}"><prop>{wanted}</prop></propfind>'
        reply = await self._request("PROPFIND", url, body, {"Depth": str(depth)})
        if reply.status in (200, 400, 403, 404, 405, 501):
            return []
        return await asyncio.to_thread(_properties, self._checked(reply))

    async def _request(self, method: str, url: URL, body: str, headers: dict[str, str]) -> _Reply:
        async with self._login.attempt():  # Every request logs in.
            return await self._follow(method, url, body, headers)

    async def _follow(self, method: str, url: URL, body: str, headers: dict[str, str]) -> _Reply:
        tokens = self._login.tokens
        token = await tokens.get() if tokens else ""
        for _hop in range(MOST_REDIRECTS + 1):
            reply = await self._send(method, url, body, headers, token)
            if reply.status == 401 and tokens:
                token = await tokens.get(refused=token)
                reply = await self._send(method, url, body, headers, token)
            if reply.status == 401:
                raise LoginRefused(f"The server refused the login in {self._login.setting}.")
            if reply.status not in (301, 302, 307, 308) or "Location" not in reply.headers:
                return reply
            url = _joined(url, reply.headers["Location"])
        raise ToolError(f"The server in {self._login.setting} redirects without end.")

    async def _send(
        self, method: str, url: URL, body: str, headers: dict[str, str], token: str
    ) -> _Reply:
        self._check_destination(url)
        setting = self._login.setting
        login = self._login.url
        # Basic authentication is sent without a challenge, since some servers' 401 names no scheme.
        basic = base64.b64encode(f"{login.user or ''}:{login.password or ''}".encode()).decode()
        usual = {"Authorization": f"Bearer {token}" if token else f"Basic {basic}"}
        if body:
            usual["Content-Type"] = "application/xml; charset=utf-8"
        writes = method in ("PUT", "DELETE")
        try:
            async with self._http.to(str(url)).request(
                method,
                url,
                data=body.encode() or None,
                headers=usual | headers,
                allow_redirects=False,
                middlewares=[_only_once] if writes else None,
                timeout=aiohttp.ClientTimeout(REPLY_SECONDS),
            ) as response:
                content = b"" if writes else await read_at_most(response, LARGEST_REPLY)
        except aiohttp.ClientConnectorError as error:
            raise ToolError(f"The server in {setting} cannot be reached: {error}") from error
        except (aiohttp.ClientError, OSError) as error:
            failure = OutcomeUnknown if writes else ToolError
            raise failure(f"The server in {setting} did not answer.") from error
        if writes and response.status in (500, 502, 504):
            raise OutcomeUnknown(f"The server in {setting} answered {response.status}.")
        answered = response.headers.copy()
        answered["DAV"] = ",".join(answered.getall("DAV", []))  # It may come on several lines.
        return _Reply(url, response.status, answered, content)

    def _check_destination(self, url: URL) -> None:
        """Refuse to send the login without TLS, except on loopback, or to another site."""
        host, own = url.host or "", self._root.host or ""
        if url.scheme != "https" and not (url.scheme == "http" and is_loopback(host)):
            raise ToolError(f"{self._login.setting} must use https, except on this machine.")
        # iCloud keeps each user on a numbered host beside the one that is published.
        site = "icloud.com" if own.endswith(".icloud.com") else own
        if (host, url.port) != (own, self._root.port) and not host.endswith(f".{site}"):
            raise ToolError(
                f"The server in {self._login.setting} points to {url.host_port_subcomponent}. "
                "The login is not sent there unless the setting names it."
            )

    def _checked(self, reply: _Reply) -> _Reply:
        if reply.status == 412:
            raise ToolError(CHANGED)
        if reply.status >= 300:
            raise ToolError(f"The server in {self._login.setting} answered {reply.status}.")
        return reply


async def _only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp repeats a write after a hang-up, and the repeat's 412 would hide that it worked."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise OutcomeUnknown("The server hung up without an answer.") from error


def _if_match(etag: str) -> dict[str, str]:
    if not etag:
        raise ToolError("Nothing was done: the server does not tell one version from another.")
    return {"If-Match": etag}


def _joined(base: URL, link: str) -> URL:
    try:
        return base.join(URL(link)).with_user(None)
    except ValueError:
        raise ToolError("The server named an address that cannot be read.") from None


def _links(properties: Element, name: str) -> list[str]:
    return [
        each.text.strip() for each in properties.iterfind(f"{{*}}{name}/{{*}}href") if each.text
    ]


class _WithoutEntities(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str, system: str) -> None:
        raise ElementTree.ParseError("a document type could define entities")


def _properties(reply: _Reply) -> list[tuple[URL, Element]]:
    """Parse a multistatus reply into each URL and the properties that were found for it."""
    # One stranger's event may hold a control character, which XML does not allow.
    body = re.sub(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]", b"", reply.body)
    try:
        root = ElementTree.fromstring(body, ElementTree.XMLParser(target=_WithoutEntities()))
    except ElementTree.ParseError as error:
        raise ToolError(f"The server's answer cannot be read: {error}.") from None
    listed = []
    for response in root.iterfind("{*}response"):
        found = Element("found")
        for group in response.iterfind("{*}propstat"):
            if "200" in group.findtext("{*}status", "").split():
                found.extend(group.findall("{*}prop/*"))
        listed.append((_joined(reply.url, response.findtext("{*}href", "").strip()), found))
    return listed
