"""Finds reasoning and tool calls that small models write into an answer's text."""

import json
import re
from collections.abc import Collection
from typing import Any

_THOUGHT = r"(?:\w{1,8}:)?(?:think|thinking|thoughts?|reasoning|reflection|scratchpad)"
_OPENS = (
    rf"<{_THOUGHT}>|\[think\]|◁think▷|<\|begin_of_thought\|>|<\|channel\|?>(?:analysis|thought)"
)
_CLOSES = (
    rf"</{_THOUGHT}>|\[/think\]|◁/think▷|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>"
    r"|<channel\|>"
)
OPENS, CLOSES = re.compile(_OPENS, re.I), re.compile(_CLOSES, re.I)
# A tag in the middle of a sentence is only a mention, and opens no block.
OPENS_A_BLOCK = re.compile(rf"(?:^[ \t]*|(?<=[.!?。]) ?)({_OPENS})", re.I | re.M)
STRAY = re.compile(rf"^</{_THOUGHT}>\n?|</{_THOUGHT}>\Z", re.I | re.M)
CODE = re.compile(r"^[ \t]*(```|~~~)(?s:.*?)(?:\1|\Z)|`[^`\n]+`", re.M)

_TAG = r"(?:tool|function)[_▁-]?(?:calls?|use|request)|python_tag"
_CALL_TAG = rf"<[|｜]?(?:{_TAG})[|｜]?>|\[(?:{_TAG})\]"
WRAPPING = re.compile(rf"(?:[\s,;]|</?\|?(?:{_TAG})\|?>|\[/?(?:{_TAG})\])*", re.I)
TAGGED = re.compile(
    rf"(?:{_CALL_TAG})\s*(?:[{{\[<`]|\Z|[\w-]+\s*[({{\[<])|<function=|<｜tool▁call", re.I
)
NAME_KEYS = ("name", "tool", "tool_name", "function")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
NAMED = re.compile(rf"""\b(?:{"|".join(NAME_KEYS)})["']?\s*:\s*["']?([\w-]+)""")
# An answer that begins like this is meant as a call, also if the tool is unlisted or made up.
BARE_CALL = re.compile(r'[\s\[]*\{\s*"name"\s*:\s*"[\w-]+"\s*,\s*"arguments"\s*:\s*\{')
_OBJECT = r"""(?:\[\s*)?\{\s*(?:["']|\w+\s*:|\w*\Z)"""
MAY_BE_A_CALL = re.compile(rf"{_OBJECT}|{_CALL_TAG}|<function=|<｜tool▁call", re.I)
HALF_A_TAG = re.compile(r"[<\[◁][\w|｜▁/:>-]{0,24}\s*\Z")
SPECIAL = re.compile(r"[<\[{◁]")

SENT_BACK = (
    "[Not from the user.] You wrote a tool call as text, so nothing ran and the user saw nothing. "
    "Make it as a real tool call, with no text around it, or answer in plain words. "
    "To show JSON as an example, put it in a code block."
)


def without_reasoning(text: str, begins_inside: bool = False) -> str:
    """Remove reasoning blocks, such as `<think>…</think>`, from the text.

    `begins_inside` is for a model whose template writes the opening tag for it.
    """
    if not SPECIAL.search(text):
        return text
    if begins_inside and (closed := CLOSES.search(text)):
        text = text[closed.end() :].lstrip()
    while OPENS.match(start := text.lstrip()):
        if not (closed := CLOSES.search(start)):
            return ""
        text = start[closed.end() :].lstrip()
    prose = _prose(text)
    kept = []
    place = 0
    while opened := OPENS_A_BLOCK.search(prose, place):
        closed = CLOSES.search(text, opened.end())
        if not closed:
            break
        kept.append(text[place : opened.start(1)])
        place = closed.end()
    for stray in STRAY.finditer(prose, place):
        kept.append(text[place : stray.start()])
        place = stray.end()
    return "".join([*kept, text[place:]])


def settled(text: str) -> str:
    """Cut an unfinished answer before anything that may turn out to be reasoning or a call."""
    if not SPECIAL.search(text):
        return text
    prose = _prose(text)
    doubts = (sign.search(prose) for sign in (MAY_BE_A_CALL, OPENS_A_BLOCK, HALF_A_TAG))
    return text[: min((found.start() for found in doubts if found), default=len(text))]


def has_a_call(text: str, tools: Collection[str]) -> bool:
    """Whether a call, whole or broken, is written outside code."""
    prose = _prose(text)
    if TAGGED.search(prose) or BARE_CALL.match(prose):
        return True
    start = prose.find("{")
    return start >= 0 and any(found[1] in tools for found in NAMED.finditer(prose, start))


def calls(text: str, tools: Collection[str]) -> list[tuple[str, Any]]:
    """Return each call's name and arguments, if the text is nothing but valid calls.

    A model that has `tools` may also name another: an unlisted one, or one that it made up.
    """
    found: list[Any] = []
    place = 0
    decoder = json.JSONDecoder()
    try:
        while (gap := WRAPPING.match(text, place)) and gap.end() < len(text):
            value, place = decoder.raw_decode(text, gap.end())
            if isinstance(value, dict) and value.keys() == {"tool_calls"}:
                value = value["tool_calls"]
            found += value if isinstance(value, list) else [value]
        return [_call(value) for value in found] if tools else []
    except (ValueError, RecursionError):
        return []


def _call(value: Any) -> tuple[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("not an object")
    fields = {key: inner for key, inner in value.items() if key not in ("type", "id")}
    if fields.keys() == {"function"} and isinstance(fields["function"], dict):
        return _call(fields["function"])
    name = next((fields.pop(key) for key in NAME_KEYS if key in fields), None)
    arguments: Any = next((fields.pop(key) for key in ARGUMENT_KEYS if key in fields), {})
    if isinstance(arguments, str):
        arguments = json.loads(arguments)
    if fields or not isinstance(name, str) or not isinstance(arguments, dict):
        raise ValueError("not a call")
    return name, arguments


def _prose(text: str) -> str:
    """Blank out the code in a text, keeping every position the same."""
    return CODE.sub(lambda code: "`" * len(code[0]), text)
