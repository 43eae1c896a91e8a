"""Graph's mail, as Microsoft's documents describe it, with the faults that others have met."""

import base64
import binascii
import collections
import datetime
import email
import email.policy
import itertools
import re
import time
from dataclasses import dataclass, field
from email.message import EmailMessage

from aiohttp import web

from tests.doubles.graph.server import LARGEST_REQUEST, MAILBOX, USER, Refused

# The mailbox is German, so that nothing can rely on English names.
WELL_KNOWN = {
    "inbox": "Posteingang",
    "drafts": "Entwürfe",
    "sentitems": "Gesendete Elemente",
    "deleteditems": "Gelöschte Elemente",
    "junkemail": "Junk-E-Mail",
    "archive": "Archiv",
    "outbox": "Postausgang",
}
PURGED = "recoverableitemsdeletions"
LARGEST_MIME, SMALLEST_UPLOAD = 2_240_000, 3_000_000
RECIPIENTS = {"toRecipients": "To", "ccRecipients": "Cc", "bccRecipients": "Bcc"}
_numbers = itertools.count(1)


def new_id(kind):
    """Real ids are this long."""
    return f"{kind}_{next(_numbers):0140}-AAA="


@dataclass
class Folder:
    id: str
    name: str
    parent: str | None


@dataclass
class Message:
    id: str
    mime: EmailMessage
    size: int
    received: int
    conversation: str
    folder: str = ""
    ordinary_id: str = ""
    placed: int = 0  # When it came to its folder, by the counter that delta tokens hold.
    is_draft: bool = False
    is_own: bool = False  # It has passed no transport, and so has no internet headers.
    is_read: bool = False
    flag: str = "notFlagged"
    tags: dict = field(default_factory=dict)  # The MAPI properties that a client has set.

    def put_in(self, folder):
        self.folder, self.ordinary_id, self.placed = folder, new_id("AAMk"), next(_numbers)


class Box:
    def __init__(self):
        self.ids = {name: new_id("AQMk") for name in [*WELL_KNOWN, PURGED]}
        self.folders = [Folder(self.ids[key], name, None) for key, name in WELL_KNOWN.items()]
        self.messages = []

    def folder(self, name):
        id = self.ids.get(name.lower(), name)
        if found := next((one for one in self.folders if one.id == id), None):
            return found
        raise Refused(404, "ErrorItemNotFound", "The specified object was not found in the store.")

    def made(self, path):
        parent = None
        for name in path.split("/"):
            known = {one.name: one.id for one in self.folders if one.parent == parent}
            id = known.get(name) or (None if parent else self.ids.get(name.lower()))
            if not id:
                self.folders.append(Folder(id := new_id("AQMk"), name, parent))
            parent = id
        return parent

    def add(self, raw, folder, received, **state):
        mime = email.message_from_bytes(raw, policy=email.policy.SMTP)
        earlier = f"{mime['References']} {mime['In-Reply-To']}".split()
        threads = (m.conversation for m in self.messages if m.mime["Message-ID"] in earlier)
        thread = (earlier != ["None", "None"] and next(threads, None)) or new_id("AAQk")
        message = Message(new_id("AAkALg"), mime, len(raw), int(received), thread, **state)
        message.put_in(folder)
        self.messages.append(message)
        return message


class Mail:
    def __init__(self, server):
        self.server = server
        self.boxes = collections.defaultdict(Box)
        self.sent = []  # What has left, without Bcc. Each has an attribute `recipients`.
        self.most_hits, self.most_filtered = 1000, 5000
        self.other_items = 0  # How many items that are not mails a listing has to pass.
        self.reads_bcc = True  # The documents do not say whether a MIME draft keeps its Bcc.
        self.is_slow = False  # Whether a mail that has left waits in Drafts for `file_sent`.
        self.upload_origin = None
        self._oldest_token = 0
        self._uploads = {}
        for method, path, handler in [
            ("GET", "/mailFolders", self._folders),
            ("POST", "/mailFolders", self._create_folder),
            ("POST", "/mailFolders/{folder}/childFolders", self._create_folder),
            ("GET", "/mailFolders/{folder}", self._folder),
            ("GET", "/mailFolders/{folder}/childFolders", self._folders),
            ("GET", "/mailFolders/{folder}/messages", self._list),
            ("GET", "/mailFolders/{folder}/messages/delta", self._delta),
            ("GET", "/messages", self._list),
            ("POST", "/messages", self._create),
            ("GET", "/messages/{id}", self._get),
            ("PATCH", "/messages/{id}", self._update),
            ("DELETE", "/messages/{id}", self._delete),
            ("GET", "/messages/{id}/$value", self._value),
            ("POST", "/messages/{id}/move", self._move),
            ("POST", "/messages/{id}/send", self._send),
            ("POST", "/messages/{id}/attachments", self._attach),
            ("POST", "/messages/{id}/attachments/createUploadSession", self._begin_upload),
            ("POST", "/translateExchangeIds", self._translate),
        ]:
            server.route(method, path, handler)
        server.app.router.add_put("/api/v2.0/AttachmentSessions/{session}", self._upload)

    def deliver(self, raw, folder="inbox", at=None, mailbox=USER):
        box = self.boxes[mailbox]
        return box.add(raw, box.made(folder), at.timestamp() if at else time.time())

    def held_in(self, folder, mailbox=USER):
        box = self.boxes[mailbox]
        return [one for one in box.messages if one.folder == box.made(folder)]

    def file_sent(self, draft, mailbox=USER):
        """Exchange does this only after its transport has copied the mail."""
        draft.is_draft, draft.is_read = False, True
        draft.put_in(self.boxes[mailbox].ids["sentitems"])

    def expire_delta_links(self):
        self._oldest_token = next(_numbers)

    def _box(self, request):
        return self.boxes[request[MAILBOX]]

    def _message(self, request, draft=False):
        id = request.match_info["id"]
        if not id.endswith("="):
            raise Refused(400, "ErrorInvalidIdMalformed", "Id is malformed.")
        for message in self._box(request).messages:
            if id in (message.id, message.ordinary_id) and (message.is_draft or not draft):
                return message
        raise Refused(404, "ErrorItemNotFound", "The specified object was not found in the store.")

    def _described_folder(self, request, folder):
        children = sum(one.parent == folder.id for one in self._box(request).folders)
        whole = {"id": folder.id, "displayName": folder.name, "childFolderCount": children}
        return _selected(request, whole)

    async def _folder(self, request):
        folder = self._box(request).folder(request.match_info["folder"])
        return web.json_response(self._described_folder(request, folder))

    async def _create_folder(self, request):
        box, within = self._box(request), request.match_info.get("folder")
        parent, name = within and box.folder(within).id, (await request.json())["displayName"]
        if any((one.parent, one.name.lower()) == (parent, name.lower()) for one in box.folders):
            raise Refused(409, "ErrorFolderExists", "A folder with that name already exists.")
        box.folders.append(folder := Folder(new_id("AQMk"), name, parent))
        return web.json_response(self._described_folder(request, folder), status=201)

    async def _folders(self, request):
        box, name = self._box(request), request.match_info.get("folder")
        level = [one for one in box.folders if one.parent == (name and box.folder(name).id)]
        return self.server.page(request, [self._described_folder(request, one) for one in level])

    async def _list(self, request):
        box, query = self._box(request), request.query
        name = request.match_info.get("folder")
        folders = [box.folder(name).id] if name else [one.id for one in box.folders]
        found = [one for one in reversed(box.messages) if one.folder in folders]
        found.sort(key=lambda one: -one.received)
        if "$search" in query:
            if {"$filter", "$orderby"} & set(query):
                raise Refused(400, "SearchWithFilter", "This is not supported with '$search'.")
            found = [one for one in found if _is_hit(query["$search"], one)][: self.most_hits]
        if conditions := query.get("$filter"):
            if not conditions.startswith(query.get("$orderby", "").partition(" ")[0]):
                raise Refused(400, "InefficientFilter", "The restriction is too complex.")
            found = [one for one in found if _passes(conditions, one)]
        if query.get("$orderby", "receivedDateTime desc") != "receivedDateTime desc":
            raise Refused(400, "BadRequest", "The stand-in has no other order.")
        mails = [_described(request, one) for one in found]
        return self.server.page(request, mails, unlisted=self.other_items)

    async def _delta(self, request):
        box, query = self._box(request), request.query
        folder, token = box.folder(request.match_info["folder"]), int(query.get("$deltatoken", 0))
        if 0 < token < self._oldest_token:
            raise Refused(410, "SyncStateNotFound", "The sync state is not found.")
        found = [one for one in box.messages if one.folder == folder.id and one.placed > token]
        if conditions := query.get("$filter"):
            if not re.fullmatch(r"receivedDateTime g[et] \S+", conditions):
                raise Refused(400, "ErrorInvalidUrlQuery", "The filter is not supported.")
            found = [one for one in found if _passes(conditions, one)][: self.most_filtered]
        # Graph may give fewer than the size that is preferred.
        start = int(query.get("$skiptoken", 0))
        page = {"value": [_described(request, one) for one in found[start : start + 3]]}
        url = request.url.without_query_params("$skiptoken")
        if start + 3 < len(found):
            page["@odata.nextLink"] = str(url.update_query({"$skiptoken": start + 3}))
        else:
            page["@odata.deltaLink"] = str(url.update_query({"$deltatoken": next(_numbers)}))
        return web.json_response(page)

    async def _get(self, request):
        return web.json_response(_described(request, self._message(request)))

    async def _value(self, request):
        return web.Response(body=self._message(request).mime.as_bytes(), content_type="text/plain")

    async def _translate(self, request):
        body = await _parameters(request)
        ids = {one.ordinary_id: one.id for one in self._box(request).messages}
        kinds = (body["sourceIdType"], body["targetIdType"])
        if kinds != ("restId", "restImmutableEntryId") or set(body["inputIds"]) - set(ids):
            raise Refused(400, "InvalidArgument", "Invalid value for arg: storeObjectId.IdType")
        pairs = [{"sourceId": id, "targetId": ids[id]} for id in body["inputIds"]]
        return web.json_response({"value": pairs})

    async def _create(self, request):
        body, box = await request.read(), self._box(request)
        if request.content_type != "text/plain":
            raise Refused(400, "RequestBodyRead", "MIME must be sent as text/plain.")
        if len(body) > LARGEST_MIME:
            raise Refused(200, "ErrorMimeContentInvalid", "The content is too large.")
        try:
            raw = base64.b64decode(body, validate=True)
        except binascii.Error:
            raise Refused(400, "ErrorMimeContentInvalidBase64String") from None
        draft = box.add(raw, box.ids["drafts"], time.time(), is_draft=True, is_own=True)
        if not self.reads_bcc:
            del draft.mime["Bcc"]
        return web.json_response(_described(request, draft), status=201)

    async def _update(self, request):
        message = self._message(request)
        for name, value in (await request.json()).items():
            if name == "isRead":
                message.is_read = value
            elif name == "flag" and value["flagStatus"] in ("notFlagged", "complete", "flagged"):
                message.flag = value["flagStatus"]
            elif name == "singleValueExtendedProperties":
                for one in value:
                    kind, tag = one["id"].split()
                    message.tags[kind, int(tag, 16)] = one["value"]
            elif name in RECIPIENTS and message.is_draft:
                addresses = [one["emailAddress"]["address"] for one in value]
                del message.mime[RECIPIENTS[name]]
                message.mime[RECIPIENTS[name]] = ", ".join(addresses)
            else:
                raise Refused(400, "ErrorInvalidPropertySet", f"{name} cannot be set.")
        return web.json_response(_described(request, message))

    async def _delete(self, request):
        self._message(request).put_in(self._box(request).ids[PURGED])  # Its id still works.
        return web.Response(status=204)

    async def _move(self, request):
        message = self._message(request)
        message.put_in(self._box(request).folder((await _parameters(request))["destinationId"]).id)
        return web.json_response(_described(request, message), status=201)

    async def _send(self, request):
        draft = self._message(request, draft=True)
        if _addresses(draft.mime, "From") not in ([], [request[MAILBOX]]):
            raise Refused(403, "ErrorSendAsDenied", "The user may not send as this account.")
        left = email.message_from_bytes(draft.mime.as_bytes(), policy=email.policy.default)
        left.recipients = [one for name in RECIPIENTS.values() for one in _addresses(left, name)]
        if not left.recipients:
            raise Refused(400, "ErrorInvalidRecipients", "At least one recipient is not valid.")
        del left["Bcc"]
        self.sent.append(left)
        if not self.is_slow:
            self.file_sent(draft, request[MAILBOX])
        return web.Response(status=202)

    async def _attach(self, request):
        draft, file = self._message(request, draft=True), await request.json()
        if file.get("@odata.type") != "#microsoft.graph.fileAttachment":
            raise Refused(400, "BadRequest", "Cannot create an abstract class.")
        _add_file(draft, file, base64.b64decode(file["contentBytes"]))
        made = {"@odata.type": file["@odata.type"], "id": new_id("AAMk"), "name": file["name"]}
        return web.json_response(made, status=201)

    async def _begin_upload(self, request):
        draft, item = self._message(request, draft=True), (await request.json())["AttachmentItem"]
        if "mailbox" in request.match_info:  # Microsoft lists this among its known issues.
            raise Refused(403, "ErrorAccessDenied", "Access is denied.")
        if item["size"] < SMALLEST_UPLOAD:
            raise Refused(400, "ErrorAttachmentSizeShouldNotBeLessThanMinimumSize")
        self._uploads[session := str(next(_numbers))] = draft, item, bytearray()
        origin = self.upload_origin or request.url.origin()
        url = f"{origin}/api/v2.0/AttachmentSessions/{session}?authtoken=secret"
        return web.json_response({"uploadUrl": url, "nextExpectedRanges": ["0-"]}, status=201)

    async def _upload(self, request):
        draft, item, content = self._uploads[request.match_info["session"]]
        piece = await request.read()
        if "Authorization" in request.headers or request.query.get("authtoken") != "secret":
            raise Refused(401, "InvalidAudienceForResource")
        if len(piece) > LARGEST_REQUEST:
            raise Refused(413, "RequestEntityTooLarge")
        expected = f"bytes {len(content)}-{len(content) + len(piece) - 1}/{item['size']}"
        if request.headers.get("Content-Range") != expected:
            raise Refused(400, "InvalidStart")
        content += piece
        if len(content) < item["size"]:
            return web.json_response({"nextExpectedRanges": [str(len(content))]})
        _add_file(draft, item, bytes(content))
        return web.Response(status=201)


async def _parameters(request):
    """The schema begins an action's parameters with a capital, and the documents do not."""
    return {name[0].lower() + name[1:]: value for name, value in (await request.json()).items()}


def _add_file(draft, file, content):
    kind = file.get("contentType", "application/octet-stream").split("/")
    draft.mime.add_attachment(content, *kind, filename=file["name"])
    draft.size += len(content)


def _people(mime, header):
    people = mime[header].addresses if mime[header] else ()
    return [
        {"emailAddress": {"name": one.display_name or one.addr_spec, "address": one.addr_spec}}
        for one in people
    ]


def _addresses(mime, header):
    return [one["emailAddress"]["address"] for one in _people(mime, header)]


def _time(message):
    return f"{datetime.datetime.fromtimestamp(message.received, datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"


def _selected(request, whole):
    names = request.query["$select"].split(",") if "$select" in request.query else whole
    if unknown := set(names) - set(whole):
        raise Refused(400, "RequestBroker--ParseUri", f"Could not find a property: {unknown}")
    return {name: whole[name] for name in ["id", *names] if whole[name] is not None}


def _described(request, message):
    mime, query = message.mime, request.query
    is_immutable = 'IdType="ImmutableId"' in request.headers.get("Prefer", "")
    has_headers = "$select" in query and not message.is_own
    headers = [{"name": name, "value": value} for name, value in mime.raw_items()]
    described = _selected(
        request,
        {
            "id": message.id if is_immutable and "$search" not in query else message.ordinary_id,
            "parentFolderId": message.folder,
            "conversationId": message.conversation,
            "receivedDateTime": _time(message),
            "isRead": message.is_read,
            "isDraft": message.is_draft,
            "flag": {"flagStatus": message.flag},
            "subject": mime["Subject"],
            "from": next(iter(_people(mime, "From")), None),
            "replyTo": _people(mime, "Reply-To"),
            **{name: _people(mime, header) for name, header in RECIPIENTS.items()},
            "internetMessageId": mime["Message-ID"],
            "internetMessageHeaders": headers if has_headers else None,
        },
    )
    tags = {
        ("Integer", 0x0E08): message.size,
        ("String", 0x1042): mime["In-Reply-To"],
        ("String", 0x1039): mime["References"],
        **message.tags,
    }
    if asked := re.findall(r"id eq '(\w+) (0x\w+)'", query.get("$expand", "")):
        described["singleValueExtendedProperties"] = [
            {"id": f"{kind} {int(tag, 16):#x}", "value": str(value)}
            for kind, tag in asked
            if (value := tags.get((kind, int(tag, 16))))
        ]
    return described


def _passes(conditions, message):
    texts = {
        "conversationId": message.conversation,
        "internetMessageId": message.mime["Message-ID"],
    }

    def holds(condition):
        match condition.split(" ", 2):
            case ["receivedDateTime", "ge", moment]:
                return _time(message) >= moment
            case ["receivedDateTime", "lt", moment]:
                return _time(message) < moment
            case ["isRead", "eq", "true" | "false" as value]:
                return message.is_read == (value == "true")
            case [name, "eq", value] if name in texts and re.fullmatch(r"'([^']|'')*'", value):
                return texts[name] == value[1:-1].replace("''", "'")
        raise Refused(400, "BadRequest", "Invalid filter clause.")

    return all(map(holds, conditions.split(" and ")))


def _is_hit(search, message):
    """KQL matches whole words, or their beginnings with a star, and ignores punctuation."""
    if not re.fullmatch(r'"([^"\\]|\\.)+"', search):
        raise Refused(400, "BadRequest", "Syntax error in '$search'.")
    mime = message.mime
    body = mime.get_body()
    places = {
        "": f"{mime['From']} {mime['Subject']} {body.get_content() if body else ''}",
        "from": str(mime["From"]),
        "subject": str(mime["Subject"]),
        "participants": " ".join(mime.get(name, "") for name in ("From", "To", "Cc", "Bcc")),
        "attachment": " ".join(part.get_filename("") for part in mime.iter_attachments()),
    }
    kql = re.sub(r"\\(.)", r"\1", search[1:-1])
    tokens = collections.deque(re.findall(r'[()]|(?:\w+:)?"[^"]*"|[^\s()]+', kql))

    def words(text):
        return " " + " ".join(re.findall(r"[^\W_]+", text.casefold()))

    def term():
        token = tokens.popleft()
        if token == "NOT":
            return not term()
        if token == "(":
            result = either()
            tokens.popleft()
            return result
        place, text = re.fullmatch(r'(?:(\w+):)?"?(.*?)"?', token).groups("")
        ending = "" if text.endswith("*") else " "
        return words(text) + ending in words(places.get(place, "")) + " "

    def both():
        result = term()
        while tokens and tokens[0] not in ("OR", ")"):
            if tokens[0] == "AND":
                tokens.popleft()
            result &= term()
        return result

    def either():
        result = both()
        while tokens and tokens[0] == "OR":
            tokens.popleft()
            result |= both()
        return result

    return either()
