"""Replies that ask for a change to a request, and so have the model revise it."""

import json

from bot.approval import card_delivery, deciders
from bot.approval.roles import spoken_by
from bot.chat.events import Said
from bot.commands.context import (
    CommandContext,
)
from bot.guard import origins
from bot.services import request_actions
from storage import Db, calls, cards, requests, turns
from storage.cards import Card
from storage.ids import Place
from storage.people import Person
from storage.requests import Request
from storage.turns import Details
from storage.values import TRUSTED, CallState, Passage, PassageKind, Piece, TurnKind
from tools.i18n import _


def pending_edit(db: Db, place: Place, person: Person, said: Said) -> Card | None:
    """Return the question that Edit asked, if this message is the person's answer to it."""
    is_for_another = said.regarding is not None and not said.addressed
    if said.command or is_for_another or not (said.text or said.attachments):
        return None
    prompt = cards.being_edited(db, place, person.id)
    request = requests.get(db, prompt.request_id) if prompt and prompt.request_id else None
    if not request or request.call.state != CallState.PENDING:
        return None
    return prompt if deciders.may_revise(db, request, person) else None


def take_correction(context: CommandContext) -> bool:
    """If a plain message asks for a change to a request, deal with it and return True."""
    db, said, card = context.db, context.said, context.answered_card
    if prompt := pending_edit(db, context.place, context.person, said):
        cards.end_edit(db, context.place, context.person.id)
        card = card if card and card.request_id else prompt  # A reply says which card is meant.
    request = requests.get(db, card.request_id) if card and card.request_id else None
    if not request:
        return False
    at_home = card_delivery.home_of(db, request).place == context.place
    if card and card.step_id:
        if not at_home or request_actions.waiting_with(db, request):
            context.reply(_("To change one of these, press One by one and reply to its own card."))
            return True
        return False
    waiting = request.call.state in calls.WAITING
    asks = said.text or said.attachments
    if waiting and asks and deciders.may_revise(db, request, context.person):
        _revise(context, request, at_home)
        if not at_home:
            context.reply(_("I am passing that on to request {number}.", number=request.id))
        return True
    if not at_home:  # The card is about another conversation, and must not enter this one.
        context.reply(_("Request {number} can no longer be changed.", number=request.id))
    return not at_home


def _revise(context: CommandContext, request: Request, at_home: bool) -> None:
    """Queue a turn in which the model revises a request.

    `at_home` says that the reply is in the request's own conversation, and may enter its history.
    """
    db, said, call = context.db, context.said, request.call
    alone = (
        context.person.id == call.requester and not card_delivery.home_of(db, request).chat.is_group
    )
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
