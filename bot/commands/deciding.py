"""Deciding and revising requests, by button and by command."""

import json
import re
from collections.abc import Sequence

from bot.approval import card_text, decisions, origins, showing, standing
from bot.approval.decisions import Decision, Effect
from bot.approval.roles import TRUSTED, spoken_by
from bot.chat.messages import Message, Span, Verb
from bot.chat.outgoing import send_card, send_file
from bot.commands import privacy
from bot.commands.context import Buttons, CommandContext, Press, Services, command, stale
from storage import Db, calls, cards, chats, files, requests, turns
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


def on_card(press: Press) -> str:
    """Button data can be forged, so it only names a request that has a card in this chat."""
    db, pressed = press.db, press.pressed
    request = requests.by_token(db, press.payload)
    here = _copies(db, request, press.chat.id) if request else []
    if not request or not here:
        return stale()
    if shown := cards.shown_as(db, press.chat.id, pressed.message.id):
        if not _shows(shown, request):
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
            return _approve_all(
                db,
                press.services,
                press.person,
                _up_to(db, request, press.chat.id, pressed.message),
            )
        case Verb.ALWAYS:
            alike = (
                _up_to(db, request, press.chat.id, pressed.message)
                if shown and shown.step_id
                else [request]
            )
            return _approve_always(db, press.services, press.person, alike)
        case Verb.DENY_ALL:
            return _deny_all(db, press.person, request)
        case Verb.ONE_BY_ONE:
            return _one_by_one(db, request, press.person, press.place)
    return _ask_for_changes(db, request, press.person, press.place)


BUTTONS: Buttons = dict.fromkeys(
    (
        Verb.APPROVE,
        Verb.DENY,
        Verb.APPROVE_ALL,
        Verb.EDIT,
        Verb.OPEN,
        Verb.ALWAYS,
        Verb.DENY_ALL,
        Verb.ONE_BY_ONE,
    ),
    on_card,
)


def _summed_up(db: Db, made: Sequence[Decision]) -> str:
    """One short sentence."""
    done = [d for d in made if d.approvals or d.effect in (Effect.DENIED, Effect.WITHDRAWN)]
    if len(made) == 1 or not done or done[-1].effect == Effect.COUNTED:
        return worded(db, made[-1])
    words = _("Approved: {count}.") if done[0].approvals else _("Called off: {count}.")
    return words.format(count=len(done))


def _waiting_with(db: Db, request: Request) -> list[Request]:
    return [r for r in requests.of_step(db, request.call.step_id) if r.call.state in calls.WAITING]


def _up_to(db: Db, request: Request, chat: ChatId, message: MessageRef) -> list[Request]:
    """The pending requests of its step that stand in this chat, in that message or above it."""
    until = message._replace(position=message.position + 1)
    pending = (r for r in _waiting_with(db, request) if r.call.state == CallState.PENDING)
    return [r for r in pending if r.id == request.id or _is_shown_above(db, r, chat, until)] or [
        request
    ]


def _approve_all(db: Db, services: Services, person: Person, shown: Sequence[Request]) -> str:
    return _summed_up(db, decisions.approve_all(db, services.policy, shown, person))


def _approve_always(db: Db, services: Services, person: Person, shown: Sequence[Request]) -> str:
    if not all(map(card_text.offers_always, shown)):
        return _("This needs a yes each time.")
    made = decisions.approve_all(db, services.policy, shown, person)
    approved = [d.request for d in made if d.approvals and card_text.offers_always(d.request)]
    if numbers := ", ".join(map(str, standing.give(db, approved, person))):
        return _(
            "Approved for 90 days, as standing yes {number}. /standing lists it.", number=numbers
        )
    return _summed_up(db, made)


def _deny_all(db: Db, person: Person, request: Request, reason: str = "") -> str:
    waiting = _waiting_with(db, request)
    pending = [one for one in waiting if one.call.state == CallState.PENDING]
    return _summed_up(db, decisions.deny_all(db, pending or waiting or [request], person, reason))


def _one_by_one(db: Db, request: Request, person: Person, place: Place) -> str:
    if not decisions.may_revise(db, request, person):
        return card_text.who_decides(db, request)
    for one in _waiting_with(db, request):
        if all(card.step_id for card in _copies(db, one, place.chat)):
            showing.show(db, one, place, person.language)
    return ""


def _shows(card: Card, request: Request) -> bool:
    return card.request_id == request.id or card.step_id == request.call.step_id


def _ask_for_changes(db: Db, request: Request, person: Person, place: Place) -> str:
    if request.call.state != CallState.PENDING:
        return worded(db, Decision(Effect.ALREADY_SETTLED, request))
    if not decisions.may_revise(db, request, person):
        return card_text.who_decides(db, request)
    prompt = cards.add(db, place, "", request_id=request.id, is_prompt=True)
    words = _("What should change in request {number}? Reply to this message.", number=request.id)
    send_card(db, prompt, Message([Span(words)], asks_reply=not chats.get(db, place.chat).is_group))
    return ""


def _send_attachments(db: Db, request: Request, person: Person, place: Place) -> str:
    if request.call.state not in calls.WAITING:
        return worded(db, Decision(Effect.ALREADY_SETTLED, request))
    if not decisions.may_revise(db, request, person):
        return card_text.who_decides(db, request)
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
    if card and card.step_id:
        if not at_home or _waiting_with(db, request):
            context.reply(_("To change one of these, press One by one and reply to its own card."))
            return True
        return False
    waiting, asks = request.call.state in calls.WAITING, said.text or said.attachments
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
    db, (number, _rest) = context.db, number_in(context.said.text)
    if number is not None:
        if (named := _named(context, number)) and (
            refusal := _one_by_one(db, named, context.person, context.place)
        ):
            context.reply(refusal)
        return
    waiting = requests.waiting(db, context.conversation.id if context.chat.is_group else None)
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
    db, person, services, said = context.db, context.person, context.services, context.said
    scope, number, rest = _parsed(said.text, "always all", "all", "always")
    for_all = scope.endswith("all")
    if rest:  # "/approve but not to Kim" is no yes to what the card shows.
        context.reply(_("Write it like this: /approve <number>"))
    elif _answers_question(context, number, yes=True) or not (
        request := _named(context, number, for_all)
    ):
        return
    elif not _is_shown_above(db, request, context.chat.id, said.message):
        context.reply(_("Read the card of request {number} first.", number=request.id))
    elif not decisions.may_decide(db, request, person):
        context.reply_privately(card_text.who_decides(db, request))
    elif not _is_meant(context, request, number):
        words = _("Nothing is approved yet. If you mean request {number}, here it is again.")
        context.reply(words.format(number=request.id))
        showing.show(db, request, context.place, person.language, together=for_all)
    else:
        shown = _up_to(db, request, context.chat.id, said.message) if for_all else [request]
        say_yes = _approve_always if scope.startswith("always") else _approve_all
        context.reply(say_yes(db, services, person, shown))


@command(N_("Say no to a request, with a reason if you like"))
def deny(context: CommandContext) -> None:
    db, person = context.db, context.person
    scope, number, reason = _parsed(context.said.text, "all")
    if _answers_question(context, number, yes=False) or not (
        request := _named(context, number, bool(scope))
    ):
        return
    if not decisions.may_revise(db, request, person):
        context.reply_privately(card_text.who_decides(db, request))
    elif scope:
        context.reply(_deny_all(db, person, request, reason))
    else:
        context.reply(worded(db, decisions.deny(db, request, person, reason)))


def _parsed(text: str, *scopes: str) -> tuple[str, int | None, str]:
    """A leading word such as "all", a number, and the rest."""
    scope = next((s for s in scopes if f"{text} ".lower().startswith(f"{s} ")), "")
    return scope, *number_in(text[len(scope) :].strip())


@command(N_("Ask for a change to a request"))
def edit(context: CommandContext) -> None:
    if (request := _named(context, number_in(context.said.text)[0])) and (
        refusal := _ask_for_changes(context.db, request, context.person, context.place)
    ):
        context.reply(refusal)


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


def _is_meant(context: CommandContext, request: Request, number: int | None) -> bool:
    """Whether a typed yes can only be to this request, and not to words that look like a card."""
    db, said = context.db, context.said
    if said.answers or said.regarding or said.passages:
        answered = _answered_card(context)
        return answered is not None and _shows(answered, request) and not answered.is_prompt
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


def _named(context: CommandContext, number: int | None, for_all: bool = False) -> Request | None:
    """The pending request that a command means. If there is no such one, says so."""
    if number is None and (card := _answered_card(context)) and not card.step_id:
        number = card.request_id
    meant = [r for r in requests.waiting_at(context.db, context.place) if number in (None, r.id)]
    if for_all and (card := _answered_card(context)):
        meant = [request for request in meant if _shows(card, request)]
    meant = [request for request in meant if request.call.state == CallState.PENDING] or meant
    if for_all and len({request.call.step_id for request in meant}) == 1:
        return meant[-1]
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
