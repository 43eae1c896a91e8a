"""Cards and receipts. We write them from the stored arguments; the model has no part in it."""

from collections.abc import Iterable

from bot.approval.card_content import literal
from bot.chat.messages import Button, Message, Span, tell
from storage import Db, cards, conversations, people, requests
from storage.calls import State
from storage.cards import Card
from storage.conversations import TELEGRAM, Address
from storage.people import Role
from storage.requests import Request
from tools.support.i18n import N_, _, speaking
from tools.support.times import moment

OUTCOMES = {
    State.APPROVED: N_("⏳ Running"),
    State.STARTED: N_("⏳ Running"),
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


def post(db: Db, request: Request, also: Iterable[Address] = ()) -> None:
    show(db, request, home_of(db, request), people.get(db, request.call.requester).language)
    call_admins(db, request, also)


def call_admins(db: Db, request: Request, also: Iterable[Address] = ()) -> None:
    """If an admin must decide, each one who has opened the bot gets a copy in private."""
    admins = [a for a in people.admins(db) if a.reachable] if _needs_admin(request) else []
    shown = {card.chat for card in cards.of_request(db, request.id)}
    for address in dict.fromkeys([*(Address(TELEGRAM, admin.id) for admin in admins), *also]):
        if address.chat not in shown:
            show(db, request, address, people.get(db, address.chat).language)
    _warn_if_unseen(db, request)


def show(db: Db, request: Request, address: Address, language: str) -> None:
    card = cards.add(db, address, language, request_id=request.id)
    with speaking(language):
        tell(db, address, _message(db, request, card), card_id=card.id)


def refresh(db: Db, number: int) -> None:
    """Bring every copy of a card up to date."""
    request = requests.get(db, number)
    assert request
    # "Approve all" stands on the last of its siblings that waits, and counts them.
    for changed in {r.id: r for r in [request, *_waiting_with(db, request)[-1:]]}.values():
        for card in cards.of_request(db, changed.id):
            with speaking(card.language):
                tell(db, card.address, _message(db, changed, card), card_id=card.id, is_edit=True)


def undeliverable(db: Db, card_id: int) -> None:
    card = cards.drop_undelivered(db, card_id)
    request = requests.get(db, card.request_id) if card and card.request_id else None
    if card and request and request.call.state == State.PENDING:
        _warn_if_unseen(db, request, lost=card)


def home_of(db: Db, request: Request) -> Address:
    return conversations.get(db, request.call.conversation_id).address


def who_decides(db: Db, request: Request) -> str:
    asker = people.get(db, request.call.requester).label
    if request.decide == "admin":
        if request.needed == 1:
            return _("An admin must decide.")
        return _("{count} admins must approve.", count=request.needed)
    if request.needed == 1:
        return _("{name} or an admin may decide.", name=asker)
    return _("{count} of {name} and the admins must approve.", count=request.needed, name=asker)


def _needs_admin(request: Request) -> bool:
    return request.decide == "admin" or request.needed > 1


def _waiting_with(db: Db, request: Request) -> list[Request]:
    return [r for r in requests.of_step(db, request.call.step_id) if r.call.state == State.PENDING]


def _warn_if_unseen(db: Db, request: Request, lost: Card | None = None) -> None:
    requester = people.get(db, request.call.requester)
    readers = {card.chat for card in cards.of_request(db, request.id)} | {requester.id}
    deciders = {reader for reader in readers if people.get(db, reader).role == Role.ADMIN}
    deciders |= {requester.id} if request.decide == "requester" else set()
    missing = request.needed - len(deciders)
    if _needs_admin(request) and missing > 0 and (lost is None or (missing == 1 and lost.chat > 0)):
        with speaking(requester.language):
            words = _(
                "Request {number} needs an admin whom I cannot reach. Please ask one to open a "
                "chat with me and send /pending."
            )
            tell(db, home_of(db, request), words.format(number=request.id))


def _message(db: Db, request: Request, card: Card) -> Message:
    layout = request.layout
    translated = str if request.call.plugin else _
    title = translated(layout["title"]) or _("Run {tool}?", tool=request.call.tool)
    spans = [Span(title, "bold"), Span("\n")]
    for label, value, block in layout["fields"]:
        spans.append(Span("\n"))
        if label:
            spans += [Span(literal(translated(label)) + ":", "bold"), Span("\n" if block else " ")]
        spans.append(Span(literal(value, block), "quote" if block else ""))
    if unfamiliar := layout["unfamiliar"]:
        warning = _("⚠ No member or admin typed this in the conversation:")
        spans += [Span(f"\n\n{warning}", "bold"), Span("\n" + literal(", ".join(unfamiliar)))]
    if "restored" in layout:
        warning = _(
            "⚠ This comes from a backup of {time}. It may have been decided and run since then.",
            time=moment(layout["restored"], people.get(db, card.chat).zone),
        )
        spans.append(Span(f"\n\n{warning}", "bold"))

    asker, home = people.get(db, request.call.requester), home_of(db, request)
    # Away from the conversation a name alone proves little: anybody can take any name.
    name = asker.label if card.chat == home.chat else f"{asker.label} ({asker.id})"
    lines = [_("Request {number}, asked by {name}.", number=request.id, name=name)]
    if home.is_group and card.chat != home.chat:
        lines.append(_("In the group {name}.", name=people.get(db, home.chat).label))
    if request.call.state != State.PENDING:
        return Message(
            spans,
            [
                Span(
                    "\n\n" + "\n".join([*lines, *_receipt(request, people.get(db, card.chat).zone)])
                )
            ],
        )
    lines.append(who_decides(db, request))
    if request.approvers:
        words = _("Approved so far: {count} of {needed} ({names}).")
        count, names = len(request.approvers), request.decided_by
        lines.append(words.format(count=count, needed=request.needed, names=names))
    return Message(spans, [Span("\n\n" + "\n".join(lines))], _buttons(db, request, card))


def _buttons(db: Db, request: Request, card: Card) -> list[list[Button]]:
    labels = {"approve": _("✅ Approve"), "deny": _("🚫 Deny"), "edit": _("✏️ Edit")}
    rows = [[Button(label, f"{verb}:{request.token}") for verb, label in labels.items()]]
    waiting = _waiting_with(db, request)
    if len(waiting) > 1 and waiting[-1].id == request.id:
        here = [r for r in waiting if any(c.chat == card.chat for c in cards.of_request(db, r.id))]
        if len(here) > 1:
            label = _("✅ Approve all {count}", count=len(here))
            rows.append([Button(label, f"all:{request.token}")])
    return rows


def _receipt(request: Request, zone: str) -> list[str]:
    lines = [_(OUTCOMES[State(request.call.state)]) + "."]
    when = moment(request.decided_at or 0, zone)
    if request.decided_by:
        return [*lines, _("Decided by {name}, {when}.", name=request.decided_by, when=when)]
    return [*lines, when]
