"""Discord's REST API and gateway, as strict as its documentation: limits, nonces and history."""

import asyncio
import contextlib
import json
import re
import time
from dataclasses import dataclass, field

from aiohttp import web

TOKEN = "discord-test-token.0123456789abcdef"
BOT, SERVER, ROLE, CHANNEL, ANN, BOB, EVE = (str(10**17 + n) for n in range(7))
NAMES = {BOT: "sayso", ANN: "Ann", BOB: "Bob", EVE: "Eve"}
CONTENT_INTENT, CONTENT_ALLOWED = 1 << 15, 1 << 19
NO_PREVIEWS, EPHEMERAL = 1 << 2, 1 << 6
FIELDS = {"content", "allowed_mentions", "flags", "components", "attachments"}
FIELDS_OF_NEW = FIELDS | {"nonce", "enforce_nonce", "message_reference"}

# What Discord's apps make of a message's content. The first rule that fits at a place wins.
RULES = [
    (r"(?m:^)((?:> [^\n]*\n?)+)", "quote"),
    (r"\\([^0-9A-Za-z\s])", "text"),
    (r"```(?:[\w+#.-]*\n)?(.+?)\n?```", "text"),
    (r"``(.+?)``(?!`)|`([^`]+)`", "text"),
    (r"<(https?://[^\s>]+)>|(https?://[^\s<]+)", "link"),
    # A label shows its backslashes, and one with a URL or an emoji in it makes no link.
    (
        r"\[((?:\\.|(?!https?://)[^\]\\\u2600-\u27bf\U0001f000-\U0001faff])+)\]\(<?https?://[^\s)]+\)",
        "link",
    ),
    (r"(<[@#/:t][^\s>]+>|@everyone|@here|:\w+:)", "tag"),
    (r"\*\*((?:\\.|[^\\])+?)\*\*(?!\*)|~~((?:\\.|[^\\])+?)~~(?!~)", "nested"),
    (r"\*(?=\S)((?:\\.|[^\\*])+?)\*|__?((?:\\.|[^\\_])+?)__?|\|\|(.+?)\|\|", "nested"),
    (r"(?m:^) *(?:#{1,3}|-#|[-*]|\d+\.) +()", "text"),
    (r"(.)", "text"),
]
RULES = [(re.compile(pattern, re.DOTALL), kind) for pattern, kind in RULES]


def pieces(content):
    at = 0
    while at < len(content):
        found, kind = next((m, kind) for rule, kind in RULES if (m := rule.match(content, at)))
        inner, at = found[found.lastindex], found.end()
        inner = re.sub(r"(?m)^> ", "", inner) if kind == "quote" else inner
        yield from pieces(inner) if kind in ("nested", "quote") else [(kind, inner)]


def seen(content):
    """The text that a reader sees. ▮ stands for a mention, an emoji or the like."""
    return "".join("▮" if kind == "tag" else text for kind, text in pieces(content)).replace(
        "\u2060", ""
    )


def user(id):
    return {"id": id, "username": NAMES[id], "discriminator": "0", "avatar": None, "bot": id == BOT}


def private(account):
    return str(int(account) + 1000)


def answer(body, status=200, **headers):
    headers |= {"Content-Type": "application/json", "Via": "1.1 google"}
    return web.Response(body=json.dumps(body).encode(), status=status, headers=headers)


class Refusal(Exception):
    def __init__(self, status, code=0, **more):
        self.status, self.body = status, {"code": code, "message": f"Error {code}"} | more


@dataclass
class Posted:
    json: dict
    alerts: set = field(default_factory=set)
    unfurled: bool = False  # At any time.

    @property
    def text(self):
        return seen(self.json["content"])

    @property
    def links(self):
        return [text for kind, text in pieces(self.json["content"]) if kind == "link"]

    @property
    def buttons(self):
        return {
            b["label"]: b["custom_id"] for row in self.json["components"] for b in row["components"]
        }


class Discord:
    def __init__(self):
        self.messages, self.files, self.nonces = [], {}, {}
        self.channels = {
            CHANNEL: {"id": CHANNEL, "type": 0, "name": "team", "position": 0, "guild_id": SERVER}
        }
        self.presses = {}  # For each token, the answers to it.
        self.flags, self.sessions, self.resumes = CONTENT_ALLOWED, 0, 0
        self.invalid = []  # Requests that no client should make.
        self.faults = []  # For the next sends: a refusal, and whether the message is posted anyway.
        self.hidden = set()  # Channels that the bot may not see.
        self.before_history = self.on_ready = None
        self.socket = self.events = None  # The events of the session, if there is one.
        self._last_id = self._delivered = self._intents = 0
        self._flushing = False
        self.app = web.Application(middlewares=[self._guard], client_max_size=11 << 20)
        api, messages = "/api/v10", "/api/v10/channels/{channel}/messages"
        self.app.add_routes(
            [
                web.get("/", self._gateway),
                web.get("/cdn/{file}", self._file),
                web.get(f"{api}/users/@me", self._me),
                web.get(f"{api}/users/@me/guilds", self._servers),
                web.post(f"{api}/users/@me/channels", self._open),
                web.get(f"{api}/oauth2/applications/@me", self._application),
                web.get(f"{api}/gateway/bot", self._where),
                web.get(api + "/guilds/{server}/threads/active", self._threads),
                web.get(api + "/channels/{channel}", self._channel),
                web.post(api + "/channels/{channel}/typing", self._typing),
                web.get(messages, self._history),
                web.post(messages, self._create),
                web.route("*", messages + "/{message}", self._one),
                web.post(api + "/interactions/{id}/{token}/callback", self._callback),
                web.post(api + "/webhooks/{id}/{token}", self._follow_up),
            ]
        )

    # What people do and see.

    def new_id(self):
        self._last_id = max(self._last_id + 1, int((time.time() - 1420070400) * (1000 << 22)))
        return str(self._last_id)

    def thread(self, starter=None):
        """A thread that is started from a message has that message's id."""
        id = starter.json["id"] if starter else self.new_id()
        metadata = {
            "archived": False,
            "auto_archive_duration": 60,
            "archive_timestamp": "2026-01-01T00:00:00+00:00",
        }
        self.channels[id] = self.channels[CHANNEL] | {
            "id": id,
            "type": 11,
            "parent_id": CHANNEL,
            "owner_id": ANN,
        }
        self.channels[id] |= {"message_count": 0, "member_count": 1, "thread_metadata": metadata}
        return id

    def attachment(self, name, content, media_type="text/plain; charset=utf-8"):
        self.files[id := self.new_id()] = content
        return {"id": id, "filename": name, "size": len(content), "content_type": media_type}

    def post(self, author, content, /, channel=None, **more):
        message = {
            "id": self.new_id(),
            "channel_id": channel or private(author),
            "type": 0,
            "author": user(author),
        }
        message |= {"content": content, "attachments": [], "components": [], "flags": 0} | more
        self.messages.append(posted := Posted(message))
        self.emit("MESSAGE_CREATE", message)
        return posted

    def alert(self, channel, **content):
        """A webhook posts. Its words are in embeds or components, and its content is empty."""
        hook = user(EVE) | {"username": "Monitor", "bot": True}
        return self.post(EVE, "", channel, author=hook, webhook_id=EVE, **content)

    def press(self, account, card, word):
        """Returns the list that the bot's answers will be in."""
        id, channel = self.new_id(), card.json["channel_id"]
        data = next(data for label, data in card.buttons.items() if word in label)
        who = (
            {"member": {"user": user(account)}}
            if channel in self.channels
            else {"user": user(account)}
        )
        press = {
            "id": id,
            "type": 3,
            "application_id": BOT,
            "token": f"t{id}",
            "channel_id": channel,
        }
        self.emit(
            "INTERACTION_CREATE", press | who | {"message": card.json, "data": {"custom_id": data}}
        )
        return self.presses.setdefault(f"t{id}", [])

    def to(self, channel):
        return [m for m in self.sent if m.json["channel_id"] == channel]

    @property
    def sent(self):
        return [m for m in self.messages if m.json["author"]["id"] == BOT]

    # The gateway.

    def emit(self, kind, data):
        if self.events is None:
            return
        if data.get("channel_id") in self.channels:
            data = data | {"guild_id": SERVER}
            if (
                "content" in data
                and not self._intents & CONTENT_INTENT
                and BOT not in data["content"]
            ):
                data["content"] = ""
        self.events.append(json.dumps({"op": 0, "t": kind, "d": data, "s": len(self.events) + 1}))
        if self.socket is not None and not self._flushing:
            self._flushing = asyncio.create_task(self._flush())

    async def _flush(self):
        with contextlib.suppress(ConnectionError):
            while self.socket is not None and self._delivered < len(self.events or ()):
                self._delivered += 1
                await self.socket.send_str(self.events[self._delivered - 1])
        self._flushing = False

    async def drop(self, forget=False):
        """Breaks the connection. With `forget`, its session cannot be resumed."""
        socket, self.socket = self.socket, None
        self.events = None if forget else self.events
        await socket.close(code=4000)

    async def _gateway(self, request):
        await (socket := web.WebSocketResponse()).prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 41250}})
        try:
            async for frame in socket:
                op, data = frame.json()["op"], frame.json()["d"]
                if op == 1:
                    await socket.send_json({"op": 11})
                elif data["token"] != TOKEN:
                    await socket.close(code=4004)
                elif op == 2 and data["intents"] & CONTENT_INTENT and not self.flags:
                    await socket.close(code=4014)
                elif op == 2:
                    self._identify(socket, data["intents"], f"ws://{request.host}")
                elif self.events is None:
                    await socket.send_json({"op": 9, "d": False})
                else:
                    self.socket, self._delivered, self.resumes = (
                        socket,
                        data["seq"],
                        self.resumes + 1,
                    )
                    self.emit("RESUMED", {})
        finally:
            self.socket = None if self.socket is socket else self.socket
        return socket

    def _identify(self, socket, intents, url):
        self.socket, self.events, self._delivered, self._intents = socket, [], 0, intents
        self.sessions += 1
        ready = {"user": user(BOT), "session_id": f"s{self.sessions}", "resume_gateway_url": url}
        self.emit("READY", ready | {"guilds": [{"id": SERVER, "unavailable": True}]})
        role = {"id": ROLE, "name": "sayso", "tags": {"bot_id": BOT}}
        server = {
            "id": SERVER,
            "name": "Office",
            "unavailable": False,
            "member_count": 4,
            "roles": [role],
        }
        self.emit("GUILD_CREATE", server | {"channels": [self.channels[CHANNEL]]})
        if self.on_ready:
            self.on_ready()

    # The REST API.

    @web.middleware
    async def _guard(self, request, handler):
        try:
            if (
                request.path.startswith("/api")
                and request.headers.get("Authorization") != f"Bot {TOKEN}"
            ):
                raise Refusal(401)
            if channel := request.match_info.get("channel"):
                if channel in self.hidden:
                    raise Refusal(403, 50001)
                if channel not in (*self.channels, *map(private, NAMES)):
                    raise Refusal(404, 10003)
            return await handler(request)
        except Refusal as refusal:
            return answer(refusal.body, refusal.status)

    def _require(self, condition, rule):
        if not condition:
            self.invalid.append(rule)
            raise Refusal(400, 50035)

    async def _me(self, request):
        return answer(user(BOT))

    async def _servers(self, request):
        return answer([{"id": SERVER, "name": "Office"}])

    async def _application(self, request):
        about = {
            "id": BOT,
            "name": "Sayso",
            "description": "",
            "icon": None,
            "verify_key": "",
            "flags": self.flags,
        }
        return answer(
            about | {"bot_public": False, "bot_require_code_grant": False, "owner": user(ANN)}
        )

    async def _where(self, request):
        limit = {
            "total": 1000,
            "remaining": 1000 - self.sessions,
            "reset_after": 86_400_000,
            "max_concurrency": 1,
        }
        return answer({"url": f"ws://{request.host}", "shards": 1, "session_start_limit": limit})

    async def _open(self, request):
        if (account := (await request.json())["recipient_id"]) not in NAMES:
            raise Refusal(400, 50033)
        return answer({"id": private(account), "type": 1, "recipients": [user(account)]})

    async def _channel(self, request):
        return answer(self.channels[request.match_info["channel"]])

    async def _threads(self, request):
        return answer(
            {"threads": [c for c in self.channels.values() if c["type"] == 11], "members": []}
        )

    async def _typing(self, request):
        return web.Response(status=204)

    async def _file(self, request):
        self._require("Authorization" not in request.headers, "The token goes only to the API.")
        return web.Response(body=self.files[request.match_info["file"]])

    async def _history(self, request):
        if self.before_history:
            await self.before_history()
        limit, after = int(request.query["limit"]), int(request.query.get("after", 0))
        self._require(1 <= limit <= 100 and after >= 0, "A page has 1 to 100 messages.")
        here = [
            m.json for m in self.messages if m.json["channel_id"] == request.match_info["channel"]
        ]
        if "after" not in request.query:
            return answer(here[::-1][:limit])
        return answer([m for m in here if int(m["id"]) > after][:limit][::-1])

    def _check(self, body, fields, has_file=False):
        rows = [row["components"] for row in body.get("components", ())]
        buttons = [button for row in rows for button in row]
        self._require(set(body) <= fields, "No field is unknown.")
        self._require(has_file or body["content"].strip(), "A message is not empty.")
        self._require(len(body["content"].encode("utf-16-le")) <= 4000, "2,000 characters fit.")
        self._require(len(body.get("nonce", "")) <= 25, "A nonce has 25 characters.")
        self._require(
            len(rows) <= 5 and all(1 <= len(row) <= 5 for row in rows), "Five rows of five."
        )
        self._require(
            all(len(b["label"]) <= 80 and len(b["custom_id"]) <= 100 for b in buttons),
            "Short buttons.",
        )
        self._require(len({b["custom_id"] for b in buttons}) == len(buttons), "Buttons differ.")

    def _show(self, posted, body):
        content, allowed = body["content"].strip(), body.get("allowed_mentions")
        posted.json |= {"content": content, "flags": body.get("flags", 0)}
        posted.json["components"] = body.get("components", posted.json["components"])
        named = set(re.findall(r"@[!&]?(everyone|here|\d+)", content))
        posted.alerts |= named if not allowed or allowed["parse"] else named & set(allowed["users"])
        posted.unfurled |= "://" in content and not posted.json["flags"] & NO_PREVIEWS

    async def _create(self, request):
        channel, files = request.match_info["channel"], []
        if request.content_type == "multipart/form-data":
            form = await request.post()
            body, upload = json.loads(form["payload_json"]), form["files[0]"]
            with upload.file:
                files = [self.attachment(upload.filename, upload.file.read())]
            if files[0]["size"] > 10 << 20:
                raise Refusal(413, 40005)
        else:
            body = await request.json()
        self._check(body, FIELDS_OF_NEW, bool(files))
        refusal, arrives = self.faults.pop(0) if self.faults else (None, True)
        if arrives and not (body.get("enforce_nonce") and body["nonce"] in self.nonces):
            self.nonces[body.get("nonce")] = posted = self.post(BOT, "", channel, attachments=files)
            self._show(posted, body)
        if refusal:
            raise refusal
        return answer(self.nonces[body.get("nonce")].json)

    async def _one(self, request):
        where = request.match_info["channel"], request.match_info["message"]
        posted = next(
            (m for m in self.messages if (m.json["channel_id"], m.json["id"]) == where), None
        )
        if not posted:
            raise Refusal(404, 10008)
        if request.method == "DELETE":
            self.messages.remove(posted)
            return web.Response(status=204)
        if request.method == "PATCH":
            if self.channels.get(where[0], {}).get("thread_metadata", {}).get("archived"):
                raise Refusal(400, 50083)
            self._check(body := await request.json(), FIELDS)
            self._show(posted, body)
        files = [
            f | {"url": f"http://{request.host}/cdn/{f['id']}"} for f in posted.json["attachments"]
        ]
        return answer(posted.json | {"attachments": files})

    async def _callback(self, request):
        answers = self.presses[request.match_info["token"]]
        self._require(not answers and await request.json() == {"type": 6}, "One first answer.")
        answers.append("")
        return web.Response(status=204)

    async def _follow_up(self, request):
        answers, body = self.presses[request.match_info["token"]], await request.json()
        self._require(answers and request.match_info["id"] == BOT, "A follow-up follows an answer.")
        self._require(body["flags"] & EPHEMERAL, "Words for the presser are for them alone.")
        self._check(body, FIELDS)
        answers.append(seen(body["content"]))
        return answer({"id": self.new_id()})
