"""Cards and receipts. We write them from the stored arguments; the model has no part in it."""

import datetime
import json
import logging
import re
import unicodedata
from typing import Any

from bot.messages import Button, Message, Span, tell
from bot.words import N_, _, speaking
from storage import Db, people, requests
from storage.calls import State
from storage.conversations import Address
from storage.requests import Request
from tools import Field, Tool
from tools.interface import Arguments

log = logging.getLogger(__name__)

OUTCOMES = {
    State.APPROVED: N_("⏳ Running"),
    State.RUNNING: N_("⏳ Running"),
    State.DONE: N_("✅ Done"),
    State.FAILED: N_("❌ Failed"),
    State.UNKNOWN: N_(
        "❓ Outcome unknown: it may or may not have happened. Check before asking again"
    ),
    State.DENIED: N_("🚫 Denied"),
    State.EXPIRED: N_("⌛ Expired, and nothing was done"),
    State.WITHDRAWN: N_("↩️ Withdrawn, and nothing was done"),
}
# Letters and marks that draw nothing, beside the control and format characters.
BLANKS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)


def lay_out(tool: Tool, arguments: Arguments) -> dict[str, Any]:
    """The tool's own layout, then every argument that the layout does not show in full."""
    fields: list[Field] = []
    try:
        laid_out = (Field(*field) for field in tool.card(arguments)) if tool.card else ()
        fields = [Field(str(label), str(value), block) for label, value, block in laid_out]
    except Exception:
        log.exception("%s could not lay out its card.", tool.name)
    shown = [field.value for field in fields]
    for name, value in arguments.items():
        if not tool.card or not _take_from(shown, value):
            text = _written(value)
            fields.append(Field(name, text, block="\n" in text or len(text) > 200))
    return {"title": tool.title, "tool": tool.name, "fields": fields}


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


def show(db: Db, request: Request, address: Address, language: str) -> None:
    card = requests.add_card(db, request.id, address, language)
    with speaking(language):
        tell(db, address, _message(db, request), card_id=card.id)


def refresh(db: Db, number: int) -> None:
    """Bring every copy of a card up to date."""
    request = requests.get(db, number)
    assert request
    for card in requests.cards_of(db, number):
        with speaking(card.language):
            tell(db, card.address, _message(db, request), card_id=card.id, is_edit=True)


def _message(db: Db, request: Request) -> Message:
    layout = request.layout
    title = _(layout["title"]) if layout["title"] else _("Run {tool}?", tool=layout["tool"])
    spans = [Span(title, "bold"), Span("\n")]
    for label, value, block in layout["fields"]:
        spans.append(Span("\n"))
        if label:
            spans += [Span(literal(_(label)) + ":", "bold"), Span("\n" if block else " ")]
        spans.append(Span(literal(value, block), "quote" if block else ""))
    asker = people.get(db, request.call.requester).label
    lines = [_("Request {number}, asked by {name}.", number=request.id, name=asker)]
    buttons = []
    if request.call.state == State.PENDING:
        lines.append(_("{name} or an admin may decide.", name=asker))
        buttons = [
            [
                Button(_("✅ Approve"), f"approve:{request.token}"),
                Button(_("🚫 Deny"), f"deny:{request.token}"),
            ]
        ]
    else:
        lines += _receipt(request)
    return Message(spans, [Span("\n\n" + "\n".join(lines))], buttons)


def _receipt(request: Request) -> list[str]:
    lines = [_(OUTCOMES[State(request.call.state)]) + "."]
    when = moment(request.decided_at or 0)
    if request.decided_by:
        return [*lines, _("Decided by {name}, {when}.", name=request.decided_by, when=when)]
    return [*lines, when]


def moment(seconds: float) -> str:
    return f"{datetime.datetime.fromtimestamp(seconds, datetime.UTC):%Y-%m-%d %H:%M} UTC"
