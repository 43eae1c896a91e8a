"""The Chat Completions wire format, with `tools` or with the older `functions`."""

import json
from collections.abc import Iterator, Sequence

from bot.model import Answer, Assistant, PastCall, Prompt, User, caching
from bot.model.quirks import Quirk
from bot.model.wire import (
    LONGEST_ANSWER,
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

PATH = "/chat/completions"
DETAIL_TEXTS = ("text", "summary")
# Google documents this signature for calls that Gemini did not make, such as another model's.
PLACEHOLDER_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def body(prompt: Prompt, options: Options, api: str) -> Json:
    """Build the JSON body of a request."""
    quirks = options.quirks
    request: Json = {
        "model": options.model,
        "messages": _messages(prompt, options, api),
        "stream": True,
    }
    if Quirk.NO_STREAM_OPTIONS not in quirks:
        request["stream_options"] = {"include_usage": True}
    if options.temperature is not None and Quirk.NO_TEMPERATURE not in quirks:
        request["temperature"] = options.temperature
    if options.max_output:
        limit = "max_completion_tokens" if Quirk.COMPLETION_TOKENS in quirks else "max_tokens"
        request[limit] = options.max_output
    effort = "none" if Quirk.NO_EFFORT_WITH_TOOLS in quirks else options.effort
    if effort and Quirk.NO_EFFORT not in quirks:
        request["reasoning_effort"] = effort
    forced = None if Quirk.NO_FORCED_CALL in quirks else prompt.must_call
    if prompt.tools and api == "functions":
        request["functions"] = list(map(declared, prompt.tools))
        if forced:
            request["function_call"] = {"name": forced}
    elif prompt.tools:
        request["tools"] = [{"type": "function", "function": declared(t)} for t in prompt.tools]
        if forced:
            request["tool_choice"] = {"type": "function", "function": {"name": forced}}
    _add_cache_hints(request, prompt, options)
    return request


def _add_cache_hints(request: Json, prompt: Prompt, options: Options) -> None:
    """Add a cache key and breakpoints, but only for a server that is known to take them."""
    quirks, messages = options.quirks, request["messages"]
    if key := caching.key(prompt, options):
        if Quirk.CACHE_KEY in quirks:
            request["prompt_cache_key"] = key
        elif Quirk.SESSION_ID in quirks:
            request["session_id"] = key
    if not caching.wants_breakpoints(prompt, options):
        return
    if Quirk.OPENAI_BREAKPOINTS in quirks:  # OpenAI marks the end of the prompt by itself.
        messages[0]["content"] = [
            {"type": "text", "text": prompt.system} | caching.OPENAI_BREAKPOINT
        ]
    elif Quirk.ANTHROPIC_BREAKPOINTS in quirks:
        for place in [0, *caching.breakpoints([message["role"] for message in messages])]:
            if content := messages[place]["content"]:
                parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
                caching.mark_last(parts)
                messages[place]["content"] = parts


def _messages(prompt: Prompt, options: Options, api: str) -> list[Json]:
    messages: list[Json] = [{"role": "system", "content": prompt.system}]
    quirks = options.quirks
    for message, echo, ids in replay(prompt, options, api):
        if isinstance(message, User):
            if messages[-1]["role"] == "tool" and Quirk.NO_USER_AFTER_TOOL in quirks:
                messages.append({"role": "assistant", "content": "…"})
            _add_user(messages, message)
        elif not message.calls:
            messages.append({"role": "assistant", "content": message.text} | echo.get("fields", {}))
        else:
            messages += _functions(message) if api == "functions" else _tools(message, echo, ids)
    if Quirk.NEEDS_REASONING in quirks:
        for said in messages:
            if said["role"] == "assistant":
                said.setdefault("reasoning_content", "")
    if Quirk.NEEDS_SIGNATURE in quirks:
        for said in messages:
            # A gateway such as OpenRouter carries the real signature in `reasoning_details`.
            if "tool_calls" in said and "reasoning_details" not in said:
                said["tool_calls"][0].setdefault("extra_content", PLACEHOLDER_SIGNATURE)
    return messages


def _add_user(messages: list[Json], message: User) -> None:
    """Add a user message, merging it with a preceding one: many models need roles to alternate."""
    earlier = messages.pop()["content"] if messages[-1]["role"] == "user" else ""
    content: str | list[Json]
    if isinstance(earlier, str) and not message.pictures:
        content = f"{earlier}\n\n{message.text}" if earlier else message.text
    else:
        content = (
            [{"type": "text", "text": earlier}]
            if earlier and isinstance(earlier, str)
            else [*earlier]
        )
        content += [
            {"type": "image_url", "image_url": {"url": data_url(p)}} for p in message.pictures
        ]
        content.append({"type": "text", "text": message.text})
    messages.append({"role": "user", "content": content})


def _function(call: PastCall) -> Json:
    return {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}


def _tools(message: Assistant, echo: Json, ids: Sequence[str]) -> Iterator[Json]:
    calls = [
        {"id": call_id, "type": "function", "function": _function(call)}
        | echo.get("calls", {}).get(str(place), {})
        for place, (call, call_id) in enumerate(zip(message.calls, ids, strict=True))
    ]
    said = {"role": "assistant", "content": message.text or None, "tool_calls": calls}
    yield said | echo.get("fields", {})
    for call, call_id in zip(message.calls, ids, strict=True):
        yield {"role": "tool", "tool_call_id": call_id, "content": call.result}


def _functions(message: Assistant) -> Iterator[Json]:
    """Yield messages in the `functions` format, which allows only one call per message."""
    for place, call in enumerate(message.calls):
        text = message.text if place == 0 else ""
        yield {"role": "assistant", "content": text or None, "function_call": _function(call)}
        yield {"role": "function", "name": call.name, "content": call.result}


class ChatDraft(Draft):
    """Collects the chunks of a Chat Completions stream."""

    def __init__(self, options: Options, origin: str) -> None:
        super().__init__(options, origin)
        self._by_index: dict[int | None, DraftCall] = {}
        self._reasoning: list[str] = []
        self._details: list[Json] = []  # Each block's text is in pieces until the end.

    def take(self, event: Json) -> None:
        if usage := event.get("usage"):
            self.usage = openai_usage(usage, "prompt_tokens", "completion_tokens")
        for choice in (event.get("choices") or ())[:1]:
            self._take_delta(choice.get("delta") or choice.get("message") or {})
            if reason := choice.get("finish_reason"):
                self.ended = True
                self.cut_short = reason in ("length", "content_filter")

    def _take_delta(self, delta: Json) -> None:
        content = delta.get("content") or delta.get("refusal") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        self.add_text(content)
        if reasoning := delta.get("reasoning_content"):
            self._reasoning.append(reasoning)
        details = delta.get("reasoning_details") or ()
        for detail in details:
            self._take_detail(detail)
        if thought := reasoning or delta.get("reasoning") or details:
            self.size += len(thought if isinstance(thought, str) else str(thought))
            self.begins_in_thought = False  # The server sends reasoning apart from the text.
        if function := delta.get("function_call"):
            self._take_call({"function": function})
        for piece in delta.get("tool_calls") or ():
            if not self.flooded:
                self._take_call(piece)

    def _take_detail(self, piece: Json) -> None:
        """Join the pieces of an OpenRouter reasoning block, whose signature covers all of it."""
        if not self._details or not _continues(self._details[-1], piece):
            self._details.append({})
        block = self._details[-1]
        for key, value in piece.items():
            if key in DETAIL_TEXTS:
                block.setdefault(key, []).append(value or "")
            elif value or key not in block:
                block[key] = value

    def finish(self) -> Answer:
        details = [
            block | {key: "".join(block[key]) for key in DETAIL_TEXTS if key in block}
            for block in self._details
        ]
        fields = {"reasoning_content": "".join(self._reasoning), "reasoning_details": details}
        if any(fields.values()) and self.size <= LONGEST_ANSWER:
            self.echo["fields"] = {name: value for name, value in fields.items() if value}
        return super().finish()

    def _take_call(self, piece: Json) -> None:
        function, index = piece.get("function") or {}, piece.get("index")
        new_id, name = piece.get("id") or "", function.get("name") or ""
        call = self._by_index.get(index)
        if call is None and self.calls and not new_id and not name and index is None:
            call = self.calls[-1]
        if call is None or _begins_another(call, new_id, name, function.get("arguments")):
            if len(self.calls) == MOST_CALLS:
                self.flooded = True
                return
            self.calls.append(call := DraftCall())
            self.size += len(name)
        self._by_index[index] = call
        call.id, call.name = call.id or new_id, call.name or name
        self.size += call.add_arguments(function.get("arguments"))
        if signature := piece.get("extra_content"):
            place = next(n for n, known in enumerate(self.calls) if known is call)
            self.echo.setdefault("calls", {})[str(place)] = {"extra_content": signature}


def _continues(block: Json, piece: Json) -> bool:
    """Whether a piece of reasoning belongs to this block."""
    if piece.get("type") not in ("reasoning.text", "reasoning.summary"):
        return False
    if block.get("signature") and piece.get("text"):
        return False
    same = ("type", "index", "id")
    return all(block[k] == piece[k] for k in same if None not in (block.get(k), piece.get(k)))


def _begins_another(call: DraftCall, new_id: str, name: str, arguments: object) -> bool:
    """Whether a streamed piece starts a new call rather than continuing this one.

    Indexes and ids cannot settle this, since servers leave them out or give every call the same.
    """
    if new_id and call.id and new_id != call.id:
        return True
    if not name or not call.name:
        return False
    if name != call.name:
        return True
    if isinstance(arguments, str) and arguments.lstrip()[:1] not in ("", "{"):
        return False
    try:
        json.loads(call.arguments)
    except (ValueError, RecursionError):
        return False  # The server repeats the name in each piece of one call.
    return bool(arguments) or not new_id
