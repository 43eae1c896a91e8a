"""A small client for CalDAV (RFC 4791) and CardDAV (RFC 6352)."""

import asyncio
import contextlib
import itertools
import json
import re
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

from yarl import URL

from tools.connections.dav.transport import Reply, Transport, joined
from tools.connections.login import Login
from tools.interface import ToolError
from tools.support.http import Http

REMEMBER_SECONDS = 60  # How long the list of collections is cached.
CHANGED = "Nothing was done: it has changed on the server meanwhile. Look at it again."
LONGEST_REASON = 400  # How much of a server's explanation of an error is passed on.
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
        self._transport = Transport(login, http)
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
        selection = collection.kind.filter.format(condition)
        return await self._report(collection, "query", selection, only, depth=1)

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
        links = "".join(f"<D:href>{escape(file.url.raw_path)}</D:href>" for file in files)
        return await self._report(collection, "multiget", links, only, depth=0)

    async def get(self, collection: Collection, name: str) -> Item | None:
        """Fetch a file, or return None if it is not there."""
        # Some servers change the ETag when they compress, and then refuse it in If-Match.
        plain = {"Accept-Encoding": "identity"}
        reply = await self._transport.request("GET", collection.member(name), "", plain)
        if reply.status in (404, 410):
            return None
        text = self._checked(reply).body.decode(errors="replace")
        return Item(name, reply.headers.get("ETag", ""), text)

    async def put(self, collection: Collection, name: str, text: str, etag: str | None) -> None:
        """Replace the version that has this ETag. With None, make a file that is not there yet."""
        url = collection.member(name)
        headers = {"Content-Type": f"{collection.kind.media_type}; charset=utf-8"}
        condition = {"If-None-Match": "*"} if etag is None else _if_match(etag)
        reply = await self._transport.request("PUT", url, text, headers | condition)
        if etag is None and reply.status in (400, 412, 501):
            # Google does not support If-None-Match. Nothing was written, so check by looking.
            if await self.get(collection, name):
                raise ToolError(CHANGED)
            reply = await self._transport.request("PUT", url, text, headers)
        self._checked(reply)

    async def delete(self, collection: Collection, name: str, etag: str) -> None:
        """Delete a file, provided that it still has this ETag."""
        url = collection.member(name)
        self._checked(await self._transport.request("DELETE", url, "", _if_match(etag)))

    async def features(self, collection: Collection) -> set[str]:
        """List the features that the server announces, such as calendar-auto-schedule."""
        reply = self._checked(await self._transport.request("OPTIONS", collection.url, "", {}))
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
        root = self._transport.root
        for start in (root, root.with_path(f"/.well-known/{kind.protocol}")):
            reply = await self._propfind(start, kind, "<D:current-user-principal/>")
            if reply.status == 403:  # A web server may forbid its root, and still speak DAV.
                errors.append(self._error(reply))
            for url, found in await self._listed(reply):
                for link in _links(found, "current-user-principal"):
                    return joined(url, link)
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

    async def _report(
        self, collection: Collection, name: str, selection: str, only: Sequence[str], depth: int
    ) -> list[Item]:
        """Fetch files with the report of this name. `selection` is the XML that picks them."""
        kind = collection.kind
        lines = "".join(f'<c:prop name="{line}"/>' for line in only)
        element = f"c:{kind.collection}-{name}"
        body = (
            f'<{element} xmlns:D="DAV:" xmlns:c="{kind.namespace}">'
            f"<D:prop><D:getetag/><c:{kind.data}>{lines}</c:{kind.data}></D:prop>"
            f"{selection}</{element}>"
        )
        reply = await self._transport.request("REPORT", collection.url, body, {"Depth": str(depth)})
        return [
            Item(url.name, found.findtext("{*}getetag", ""), text)
            for url, found in await asyncio.to_thread(_properties, self._checked(reply))
            if (text := found.findtext("{*}" + kind.data))
        ]

    async def _find(
        self, url: URL, kind: Kind, wanted: str, depth: int = 0, is_needed: bool = False
    ) -> list[tuple[URL, Element]]:
        """Fetch properties. Being forbidden to read them is an error only if they are needed."""
        reply = await self._propfind(url, kind, wanted, depth)
        if is_needed and reply.status == 403:
            raise self._error(reply)
        return await self._listed(reply)

    async def _propfind(self, url: URL, kind: Kind, wanted: str, depth: int = 0) -> Reply:
        # Every element has a prefix, since Google and iCloud may refuse a default namespace.
        body = (
            f'<D:propfind xmlns:D="DAV:" xmlns:c="{kind.namespace}">'
            f"<D:prop>{wanted}</D:prop></D:propfind>"
        )
        return await self._transport.request("PROPFIND", url, body, {"Depth": str(depth)})

    async def _listed(self, reply: Reply) -> list[tuple[URL, Element]]:
        """Read the answer to a PROPFIND. A URL that does not speak DAV has no properties."""
        if reply.status in (200, 400, 403, 404, 405, 501):
            return []
        return await asyncio.to_thread(_properties, self._checked(reply))

    def _checked(self, reply: Reply) -> Reply:
        if reply.status == 412:
            raise ToolError(CHANGED)
        if reply.status >= 300:
            raise self._error(reply)
        return reply

    def _error(self, reply: Reply) -> ToolError:
        said = f"The server in {self._login.setting} answered {reply.status}"
        return ToolError(f"{said}: {reason}" if (reason := _reason(reply)) else f"{said}.")


def _reason(reply: Reply) -> str:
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


def _if_match(etag: str) -> dict[str, str]:
    if not etag:
        raise ToolError("Nothing was done: the server does not tell one version from another.")
    return {"If-Match": etag}


def _links(properties: Element, name: str) -> list[str]:
    return [
        each.text.strip() for each in properties.iterfind(f"{{*}}{name}/{{*}}href") if each.text
    ]


def _urls(listed: list[tuple[URL, Element]], name: str) -> list[URL]:
    """List the URLs in a property. One that lacks the `href` around it counts too."""
    return [
        joined(url, link)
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


def _properties(reply: Reply) -> list[tuple[URL, Element]]:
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
        listed.append((joined(reply.url, response.findtext("{*}href", "").strip()), found))
    return listed
