"""What is special about Anthropic's Messages API: its rules, its signed thinking and its cache."""

import hashlib
import itertools
import json
import re

FIELDS = {
    *("model", "max_tokens", "stream", "system", "messages", "tools", "tool_choice"),
    *("temperature", "thinking", "output_config"),
}
BLOCK_FIELDS = {
    "text": {"text", "cache_control"},
    "image": {"source", "cache_control"},
    "tool_use": {"id", "name", "input", "cache_control"},
    "tool_result": {"tool_use_id", "content", "cache_control"},
    "thinking": {"thinking", "signature"},
    "redacted_thinking": {"data"},
}
THOUGHTS = ("thinking", "redacted_thinking")
STALE = "messages.1.content.0: Invalid `signature` in `thinking` block."
LOOKS_BACK = 20  # How many blocks before a breakpoint a cached prefix is still found.
STOP_REASONS = {"stop": "end_turn", "length": "max_tokens"}


class Claude:
    def __init__(self):
        self.secret = "first"  # Change it, and every earlier signature is void.
        self.usages = []
        self._cached = set()

    def fault(self, body, headers):
        """Say why the real server would refuse this request, if it would."""
        return next(self._faults(body, headers), None)

    def _faults(self, body, headers):
        if "anthropic-version" not in headers or "max_tokens" not in body or body.keys() - FIELDS:
            yield "a field is missing or unknown"
        if not 0 <= body.get("temperature", 0) <= 1:
            yield "temperature: out of range"
        if body.get("output_config", {}).get("effort") in ("none", "minimal"):
            yield "no such level"
        if any(tool["input_schema"]["type"] != "object" for tool in body.get("tools", ())):
            yield "a schema is not an object"
        roles = [message["role"] for message in body["messages"]]
        if roles[-1] != "user" or any(one == other for one, other in itertools.pairwise(roles)):
            yield "the roles do not alternate, or do not end with the user"
        for message in body["messages"]:
            kinds = [block["type"] for block in message["content"]]
            if not kinds or kinds[-1] in THOUGHTS:
                yield "a message is empty, or ends with thinking"
            if "tool_result" in kinds[kinds.count("tool_result") :]:
                yield "results must come first"
        for block in [*body.get("system", ()), *blocks(body)]:
            if block.keys() - {"type"} - BLOCK_FIELDS[block["type"]]:
                yield "a block has an unknown field"
            if not block.get("text", block.get("content", "?")).strip():
                yield "a text is blank"
            if not re.fullmatch(r"[\w-]+", block.get("id", "id"), re.ASCII):
                yield "bad call id"
        if sum("cache_control" in part for part in _parts(body)) > 4:
            yield "too many breakpoints"

    def has_stale_thinking(self, body):
        """Whether a thinking block was altered, or anything before its message was."""
        for place, message in enumerate(body["messages"]):
            before = body | {"messages": body["messages"][:place]}
            for block in message["content"]:
                seal = block.get("signature") or block.get("data")
                if block["type"] in THOUGHTS and seal != self._seal(before, block.get("thinking")):
                    return True
        return False

    def _seal(self, body, thought):
        return _digest([self.secret, body["model"], thought, list(map(_unmarked, _parts(body)))])

    def events(self, body, reply):
        """Return the stream for a reply. It thinks first, and in secret before each call."""
        thinks = body.get("thinking", {}).get("type") != "disabled"
        content = []
        if thinks:
            signed = {"type": "signature_delta", "signature": self._seal(body, "Hm, hm.")}
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in ("Hm, ", "hm.")]
            content.append(({"type": "thinking", "thinking": ""}, [*deltas, signed]))
        if reply.text:
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(reply.text)]
            content.append(({"type": "text", "text": ""}, deltas))
        for made in reply.calls:
            if thinks:
                content.append(({"type": "redacted_thinking", "data": self._seal(body, None)}, []))
            pieces = ["", *_pieces(made["arguments"])]
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
            use = {"type": "tool_use", "id": made["id"], "name": made["name"], "input": {}}
            content.append((use, deltas))
        self.usages.append(usage := self._usage(body))
        events = [{"type": "message_start", "message": {"usage": usage}}, {"type": "ping"}]
        for index, (block, deltas) in enumerate(content):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
            events.append({"type": "content_block_stop", "index": index})
        reason = STOP_REASONS.get(reply.finish, reply.finish)
        end = {"stop_reason": "tool_use" if reply.calls and reason == "end_turn" else reason}
        spent = {"output_tokens": 20, "input_tokens": None}
        events.append({"type": "message_delta", "delta": end, "usage": spent})
        return [*events, {"type": "message_stop"}]

    def _usage(self, body):
        """Count each tool and block as ten tokens. Only a prefix that ends in a mark is cached."""
        parts = _parts(body)
        keys = list(itertools.accumulate(map(_unmarked, parts), _chained, initial=body["model"]))
        marks = [length for length, part in enumerate(parts, 1) if "cache_control" in part]
        near = {length for mark in marks for length in range(max(mark - LOOKS_BACK, 0), mark + 1)}
        read = max((length for length in near if keys[length] in self._cached), default=0)
        marked = max(marks, default=0)
        self._cached.update(keys[mark] for mark in marks)
        return {
            "input_tokens": 10 * (len(parts) - marked),
            "cache_read_input_tokens": 10 * read,
            "cache_creation_input_tokens": 10 * (marked - read),
            "output_tokens": 1,
        }


def blocks(body, *kinds):
    """Return the blocks of a request's messages, or only those of these kinds."""
    every = [block for message in body["messages"] for block in message["content"]]
    return [block for block in every if not kinds or block["type"] in kinds]


def as_chat(body):
    """Return the request's messages in the shape of Chat Completions."""
    messages = [{"role": "system", "content": body.get("system", [])}]
    for message in body["messages"]:
        said = {"role": message["role"], "content": []}
        for block in message["content"]:
            if block["type"] == "tool_result":
                result = {"tool_call_id": block["tool_use_id"], "content": block.get("content")}
                messages.append({"role": "tool"} | result)
            elif block["type"] == "tool_use":
                function = {"name": block["name"], "arguments": json.dumps(block["input"])}
                said.setdefault("tool_calls", []).append({"id": block["id"], "function": function})
            elif block["type"] not in THOUGHTS:
                said["content"].append(block)
        if said["content"] or "tool_calls" in said:
            messages.append(said)
    return messages


def _parts(body):
    return [*body.get("tools", ()), *body.get("system", ()), *blocks(body)]


def _unmarked(part):
    return {key: value for key, value in part.items() if key != "cache_control"}


def _chained(key, part):
    return _digest([key, part])


def _digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _pieces(text):
    return re.findall(r".{1,20}", text, re.DOTALL)
