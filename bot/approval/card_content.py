"""How a call's arguments are put before a person: in full, and with nothing hidden."""

import json
import logging
import re
import unicodedata
from typing import Any

from storage import values
from storage.values import CardContent
from tools import Field, Plan, Tool
from tools.interface import Arguments

log = logging.getLogger(__name__)

# Letters and marks that draw nothing, beside the control and format characters.
BLANKS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)


def lay_out(tool: Tool, arguments: Arguments, plan: Plan | None = None) -> CardContent:
    """The tool's own layout, then every argument that the layout does not show in full."""
    fields: list[Field] = []
    try:
        laid_out = (Field(*field) for field in tool.card(arguments)) if tool.card else ()
        fields = [
            Field(str(label), str(value), block, format) for label, value, block, format in laid_out
        ]
    except Exception:
        log.exception("%s could not lay out its card.", tool.name)
    fields += plan.fields if plan else ()
    shown = [field.value for field in fields]
    for name, value in arguments.items():
        if plan and name in plan.worded:
            continue
        if not tool.card or not _take_from(shown, value):
            text = _written(value)
            fields.append(Field(name, text, block="\n" in text or len(text) > 200))
    return CardContent(
        tool.title,
        [values.Field(*field) for field in fields],
        files=arguments.get(tool.attaches) or (),
    )


def _written(value: Any) -> str:
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def _take_from(shown: list[str], value: Any) -> bool:
    """Strike the value out of what is shown, so that no piece of text answers for two arguments."""
    if isinstance(value, list | dict):
        return all(
            _take_from(shown, v) for v in (value if isinstance(value, list) else value.values())
        )
    if value is None or value == "":
        return True
    text = _written(value)
    whole = re.compile(rf"(?<![\w.@]){re.escape(text)}(?![\w@]|\.\w)")
    for place in sorted(range(len(shown)), key=lambda place: len(shown[place])):
        shown[place], found = whole.subn("\0", shown[place], count=1)
        if found:
            return True
    return False


def literal(text: str, block: bool = False) -> str:
    """Spell out whatever a reader could not see, or what would change how the rest is seen."""

    def spelt(match: re.Match[str]) -> str:
        character, before = match[0], text[match.start() - 1 : match.start()]
        if character == "\ufe0f" and before and unicodedata.category(before) == "So":
            return character  # It only gives an emoji its colour.
        hidden = unicodedata.category(character) in ("Cc", "Cf", "Cs", "Co", "Zl", "Zp")
        hidden = (
            hidden or "\U000e0000" <= character <= "\U000e0fff" or bool(BLANKS.match(character))
        )
        return f"⟨U+{ord(character):04X}⟩" if hidden else character

    return re.sub(r"[^ -~\n\t]" if block else r"[^ -~]", spelt, text)
