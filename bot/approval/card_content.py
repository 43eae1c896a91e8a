"""How a call's arguments are put before a person: in full, and with nothing hidden."""

import json
import logging
import re
import unicodedata
from typing import Any

from storage import values
from storage.values import CardContent
from tools import Field, Plan, Tool
from tools.interface import Arguments, leaves

log = logging.getLogger(__name__)

# Letters and marks that draw nothing, beside the control and format characters.
BLANKS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
EMPTY: tuple[Any, ...] = (None, "", [], {})
# In a list or an object, such text could be taken for a number, an item, a key or nothing, so it
# is shown in quotation marks.
MISTAKABLE = re.compile(
    r"""^[\s"•\[{]|\s$|[\n\t]|:(\s|$)|^(true|false|null|-?\d+(\.\d+)?(e[+-]\d+)?|)$"""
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
        if value in EMPTY:  # An empty value may wipe what is stored, unless it is the default.
            if not tool.is_default(name, value):
                fields.append(Field(_unmistakable(_label(tool, name)), json.dumps(value)))
        elif not tool.plugin and isinstance(value, int) and tool.is_default(name, value):
            continue  # A built-in tool's switch or number that was left alone says nothing.
        elif not tool.plugin and isinstance(value, bool):
            fields.append(Field(_label(tool, name), json.dumps(value), format="flag"))
        elif not (tool.card and _take_from(shown, value)):
            fields.append(_field(_label(tool, name), value))
    return CardContent(
        tool.title,
        [values.Field(*field) for field in fields],
        files=arguments.get(tool.attaches) or (),
        has_planned_files=bool(plan and plan.files),
    )


def looked_up(arguments: Arguments, plan: Plan) -> list[tuple[str, str]]:
    """The plan's lines for the audit, if they stand for an argument that is only an id."""
    shown = "\n".join(field.value for field in plan.fields)
    values = (value for name in plan.worded for value in leaves(arguments.get(name)))
    if all(value in shown for value in values if isinstance(value, str)):
        return []
    lines = (field for field in plan.fields if field.label and not field.block)
    return [(line.label, line.value) for line in lines if line.value not in leaves(arguments)]


def _label(tool: Tool, name: str) -> str:
    """A plugin's arguments keep their exact names, since only its author knows what they mean."""
    if tool.plugin:
        return name
    return tool.internal.labels.get(name) or name.replace("_", " ").capitalize()


def _field(name: str, value: Any) -> Field:
    if isinstance(value, list | dict):
        return Field(_unmistakable(name), "\n".join(_lines(value)), block=True)
    text = _unmistakable(value) if str(value).isspace() else _written(value)
    return Field(_unmistakable(name), text, block="\n" in text or len(text) > 200)


def _lines(value: Any) -> list[str]:
    """A line for each single value, indented under what holds it."""
    lines = []
    if isinstance(value, list):
        for item in value:  # An empty item stays, since the others' places may matter.
            first, *rest = _lines(item)
            lines += [f"• {first}", *(f"   {line}" for line in rest)]
    elif isinstance(value, dict):
        for key, item in value.items():
            if item and isinstance(item, list | dict):
                lines += [f"{_unmistakable(key)}:", *(f"   {line}" for line in _lines(item))]
            else:
                lines.append(f"{_unmistakable(key)}: {_unmistakable(item)}")
    return lines or [_unmistakable(value)]


def _unmistakable(value: Any) -> str:
    """Plain text as it is, and anything else as JSON, which takes one line."""
    is_plain = isinstance(value, str) and not MISTAKABLE.search(value)
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def _written(value: Any) -> str:
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def _take_from(shown: list[str], value: Any) -> bool:
    """Whether the layout shows a value. It is struck out there, so it cannot count for two."""
    if value in EMPTY:
        return False  # No text can show that a value is empty.
    if isinstance(value, list | dict):
        return all(
            _take_from(shown, v) for v in (value if isinstance(value, list) else value.values())
        )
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
