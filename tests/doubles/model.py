"""A scripted model server that speaks every wire format and refuses a broken history."""

import asyncio
import inspect
import itertools
import json
import re
from dataclasses import dataclass, field

from aiohttp import web

from bot.agent import summaries
from tests.doubles import claude

_ids = itertools.count(1)
_HEADING = re.compile(r"\A(\(The user is .*\n*)?(\(\w{3} \d{4}-.*\n)?")

AUDIO_SUFFIXES = {"flac", "m4a", "mp3", "mp4", "mpeg", "mpga", "oga", "ogg", "wav", "webm"}


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    finish: str = "stop"
    pause: float = 0  # Between chunks.


@dataclass
class Raw:
    """Exactly these stream events."""

    events: list
    done: bool = True


@dataclass
class Fail:
    status: int
    message: str = "No."
    code: str = ""
    headers: dict = field(default_factory=dict)


def say(text, **more):
    return Reply(text, **more)


def call(tool, /, raw=None, **arguments):
    text = json.dumps(arguments) if raw is None else raw
    return Reply(calls=[{"id": f"call_{next(_ids)}", "name": tool, "arguments": text}])


def together(*replies):
    return Reply(calls=[one for reply in replies for one in reply.calls])


def mail(**changes):
    draft = {"to": ["kim@example.org"], "subject": "Lunch", "body": "At noon?"}
    return call("send_email", **draft | changes)


async def never(request=None):
    await asyncio.Event().wait()


class Request:
    """What the model was sent, as chat messages whatever the format."""

    def __init__(self, body, headers):
        self.body, self.headers = body, headers
        self.is_claude = "anthropic-version" in headers
        if self.is_claude:
            self.messages = claude.as_chat(body)
        else:
            self.messages = body.get("messages") or _from_items(body["input"])
        declared = body.get("tools") or body.get("functions") or []
        self.tools = [tool.get("function", tool)["name"] for tool in declared]

    def said_by(self, *roles):
        return [_text(message) for message in self.messages if message["role"] in roles]

    text = property(lambda self: "\n".join(map(_text, self.messages)))
    system = property(lambda self: _text(self.messages[0]))
    asked = property(lambda self: self.said_by("user")[-1])
    # The same without the lines that give the name and the time.
    words = property(lambda self: [w for m in self.said_by("user") if (w := _HEADING.sub("", m))])
    results = property(lambda self: self.said_by("tool", "function"))
    is_summary = property(lambda self: self.system == summaries.INSTRUCTIONS)


class Model:
    def __init__(self):
        self.requests, self.refused, self._script = [], [], []
        self.otherwise = say("OK.")
        self.transcript = ""
        self.claude = claude.Claude()
        self.listed = [{"id": "scripted"}]
        self.app = web.Application(client_max_size=60 << 20)
        self.app.router.add_post("/v1/chat/completions", self._serve)
        self.app.router.add_post("/v1/responses", self._serve)
        self.app.router.add_post("/v1/messages", self._serve)
        self.app.router.add_post("/v1/audio/transcriptions", self._transcribe)
        self.app.router.add_get("/v1/models", self._list)

    def script(self, *replies):
        """The next answers. Each may be a function of the request."""
        self._script = list(replies)

    # A summary is asked for in the background, at any moment. It is neither this nor scripted.
    last = property(lambda self: next(r for r in reversed(self.requests) if not r.is_summary))

    async def _list(self, request):
        return web.json_response({"data": self.listed})

    async def _transcribe(self, request):
        self.authorization = request.headers["Authorization"]
        file = (await request.post())["file"]
        self.heard = file.file.read()
        self.heard_name = file.filename
        # OpenAI goes by the name, and accepts only these suffixes.
        if file.filename.rpartition(".")[2] not in AUDIO_SUFFIXES:
            return web.json_response({"error": {"message": "Invalid file format."}}, status=400)
        if isinstance(self.transcript, Fail):
            return web.json_response({"error": {}}, status=self.transcript.status)
        return web.json_response({"text": self.transcript})

    async def _serve(self, http):
        request = Request(await http.json(), http.headers)
        self.requests.append(request)
        is_claude = http.path.endswith("/messages")
        fault = is_claude and self.claude.fault(request.body, request.headers)
        if fault := fault or _fault(request):
            self.refused.append(fault)
            reply = Fail(400, fault)
        elif is_claude and self.claude.has_stale_thinking(request.body):
            reply = Fail(400, claude.STALE)  # A client cannot always know, so this is no fault.
        else:
            is_scripted = self._script and not request.is_summary
            reply = self._script.pop(0) if is_scripted else self.otherwise
        reply = reply(request) if callable(reply) else reply
        reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, Fail):
            error = {"message": reply.message, "type": reply.code, "code": reply.code}
            return web.json_response({"error": error}, status=reply.status, headers=reply.headers)
        pause = getattr(reply, "pause", 0)
        if isinstance(reply, Reply) and is_claude:
            reply = Raw(self.claude.events(request.body, reply), done=False)
        elif isinstance(reply, Reply):
            chat = "messages" in request.body
            reply = Raw(
                _chunks(reply, "functions" in request.body) if chat else _events(reply), chat
            )
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)
        for event in reply.events:
            if callable(event):
                await event()
                continue
            name = f"event: {event['type']}\n" if is_claude else ""
            await response.write(f"{name}data: {json.dumps(event)}\n\n".encode())
            await asyncio.sleep(pause)
        await response.write_eof(b"data: [DONE]\n\n" if reply.done else b"")
        return response


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def _pieces(text):
    return re.findall(r".{1,20}", text, re.DOTALL)


def _chunks(reply, legacy):
    chunks = [chunk(content=piece) for piece in _pieces(reply.text)]
    for index, made in enumerate(reply.calls):
        parts = [{"name": made["name"]}, *({"arguments": p} for p in _pieces(made["arguments"]))]
        for part in parts:
            piece = {"index": index, "function": part} | (
                {"id": made["id"]} if "name" in part else {}
            )
            chunks.append(chunk(function_call=part) if legacy else chunk(tool_calls=[piece]))
    usage = {"prompt_tokens": 100, "completion_tokens": 20}
    return [*chunks, chunk(reply.finish), {"choices": [], "usage": usage}]


def _events(reply):
    items = [{"type": "reasoning", "id": f"rs_{next(_ids)}", "encrypted_content": "sealed"}]
    if reply.text:
        content = [{"type": "output_text", "text": reply.text}]
        items.append({"type": "message", "role": "assistant", "content": content, "phase": "final"})
    items += [made | {"type": "function_call", "call_id": made["id"]} for made in reply.calls]
    end = "response.incomplete" if reply.finish == "length" else "response.completed"
    return [
        *({"type": "response.output_text.delta", "delta": p} for p in _pieces(reply.text)),
        *({"type": "response.output_item.done", "item": item} for item in items),
        {"type": end, "response": {"usage": {"input_tokens": 100, "output_tokens": 20}}},
    ]


def _from_items(items):
    messages = []
    for item in items:
        kind = item.get("type", "message")
        if kind == "message":
            messages.append(dict(item))
        elif kind == "function_call":
            if messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant"})
            made = {"id": item["call_id"], "function": item}
            messages[-1].setdefault("tool_calls", []).append(made)
        elif kind == "function_call_output":
            messages.append(
                {"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]}
            )
    return messages


def _text(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else " ".join(p.get("text", "") for p in content)


def _fault(request):
    if request.body.get("tools") == [] or len(request.tools) > 128:
        return "bad list of tools"
    if not all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in request.tools):
        return "bad tool name"
    if [m["role"] for m in request.messages[1:2]] != ["user"]:
        return "the history does not begin with the user"
    waiting, seen = [], set()
    for message in [*request.messages, {"role": "end"}]:
        if message["role"] == "tool":
            if not waiting or waiting.pop(0) != message["tool_call_id"]:
                return "a result without its call"
            continue
        if waiting:
            return "a call without its result"
        for made in message.get("tool_calls", []):
            if not made["id"] or made["id"] in seen:
                return "a call id is empty or repeated"
            if not isinstance(json.loads(made["function"]["arguments"]), dict):
                return "arguments are not an object"
            waiting.append(made["id"])
            seen.add(made["id"])
    return None
