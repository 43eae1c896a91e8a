"""The wire format of the Responses API, used so that nothing is stored on the server."""

import json
from collections.abc import Iterator, Sequence

from bot.model import Assistant, Prompt, User, caching, errors
from bot.model.quirks import Quirk
from bot.model.wire import (
    MOST_CALLS,
    Draft,
    DraftCall,
    Json,
    Options,
    data_url,
    declared,
    openai_usage,
    replay,
)

PATH = "/responses"


def body(prompt: Prompt, options: Options, api: str) -> Json:
    """Build the JSON body of a request."""
    # The system prompt is a message, because `instructions` would not be cached.
    items: list[Json] = [{"role": "developer", "content": prompt.system}]
    if Quirk.OPENAI_BREAKPOINTS in options.quirks and caching.wants_breakpoints(prompt, options):
        # OpenAI marks the end of the prompt by itself. This mark serves when the history changes.
        items[0]["content"] = [
            {"type": "input_text", "text": prompt.system} | caching.OPENAI_BREAKPOINT
        ]
    for message, echo, ids in replay(prompt, options, api):
        if isinstance(message, User):
            pictures = [{"type": "input_image", "image_url": data_url(p)} for p in message.pictures]
            parts = [*pictures, {"type": "input_text", "text": message.text}]
            items.append({"role": "user", "content": parts if pictures else message.text})
        else:
            items += _items(message, echo, ids)
    request: Json = {"model": options.model, "input": items, "stream": True, "store": False}
    if key := caching.key(prompt, options):
        request["prompt_cache_key"] = key
    if options.temperature is not None and Quirk.NO_TEMPERATURE not in options.quirks:
        request["temperature"] = options.temperature
    if options.max_output:
        request["max_output_tokens"] = options.max_output
    if options.effort and Quirk.NO_EFFORT not in options.quirks:
        request["reasoning"] = {"effort": options.effort}
    if prompt.tools:
        request["tools"] = [
            {"type": "function", "strict": False} | declared(t) for t in prompt.tools
        ]
        if prompt.must_call and Quirk.NO_FORCED_CALL not in options.quirks:
            request["tool_choice"] = {"type": "function", "name": prompt.must_call}
    return request


def _items(message: Assistant, echo: Json, ids: Sequence[str]) -> Iterator[Json]:
    """Yield an earlier answer's items in order. Calls are taken from our rows, not the echo."""
    calls = (
        {
            "type": "function_call",
            "call_id": call_id,
            "name": call.name,
            "arguments": json.dumps(call.arguments, ensure_ascii=False),
        }
        for call, call_id in zip(message.calls, ids, strict=True)
    )
    items = echo.get("items", ())
    if message.text and not any(item["type"] == "message" for item in items):
        yield {"type": "message", "role": "assistant", "content": message.text}
    for item in items:
        yield item | next(calls) if item["type"] == "function_call" else item
    yield from calls
    for call, call_id in zip(message.calls, ids, strict=True):
        yield {"type": "function_call_output", "call_id": call_id, "output": call.result}


class ResponsesDraft(Draft):
    """Collects the events of a Responses stream."""

    def __init__(self, options: Options, origin: str) -> None:
        super().__init__(options, origin)
        self._items: list[Json] = []
        self._begun: Json | None = None
        self._calls_done = 0

    def take(self, event: Json) -> None:
        match event.get("type") or event.get("object"):
            case "response.output_text.delta" | "response.refusal.delta":
                self.add_text(event["delta"])
            case str(kind) if kind.endswith(".delta"):  # Reasoning, or a call's arguments.
                self.size += len(event.get("delta") or "")
            case "response.output_item.added":
                self._begun = event["item"]
            case "response.output_item.done":
                self._items.append(event["item"])
                self._begun = None
                self.size += 1
                if event["item"]["type"] == "function_call":
                    self._calls_done += 1
                self.flooded = self._calls_done > MOST_CALLS
            case "response.completed" | "response.incomplete":
                self._end(event["response"], event["type"] == "response.incomplete")
            case "response":  # The server does not stream.
                self._end(event, event.get("status") == "incomplete")
            case "response.failed":
                raise errors.Refusal(None, event["response"].get("error"))
            case "error":
                raise errors.Refusal(None, event)

    def stop(self) -> None:
        if not self.ended:
            self._end({}, not self.flooded)

    def _end(self, response: Json, cut_short: bool) -> None:
        self.ended = True
        self.cut_short = cut_short
        if usage := response.get("usage"):
            self.usage = openai_usage(usage, "input_tokens", "output_tokens")
        begun = [self._begun] if self._begun and cut_short else []
        kept, texts = [], []
        for item in [*self._items, *begun] or response.get("output") or ():
            if item["type"] == "function_call":
                if len(self.calls) == MOST_CALLS:
                    break
                self.calls.append(DraftCall(item.get("call_id") or "", item.get("name") or ""))
                self.calls[-1].add_arguments(item.get("arguments"))
                kept.append({key: item[key] for key in ("type", "id") if item.get(key)})
            elif item["type"] == "message":
                parts = item.get("content") or ()
                texts.append("".join(p.get("text") or p.get("refusal") or "" for p in parts))
                kept.append(item)
            elif item["type"] == "reasoning" and item.get("encrypted_content"):
                kept.append(item)
        if any(texts):
            self.pieces = ["\n\n".join(filter(None, texts))]
        while kept and kept[-1]["type"] == "reasoning":  # Servers refuse reasoning with no sequel.
            kept.pop()
        if kept and not cut_short:
            self.echo["items"] = kept
