"""What all of Graph has in common: tokens, mailboxes, errors, pages and throttling."""

import collections
import json
from dataclasses import dataclass, field
from types import SimpleNamespace

from aiohttp import web
from yarl import URL

from tools.connections.login import Login

USER, TOKEN = "office@example.com", "graph-token-0123456789"
MAILBOX = web.RequestKey("mailbox", str)
LARGEST_REQUEST = 4 << 20
AT_ONCE = 4


class Refused(Exception):
    """Raised by a handler, it becomes one of Graph's errors."""

    def __init__(self, status, code, message="", headers=None):
        self.status, self.code, self.message, self.headers = status, code, message, headers


@dataclass
class Exchange:
    """One request and its answer. A body is kept parsed if it is JSON."""

    method: str
    url: URL
    headers: dict
    body: object
    status: int = 0
    answer: object = None


@dataclass
class GraphServer:
    """`mail`, `calendar` and `contacts` each add their routes, and keep their own state."""

    url: str = ""
    tokens: dict = field(default_factory=lambda: {TOKEN: USER})  # Each valid token, and its user.
    delegates: set = field(default_factory=set)  # Pairs of a user and a mailbox shared with them.
    log: list = field(default_factory=list)
    hooks: list = field(default_factory=list)  # Middlewares that a test adds, to bring faults.
    most_at_once: int = 0

    def __post_init__(self):
        self._running = collections.Counter()
        self.app = web.Application(middlewares=[self._serve], client_max_size=1 << 30)

    def route(self, method, path, handler):
        """The handler gets the request, with its mailbox's address as `request[MAILBOX]`."""
        for root in ("/v1.0/me", "/v1.0/users/{mailbox}"):
            self.app.router.add_route(method, root + path, handler)

    def setting(self, user=USER, mailbox=""):
        """The value of SAYSO_GRAPH_URL."""
        path = f"/v1.0/users/{mailbox}" if mailbox else "/v1.0/me"
        return str(URL(self.url).with_user(user).with_path(path))

    def login(self, user=USER, mailbox=""):
        async def get(refused=""):
            return next((token for token, owner in self.tokens.items() if owner == user), "none")

        return Login("SAYSO_GRAPH_URL", URL(self.setting(user, mailbox)), SimpleNamespace(get=get))

    def page(self, request, items, usual=10, unlisted=0):
        """One page of a collection. `$skip` also counts the `unlisted` items that come first."""
        top, skip = int(request.query.get("$top", usual)), int(request.query.get("$skip", 0))
        skip = max(0, skip - unlisted)
        page = {"value": items[skip : skip + min(top, 1000)]}
        if request.query.get("$count") == "true":
            page["@odata.count"] = len(items)
        if (after := skip + len(page["value"])) < len(items):
            page["@odata.nextLink"] = str(request.url.update_query({"$skip": after + unlisted}))
        return web.json_response(page)

    @web.middleware
    async def _serve(self, request, handler):
        body = _parsed(await request.read(), request.content_type)
        self.log.append(one := Exchange(request.method, request.url, dict(request.headers), body))
        for hook in self.hooks:
            handler = _around(hook, handler)
        try:
            response = await self._admit(request, handler)
        except Refused as no:
            error = {"error": {"code": no.code, "message": no.message}}
            response = web.json_response(error, status=no.status, headers=no.headers)
        one.status, one.answer = response.status, _parsed(response.body, response.content_type)
        return response

    async def _admit(self, request, handler):
        if not request.path.startswith("/v1.0/"):  # An upload's address is its own credential.
            return await handler(request)
        user = self.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if not user:
            raise Refused(401, "InvalidAuthenticationToken", "Access token validation failure.")
        mailbox = request[MAILBOX] = request.match_info.get("mailbox", user)
        if mailbox != user and (user, mailbox) not in self.delegates:
            raise Refused(403, "ErrorAccessDenied", "Access is denied.")
        if len(await request.read()) > LARGEST_REQUEST:
            raise Refused(413, "RequestEntityTooLarge", "The request is too large.")
        self.most_at_once = max(self.most_at_once, self._running[mailbox] + 1)
        if self._running[mailbox] >= AT_ONCE:
            raise Refused(429, "ApplicationThrottled", "Too many at once.", {"Retry-After": "1"})
        self._running[mailbox] += 1
        try:
            return await handler(request)
        finally:
            self._running[mailbox] -= 1


def _around(hook, handler):
    return lambda request: hook(request, handler)


def _parsed(content, kind):
    return json.loads(content) if content and kind == "application/json" else content
