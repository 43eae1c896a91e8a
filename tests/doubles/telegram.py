"""A Bot API server that is as strict as the real one, and in a few things stricter."""

import asyncio
import contextlib
import itertools
import json
import re
import time
from dataclasses import dataclass, field

from aiohttp import web

TOKEN = "4242:test-token-abcdefghijklmnopqrstuvwxyz"
BOT = {"id": 4242, "is_bot": True, "first_name": "Sayso", "username": "sayso_bot"}


class Refusal(Exception):
    def __init__(self, code, description, **parameters):
        self.body = {"ok": False, "error_code": code, "description": description}
        self.body |= {"parameters": parameters} if parameters else {}


def units(text):
    return len(text.encode("utf-16-le")) // 2


def chat_json(chat):
    return {"id": chat, "type": "private" if chat > 0 else "supergroup", "title": "Team"}


@dataclass
class Sent:
    """One of the bot's messages, as it stands now."""

    id: int
    parameters: dict
    method: str = "sendMessage"
    versions: list = field(default_factory=list)
    at: float = field(default_factory=time.monotonic)

    chat = property(lambda self: int(self.parameters["chat_id"]))
    topic = property(lambda self: int(self.parameters.get("message_thread_id", 0)))
    text = property(lambda self: self.parameters.get("text", ""))
    file = property(lambda self: self.parameters.get("document") or self.parameters.get("photo"))

    @property
    def buttons(self):
        rows = self.parameters.get("reply_markup", {}).get("inline_keyboard", [])
        return {button["text"]: button["callback_data"] for row in rows for button in row}

    def button(self, word):
        return next(data for label, data in self.buttons.items() if word in label)

    def styled(self, *kinds):
        raw = self.text.encode("utf-16-le")
        return [
            raw[2 * e["offset"] : 2 * (e["offset"] + e["length"])].decode("utf-16-le")
            for e in self.parameters.get("entities", [])
            if e["type"] in kinds
        ]

    @property
    def tappable(self):
        found = re.findall(r"(?<![\w/])/\w+(?![\w/])", self.text)
        safe = " ".join(self.styled("code", "pre", "text_link"))
        return [command for command in found if found.count(command) > safe.count(command)]

    def as_json(self):
        message = {"message_id": self.id, "date": 1, "chat": chat_json(self.chat), "from": BOT}
        if self.topic:
            message |= {"message_thread_id": self.topic, "is_topic_message": True}
        if self.buttons:
            message |= {"reply_markup": self.parameters["reply_markup"]}
        return message | {"text": self.text}


class Telegram:
    def __init__(self):
        self.sent, self.calls, self.toasts, self.refused = [], [], {}, []
        self.unconfirmed, self.files = [], {}
        self.privacy = False
        self.around = lambda method, serve: serve()  # For faults before or after the work.
        self.on_sent = lambda message: None
        self.webhook = {}
        self.polls = 0  # That are waiting now.
        self.ids, self.update_ids = itertools.count(1), itertools.count(1000)
        self._faults = []
        self._arrived = asyncio.Event()
        self.app = web.Application(client_max_size=60 << 20)
        self.app.router.add_post("/bot{token}/{method}", self._serve)
        self.app.router.add_get("/file/bot{token}/{id:.*}", self._download)

    def push(self, **update):
        update = {"update_id": next(self.update_ids)} | update
        self.unconfirmed.append(update)
        self._arrived.set()
        return update

    def fail(self, method, fault, times=1, when=lambda parameters: True):
        """`fault` is a Refusal, or a coroutine function to wait for."""
        self._faults += [(method, when, fault)] * times

    def to(self, chat):
        return [message for message in self.sent if message.chat == chat]

    def called(self, method):
        return [parameters for name, parameters, _ in self.calls if name == method]

    async def _serve(self, request):
        method, parameters = request.match_info["method"], await _parameters(request)
        self.calls.append((method, parameters, time.monotonic()))
        return await self.around(method, lambda: self._answer(request, method, parameters))

    async def _answer(self, request, method, parameters):
        try:
            if request.match_info["token"] != TOKEN:
                raise Refusal(401, "Unauthorized")
            for entry in self._faults:
                if entry[0] == method and entry[1](parameters):
                    self._faults.remove(entry)
                    if isinstance(entry[2], Refusal):
                        return web.json_response(entry[2].body, status=entry[2].body["error_code"])
                    await entry[2]()
                    break
            return web.json_response({"ok": True, "result": await self._do(method, parameters)})
        except Refusal as refusal:
            if "not modified" not in refusal.body["description"]:
                self.refused.append(refusal.body["description"])
            return web.json_response(refusal.body, status=refusal.body["error_code"])

    async def _do(self, method, parameters):
        match method:
            case "getMe":
                return BOT | {"can_read_all_group_messages": not self.privacy}
            case "getUpdates":
                return await self._poll(parameters)
            case "sendMessage" | "sendDocument" | "sendPhoto":
                if method == "sendMessage":
                    _check(parameters)
                self.sent.append(Sent(next(self.ids), parameters, method))
                self.on_sent(sent := self.sent[-1])
                return sent.as_json()
            case "editMessageText":
                return self._edit(parameters)
            case "deleteMessage":
                self.sent = [m for m in self.sent if m.id != parameters["message_id"]]
            case "answerCallbackQuery":
                self.toasts[parameters["callback_query_id"]] = parameters.get("text", "")
            case "getFile":
                if parameters["file_id"] not in self.files:
                    raise Refusal(400, "Bad Request: invalid file_id")
                return {"file_id": "", "file_unique_id": "", "file_path": parameters["file_id"]}
            case "setWebhook" | "deleteWebhook":
                assert not parameters.get("drop_pending_updates")
                self.webhook = parameters if method == "setWebhook" else {}
            case "getWebhookInfo":
                return {"url": self.webhook.get("url", ""), "pending_update_count": 0}
            case "sendMessageDraft":
                if parameters["chat_id"] < 0 or units(parameters.get("text", "")) > 4096:
                    raise Refusal(400, "Bad Request: TEXTDRAFT_PEER_INVALID")
            case "sendChatAction" | "setMyCommands" | "deleteMyCommands":
                pass
            case _:
                raise Refusal(404, f"Not Found: {method}")
        return True

    async def _poll(self, parameters):
        if "allowed_updates" not in parameters:
            raise Refusal(400, "Bad Request: allowed_updates persists when it is left out")
        offset = parameters.get("offset", 0)
        self.unconfirmed = [u for u in self.unconfirmed if u["update_id"] >= offset]
        if not self.unconfirmed:
            self._arrived.clear()
            self.polls += 1
            try:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._arrived.wait(), parameters["timeout"])
            finally:
                self.polls -= 1
        return self.unconfirmed[:100]

    def _edit(self, parameters):
        _check(parameters)
        for message in self.to(parameters["chat_id"]):
            if message.id == parameters["message_id"]:
                shown = ("text", "entities", "reply_markup")
                if all(message.parameters.get(key) == parameters.get(key) for key in shown):
                    raise Refusal(400, "Bad Request: message is not modified")
                message.versions.append(message.text)
                message.parameters = parameters | {"message_thread_id": message.topic}
                return message.as_json()
        raise Refusal(400, "Bad Request: message to edit not found")

    async def _download(self, request):
        content = self.files.get(request.match_info["id"])
        return web.Response(body=content, status=404 if content is None else 200)


async def _parameters(request):
    if request.content_type == "application/json":
        return await request.json()
    return {
        name: (value.filename, value.file.read())
        if isinstance(value, web.FileField)
        else json.loads(value)
        if name == "reply_parameters"
        else value
        for name, value in (await request.post()).items()
    }


def _check(parameters):
    text, entities = parameters["text"], parameters.get("entities", [])
    rows = parameters.get("reply_markup", {}).get("inline_keyboard", [])
    faults = {
        "message text is empty": not text.strip(),
        "message is too long": units(text) > 4096,
        "entities past the hundredth are ignored": len(entities) > 100,
        "can't parse entities": any(
            e["length"] <= 0 or e["offset"] + e["length"] > units(text) for e in entities
        ),
        "link previews are on": not parameters.get("link_preview_options", {}).get("is_disabled"),
        "text must stay text": "parse_mode" in parameters,
        "message thread not found": parameters.get("message_thread_id") == 1,
        "BUTTON_DATA_INVALID": any(len(b["callback_data"].encode()) > 64 for r in rows for b in r),
    }
    for description, found in faults.items():
        if found:
            raise Refusal(400, f"Bad Request: {description}")
