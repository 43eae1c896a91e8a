"""The buttons of a request's card."""

from collections.abc import Callable

from bot.approval import card_delivery, decisions
from bot.chat.messages import Verb
from bot.commands import actions
from bot.commands.context import Buttons, Press, stale
from storage import cards, requests
from storage.requests import Request


def on_card(press: Press) -> str:
    """Button data can be forged, so it only names a request that has a card in this chat."""
    db, message = press.db, press.pressed.message
    request = requests.by_token(db, press.payload)
    if not request or not (here := actions.cards_here(press, request)):
        return stale()
    if card := cards.shown_as(db, press.chat.id, message.id):
        if not actions.shows(card, request):
            return stale()
    elif press.pressed.is_genuine:
        # A kill came between sending this copy and recording it. It must become a receipt too.
        cards.add_copy(db, here[0], message)
        card_delivery.refresh(db, request.id)
    match press.verb:
        case Verb.APPROVE:
            made = decisions.approve(db, press.services.policy, request, press.person)
            return actions.worded(db, made)
        case Verb.DENY:
            return actions.worded(db, decisions.deny(db, request, press.person))
        case Verb.APPROVE_ALL:
            return actions.approve_all(press, actions.shown_up_to(press, request, message))
        case Verb.ALWAYS if card and card.step_id:
            return actions.approve_always(press, actions.shown_up_to(press, request, message))
        case Verb.ALWAYS:
            return actions.approve_always(press, [request])
    return ACTIONS[press.verb](press, request)


ACTIONS: dict[Verb, Callable[[Press, Request], str]] = {
    Verb.DENY_ALL: actions.deny_all,
    Verb.ONE_BY_ONE: actions.one_by_one,
    Verb.EDIT: actions.ask_for_changes,
    Verb.OPEN: actions.send_attachments,
}
BUTTONS: Buttons = dict.fromkeys(
    [Verb.APPROVE, Verb.DENY, Verb.APPROVE_ALL, Verb.ALWAYS, *ACTIONS], on_card
)
