"""What the wire formats share: options, call ids, and turning a stream into an `Answer`."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pydantic_core

from bot.model import Answer, Assistant, NewCall, Prompt, Usage, User
from bot.model.quirks import Quirk
from tools import Tool
from tools.support.redaction import scrub, scrub_all

Json = dict[str, Any]

LONGEST_ANSWER = 400_000  # Characters. A model that repeats itself may never stop.


@dataclass
class Options:
    base_url: str
    model: str
    temperature: float | None = None
    max_output: int | None = None
    effort: str | None = None
    quirks: set[Quirk] = field(default_factory=set)

    def origin(self, api: str) -> str:
        """An echo goes back only to where it came from: other servers refuse it."""
        return f"{api} {self.model} {self.base_url.rpartition('@')[2]}"


def declared(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def data_url(picture: bytes) -> str:
    kind = {b"\x89PNG": "png", b"RIFF": "webp", b"GIF8": "gif"}.get(picture[:4], "jpeg")
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def replay(
    prompt: Prompt, origin: str, own_ids: bool
) -> Iterator[tuple[User | Assistant, Json, Sequence[str]]]:
    """Each message, with the echo that this server may see and a unique id for each call."""
    seen: set[str] = set()
    for message in prompt.messages:
        if isinstance(message, User):
            yield message, {}, ()
            continue
        echo = message.echo if message.echo and message.echo["origin"] == origin else {}
        ids = []
        for call in message.calls:
            usable = echo and not own_ids and 0 < len(call.id) <= 40 and call.id not in seen
            ids.append(call.id if usable else f"c{call.key % 16**8:08x}")
            seen.add(ids[-1])
        yield message, echo, ids


@dataclass
class DraftCall:
    id: str = ""
    name: str = ""
    arguments: str = ""

    def add_arguments(self, more: Any) -> None:
        if more is not None:  # Some servers send an object where a string belongs.
            self.arguments += (
                more if isinstance(more, str) else pydantic_core.to_json(more).decode()
            )

    def finish(self, cut_short: bool) -> NewCall:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", self.name)[:64] or "unnamed"
        arguments, fault = {}, ""
        try:
            parsed = pydantic_core.from_json(
                scrub(self.arguments).strip() or "{}", allow_inf_nan=False
            )
            if isinstance(parsed, dict):
                arguments = scrub_all(parsed)  # An escape such as \u0000 shows only now.
            elif parsed is not None:
                fault = "The arguments must be one JSON object."
        except ValueError as error:
            fault = f"The arguments are not valid JSON: {error}."
        if cut_short:
            fault = "The call was cut off by the output limit. Make it shorter, or tell the user."
        return NewCall(scrub(self.id), name, arguments, fault)


class Draft:
    """An answer as it arrives. Each wire format says how its events add to it."""

    def __init__(self, options: Options, origin: str) -> None:
        self.options = options
        self.text = ""
        self.calls: list[DraftCall] = []
        self.echo: Json = {"origin": origin}
        self.usage = Usage()
        self.ended = self.cut_short = False

    def take(self, event: Json) -> None:
        raise NotImplementedError

    def too_long(self) -> bool:
        return len(self.text) + sum(len(call.arguments) for call in self.calls) > LONGEST_ANSWER

    def visible(self) -> str:
        """The text without the reasoning that some servers leave in it."""
        start = self.text.lstrip()
        thinking = start.startswith("<think>") or "<think>".startswith(start)
        before, closed, after = start.partition("</think>")
        if closed and not thinking and "<think>" not in before and after[:1] in ("", "\n"):
            self.options.quirks.add(Quirk.THINKS_ALOUD)
            thinking = True
        if Quirk.THINKS_ALOUD in self.options.quirks and not self.ended:
            thinking = True
        return after.lstrip() if thinking else self.text

    def finish(self) -> Answer:
        calls = [call.finish(self.cut_short and call is self.calls[-1]) for call in self.calls]
        echo = None
        if calls or len(self.echo) > 1:  # One bad character in it would fail every later prompt.
            echo = json.loads(scrub(json.dumps(self.echo, ensure_ascii=False)))
        text = scrub(self.visible()).rstrip()
        return Answer(self.options.model, text, calls, echo, self.usage, self.cut_short)
