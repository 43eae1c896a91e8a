"""What the wire formats share: options, call ids, and turning a stream into an `Answer`."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pydantic_core

from bot.model import Answer, Assistant, NewCall, PastCall, Prompt, Usage, User, schemas, written
from bot.model.quirks import Quirk
from tools import Tool
from tools.support.redaction import scrub, scrub_all

Json = dict[str, Any]

LONGEST_ANSWER = 400_000  # Characters, reasoning too. A model that repeats itself may never stop.
MOST_CALLS = 64
# Matches a picture's data in the JSON of a request, in OpenAI's form or in Anthropic's.
PICTURE_DATA = re.compile(rb'(?:;base64,|"media_type":"image/\w+","data":")[^"]*')


@dataclass
class Options:
    """The settings for one model on one server."""

    base_url: str
    model: str
    temperature: float | None = None
    max_output: int | None = None
    effort: str | None = None
    quirks: set[Quirk] = field(default_factory=set)

    def origin(self, api: str) -> str:
        """Identify the API, model and server. Any other would refuse this one's echoes."""
        return f"{api} {self.model} {self.base_url.rpartition('@')[2]}"


def declared(tool: Tool) -> Json:
    """Return a tool's declaration for a request."""
    portable = schemas.portable(tool.parameters)
    # Only plugins' size limits are shown, since those of built-in tools are seldom reached.
    parameters = portable.schema if tool.plugin else portable.brief
    return {"name": tool.name, "description": tool.description, "parameters": parameters}


def media_type(picture: bytes) -> str:
    return "image/" + {b"\x89PNG": "png", b"RIFF": "webp", b"GIF8": "gif"}.get(picture[:4], "jpeg")


def data_url(picture: bytes) -> str:
    return f"data:{media_type(picture)};base64,{base64.b64encode(picture).decode()}"


def own_id(call: PastCall) -> str:
    """Make an id for a call that every server accepts."""
    return f"c{call.key % 16**8:08x}"


def replay(
    prompt: Prompt, options: Options, api: str
) -> Iterator[tuple[User | Assistant, Json, Sequence[str]]]:
    """Yield each message, with the echo that this server may see and a unique id for each call."""
    origin = options.origin(api)
    own_ids = Quirk.SHORT_IDS in options.quirks and api != "responses"
    first_echo = _first_echo(prompt, options)
    seen: set[str] = set()
    for place, message in enumerate(prompt.messages):
        if isinstance(message, User):
            yield message, {}, ()
            continue
        echo = message.echo if message.echo and message.echo["origin"] == origin else {}
        ids = []
        for call in message.calls:
            usable = echo and not own_ids and 0 < len(call.id) <= 40 and call.id not in seen
            ids.append(call.id if usable else own_id(call))
            seen.add(ids[-1])
        yield message, echo if place >= first_echo else {}, ids


def _first_echo(prompt: Prompt, options: Options) -> int:
    """Return the place of the first message whose echo may be sent.

    An answer that came only after the earlier thinking was left out says so in its echo. That
    thinking then stays out, so that the server does not refuse each later request too.
    """
    if Quirk.NO_ECHO in options.quirks or Quirk.STALE_THINKING in options.quirks:
        return len(prompt.messages)
    first = 0
    for place, message in enumerate(prompt.messages):
        if isinstance(message, Assistant) and message.echo and "thinks_afresh" in message.echo:
            first = place
    return first


def openai_usage(counts: Json, input_name: str, output_name: str) -> Usage:
    """Read the token counts of either of OpenAI's formats, which differ only in two names."""
    read = counts.get(input_name) or 0
    details = counts.get(f"{input_name}_details") or {}
    # DeepSeek has its own name for cached tokens, and some gateways pass Anthropic's on.
    cached = details.get("cached_tokens") or counts.get("prompt_cache_hit_tokens")
    written = details.get("cache_write_tokens") or counts.get("cache_creation_input_tokens")
    # Gemini counts its thinking in the total, but not in the output.
    output = max(counts.get(output_name) or 0, (counts.get("total_tokens") or 0) - read)
    return Usage(read, cached or 0, output, written or 0)


@dataclass
class DraftCall:
    """A tool call that is still arriving."""

    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)  # The arguments' JSON text, in pieces.

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    def add_arguments(self, more: Any) -> int:
        """Append a piece of the arguments, and return its length."""
        if more is None or more == "":
            return 0
        # Some servers send an object where a string belongs.
        self.pieces.append(more if isinstance(more, str) else json.dumps(more, ensure_ascii=False))
        return len(self.pieces[-1])

    def finish(self, cut_short: bool) -> NewCall:
        """Parse the arguments. If they cannot be used, the call's `fault` says why."""
        name = re.sub(r"[^A-Za-z0-9_-]", "_", self.name)[:64] or "unnamed"
        arguments, fault = {}, ""
        try:
            parsed = pydantic_core.from_json(
                scrub(self.arguments).strip() or "{}", allow_inf_nan=False
            )
            if isinstance(parsed, dict):
                arguments = scrub_all(parsed)  # Parsing may have decoded an escape such as \u0000.
            elif parsed is not None:
                fault = "The arguments must be one JSON object."
        except ValueError as error:
            fault = f"The arguments are not valid JSON: {error}."
        if cut_short:
            fault = "The call was cut off by the output limit. Make it shorter, or tell the user."
        return NewCall(scrub(self.id), name, arguments, fault)


class Draft:
    """An answer that is still arriving. Each wire format has a subclass that reads its events."""

    def __init__(self, options: Options, origin: str) -> None:
        self.options = options
        self.pieces: list[str] = []  # The answer's text, in pieces.
        self.calls: list[DraftCall] = []
        self.echo: Json = {"origin": origin}
        if Quirk.STALE_THINKING in options.quirks:
            self.echo["thinks_afresh"] = True
        self.usage = Usage()
        self.size = 0  # Characters of text, reasoning and calls.
        self.ended = False
        self.cut_short = False
        self.flooded = False  # Whether the model made more than `MOST_CALLS` calls.
        self.begins_in_thought = Quirk.THINKS_ALOUD in options.quirks
        self._length = self._previewed = 0

    def begin(self, request: Json) -> None:
        """Take note of the request that is being answered, if the format needs to."""

    def take(self, event: Json) -> None:
        """Add one event of the stream to the answer."""
        raise NotImplementedError

    def add_text(self, more: str) -> None:
        if more:
            self.pieces.append(more)
            self.size += len(more)
            self._length += len(more)

    def stop(self) -> None:
        """End an answer that exceeded a limit. If it had too many calls, those kept are whole."""
        self.ended = True
        self.cut_short = not self.flooded

    def preview(self) -> str | None:
        """Return the text that is safe to show, or None if too little of it is new.

        The step between previews grows with the text, which keeps the total work linear.
        """
        if self._length - self._previewed <= self._previewed // 200:
            return None
        self._previewed = self._length
        text = "".join(self.pieces)
        if self.begins_in_thought and not written.CLOSES.search(text):
            return ""
        return written.settled(written.without_reasoning(text, self.begins_in_thought))

    def finish(self) -> Answer:
        calls = [call.finish(self.cut_short and call is self.calls[-1]) for call in self.calls]
        echo = None
        if calls or len(self.echo) > 1:  # A bad character would fail every later prompt.
            echo = json.loads(scrub(json.dumps(self.echo, ensure_ascii=False)))
        text = written.without_reasoning("".join(self.pieces).rstrip(), self.begins_in_thought)
        return Answer(
            self.options.model, scrub(text).rstrip(), calls, echo, self.usage, self.cut_short
        )
