"""Deciding requests, by button and by command."""

import re

from bot.agent import cards
from bot.commands.scene import Desk, Scene, command
from bot.events import Pressed
from bot.words import N_, _
from storage import Db, requests
from storage.people import Person
from storage.requests import Request


def press(db: Db, desk: Desk, person: Person, pressed: Pressed) -> str:
    """Button data can be forged, so it only names a request that has a card in this chat."""
    verb, _colon, token = pressed.data.partition(":")
    request = requests.by_token(db, token)
    copies = requests.cards_of(db, request.id) if request else []
    here = [card for card in copies if card.chat == pressed.address.chat]
    if not request or not here or verb not in ("approve", "deny"):
        return _("That button no longer works.")
    if all(card.message_id != pressed.message_id for card in here):
        # A kill came between sending this copy and recording it. It must become a receipt too.
        address, language = here[0].address, here[0].language
        requests.add_card(db, request.id, address, language, message_id=pressed.message_id)
        cards.refresh(db, request.id)
    decide = desk.approvals.approve if verb == "approve" else desk.approvals.deny
    return decide(db, request, person)


@command(N_("Requests that wait for a decision"))
def pending(scene: Scene) -> None:
    db, approvals = scene.db, scene.desk.approvals
    waiting = requests.pending(db, scene.conversation.id)
    mine = [request for request in waiting if approvals.may_decide(db, request, scene.person)]
    for request in mine:
        cards.show(db, request, scene.said.address, scene.person.language)
    if not mine:
        scene.reply(_("Nothing is waiting for you."))


@command(N_("Say yes to a request"))
def approve(scene: Scene) -> None:
    number, rest = _number(scene.said.text)
    if rest:  # "/approve but not to Kim" is no yes to what the card shows.
        scene.reply(_("Write it like this: /approve <number>"))
    elif request := _named(scene, number):
        seen = [
            card
            for card in requests.cards_of(scene.db, request.id)
            if card.address == scene.said.address
            and card.message_id is not None
            and card.message_id < scene.said.message_id
        ]
        if seen:
            scene.reply(scene.desk.approvals.approve(scene.db, request, scene.person))
        else:
            scene.reply(_("Read the card of request {number} first.", number=request.id))


@command(N_("Say no to a request"))
def deny(scene: Scene) -> None:
    number, _rest = _number(scene.said.text)
    if request := _named(scene, number):
        scene.reply(scene.desk.approvals.deny(scene.db, request, scene.person))


def _number(text: str) -> tuple[int | None, str]:
    match = re.fullmatch(r"#?(\d{1,15})\b[.,:]?\s*(.*)", text, re.DOTALL)
    return (int(match[1]), match[2]) if match else (None, text)


def _named(scene: Scene, number: int | None) -> Request | None:
    """The pending request that a command means. If there is no such one, says so."""
    waiting = requests.pending_at(scene.db, scene.said.address)
    meant = [request for request in waiting if number in (None, request.id)]
    if len(meant) == 1:
        return meant[0]
    if meant:
        numbers = ", ".join(str(request.id) for request in meant)
        scene.reply(_("Which one? Add its number: {numbers}", numbers=numbers))
    elif number is None:
        scene.reply(_("No request is waiting here."))
    else:
        scene.reply(_("Request {number} is not waiting here.", number=number))
    return None
