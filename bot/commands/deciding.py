"""Deciding and revising requests, by button and by command."""

import json
import re

from bot.approval import decisions, origins, showing
from bot.approval.decisions import Decision, Effect
from bot.approval.roles import TRUSTED, spoken_by
from bot.chat.messages import Message, Span, Verb
from bot.chat.outgoing import send_card, send_file
from bot.commands import privacy
from bot.commands.context import Buttons, CommandContext, Press, command, stale
from storage import Db, cards, files, requests, turns
from storage.cards import Card
from storage.ids import ChatId, MessageRef, Place
from storage.people import Person
from storage.requests import Request
from storage.turns import Details
from storage.values import CallState, Passage, PassageKind, Piece, TurnKind
from tools import File
from tools.support.i18n import N_, _, ngettext

MOST_SHOWN = 20
WORDS = {
    Effect.APPROVED: N_("Request {number} is approved."),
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
        return showing.who_decides(db, request)
    facts = {"number": request.id, "needed": request.needed, "name": request.call.plugin}
    return _(WORDS[effect], count=count, **facts)


def on_card(press: Press) -> str:
    """Button data can be forged, so it only names a request that has a card in this chat."""
    db, pressed = press.db, press.pressed
    request = requests.by_token(db, press.payload)
    here = _copies(db, request, press.chat.id) if request else []
    if not request or not here:
        return stale()
    if shown := cards.shown_as(db, press.chat.id, pressed.message.id):
        if shown.request_id != request.id:
            return stale()
    elif pressed.is_genuine:
        # A kill came between sending this copy and recording it. It must become a receipt too.
        cards.add_copy(db, here[0], pressed.message)
        showing.refresh(db, request.id)
    match press.verb:
        case Verb.APPROVE:
            return worded(db, decisions.approve(db, press.services.policy, request, press.person))
        case Verb.DENY:
            return worded(db, decisions.deny(db, request, press.person))
        case Verb.OPEN:
            return _send_attachments(db, request, press.person, press.place)
        case Verb.APPROVE_ALL:
            return _approve_all(press, request)
    return _ask_for_changes(press, request)


BUTTONS: Buttons = dict.fromkeys(
    (Verb.APPROVE, Verb.DENY, Verb.APPROVE_ALL, Verb.EDIT, Verb.OPEN), on_card
)


def _approve_all(press: Press, last: Request) -> str:
    """Only those whose cards stand above the button."""
    db, policy, pressed = press.db, press.services.policy, press.pressed.message
    made = [
        decisions.approve(db, policy, sibling, press.person)
        for sibling in requests.of_step(db, last.call.step_id)
        if sibling.call.state == CallState.PENDING
        if sibling.id == last.id or _is_shown_above(db, sibling, press.chat.id, pressed)
    ]
    counted = [decision for decision in made if decision.effect != Effect.NOT_ENTITLED]
    told = counted or made[-1:] or [Decision(Effect.ALREADY_SETTLED, last)]
    return " ".join(dict.fromkeys(worded(db, decision) for decision in told))


def _ask_for_changes(press: Press, request: Request) -> str:
    db = press.db
    if request.call.state != CallState.PENDING:
        return worded(db, Decision(Effect.ALREADY_SETTLED, request))
    if not decisions.may_revise(db, request, press.person):
        return showing.who_decides(db, request)
    prompt = cards.add(db, press.place, "", request_id=request.id, is_prompt=True)
    words = _("What should change in request {number}? Reply to this message.", number=request.id)
    send_card(db, prompt, Message([Span(words)], asks_reply=not press.chat.is_group))
    return ""


def _send_attachments(db: Db, request: Request, person: Person, place: Place) -> str:
    if request.call.state != CallState.PENDING:
        return worded(db, Decision(Effect.ALREADY_SETTLED, request))
    if not decisions.may_revise(db, request, person):
        return showing.who_decides(db, request)
    contents = files.contents(db, request.call.conversation_id, request.content.files)
    for name, content in contents.items():
        send_file(db, place, File(name, content))
    gone = ", ".join(name for name in request.content.files if name not in contents)
    return gone and _("No longer kept: {names}", names=gone)


def on_reply(context: CommandContext) -> bool:
    """Whether the message replied to a card and was dealt with as that."""
    db, said, card = context.db, context.said, _answered_card(context)
    request = requests.get(db, card.request_id) if card and card.request_id else None
    if not request:
        return False
    at_home = showing.home_of(db, request).place == context.place
    waiting, asks = request.call.state == CallState.PENDING, said.text or said.attachments
    if waiting and asks and decisions.may_revise(db, request, context.person):
        _revise(context, request, at_home)
        if not at_home:
            context.reply(_("I am passing that on to request {number}.", number=request.id))
        return True
    if not at_home:  # The card tells of another conversation, and must not enter this one.
        context.reply(_("Request {number} can no longer be changed.", number=request.id))
    return not at_home


def _revise(context: CommandContext, request: Request, at_home: bool) -> None:
    db, said, call = context.db, context.said, request.call
    alone = context.person.id == call.requester and not showing.home_of(db, request).chat.is_group
    details = Details() if alone else spoken_by(context.person, context.role)
    details |= {
        "trusted": context.role in TRUSTED,
        "aside": None if at_home else context.conversation.id,
        "zone": context.person.zone,
        "attachments": [a._replace(platform=context.chat.platform) for a in said.attachments]
        or None,
        "pieces": [Piece(said.message.id, 0, len(said.text))] if at_home else None,
        "about": call.turn_id if at_home else None,
        "revises": request.id,
    }
    revision = [Passage(PassageKind.REVISION, str(request.id), call.tool, trusted=True)]
    if not at_home:
        revision.append(Passage(PassageKind.DRAFT, json.dumps(call.arguments, ensure_ascii=False)))
    turn_id = turns.add(
        db, call.conversation_id, TurnKind.MESSAGE, call.requester, said.text, revision, **details
    )
    origins.index_typed(db, call.conversation_id, turns.get(db, turn_id))


@command(N_("Requests that wait for a decision"))
def pending(context: CommandContext) -> None:
    db = context.db
    waiting = requests.pending(db, context.conversation.id if context.chat.is_group else None)
    mine = [request for request in waiting if decisions.may_decide(db, request, context.person)]
    for request in mine[:MOST_SHOWN]:
        showing.show(db, request, context.place, context.person.language)
    if (more := len(mine) - MOST_SHOWN) > 0:
        context.reply(
            ngettext("{count} more waits after these.", "{count} more wait after these.", more)
        )
    if not mine:
        context.reply(_("Nothing is waiting for your decision."))


@command(N_("Say yes to a request"))
def approve(context: CommandContext) -> None:
    db, person = context.db, context.person
    number, rest = number_in(context.said.text)
    if rest:  # "/approve but not to Kim" is no yes to what the card shows.
        context.reply(_("Write it like this: /approve <number>"))
    elif not _answers_question(context, number, yes=True) and (request := _named(context, number)):
        if not _is_shown_above(db, request, context.chat.id, context.said.message):
            context.reply(_("Read the card of request {number} first.", number=request.id))
        elif _is_meant(context, request, number) or not decisions.may_decide(db, request, person):
            _report(context, decisions.approve(db, context.services.policy, request, person))
        else:
            words = _("Nothing is approved yet. If you mean request {number}, here it is again.")
            context.reply(words.format(number=request.id))
            showing.show(db, request, context.place, person.language)


@command(N_("Say no to a request, with a reason if you like"))
def deny(context: CommandContext) -> None:
    number, reason = number_in(context.said.text)
    if not _answers_question(context, number, yes=False) and (request := _named(context, number)):
        _report(context, decisions.deny(context.db, request, context.person, reason))


@command(N_("Get a request's attachments"))
def open_(context: CommandContext) -> None:
    if request := _named(context, number_in(context.said.text)[0]):
        words = _send_attachments(context.db, request, context.person, context.place)
        if words or not request.content.files:
            context.reply(words or _("Request {number} has no attachments.", number=request.id))


def number_in(text: str) -> tuple[int | None, str]:
    """The number that a command's arguments begin with, and the rest of them."""
    match = re.fullmatch(r"#?(\d{1,15})\b[.,:]?\s*(.*)", text, re.DOTALL)
    return (int(match[1]), match[2]) if match else (None, text)


def _report(context: CommandContext, decision: Decision) -> None:
    reply = context.reply_privately if decision.effect == Effect.NOT_ENTITLED else context.reply
    reply(worded(context.db, decision))


def _is_meant(context: CommandContext, request: Request, number: int | None) -> bool:
    """Whether a typed yes can only be to this request, and not to words that look like a card."""
    db, said = context.db, context.said
    if said.answers or said.regarding or said.passages:
        answered = _answered_card(context)
        return answered is not None and answered.request_id == request.id and not answered.is_prompt
    if number is not None:
        return True
    # An answer that is still being written shows in the chat too.
    writing = (turn for _here, turn in turns.open_in(db, context.conversation.id))
    if any(turn.kind != TurnKind.COMMAND and turn.id != request.call.turn_id for turn in writing):
        return False
    here = (c for c in _copies(db, request, context.chat.id) if c.place == context.place)
    return any(card.is_latest and card.is_above(said.message) for card in here)


def _answered_card(context: CommandContext) -> Card | None:
    answers = context.said.answers
    return cards.shown_as(context.db, context.chat.id, answers) if answers else None


def _answers_question(context: CommandContext, number: int | None, yes: bool) -> bool:
    """Whether the command replied to /forget's question, and was dealt with as that."""
    card = _answered_card(context)
    if number is not None or not (card and card.question_id and card.message_id):
        return False
    context.reply(privacy.answer(context.db, context.person, context.place, card.message_id, yes))
    return True


def _copies(db: Db, request: Request, chat: ChatId) -> list[Card]:
    return [card for card in cards.of_request(db, request.id) if card.chat == chat]


def _is_shown_above(db: Db, request: Request, chat: ChatId, message: MessageRef) -> bool:
    return any(card.is_above(message) for card in _copies(db, request, chat))


def _named(context: CommandContext, number: int | None) -> Request | None:
    """The pending request that a command means. If there is no such one, says so."""
    if number is None and (card := _answered_card(context)):
        number = card.request_id
    meant = [r for r in requests.pending_at(context.db, context.place) if number in (None, r.id)]
    if len(meant) == 1:
        return meant[0]
    if meant:
        numbers = ", ".join(str(request.id) for request in meant)
        context.reply(_("Which one? Add its number: {numbers}", numbers=numbers))
    elif number is None:
        context.reply(_("No request is waiting here."))
    else:
        words = _("Request {number} is not waiting here. /pending shows what is.", number=number)
        context.reply(words)
    return None
