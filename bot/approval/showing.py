"""Shows requests as cards, which end as receipts. They are written from the stored arguments."""

from collections.abc import Iterable, Iterator, Sequence

from bot.approval.card_content import literal
from bot.chat.messages import SEAL, Button, Message, Span, Verb
from bot.chat.outgoing import edit_card, send_card, tell
from storage import Db, cards, chats, conversations, people, requests
from storage.cards import Card
from storage.conversations import Conversation
from storage.ids import CardId, ChatId, Place, RequestId
from storage.people import Person
from storage.requests import Request
from storage.values import CallState, Decide, Origin, OriginKind, Role
from tools.support.i18n import N_, _, ngettext, speaking
from tools.support.times import moment

OUTCOMES = {
    CallState.APPROVED: N_("⏳ Running"),
    CallState.STARTED: N_("⏳ Running"),
    CallState.RUNNING: N_("⏳ Running"),
    CallState.DONE: N_("✅ Done"),
    CallState.FAILED: N_("❌ Failed"),
    CallState.UNKNOWN: N_(
        "❓ Outcome unknown: it may or may not have happened. Check before asking again"
    ),
    CallState.DENIED: N_("🚫 Denied"),
    CallState.EXPIRED: N_("⌛ Expired, and nothing was done"),
    CallState.WITHDRAWN: N_("↩️ Withdrawn, and nothing was done"),
}
ORIGINS = {
    OriginKind.TYPED: N_("typed by {source}"),
    OriginKind.APPROVED: N_("approved here before by {source}"),
    OriginKind.DIRECTORY: N_("listed in {source}"),
    OriginKind.NOTE: N_("from a note"),
    OriginKind.SENDER: N_("the sender of the mail that this answers"),
    OriginKind.GUEST: N_("from {source}, who is no member or admin"),
    OriginKind.PASTE: N_("from a long message, perhaps pasted"),
    OriginKind.QUOTATION: N_("from a quoted or forwarded message"),
    OriginKind.FILE: N_("from the file {source}"),
    OriginKind.RESULT: N_("from a result of {source}"),
    OriginKind.NOWHERE: N_("no member or admin typed this here"),
    OriginKind.PRIVATE_NUMBER: N_("a number from private data ({source})"),
}
DECIDED_LINE = N_("Decided by {name}, {when}.")
REQUEST_LINE = N_("Request {number}, asked by {name}.")


def post(db: Db, request: Request, also: Iterable[Place] = ()) -> None:
    """Show a new request in its conversation, and to the admins if one must decide."""
    show(db, request, home_of(db, request).place, people.get(db, request.call.requester).language)
    call_admins(db, request, also)


def call_admins(db: Db, request: Request, also: Iterable[Place] = ()) -> None:
    """If an admin must decide, each one who has opened a chat with Sayso gets a copy there."""
    admins = people.admins(db) if _needs_admin(request) else []
    theirs = (Place(chat.id) for admin in admins for chat in chats.reachable(db, admin.id))
    shown = {card.chat for card in cards.of_request(db, request.id)}
    for place in dict.fromkeys([*theirs, *also]):
        if place.chat not in shown and (reader := reader_of(db, place.chat)):
            show(db, request, place, reader.language)
    _warn_if_unseen(db, request)


def show(db: Db, request: Request, place: Place, language: str) -> None:
    card = cards.add(db, place, language, request_id=request.id)
    with speaking(language):
        send_card(db, card, _message(db, request, card))


def refresh(db: Db, number: RequestId) -> None:
    """Bring every copy of a card up to date."""
    request = requests.get(db, number)
    assert request
    # "Approve all" stands on the last of its siblings that waits, and counts them.
    for changed in {r.id: r for r in [request, *_waiting_with(db, request)[-1:]]}.values():
        for card in cards.of_request(db, changed.id):
            with speaking(card.language):
                edit_card(db, card, _message(db, changed, card))


def undeliverable(db: Db, card_id: CardId) -> None:
    """Drop a copy that never arrived, and tell the requester if too few can decide without it."""
    card = cards.drop_undelivered(db, card_id)
    request = requests.get(db, card.request_id) if card and card.request_id else None
    if card and request and request.call.state == CallState.PENDING and reader_of(db, card.chat):
        _warn_if_unseen(db, request, one_was_lost=True)


def home_of(db: Db, request: Request) -> Conversation:
    return conversations.get(db, request.call.conversation_id)


def reader_of(db: Db, chat_id: ChatId) -> Person | None:
    """The one person who reads a private chat."""
    person_id = chats.get(db, chat_id).person_id
    return None if person_id is None else people.get(db, person_id)


def who_decides(db: Db, request: Request) -> str:
    asker, count = people.get(db, request.call.requester).label, request.needed
    if request.decide == Decide.ADMIN:
        if count == 1:
            return _("An admin must decide.")
        return ngettext("{count} admin must approve.", "{count} admins must approve.", count)
    if count == 1:
        return _("{name} or an admin may decide.", name=asker)
    return _("{count} of {name} and the admins must approve.", count=count, name=asker)


def _needs_admin(request: Request) -> bool:
    return request.decide == Decide.ADMIN or request.needed > 1


def _waiting_with(db: Db, request: Request) -> list[Request]:
    siblings = requests.of_step(db, request.call.step_id)
    return [sibling for sibling in siblings if sibling.call.state == CallState.PENDING]


def _warn_if_unseen(db: Db, request: Request, one_was_lost: bool = False) -> None:
    if not _needs_admin(request):
        return
    requester = people.get(db, request.call.requester)
    readers = [requester, *(reader_of(db, card.chat) for card in cards.of_request(db, request.id))]
    deciders = {reader.id for reader in readers if reader and reader.role == Role.ADMIN}
    deciders |= {requester.id} if request.decide == Decide.REQUESTER else set()
    missing = request.needed - len(deciders)
    if missing == 1 if one_was_lost else missing > 0:  # Said only once.
        with speaking(requester.language):
            words = _(
                "Request {number} needs an admin whom I cannot reach. Please ask one to open a "
                "chat with me and send /pending."
            )
            tell(db, home_of(db, request).place, words.format(number=request.id))


def _message(db: Db, request: Request, card: Card) -> Message:
    asker, home = people.get(db, request.call.requester), home_of(db, request).chat
    zone = reader.zone if (reader := reader_of(db, card.chat)) else ""
    # Away from the conversation a name alone proves little: anybody can take any name.
    name = asker.label if card.chat == home.id else f"{asker.label} ({asker.handle})"
    lines = [_(REQUEST_LINE, number=request.id, name=name)]
    if home.is_group and card.chat != home.id:
        lines.append(_("In the group {name}.", name=home.label))
    waits = request.call.state == CallState.PENDING
    lines += _standing(db, request) if waits else _receipt(request, zone)
    buttons = _buttons(db, request, card) if waits else []
    return Message(_body(request, zone), [Span("\n\n"), SEAL, Span("\n".join(lines))], buttons)


def _body(request: Request, zone: str) -> list[Span]:
    content = request.content
    translated = str if request.call.plugin else _
    title = translated(content.title) or _("Run {tool}?", tool=request.call.tool)
    spans = [Span(title, "bold"), Span("\n")]
    for label, value, block in content.fields:
        spans.append(Span("\n"))
        if label:
            spans += [Span(literal(translated(label)) + ":", "bold"), Span("\n" if block else " ")]
        spans.append(Span(literal(value, block), "quote" if block else ""))
    spans += _origins(content.origins)
    if content.leaks:
        warning = _("⚠ This goes outside, and I have read both private and untrusted content.")
        spans.append(Span(f"\n\n{warning}", "bold"))
    if content.restored is not None:
        warning = _(
            "⚠ This comes from a backup of {time}. It may have been decided and run since then.",
            time=moment(content.restored, zone),
        )
        spans.append(Span(f"\n\n{warning}", "bold"))
    return spans


def _origins(origins: Sequence[Origin]) -> Iterator[Span]:
    """A line for each origin, the warnings last."""
    alike: dict[Origin, list[str]] = {}
    for origin in sorted(origins, key=lambda origin: origin.warns):
        alike.setdefault(origin._replace(value="", is_target=True), []).append(origin.value)
    for place, (origin, values) in enumerate(alike.items()):
        words = _(
            ORIGINS[origin.kind],
            source=_(origin.source) if origin.kind == OriginKind.DIRECTORY else origin.source,
        )
        line = literal(f"{'⚠ ' * origin.warns}{', '.join(values)}: {words}")
        yield Span("\n" if place else "\n\n")
        yield Span(line, "bold" if origin.warns else "")
        if origin.quote:
            yield from (Span(" "), Span(literal(origin.quote), "code"))


def _standing(db: Db, request: Request) -> list[str]:
    """Who may decide a request that waits, and who has said yes."""
    lines = [who_decides(db, request)]
    if request.decided_by:
        words = _("Approved so far: {count} of {needed} ({names}).")
        count = len(requests.approvers(db, request.id))
        lines.append(words.format(count=count, needed=request.needed, names=request.decided_by))
    return lines


def _buttons(db: Db, request: Request, card: Card) -> list[list[Button]]:
    rows = [
        [
            Button.of(_("✅ Approve"), Verb.APPROVE, request.token, f"/approve {request.id}"),
            Button.of(_("🚫 Deny"), Verb.DENY, request.token, f"/deny {request.id}"),
            Button.of(_("✏️ Edit"), Verb.EDIT, request.token),
        ]
    ]
    if request.content.files:
        label = _("📎 Open the attachments")
        rows.append([Button.of(label, Verb.OPEN, request.token, f"/open {request.id}")])
    waiting = _waiting_with(db, request)
    if len(waiting) > 1 and waiting[-1].id == request.id:
        here = [r for r in waiting if any(c.chat == card.chat for c in cards.of_request(db, r.id))]
        if len(here) > 1:
            label = _("✅ Approve all {count}", count=len(here))
            rows.append([Button.of(label, Verb.APPROVE_ALL, request.token)])
    return rows


def _receipt(request: Request, zone: str) -> list[str]:
    lines = [_(OUTCOMES[request.call.state]) + "."]
    when = moment(request.decided_at or 0, zone)
    if request.decided_by:
        return [*lines, _(DECIDED_LINE, name=request.decided_by, when=when)]
    return [*lines, when]
