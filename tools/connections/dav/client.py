"""A small client for CalDAV (RFC 4791) and CardDAV (RFC 6352)."""

import asyncio
import base64
import contextlib
import itertools
import json
import re
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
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
LONGEST_REASON = 400  # How much of a server's explanation of an error is passed on.
# iCloud keeps each user on a numbered host, which for mainland China is in the second domain.
ICLOUD = (".icloud.com", ".icloud.com.cn")
DEFAULT_CALENDAR = "schedule-default-calendar-URL"

_T = TypeVar("_T")


class Kind(NamedTuple):
    """The names by which the two protocols differ."""

    protocol: str
    collection: str
    data: str
    media_type: str
    filter: str  # A query's filter, with a place for its conditions.

    @property
    def namespace(self) -> str:
        return f"urn:ietf:params:xml:ns:{self.protocol}"


CALENDARS = Kind("caldav", "calendar", "calendar-data", "text/calendar", "<c:filter>{}</c:filter>")
# Google reads an empty filter as "any of no conditions", and finds nobody, unless it says "allof".
ADDRESS_BOOKS = Kind(
    "carddav", "addressbook", "address-data", "text/vcard", '<c:filter test="allof">{}</c:filter>'
)


@dataclass(frozen=True)
class Collection:
    """A calendar or an address book."""

    kind: Kind
    url: URL
    name: str
    writable: bool
    is_own: bool = True  # This is false if somebody else owns it and shares it with the user.
    is_default: bool = False  # The server names it as the calendar for new events.
    is_transparent: bool = False  # The calendar is set not to affect the user's free time.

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


@dataclass
class _Cached:
    """The last answer of one slow query on one collection."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    tag: str = ""  # The collection's version, as read before the query.
    started: int = -1  # When the query began, by `Dav._clock`.
    answer: Any = None


class Dav:
    """A client for one login.

    Its methods raise `ToolError`, or `OutcomeUnknown` if a write got no clear answer.
    """

    def __init__(self, login: Login, http: Http) -> None:
        self._login = login
        self._http = http.guarded(login.guard)
        self._root = login.url.with_user(None)
        self._known: dict[Kind, tuple[float, list[Collection]]] = {}
        self._cache: defaultdict[tuple[URL, object], _Cached] = defaultdict(_Cached)
        self._clock = itertools.count()  # It only tells which of two things came first.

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
            f'<{query} xmlns:D="DAV:" xmlns:c="{kind.namespace}">'
            f"<D:prop><D:getetag/><c:{kind.data}>{lines}</c:{kind.data}></D:prop>"
            f"{kind.filter.format(condition)}</{query}>"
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
        """Call `fetch`, or return its cached answer if the collection has not changed since.

        Callers that come together share one call, but none gets an answer that misses a change
        made before it asked. Answers are kept by `fetch`, so pass a method, not a new lambda.
        """
        asked = next(self._clock)
        wanted = '<cs:getctag xmlns:cs="http://calendarserver.org/ns/"/><D:sync-token/>'
        tag = ""
        for _url, found in await self._find(collection.url, collection.kind, wanted):
            tag = found.findtext("{*}getctag") or found.findtext("{*}sync-token") or ""
        cached = self._cache[collection.url, fetch]
        async with cached.lock:
            if cached.started < asked and not (tag and tag == cached.tag):
                started = next(self._clock)
                cached.answer = await fetch(collection)
                cached.tag, cached.started = tag, started
            answer: _T = cached.answer
            return answer

    async def names(self, collection: Collection) -> list[str]:
        """List the names of a collection's files."""
        listed = await self._find(collection.url, collection.kind, "<D:getetag/>", depth=1)
        return [url.name for url, _found in listed if url.name]

    async def listing(self, collection: Collection) -> list[Listed]:
        """List a collection's files with their versions and sizes."""
        wanted = "<D:getetag/><D:getcontentlength/>"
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
        links = "".join(f"<D:href>{escape(file.url.raw_path)}</D:href>" for file in files)
        query = f"c:{kind.collection}-multiget"
        body = (
            f'<{query} xmlns:D="DAV:" xmlns:c="{kind.namespace}"><D:prop><D:getetag/>'
            f"<c:{kind.data}>{lines}</c:{kind.data}></D:prop>{links}</{query}>"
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
        url = collection.member(name)
        headers = {"Content-Type": f"{collection.kind.media_type}; charset=utf-8"}
        condition = {"If-None-Match": "*"} if etag is None else _if_match(etag)
        reply = await self._request("PUT", url, text, headers | condition)
        if etag is None and reply.status in (400, 412, 501):
            # Google does not support If-None-Match. Nothing was written, so check by looking.
            if await self.get(collection, name):
                raise ToolError(CHANGED)
            reply = await self._request("PUT", url, text, headers)
        self._checked(reply)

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
        """Find the user's own URL. If that is forbidden, report the server's reason."""
        errors = []
        for start in (self._root, self._root.with_path(f"/.well-known/{kind.protocol}")):
            reply = await self._propfind(start, kind, "<D:current-user-principal/>")
            if reply.status == 403:  # A web server may forbid its root, and still speak DAV.
                errors.append(self._error(reply))
            for url, found in await self._listed(reply):
                for link in _links(found, "current-user-principal"):
                    return _joined(url, link)
        if errors:
            raise errors[0]
        raise ToolError(f"{self._login.setting} names no {kind.protocol} account.")

    async def _discover(self, kind: Kind) -> list[Collection]:
        principal = await self._principal(kind)
        home_set = f"{kind.collection}-home-set"
        of_user = f"<c:{home_set}/><D:principal-URL/>"
        of_each = "<D:resourcetype/><D:displayname/><D:current-user-privilege-set/>"
        of_each += "<D:owner/><D:share-access/>"
        if kind is CALENDARS:
            of_user += f"<c:schedule-inbox-URL/><c:{DEFAULT_CALENDAR}/>"
            of_each += "<c:supported-calendar-component-set/><c:schedule-calendar-transp/>"
        user = await self._find(principal, kind, of_user, is_needed=True)
        # A user may have several URLs, and a collection may name any of them as its owner.
        aliases = [principal, *(url for url, _found in user), *_urls(user, "principal-URL")]
        own, default = set(map(_path, aliases)), await self._default_calendar(user)
        collections = []
        for home in _urls(user, home_set):
            for url, found in await self._find(home, kind, of_each, depth=1, is_needed=True):
                if found.find("{*}resourcetype/{*}" + kind.collection) is None:
                    continue
                holds = {each.get("name") for each in found.iterfind("*/{*}comp")}
                if not holds or "VEVENT" in holds:
                    collections.append(_collection(kind, url, found, own, default))
        return sorted(collections, key=lambda each: str(each.url))

    async def _default_calendar(self, user: list[tuple[URL, Element]]) -> str | None:
        """Find the path of the calendar for new events (RFC 6638, section 9.2).

        The standard keeps it on the scheduling inbox. Nextcloud keeps it on the user.
        """
        named = _urls(user, DEFAULT_CALENDAR)
        if not named and (inboxes := _urls(user, "schedule-inbox-URL")):
            inbox = await self._find(inboxes[0], CALENDARS, f"<c:{DEFAULT_CALENDAR}/>")
            named = _urls(inbox, DEFAULT_CALENDAR)
        return _path(named[0]) if named else None

    async def _find(
        self, url: URL, kind: Kind, wanted: str, depth: int = 0, is_needed: bool = False
    ) -> list[tuple[URL, Element]]:
        """Fetch properties. Being forbidden to read them is an error only if they are needed."""
        reply = await self._propfind(url, kind, wanted, depth)
        if is_needed and reply.status == 403:
            raise self._error(reply)
        return await self._listed(reply)

    async def _propfind(self, url: URL, kind: Kind, wanted: str, depth: int = 0) -> _Reply:
        # Every element has a prefix, since Google and iCloud may refuse a default namespace.
        body = (
            f'<D:propfind xmlns:D="DAV:" xmlns:c="{kind.namespace}">'
            f"<D:prop>{wanted}</D:prop></D:propfind>"
        )
        return await self._request("PROPFIND", url, body, {"Depth": str(depth)})

    async def _listed(self, reply: _Reply) -> list[tuple[URL, Element]]:
        """Read the answer to a PROPFIND. A URL that does not speak DAV has no properties."""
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
            cause = self._login.cause(error)
            raise ToolError(f"The server in {setting} cannot be reached: {cause}") from error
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
        sites = ICLOUD if own.endswith(ICLOUD) else f".{own}"
        if (host, url.port) != (own, self._root.port) and not host.endswith(sites):
            raise ToolError(
                f"The server in {self._login.setting} points to {url.host_port_subcomponent}. "
                "The login is not sent there unless the setting names it."
            )

    def _checked(self, reply: _Reply) -> _Reply:
        if reply.status == 412:
            raise ToolError(CHANGED)
        if reply.status >= 300:
            raise self._error(reply)
        return reply

    def _error(self, reply: _Reply) -> ToolError:
        said = f"The server in {self._login.setting} answered {reply.status}"
        return ToolError(f"{said}: {reason}" if (reason := _reason(reply)) else f"{said}.")


def _reason(reply: _Reply) -> str:
    """Read the server's explanation of an error. A web page is not taken for one."""
    media_type, text = reply.headers.get("Content-Type", "").lower(), ""
    with contextlib.suppress(ValueError, LookupError, TypeError, ElementTree.ParseError):
        if "json" in media_type:
            text = reply.body.decode(errors="replace")
            text = str(json.loads(text)["error"]["message"])  # This is the form of Google's APIs.
        elif "xml" in media_type and "html" not in media_type:
            text = " ".join(_parsed(reply.body).itertext())
        elif media_type.startswith("text/plain"):
            text = reply.body.decode(errors="replace")
    return " ".join(text.split())[:LONGEST_REASON]


def _collection(
    kind: Kind, url: URL, found: Element, own: set[str], default: str | None
) -> Collection:
    """Describe a collection from its properties. `own` holds the paths of the user's URLs."""
    rights = {each.tag for each in found.iterfind("*/{*}privilege/*")}
    writing = {"{DAV:}all", "{DAV:}write", "{DAV:}write-content", "{DAV:}bind"}
    # Google names each extra calendar as its own owner, which does not tell whose it is.
    owners = {_path(one) for one in _urls([(url, found)], "owner")}
    owners = {one for one in owners if "@group.calendar.google.com" not in one}
    # Some servers name the user as the owner of a share, and mark it in one of these ways.
    marks = ("resourcetype/{*}shared", "share-access/{*}read", "share-access/{*}read-write")
    is_shared = any(found.find("{*}" + mark) is not None for mark in marks)
    return Collection(
        kind,
        url,
        name=found.findtext("{*}displayname") or url.path.rstrip("/").rpartition("/")[2],
        writable=not rights or bool(rights & writing),
        is_own=not is_shared and owners <= own,
        is_default=_path(url) == default,
        is_transparent=found.find("{*}schedule-calendar-transp/{*}transparent") is not None,
    )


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


def _urls(listed: list[tuple[URL, Element]], name: str) -> list[URL]:
    """List the URLs in a property. One that lacks the `href` around it counts too."""
    return [
        _joined(url, link)
        for url, found in listed
        for link in _links(found, name) or [found.findtext("{*}" + name, "").strip()]
        if link
    ]


def _path(url: URL) -> str:
    """Write a URL's path in one form, for comparing. Servers vary in its case and last slash."""
    return url.path.rstrip("/").lower()


class _WithoutEntities(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str, system: str) -> None:
        raise ElementTree.ParseError("a document type could define entities")


def _parsed(body: bytes) -> Element:
    # One stranger's event may hold a control character, which XML does not allow.
    body = re.sub(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]", b"", body)
    return ElementTree.fromstring(body, ElementTree.XMLParser(target=_WithoutEntities()))


def _properties(reply: _Reply) -> list[tuple[URL, Element]]:
    """Parse a multistatus reply into each URL and the properties that were found for it."""
    try:
        root = _parsed(reply.body)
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
