"""Graph's personal contacts, and their folders."""

import collections
import re
import secrets

from aiohttp import web

from tests.doubles.graph.server import MAILBOX, Refused

TEXTS = ("displayName", "givenName", "surname", "nickName", "companyName", "mobilePhone")
LISTS = {"emailAddresses": 3, "businessPhones": 2, "homePhones": 2}  # The most that each holds.
BLANK = dict.fromkeys([*TEXTS, "birthday"]) | {name: [] for name in LISTS}
BLANK |= {"homeAddress": {}, "businessAddress": {}, "otherAddress": {}}
EXTENDED = "singleValueExtendedProperties"


class Contacts:
    def __init__(self, server):
        self._server = server
        # By mailbox, and then by folder. The main folder is "", and is not listed.
        self.folders = collections.defaultdict(lambda: {"": []})
        server.route("GET", "/contacts", self._list)
        server.route("POST", "/contacts", self._create)
        server.route("GET", "/contactFolders", self._folders)
        server.route("GET", "/contactFolders/{folder}/contacts", self._list)

    def put(self, mailbox, folder="", **fields):
        contact = BLANK | fields | {"id": secrets.token_urlsafe() + "="}
        self.folders[mailbox].setdefault(folder, []).append(contact)
        return contact

    async def _folders(self, request):
        ids = filter(None, self.folders[request[MAILBOX]])
        return self._server.page(request, [{"id": id} for id in ids])

    async def _list(self, request):
        folder = self.folders[request[MAILBOX]].get(request.match_info.get("folder", ""))
        if folder is None:
            raise Refused(404, "ErrorItemNotFound", "The specified object was not found.")
        selected = {"id", *request.query.get("$select", ",".join(BLANK)).split(",")}
        if unknown := selected - {"id", *BLANK}:
            raise Refused(400, "RequestBroker--ParseUri", f"Could not find {unknown}.")
        expand = request.query.get("$expand", "")
        wanted = re.fullmatch(rf"{EXTENDED}\(\$filter=id eq '(.+)'\)", expand)
        if expand and not wanted:
            raise Refused(400, "ErrorInvalidUrlQuery", "Extended properties need a filter.")
        shown = [{name: one[name] for name in selected} for one in folder]
        for item, one in zip(shown, folder, strict=True):
            if found := [p for p in one.get(EXTENDED, ()) if wanted and p["id"] == wanted[1]]:
                item[EXTENDED] = found
        return self._server.page(request, shown)

    async def _create(self, request):
        fields = await request.json()
        if unknown := fields.keys() - {*BLANK, EXTENDED}:
            raise Refused(400, "UnableToDeserializePostBody", f"Unknown: {unknown}.")
        if any(len(fields.get(name, ())) > most for name, most in LISTS.items()):
            raise Refused(400, "ErrorInvalidProperty", "A property has too many entries.")
        made = self.put(request[MAILBOX], **fields)
        return web.json_response({k: v for k, v in made.items() if k != EXTENDED}, status=201)
