"""What a person can do with a request, by button or by command. Each returns words for them."""

from collections.abc import Collection, Sequence

from bot.approval import card_delivery, card_text, decisions, standing
from bot.approval.decisions import Decision, Effect
from bot.chat.messages import Message, Span
from bot.chat.outgoing import send_card, send_file
from bot.commands.context import Asking
from storage import Db, calls, cards, files, planned_files, requests
from storage.cards import Card
from storage.ids import MessageRef
from storage.requests import Request
from storage.values import CallState
from tools.i18n import N_, _
from tools.i18n.punctuation import listed

WORDS = {
    Effect.APPROVED: N_("Request {number} is approved."),
    Effect.SCHEDULED: N_("Request {number} is approved for later."),
    Effect.COUNTED: N_("Request {number} has {count} of {needed} approvals."),
    Effect.DENIED: N_("Request {number} is denied."),
    Effect.WITHDRAWN: N_("Request {number} is withdrawn."),
    Effect.LAPSED: N_("Request {number} can no longer run, so it is withdrawn."),
    Effect.EXPIRED: N_("Request {number} has expired."),
    Effect.ALREADY_SETTLED: N_("Request {number} is already settled."),
    Effect.PLUGIN_IS_DOWN: N_("The plugin {name} is not reachable. The request waits."),
    Effect.PAUSED: N_("Sayso is paused, so nothing can be approved until an admin says /resume."),
}


def worded(db: Db, decision: Decision) -> str:
    effect, request, count = decision
    if effect == Effect.NOT_ENTITLED:
        return card_text.who_decides(db, request)
    facts = {"number": request.id, "needed": request.needed, "name": request.call.plugin}
    return _(WORDS[effect], count=count, **facts)


def approve_all(by: Asking, shown: Sequence[Request]) -> str:
    return _summed_up(by.db, decisions.approve_all(by.db, by.services.policy, shown, by.person))


def approve_always(by: Asking, shown: Sequence[Request]) -> str:
    if not all(map(card_text.offers_always, shown)):
        return _("This needs a yes each time.")
    made = decisions.approve_all(by.db, by.services.policy, shown, by.person)
    approved = [d.request for d in made if d.approvals and card_text.offers_always(d.request)]
    if numbers := listed(standing.give(by.db, by.services.policy.tools, approved, by.person)):
        return _(
            "Approved for 90 days, as standing yes {number}. /standing lists it.", number=numbers
        )
    return _summed_up(by.db, made)


def deny_all(by: Asking, request: Request, reason: str = "") -> str:
    """Of its step: those that are pending, or else those that are approved for later."""
    waiting = waiting_with(by.db, request)
    chosen = [one for one in waiting if one.call.state == CallState.PENDING] or waiting or [request]
    return _summed_up(by.db, decisions.deny_all(by.db, chosen, by.person, reason))


def one_by_one(by: Asking, request: Request) -> str:
    if not decisions.may_revise(by.db, request, by.person):
        return card_text.who_decides(by.db, request)
    for one in waiting_with(by.db, request):
        if all(card.step_id for card in cards_here(by, one)):
            card_delivery.show(by.db, one, by.place, by.person.language)
    return ""


def ask_for_changes(by: Asking, request: Request) -> str:
    if refusal := _refusal(by, request, [CallState.PENDING]):
        return refusal
    prompt = cards.add(by.db, by.place, "", request_id=request.id, is_prompt=True)
    cards.begin_edit(by.db, prompt, by.person.id)
    words = _("What should change in request {number}? Reply to this message.", number=request.id)
    send_card(by.db, prompt, Message([Span(words)], asks_reply=not by.chat.is_group))
    return ""


def send_attachments(by: Asking, request: Request) -> str:
    if refusal := _refusal(by, request, calls.WAITING):
        return refusal
    contents = files.stored(by.db, request.call.conversation_id, request.content.files)
    for name, content in contents.items():
        send_file(by.db, by.place, files.Ready(name, content))
    for file in planned_files.of(by.db, request.call.id):
        if len(file.content):  # Platforms take no empty file, and it has nothing to show.
            send_file(by.db, by.place, file)
    gone = listed(name for name in request.content.files if name not in contents)
    return gone and _("No longer kept: {names}", names=gone)


def waiting_with(db: Db, request: Request) -> list[Request]:
    """The requests of its step that have not begun."""
    return [r for r in requests.of_step(db, request.call.step_id) if r.call.state in calls.WAITING]


def shown_up_to(by: Asking, request: Request, message: MessageRef) -> list[Request]:
    """The pending requests of its step that stand in this chat, in that message or above it."""
    until = message._replace(position=message.position + 1)
    pending = (r for r in waiting_with(by.db, request) if r.call.state == CallState.PENDING)
    return [r for r in pending if r.id == request.id or is_shown_above(by, r, until)] or [request]


def is_shown_above(by: Asking, request: Request, message: MessageRef) -> bool:
    return any(card.is_above(message) for card in cards_here(by, request))


def cards_here(by: Asking, request: Request) -> list[Card]:
    return [card for card in cards.of_request(by.db, request.id) if card.chat == by.chat.id]


def shows(card: Card, request: Request) -> bool:
    return card.request_id == request.id or card.step_id == request.call.step_id


def _refusal(by: Asking, request: Request, states: Collection[CallState]) -> str:
    if request.call.state not in states:
        return worded(by.db, Decision(Effect.ALREADY_SETTLED, request))
    may = decisions.may_revise(by.db, request, by.person)
    return "" if may else card_text.who_decides(by.db, request)


def _summed_up(db: Db, made: Sequence[Decision]) -> str:
    """One short sentence."""
    done = [d for d in made if d.approvals or d.effect in (Effect.DENIED, Effect.WITHDRAWN)]
    if len(made) == 1 or not done or done[-1].effect == Effect.COUNTED:
        return worded(db, made[-1])
    words = _("Approved: {count}.") if done[0].approvals else _("Called off: {count}.")
    return words.format(count=len(done))
