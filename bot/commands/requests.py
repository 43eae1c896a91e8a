"""The commands and buttons with which a person decides a request.

This module works out which request is meant. `bot.services.request_actions` does the rest, for the
console too.
"""

from collections.abc import Sequence

from bot.approval import card_delivery, card_text, deciders, waiting_list
from bot.chat.messages import Message, Span, Verb
from bot.chat.outgoing import send_card, send_file
from bot.commands.context import (
    Asking,
    Buttons,
    CommandContext,
    Heading,
    Press,
    command,
    number_in,
    stale,
)
from bot.commands.privacy import answer_question
from bot.services import request_actions
from bot.services.request_actions import obstacle
from storage import calls, cards, conversations, requests, turns
from storage.cards import Card
from storage.ids import MessageRef
from storage.requests import Request
from storage.values import CallState, TurnKind
from tools.i18n import N_, _
from tools.i18n.punctuation import listed

# Commands


@command(N_("Requests that wait for a decision"), Heading.REQUESTS)
def pending(context: CommandContext) -> None:
    db, person = context.db, context.person
    number, _rest = number_in(context.text)
    mine = waiting_list.of(db, context.conversation, person)
    if number is not None:
        _show_by_number(context, number, mine)
    elif not mine:
        context.reply(_("Nothing is waiting for your decision."))
    elif len(mine) == 1:
        card_delivery.show(db, mine[0], context.place, person.language)
    else:
        cards.mark_not_latest(db, context.place)
        context.reply(waiting_list.message(db, mine, person))


def _show_by_number(context: CommandContext, number: int, mine: Sequence[Request]) -> None:
    """Show a request's card. If it so far shares one with its step, each of those gets its own."""
    request = next((one for one in mine if one.id == number), None) or _named(context, number)
    if not request:
        return
    db, person, here = context.db, context.person, _cards_here(context, request)
    if here and all(card.step_id for card in here):
        refusal = _one_by_one(context, request)
    elif not (refusal := obstacle(db, request, person, calls.WAITING, deciders.may_see)):
        card_delivery.show(db, request, context.place, person.language)
    if refusal:
        context.reply(refusal)


@command(N_("Say yes to a request"), Heading.REQUESTS)
def approve(context: CommandContext) -> None:
    db, person = context.db, context.person
    scope, number, rest = _parsed(context.text, "always all", "all", "always")
    for_all = scope.endswith("all")
    if rest:  # "/approve but not to Kim" does not approve what the card shows.
        context.reply(_("Write it like this: /approve <number>"))
        return
    if _answers_question(context, number, yes=True):
        return
    if not (request := _named(context, number, for_all)):
        return
    if not _is_shown_above(context, request, context.message):
        context.reply(_("Read the card of request {number} first.", number=request.id))
    elif not deciders.may_decide(db, request, person):
        context.reply_privately(card_text.who_decides(db, request))
    elif not _is_meant(context, request, number):
        words = _("Nothing is approved yet. If you mean request {number}, here it is again.")
        context.reply(words.format(number=request.id))
        card_delivery.show(db, request, context.place, person.language, together=for_all)
    else:
        shown = _shown_up_to(context, request, context.message) if for_all else [request]
        context.reply(_approve(context, shown, always=scope.startswith("always")))


@command(N_("Say no to a request, with a reason if you like"), Heading.REQUESTS)
def deny(context: CommandContext) -> None:
    db, person = context.db, context.person
    scope, number, reason = _parsed(context.text, "all")
    if _answers_question(context, number, yes=False):
        return
    if not (request := _named(context, number, for_all=bool(scope))):
        return
    if not deciders.may_see(db, request, person):
        context.reply_privately(card_text.who_decides(db, request))
    elif scope:
        context.reply(_deny_all(context, request, reason))
    else:
        context.reply(request_actions.deny(db, [request], person, reason).words)


@command(N_("Ask for a change to a request"), Heading.REQUESTS)
def edit(context: CommandContext) -> None:
    request = _named(context, number_in(context.text)[0])
    if request and (refusal := _ask_for_changes(context, request)):
        context.reply(refusal)


@command(N_("Get a request's attachments"), Heading.REQUESTS)
def open_(context: CommandContext) -> None:
    if request := _named(context, number_in(context.text)[0]):
        words = _send_attachments(context, request)
        if words or not (request.content.files or request.content.has_planned_files):
            context.reply(words or _("Request {number} has no attachments.", number=request.id))


# Which request a command means


def _parsed(text: str, *scopes: str) -> tuple[str, int | None, str]:
    """Split arguments into a leading word such as "all", a number, and the rest."""
    scope = next((s for s in scopes if f"{text} ".lower().startswith(f"{s} ")), "")
    return scope, *number_in(text[len(scope) :].strip())


def _named(context: CommandContext, number: int | None, for_all: bool = False) -> Request | None:
    """Find the waiting request that a command means. If that is not clear, say so in the chat."""
    if number is None and (card := context.answered_card) and not card.step_id:
        number = card.request_id
    meant = [r for r in requests.waiting_at(context.db, context.place) if number in (None, r.id)]
    if for_all and (card := context.answered_card):
        meant = [request for request in meant if _shows(card, request)]
    meant = [request for request in meant if request.call.state == CallState.PENDING] or meant
    if for_all and len({request.call.step_id for request in meant}) == 1:
        return meant[-1]
    if len(meant) == 1:
        return meant[0]
    if meant:
        numbers = listed(request.id for request in meant)
        context.reply(_("Which one? Add its number: {numbers}", numbers=numbers))
    elif number is None:
        context.reply(_("No request is waiting here."))
    else:
        words = _("Request {number} is not waiting here. /pending shows what is.", number=number)
        context.reply(words)
    return None


def _is_meant(context: CommandContext, request: Request, number: int | None) -> bool:
    """Whether a typed yes can only mean this request, and not other text that looks like a card."""
    db = context.db
    if context.answers or context.said.regarding or context.said.passages:
        answered = context.answered_card
        return answered is not None and _shows(answered, request) and not answered.is_prompt
    if number is not None:
        return True
    # An answer that is still being written shows in the chat too.
    writing = (turn for _here, turn in turns.open_in(db, context.conversation.id))
    if any(turn.kind != TurnKind.COMMAND and turn.id != request.call.turn_id for turn in writing):
        return False
    here = (c for c in _cards_here(context, request) if c.place == context.place)
    return any(card.is_latest and card.is_above(context.message) for card in here)


def _answers_question(context: CommandContext, number: int | None, yes: bool) -> bool:
    """If the command replies to /forget's question, answer that question and return True."""
    card = context.answered_card
    if number is not None or not (card and card.question_id and card.message_id):
        return False
    context.reply(answer_question(context, context.place, card.message_id, yes))
    return True


# Buttons


def _on_card(press: Press) -> str:
    """Handle a button of a request's card.

    A button's data can be forged, so it counts only if the request has a card in this chat.
    """
    db, message = press.db, press.pressed.message
    request = requests.by_token(db, press.payload)
    if not request or not (here := _cards_here(press, request)):
        return stale()
    if card := cards.shown_as(db, press.chat.id, message.id):
        if not _shows(card, request):
            return stale()
    elif press.pressed.is_genuine:
        # Sayso was killed after it sent this copy and before it recorded it. Record it now, so
        # that it shows the outcome too.
        cards.add_copy(db, here[0], message)
        card_delivery.refresh(db, request.id)
    match press.verb:
        case Verb.APPROVE:
            return _approve(press, [request])
        case Verb.DENY:
            return request_actions.deny(db, [request], press.person).words
        case Verb.APPROVE_ALL:
            return _approve(press, _shown_up_to(press, request, message))
        case Verb.ALWAYS if card and card.step_id:
            return _approve(press, _shown_up_to(press, request, message), always=True)
        case Verb.ALWAYS:
            return _approve(press, [request], always=True)
        case Verb.DENY_ALL:
            return _deny_all(press, request)
        case Verb.ONE_BY_ONE:
            return _one_by_one(press, request)
        case Verb.EDIT:
            return _ask_for_changes(press, request)
        case Verb.OPEN:
            return _send_attachments(press, request)
    return stale()


def _on_line(press: Press) -> str:
    """Show the card of a request in /pending's list, if that list would still have it."""
    db, request = press.db, requests.by_token(press.db, press.payload)
    if not request or not (conversation := conversations.find(db, press.place)):
        return stale()
    if conversation.chat.is_group and request.call.conversation_id != conversation.id:
        return stale()
    if not (refusal := obstacle(db, request, press.person, calls.WAITING, deciders.may_decide)):
        card_delivery.show(db, request, press.place, press.person.language)
    return refusal


BUTTONS: Buttons = dict.fromkeys(
    [
        Verb.APPROVE,
        Verb.DENY,
        Verb.APPROVE_ALL,
        Verb.ALWAYS,
        Verb.DENY_ALL,
        Verb.ONE_BY_ONE,
        Verb.EDIT,
        Verb.OPEN,
    ],
    _on_card,
) | {Verb.SHOW: _on_line}


# Actions that commands and buttons share. Each returns the words for the person, if any.


def _approve(by: Asking, shown: Sequence[Request], always: bool = False) -> str:
    say_yes = request_actions.approve_always if always else request_actions.approve
    return say_yes(by.db, by.bot.policy, shown, by.person).words


def _deny_all(by: Asking, request: Request, reason: str = "") -> str:
    """Deny the pending requests of a step or, if there are none, those approved for later."""
    waiting = request_actions.waiting_with(by.db, request)
    chosen = [one for one in waiting if one.call.state == CallState.PENDING] or waiting or [request]
    return request_actions.deny(by.db, chosen, by.person, reason).words


def _one_by_one(by: Asking, request: Request) -> str:
    """Show a separate card for each waiting request that so far shares one with its step."""
    if not deciders.may_see(by.db, request, by.person):
        return card_text.who_decides(by.db, request)
    for one in request_actions.waiting_with(by.db, request):
        has_own_card = any(not card.step_id for card in _cards_here(by, one))
        if not has_own_card and deciders.may_see(by.db, one, by.person):
            card_delivery.show(by.db, one, by.place, by.person.language)
    return ""


def _ask_for_changes(by: Asking, request: Request) -> str:
    """Ask what should change. The person's next message is taken as the answer."""
    if refusal := obstacle(by.db, request, by.person, [CallState.PENDING], deciders.may_revise):
        return refusal
    prompt = cards.add(by.db, by.place, "", request_id=request.id, is_prompt=True)
    cards.begin_edit(by.db, prompt, by.person.id)
    words = _("What should change in request {number}? Reply to this message.", number=request.id)
    send_card(by.db, prompt, Message([Span(words)], asks_reply=not by.chat.is_group))
    return ""


def _send_attachments(by: Asking, request: Request) -> str:
    """Send a request's files to the chat, and name any that are no longer kept."""
    if refusal := obstacle(by.db, request, by.person, calls.WAITING, deciders.may_see):
        return refusal
    kept, gone = request_actions.attachments(by.db, request)
    for file in kept:
        if len(file.content):  # Platforms take no empty file, and it has nothing to show.
            send_file(by.db, by.place, file)
    return _("No longer kept: {names}", names=listed(gone)) if gone else ""


def _shown_up_to(by: Asking, request: Request, message: MessageRef) -> list[Request]:
    """Return the step's pending requests whose cards are in this message or above it."""
    until = message._replace(position=message.position + 1)
    pending = (
        r for r in request_actions.waiting_with(by.db, request) if r.call.state == CallState.PENDING
    )
    shown = (r for r in pending if r.id == request.id or _is_shown_above(by, r, until))
    return [r for r in shown if deciders.may_see(by.db, r, by.person)] or [request]


def _is_shown_above(by: Asking, request: Request, message: MessageRef) -> bool:
    return any(card.is_above(message) for card in _cards_here(by, request))


def _cards_here(by: Asking, request: Request) -> list[Card]:
    return [card for card in cards.of_request(by.db, request.id) if card.chat == by.chat.id]


def _shows(card: Card, request: Request) -> bool:
    return card.request_id == request.id or card.step_id == request.call.step_id
