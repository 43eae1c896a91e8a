"""Deciding and revising requests, by button and by command."""

import contextlib
import math
import re

from bot.approval import showing as showing
from bot.approval.decisions import NotEntitled
from bot.approval.roles import TRUSTED, speaker
from bot.chat.messages import Message, Span, tell
from bot.commands import privacy
from bot.commands.context import CommandContext, Press, command, stale
from storage import Db, cards, requests, turns
from storage.calls import State
from storage.cards import Card
from storage.requests import Request
from storage.turns import Kind
from tools.support.i18n import N_, _

MOST_SHOWN = 20


def on_card(press: Press) -> str:
    """Button data can be forged, so it only names a request that has a card in this chat."""
    db, pressed, approvals = press.db, press.pressed, press.services.approvals
    request = requests.by_token(db, press.payload)
    copies = cards.of_request(db, request.id) if request else []
    here = [card for card in copies if card.chat == pressed.address.chat]
    if not request or not here:
        return stale()
    if shown := cards.shown_as(db, pressed.address.chat, pressed.message_id):
        if shown.request_id != request.id:
            return stale()
    elif pressed.is_genuine:
        # A kill came between sending this copy and recording it. It must become a receipt too.
        cards.add_copy(db, here[0], pressed.message_id)
        showing.refresh(db, request.id)
    try:
        match pressed.data.partition(":")[0]:
            case "approve":
                return approvals.approve(db, request, press.person)
            case "deny":
                return approvals.deny(db, request, press.person)
            case "all":
                return _approve_all(press, request)
        return _ask_for_changes(press, request)
    except NotEntitled as refusal:
        return str(refusal)


BUTTONS = dict.fromkeys(("approve", "deny", "all", "edit"), on_card)


def _approve_all(press: Press, last: Request) -> str:
    """Only those whose cards stand above the button."""
    db, pressed, approvals = press.db, press.pressed, press.services.approvals
    said = []
    for sibling in requests.of_step(db, last.call.step_id):
        shown = _shown_before(db, sibling, pressed.address.chat, pressed.message_id + 1)
        if shown and sibling.call.state == State.PENDING:
            with contextlib.suppress(NotEntitled):
                said.append(approvals.approve(db, sibling, press.person))
    return " ".join(dict.fromkeys(said)) or approvals.approve(db, last, press.person)


def _ask_for_changes(press: Press, request: Request) -> str:
    db, address = press.db, press.pressed.address
    if request.call.state != State.PENDING:
        return _("Request {number} is already settled.", number=request.id)
    if not press.services.approvals.may_revise(db, request, press.person):
        return showing.who_decides(db, request)
    prompt = cards.add(db, address, "", request_id=request.id, is_prompt=True)
    words = _("What should change in request {number}? Reply to this message.", number=request.id)
    tell(db, address, Message([Span(words)], asks_reply=not address.is_group), card_id=prompt.id)
    return ""


def on_reply(context: CommandContext) -> bool:
    """Whether the message replied to a card and was dealt with as that."""
    db, said = context.db, context.said
    card = _answered_card(context)
    request = requests.get(db, card.request_id) if card and card.request_id else None
    if not request:
        return False
    at_home = showing.home_of(db, request) == said.address
    waiting = request.call.state == State.PENDING
    asks = said.text or said.attachments
    if waiting and asks and context.services.approvals.may_revise(db, request, context.person):
        own = (
            context.person.id == request.call.requester
            and not showing.home_of(db, request).is_group
        )
        turns.add(
            db,
            request.call.conversation_id,
            Kind.MESSAGE,
            request.call.requester,
            said.text,
            speaker="" if own else speaker(context.person, context.role),
            trusted=context.role in TRUSTED,
            untrusted=context.role not in TRUSTED,
            attachments=said.attachments or None,
            author=context.person.id,
            pieces=[[said.message_id, 0, len(said.text)]] if at_home else None,
            context=f"(About request {request.id}. If this asks for a change, call "
            f"{request.call.tool} again with all its arguments, revised.)",
            about=request.call.turn_id,
            revises=request.id,
        )
        if not at_home:
            context.reply(_("I am passing that on to request {number}.", number=request.id))
        return True
    if not at_home:  # The card tells of another conversation, and must not enter this one.
        context.reply(_("Request {number} can no longer be changed.", number=request.id))
    return not at_home


@command(N_("Requests that wait for a decision"))
def pending(context: CommandContext) -> None:
    db, address = context.db, context.said.address
    waiting = requests.pending(db, context.conversation.id if address.is_group else None)
    mine = [r for r in waiting if context.services.approvals.may_decide(db, r, context.person)]
    for request in mine[:MOST_SHOWN]:
        showing.show(db, request, address, context.person.language)
    if len(mine) > MOST_SHOWN:
        context.reply(_("{count} more wait after these.", count=len(mine) - MOST_SHOWN))
    if not mine:
        context.reply(_("Nothing is waiting for your decision."))


@command(N_("Say yes to a request"))
def approve(context: CommandContext) -> None:
    db, said = context.db, context.said
    number, rest = number_in(said.text)
    if rest:  # "/approve but not to Kim" is no yes to what the card shows.
        context.reply(_("Write it like this: /approve <number>"))
    elif not _answers_question(context, number, yes=True) and (request := _named(context, number)):
        approvals = context.services.approvals
        if not _shown_before(db, request, said.address.chat, said.message_id):
            context.reply(_("Read the card of request {number} first.", number=request.id))
        elif _is_meant(context, request, number) or not approvals.may_decide(
            db, request, context.person
        ):
            context.reply(approvals.approve(db, request, context.person))
        else:
            words = _("Nothing is approved yet. If you mean request {number}, here it is again.")
            context.reply(words.format(number=request.id))
            showing.show(db, request, said.address, context.person.language)


def _is_meant(context: CommandContext, request: Request, number: int | None) -> bool:
    """Whether a typed yes can only be to this request, and not to words that look like a card."""
    db, said = context.db, context.said
    if said.answers or said.regarding or said.context:
        answered = _answered_card(context)
        return answered is not None and answered.request_id == request.id and not answered.is_prompt
    if number is not None:
        return True
    # An answer that is still being written shows in the chat too.
    writing = (turn for _here, turn in turns.open_in(db, context.conversation.id))
    if any(turn.kind != Kind.COMMAND and turn.id != request.call.turn_id for turn in writing):
        return False
    copies = (card for card in cards.of_request(db, request.id) if card.address == said.address)
    return any(
        card.is_latest and (card.message_id or math.inf) < said.message_id for card in copies
    )


def _answered_card(context: CommandContext) -> Card | None:
    said = context.said
    return cards.shown_as(context.db, said.address.chat, said.answers) if said.answers else None


def _answers_question(context: CommandContext, number: int | None, yes: bool) -> bool:
    """Whether the command replied to /forget's question, and was dealt with as that."""
    card, said = _answered_card(context), context.said
    if number is not None or not (card and card.question_id and card.message_id):
        return False
    context.reply(privacy.answer(context.db, context.person, said.address, card.message_id, yes))
    return True


@command(N_("Say no to a request, with a reason if you like"))
def deny(context: CommandContext) -> None:
    number, reason = number_in(context.said.text)
    if not _answers_question(context, number, yes=False) and (request := _named(context, number)):
        context.reply(context.services.approvals.deny(context.db, request, context.person, reason))


def number_in(text: str) -> tuple[int | None, str]:
    match = re.fullmatch(r"#?(\d{1,15})\b[.,:]?\s*(.*)", text, re.DOTALL)
    return (int(match[1]), match[2]) if match else (None, text)


def _shown_before(db: Db, request: Request, chat: int, message_id: int) -> bool:
    copies = (card for card in cards.of_request(db, request.id) if card.chat == chat)
    return any(card.message_id is not None and card.message_id < message_id for card in copies)


def _named(context: CommandContext, number: int | None) -> Request | None:
    """The pending request that a command means. If there is no such one, says so."""
    db, said = context.db, context.said
    if number is None and (card := _answered_card(context)):
        number = card.request_id
    meant = [r for r in requests.pending_at(db, said.address) if number in (None, r.id)]
    if len(meant) == 1:
        return meant[0]
    if meant:
        numbers = ", ".join(str(request.id) for request in meant)
        context.reply(_("Which one? Add its number: {numbers}", numbers=numbers))
    elif number is None:
        context.reply(_("No request is waiting here."))
    else:
        context.reply(
            _("Request {number} is not waiting here. /pending shows what is.", number=number)
        )
    return None
