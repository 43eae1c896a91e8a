"""Slack's Web API and Socket Mode, as far as Sayso uses them. It is strict: what Slack documents as
wrong is refused and noted in `refused`, and what Slack would do with a message is worked out."""

import asyncio
import html
import itertools
import json
import re
import time
from collections import defaultdict

from aiohttp import web

from bot.platforms.slack import MANIFEST

BOT_TOKEN, APP_TOKEN = "xoxb-1234567890-double-bot-token", "xapp-1-A0-double-app-token"
ME = "UBOT"
NAMES = {"UANN": "Ann", "UBOB": "Bob", "UEVE": "Eve"}
SCOPES = (
    "chat:write,commands,users:read,files:read,files:write,im:write,im:read,im:history,"
    "mpim:read,mpim:history,channels:read,channels:history,groups:read,groups:history"
)
CONTAINERS = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")


class Refusal(Exception):
    def __init__(self, code, status=200, **headers):
        self.code, self.status, self.headers = code, status, headers


def need(condition, code):
    if not condition:
        raise Refusal(code)


def private(user):
    return "D" + user[1:]


def elements(message):
    texts = [block for block in message.get("blocks", ()) if block["type"] == "rich_text"]
    return [one for block in texts for inner in block["elements"] for one in inner["elements"]]


def shown(message):
    return "".join(one.get("text") or f"@{one['user_id']}" for one in elements(message))


def buttons(message):
    rows = [block for block in message.get("blocks", ()) if block["type"] == "actions"]
    return [button for row in rows for button in row["elements"]]


def check_blocks(blocks):
    need(0 < len(blocks) <= 50, "invalid_blocks")
    need(len(shown({"blocks": blocks})) <= 3000, "msg_blocks_too_long")
    for block in blocks:
        need(block["type"] in ("rich_text", "actions") and block["elements"], "invalid_blocks")
        need(0 < len(block.get("block_id", "made up")) <= 255, "invalid_blocks")
        if block["type"] == "rich_text":
            need(
                all(c["type"] in CONTAINERS and c["elements"] for c in block["elements"]),
                "invalid_blocks",
            )
        else:
            need(
                len({b["action_id"] for b in block["elements"]}) == len(block["elements"]) <= 25,
                "invalid_blocks",
            )
    for one in elements({"blocks": blocks}):
        need(
            one.get({"text": "text", "link": "url", "user": "user_id"}[one["type"]]),
            "invalid_blocks",
        )
        need(set(one.get("style", ())) <= {"bold", "italic", "strike", "code"}, "invalid_blocks")
    for button in buttons({"blocks": blocks}):
        need(
            button["text"]["type"] == "plain_text" and 0 < len(button["text"]["text"]) <= 75,
            "invalid_blocks",
        )
        need(0 < len(button["value"]) <= 2000, "invalid_blocks")


class Slack:
    def __init__(self):
        self.channels = {channel: [] for channel in ("CTEAM", "COTHER", *map(private, NAMES))}
        self.unacknowledged = {}  # Envelopes by id. They come again on each new socket.
        self.files, self.forms, self.whispers, self.calls, self.refused = {}, [], [], [], []
        self.alerted, self.unfurled = [], []
        self.not_joined = {"CPUBLIC": "public", "CPRIVATE": "private"}
        self.file_host = None  # Where PDFs are redirected to. By default it is this server.
        self.scopes, self.socket = SCOPES, None
        self.before = {}  # For a method, something to await before it is answered.
        self._faults, self._tickets, self._triggers = defaultdict(list), set(), set()
        self._ids, self._clock, self._outgoing = itertools.count(1), 0, None
        self.app = web.Application(client_max_size=1 << 26)
        self.app.router.add_route("*", "/api/{method}", self._call)
        self.app.router.add_get("/socket/{ticket}", self._socket)
        self.app.router.add_post("/upload/{file}", self._upload)
        self.app.router.add_get("/files/{file}", self._download)
        self.app.router.add_get("/files/{file}/download", self._download)
        self.app.router.add_get("/signed/{file}", self.signed_file)
        self.app.router.add_get("/signin", self._sign_in)
        self.app.router.add_post("/commands/{user}", self._respond)

    # What people do.

    def say(self, user, text, channel=None, thread=None, live=True, **more):
        """Unless `live`, no event comes of it, as when Slack has given up retrying."""
        message = {"user": user, "text": text} | more
        return self._add(channel or private(user), message, thread, live)

    def alert(self, channel, **content):
        """An app's webhook posts. Such a message has no user, and often no text."""
        message = {"subtype": "bot_message", "bot_id": "B2", "username": "Monitor", "text": ""}
        return self._add(channel, message | content, None)

    def keep(self, name, content, **more):
        id = f"F{next(self._ids)}"
        self.files[id] = {"id": id, "name": name, "size": len(content), "content": content} | more
        return self._file(id)

    def press(self, user, card, word):
        [button] = [b for b in buttons(card) if word in b["text"]["text"]]
        press = {"type": "block_actions", "user": {"id": user}, "channel": {"id": card["channel"]}}
        self._interact("interactive", press | {"message": card, "actions": [button]})

    def submit(self, user, form, words):
        [block] = form["blocks"]
        values = {block["block_id"]: {block["element"]["action_id"]: {"value": words}}}
        view = form | {"id": f"V{next(self._ids)}", "state": {"values": values}}
        self._interact(
            "interactive", {"type": "view_submission", "user": {"id": user}, "view": view}
        )

    def slash(self, user, channel, text):
        """A mention arrives as a bare @name, unless the manifest asks for ids."""
        escapes = "should_escape: true" in MANIFEST.read_text()
        for id, name in NAMES.items():
            text = text.replace(f"@{name}", f"<@{id}|{name}>" if escapes else f"@{name.lower()}")
        command = {"command": "/sayso", "user_id": user, "channel_id": channel, "text": text}
        response_url = str(self._origin / "commands" / user)
        self._interact("slash_commands", command | {"response_url": response_url})

    def event(self, event, attempt=0):
        payload = {"type": "event_callback", "event_id": f"Ev{next(self._ids)}", "event": event}
        self._push({"type": "events_api", "payload": payload, "retry_attempt": attempt})

    def sent(self, channel):
        return [message for message in self.channels[channel] if message.get("user") == ME]

    def reads(self, channel):
        return "\n".join(map(shown, self.sent(channel)))

    # What goes wrong.

    def fail(self, method, refusal, after_acting=False):
        self._faults[method].append((refusal, after_acting))

    def renew(self):
        self._outgoing.put_nowait(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))

    def skip(self, seconds):
        self._clock += seconds * 10**6

    # Socket Mode.

    def _add(self, channel, message, thread, live=True):
        self._clock = max(self._clock + 1, time.time_ns() // 1000)
        ts = f"{self._clock // 10**6}.{self._clock % 10**6:06}"
        message |= {"type": "message", "channel": channel, "ts": ts}
        if thread:
            root = self._message(channel, thread, "thread_not_found")
            message |= {"thread_ts": thread, "parent_user_id": root.get("user")}
            root |= {"thread_ts": thread, "latest_reply": ts}
            root["reply_users"] = sorted({*root.get("reply_users", ()), message["user"]})
        self.channels[channel].append(message)
        if live:
            self.event(dict(message))
        return message

    def _interact(self, kind, payload):
        assert self.socket, "With no socket open, Slack shows the person an error."
        self._triggers.add(trigger := f"trigger{next(self._ids)}")
        self._push({"type": kind, "payload": payload | {"trigger_id": trigger}})

    def _push(self, envelope):
        envelope["envelope_id"] = f"envelope{next(self._ids)}"
        self.unacknowledged[envelope["envelope_id"]] = envelope
        if self.socket:
            self._outgoing.put_nowait(json.dumps(envelope))

    async def _socket(self, request):
        self._tickets.remove(request.match_info["ticket"])
        socket, outgoing = web.WebSocketResponse(), asyncio.Queue()
        await socket.prepare(request)
        self.socket, self._outgoing = request, outgoing
        outgoing.put_nowait(json.dumps({"type": "hello", "num_connections": 1}))
        waiting, self.unacknowledged = self.unacknowledged, {}
        for envelope in waiting.values():
            if envelope["type"] == "events_api":
                self._push(envelope | {"retry_attempt": envelope["retry_attempt"] + 1})

        async def write():
            while True:
                await socket.send_str(await outgoing.get())

        writer = asyncio.create_task(write())
        try:
            async for frame in socket:
                self.unacknowledged.pop(frame.json()["envelope_id"], None)
        finally:
            self.socket = None if self.socket is request else self.socket
            writer.cancel()
            await asyncio.gather(writer, return_exceptions=True)
        return socket

    # The Web API. A method's signature lists the arguments that it takes.

    async def _call(self, request):
        method, self._origin = request.match_info["method"], request.url.origin()
        is_json = request.content_type == "application/json"
        given = await request.json() if is_json else {**request.query, **await request.post()}
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        self.calls.append((method, given))
        if method in self.before:
            await self.before[method](given)
        fault, acts = self._faults[method].pop(0) if self._faults[method] else (None, True)
        try:
            need(token == (APP_TOKEN if method.startswith("apps.") else BOT_TOKEN), "invalid_auth")
            need(
                not is_json or method.split(".")[-1] not in ("info", "history", "replies"),
                "invalid_arguments",
            )
            try:
                result = acts and getattr(self, "_" + method.replace(".", "_").lower())(**given)
            except (TypeError, LookupError, AttributeError) as error:
                raise Refusal(f"invalid_arguments: {error!r}") from None
        except Refusal as refusal:
            self.refused.append(refusal.code)
            fault = refusal
        if fault:
            body = {"ok": False, "error": fault.code}
            if not fault.code:
                return web.Response(status=fault.status, text="upstream error")
            return web.json_response(body, status=fault.status, headers=fault.headers)
        return web.json_response(
            {"ok": True} | (result or {}), headers={"x-oauth-scopes": self.scopes}
        )

    def _messages(self, channel):
        need(self.not_joined.get(channel) != "public", "not_in_channel")
        need(channel in self.channels, "channel_not_found")
        return self.channels[channel]

    def _message(self, channel, ts, code="message_not_found"):
        found = [message for message in self._messages(channel) if message["ts"] == ts]
        need(found, code)
        return found[0]

    def _auth_test(self):
        return {"user": "sayso", "user_id": ME, "bot_id": "B1", "team": "Acme"}

    def _apps_connections_open(self, token=None):
        self._tickets.add(ticket := str(next(self._ids)))
        return {"url": str(self._origin.with_scheme("ws") / "socket" / ticket)}

    def _users_info(self, user, include_locale="0"):
        need(user in NAMES, "user_not_found")
        locale = {"locale": "en-US"} if include_locale == "1" else {}
        return {
            "user": {"id": user, "real_name": NAMES[user], "profile": {"display_name": ""}} | locale
        }

    def _conversations_info(self, channel):
        is_member = channel in self.channels
        need(is_member or self.not_joined.get(channel) == "public", "channel_not_found")
        return {"channel": {"id": channel, "name": channel[1:].lower(), "is_member": is_member}}

    def _conversations_open(self, users):
        need(users in NAMES, "user_not_found")
        return {"channel": {"id": private(users)}}

    def _conversations_history(self, channel, limit=100, cursor=0):
        top = [m for m in self._messages(channel) if m.get("thread_ts", m["ts"]) == m["ts"]]
        return self._page(top[::-1], int(limit), int(cursor))

    def _conversations_replies(self, channel, ts, limit=1000, cursor=0):
        root = self._message(channel, ts, "thread_not_found")
        replies = [m for m in self._messages(channel) if m.get("thread_ts") == ts and m is not root]
        page = self._page(replies, int(limit), int(cursor))
        return page | {"messages": [root, *page["messages"]]}

    def _page(self, messages, limit, start):
        end = start + min(limit, 100)  # Slack may give fewer than were asked for.
        page = [{k: v for k, v in m.items() if k != "channel"} for m in messages[start:end]]
        more = {"response_metadata": {"next_cursor": str(end)}} if end < len(messages) else {}
        return {"messages": page, "has_more": bool(more)} | more

    def _effects(self, message, parse, unfurls):
        text = message["text"]
        self.alerted += re.findall(r"<([!@][^>|]+)", text)
        self.alerted += [one["user_id"] for one in elements(message) if one["type"] == "user"]
        if unfurls:
            self.unfurled += [one["url"] for one in elements(message) if one["type"] == "link"]
            self.unfurled += re.findall("<http[^>]+" if parse == "none" else r"http\S+", text)

    def _chat_postmessage(
        self,
        channel,
        text,
        blocks,
        thread_ts=None,
        parse="",
        mrkdwn=True,
        unfurl_links=True,
        unfurl_media=True,
    ):
        self._messages(channel)
        check_blocks(blocks)
        message = {"user": ME, "bot_id": "B1", "text": text, "blocks": blocks}
        self._effects(message, parse, unfurl_links or unfurl_media)
        return {"ts": self._add(channel, message, thread_ts)["ts"]}

    def _chat_update(self, channel, ts, text, blocks, parse="client"):
        message = self._message(channel, ts)
        need(message["user"] == ME, "cant_update_message")
        need(len(text) <= 4000, "msg_too_long")
        check_blocks(blocks)
        previous = dict(message)
        message |= {"text": text, "blocks": blocks, "edited": {"user": ME}}
        self._effects(message, parse, unfurls=True)
        change = {"type": "message", "subtype": "message_changed", "channel": channel}
        self.event(change | {"message": dict(message), "previous_message": previous})

    def _chat_delete(self, channel, ts):
        self._messages(channel).remove(self._message(channel, ts))

    def _chat_postephemeral(self, channel, user, text, thread_ts=None, parse=""):
        self._effects({"text": text}, parse, unfurls=False)
        self.whispers.append((user, html.unescape(text)))

    def _views_open(self, trigger_id, view):
        need(trigger_id in self._triggers, "invalid_trigger_id")
        need(
            all(0 < len(view[part]["text"]) <= 24 for part in ("title", "submit")),
            "invalid_arguments",
        )
        self._triggers.remove(trigger_id)
        self.forms.append(view)

    def _file(self, id):
        return {key: value for key, value in self.files[id].items() if key != "content"}

    def _files_info(self, file):
        need(file in self.files, "file_not_found")
        url = self._origin / "files" / file
        urls = {"url_private": str(url), "url_private_download": str(url / "download")}
        is_external = "url_private" in self.files[file]
        return {"file": ({} if is_external else urls) | self._file(file)}

    def _files_getuploadurlexternal(self, filename, length):
        need(int(length) > 0, "invalid_arguments")
        id = self.keep(filename, b"", size=int(length))["id"]
        return {"file_id": id, "upload_url": str(self._origin / "upload" / id)}

    def _files_completeuploadexternal(self, files, channel_id, blocks, thread_ts=None):
        files, blocks = [self._file(one["id"]) for one in json.loads(files)], json.loads(blocks)
        need(all(len(self.files[f["id"]]["content"]) == f["size"] for f in files), "file_not_found")
        check_blocks(blocks)
        message = {"user": ME, "text": "", "blocks": blocks, "files": files}
        self._effects(message, "", unfurls=True)
        self._add(channel_id, message, thread_ts)
        return {"files": files}

    async def _upload(self, request):
        self.files[request.match_info["file"]]["content"] = await request.read()
        return web.Response(text="OK")

    async def _download(self, request):
        if request.headers.get("Authorization") != f"Bearer {BOT_TOKEN}":
            raise web.HTTPFound("/signin")
        file = self.files[request.match_info["file"]]
        if file.get("mimetype") == "application/pdf" and not request.path.endswith("/download"):
            raise web.HTTPFound(f"{self.file_host or self._origin}/signed/{file['id']}")
        return web.Response(body=file["content"])

    async def signed_file(self, request):
        """What slack-files.com does: the URL is all the proof that it needs."""
        return web.Response(body=self.files[request.match_info["file"]]["content"])

    async def _sign_in(self, request):
        return web.Response(text="<h1>Sign in to Acme</h1>", content_type="text/html")

    async def _respond(self, request):
        body = await request.json()
        assert body["response_type"] == "ephemeral" and "Authorization" not in request.headers
        self.whispers.append((request.match_info["user"], html.unescape(body["text"])))
        return web.Response(text="ok")
