"""The wire format of Anthropic's Messages API.

Claude binds each thinking block to the tools, the system text and every block before it, and
refuses the block if any of them has changed. So an answer's echo keeps a digest of that prefix, and
its thinking is sent back only while the prefix is the same.
"""

import base64
import hashlib
import re
from collections.abc import Iterable, Sequence

import pydantic_core

from bot.model import Answer, Assistant, Failure, ModelError, Prompt, Usage, User, caching
from bot.model.quirks import Quirk
from bot.model.wire import (
    MOST_CALLS,
    Draft,
    DraftCall,
    Json,
    Options,
    declared,
    media_type,
    own_id,
    replay,
)

PATH = "/v1/messages"
# The API requires a limit on the answer's tokens. The second is for a model that refuses the first.
USUAL_LIMIT, LOW_LIMIT = 32_000, 4096
THOUGHTS = ("thinking", "redacted_thinking")
CALL_ID = re.compile(r"[A-Za-z0-9_-]+")
# Any other stop reason means that the answer is unfinished. That includes `pause_turn`, which is
# meant for tools that run on the server, and we offer none.
FINISHED = ("end_turn", "tool_use", "stop_sequence")
BLANK = "…"  # Stands in where the API requires a text and there is none.


def body(prompt: Prompt, options: Options, api: str) -> Json:
    """Build the JSON body of a request."""
    quirks = options.quirks
    limit = options.max_output or (LOW_LIMIT if Quirk.SHORT_ANSWERS in quirks else USUAL_LIMIT)
    request: Json = {"model": options.model, "max_tokens": limit, "stream": True}
    if prompt.tools:
        request["tools"] = [
            {"name": t["name"], "description": t["description"], "input_schema": t["parameters"]}
            for t in map(declared, prompt.tools)
        ]
        if prompt.must_call and Quirk.NO_FORCED_CALL not in quirks:
            request["tool_choice"] = {"type": "tool", "name": prompt.must_call}
    system = _text_blocks(prompt.system)
    if system:
        request["system"] = system
    messages = request["messages"] = _messages(prompt, options, api, _Prefix(request))
    if caching.wants_breakpoints(prompt, options):
        roles = [_role_of_end(message) for message in messages]
        for blocks in [system, *(messages[n]["content"] for n in caching.breakpoints(roles))]:
            caching.mark_last(blocks)
    if options.temperature is not None and Quirk.NO_TEMPERATURE not in quirks:
        request["temperature"] = min(options.temperature, 1)  # Anthropic's scale ends at 1.
    return request | _effort(options)


def _effort(options: Options) -> Json:
    """Translate the reasoning effort. If none is set, the model's own defaults apply."""
    if not options.effort:
        return {}
    fields: Json = {}
    if Quirk.NO_THINKING_OPTION not in options.quirks:
        fields["thinking"] = {"type": "disabled" if options.effort == "none" else "adaptive"}
    if Quirk.NO_EFFORT not in options.quirks:
        level = "low" if options.effort in ("none", "minimal") else options.effort
        fields["output_config"] = {"effort": level}
    return fields


class _Prefix:
    """A running digest of a request's tools, system text and blocks, without cache breakpoints."""

    def __init__(self, request: Json) -> None:
        self._hash = hashlib.sha256(pydantic_core.to_json(request.get("tools")))
        self.add("system", request.get("system", ()))
        for message in request.get("messages", ()):
            self.add(message["role"], message["content"])

    def add(self, role: str, blocks: Iterable[Json]) -> None:
        for block in blocks:
            self._hash.update(role.encode())
            self._hash.update(pydantic_core.to_json(block, exclude={"cache_control"}))

    def digest(self) -> str:
        return self._hash.hexdigest()[:32]


def _messages(prompt: Prompt, options: Options, api: str, prefix: _Prefix) -> list[Json]:
    messages: list[Json] = []

    def add(role: str, blocks: list[Json]) -> None:
        prefix.add(role, blocks)
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})

    for message, echo, ids in replay(prompt, options, api):
        if isinstance(message, User):
            blocks = [*map(_picture, message.pictures), *_text_blocks(message.text)]
            add("user", blocks or _text_blocks(BLANK))
            continue
        ids = [
            call_id if CALL_ID.fullmatch(call_id) else own_id(call)
            for call, call_id in zip(message.calls, ids, strict=True)
        ]
        items = echo.get("items", ()) if echo.get("prefix") == prefix.digest() else ()
        add("assistant", _answer_blocks(message, items, ids))
        results = [
            {"type": "tool_result", "tool_use_id": call_id}
            | ({"content": call.result} if call.result.strip() else {})
            for call, call_id in zip(message.calls, ids, strict=True)
        ]
        add("user", results)
    if not messages or messages[-1]["role"] == "assistant":  # Claude continues no earlier answer.
        add("user", _text_blocks(BLANK))
    return messages


def _answer_blocks(message: Assistant, items: Sequence[Json], ids: Sequence[str]) -> list[Json]:
    """Return an earlier answer's blocks, with its thinking if the echo's items still describe it.

    The items give the order of the blocks. The calls are taken from our rows.
    """
    uses = [
        {"type": "tool_use", "id": call_id, "name": call.name, "input": call.arguments}
        for call, call_id in zip(message.calls, ids, strict=True)
    ]
    text = "\n\n".join(item["text"] for item in items if item["type"] == "text")
    count = sum(item["type"] == "tool_use" for item in items)
    if text.strip() != message.text.strip() or count != len(uses):
        return [*_text_blocks(message.text), *uses]
    return [uses.pop(0) if item["type"] == "tool_use" else item for item in items]


def _text_blocks(text: str) -> list[Json]:
    """Return the text as a block, or no block if it is blank, which the API would refuse."""
    return [{"type": "text", "text": text}] if text.strip() else []


def _picture(picture: bytes) -> Json:
    data = base64.b64encode(picture).decode()
    source = {"type": "base64", "media_type": media_type(picture), "data": data}
    return {"type": "image", "source": source}


def _role_of_end(message: Json) -> str:
    """Say who speaks last in a message, counting a call's result as the role `tool`."""
    return "tool" if message["content"][-1]["type"] == "tool_result" else str(message["role"])


class MessagesDraft(Draft):
    """Collects the events of a Messages stream."""

    def __init__(self, options: Options, origin: str) -> None:
        super().__init__(options, origin)
        self._prefix = ""
        self._counts: dict[str, int] = {}
        self._blocks: dict[int, Json] = {}  # By the stream's index, as each began.
        self._deltas: dict[int, dict[str, list[str]]] = {}  # For each block, its fields' pieces.
        self._uses: dict[int, DraftCall] = {}

    def begin(self, request: Json) -> None:
        self._prefix = _Prefix(request).digest()

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage"))
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "content_block_delta":
                self._extend(event["index"], event["delta"])
            case "message_delta":
                self._count(event.get("usage"))
                self._stop(event["delta"].get("stop_reason"))
            case "message_stop":
                self.ended = True
            case "message":  # The server does not stream.
                for index, block in enumerate(event["content"]):
                    self._start(index, block)
                self._count(event.get("usage"))
                self._stop(event.get("stop_reason"))

    def _start(self, index: int, block: Json) -> None:
        if block["type"] == "tool_use":
            if len(self.calls) == MOST_CALLS:
                self.flooded = True
                return
            call = self._uses[index] = DraftCall(block.get("id") or "", block.get("name") or "")
            self.calls.append(call)
            self.size += call.add_arguments(block.get("input") or None)
        elif block["type"] == "text":
            self.add_text("\n\n" if self.pieces else "")
            self.add_text(block.get("text") or "")
        self._blocks[index], self._deltas[index] = block, {}
        self.size += 1 + len(block.get("data") or "")

    def _extend(self, index: int, delta: Json) -> None:
        match delta["type"]:
            case "input_json_delta" if index in self._uses:
                self.size += self._uses[index].add_arguments(delta["partial_json"])
            case "text_delta":
                self._deltas[index].setdefault("text", []).append(delta["text"])
                self.add_text(delta["text"])
            case "thinking_delta" | "signature_delta" as kind:
                name = kind.removesuffix("_delta")
                self._deltas[index].setdefault(name, []).append(delta[name])
                self.size += len(delta[name])
                self.begins_in_thought = False  # The server sends reasoning apart from the text.

    def _count(self, usage: Json | None) -> None:
        """Take the running totals. Anthropic's `input_tokens` leaves out the cached tokens."""
        self._counts |= {name: n for name, n in (usage or {}).items() if n and isinstance(n, int)}
        cached = self._counts.get("cache_read_input_tokens", 0)
        written = self._counts.get("cache_creation_input_tokens", 0)
        whole = self._counts.get("input_tokens", 0) + cached + written
        self.usage = Usage(whole, cached, self._counts.get("output_tokens", 0), written)

    def _stop(self, reason: str | None) -> None:
        if reason == "refusal":
            # Claude would refuse every later prompt that holds the cause. As an error, the refusal
            # makes the agent find the cause and keep it out, and no call of the answer runs.
            raise ModelError(Failure.REFUSED, "The model declined to answer (refusal).")
        if reason:
            self.ended = True
            self.cut_short = reason not in FINISHED

    def finish(self) -> Answer:
        items = [item for index in self._blocks if (item := self._item(index))]
        while items and items[-1]["type"] in THOUGHTS:  # The API refuses thinking with no sequel.
            items.pop()
        if not self.cut_short and any(item["type"] in THOUGHTS for item in items):
            self.echo |= {"prefix": self._prefix, "items": items}
        return super().finish()

    def _item(self, index: int) -> Json | None:
        """Return what the echo keeps of a block, if anything."""
        block = self._blocks[index]

        def whole(name: str) -> str:
            return (block.get(name) or "") + "".join(self._deltas[index].get(name, ()))

        match block["type"]:
            case "thinking":
                return {"type": "thinking"} | {key: whole(key) for key in ("thinking", "signature")}
            case "redacted_thinking":
                return {"type": "redacted_thinking", "data": block["data"]}
            case "text" if whole("text").strip():
                return {"type": "text", "text": whole("text")}
            case "tool_use":
                return {"type": "tool_use"}
        return None
