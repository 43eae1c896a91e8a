"""Sends requests' cards to whoever may decide, and keeps every copy up to date."""

import dataclasses
from collections.abc import Iterable, Sequence

from bot.approval import card_text, deciders
from bot.chat import signs
from bot.chat.messages import SEAL, Message, Span
from bot.chat.outgoing import edit_card, send_card, tell
from storage import Db, cards, chats, conversations, people, requests
from storage.cards import Card
from storage.chats import Chat
from storage.conversations import Conversation
from storage.ids import CardId, ChatId, Place, RequestId
from storage.keys import FOR_SCRIPTS
from storage.people import Person
from storage.requests import Request
from storage.values import CallState, Decide, Role
from tools.i18n import _, speaking

MOST_APART = 3  # More requests from one answer share a card.


def post(db: Db, made: Sequence[Request], also: Iterable[Place] = ()) -> None:
    """Show one answer's new requests in their conversation, and to admins who must decide."""
    home, requester = home_of(db, made[0]), people.get(db, made[0].call.requester)
    place, language = home.place, requester.language
    if home.chat.platform in FOR_SCRIPTS:  # A script decides nothing, so its person gets the card.
        place = chats.private_place(db, requester.id)
    together, also = len(made) > MOST_APART, list(also)
    for request in made[:1] if together else made:
        show(db, request, place, language, together)
        call_admins(
            db, next(filter(_needs_admin, made), request) if together else request, also, together
        )


def call_admins(
    db: Db, request: Request, also: Iterable[Place] = (), together: bool = False
) -> None:
    """If an admin must decide, each one who has opened a chat with Sayso gets a copy there."""
    admins = people.admins(db) if _needs_admin(request) else []
    theirs = (Place(chat.id) for admin in admins for chat in chats.reachable(db, admin.id))
    shown = {card.chat for card in cards.of_request(db, request.id)}
    for place in dict.fromkeys([*theirs, *also]):
        if place.chat not in shown and (reader := reader_of(db, place.chat)):
            show(db, request, place, reader.language, together)
    _warn_if_unseen(db, request)


def show(db: Db, request: Request, place: Place, language: str, together: bool = False) -> None:
    """Send one copy of a card. With `together`, it shows all the requests of the step."""
    step_id = request.call.step_id if together else None
    card = cards.add(db, place, language, request_id=request.id, step_id=step_id)
    send_card(db, card, _message(db, request, card, requests.of_step(db, request.call.step_id)))


def refresh(db: Db, *numbers: RequestId) -> None:
    """Bring every copy of these requests' cards up to date. They are all of one step."""
    if not numbers or not (first := requests.get(db, numbers[0])):
        return
    siblings = requests.of_step(db, first.call.step_id)
    # The last waiting sibling has the "Approve all" button, whose count may have changed.
    changed = [r for r in siblings if r.id in numbers] + _pending(siblings)[-1:]
    copies = {card.id: (r, card) for r in changed for card in cards.of_request(db, r.id)}
    for request, card in copies.values():
        edit_card(db, card, _message(db, request, card, siblings))


def undeliverable(db: Db, card_id: CardId) -> None:
    """Drop a copy that never arrived, and tell the requester if too few can decide without it."""
    card = cards.drop_undelivered(db, card_id)
    request = requests.get(db, card.request_id) if card and card.request_id else None
    if card and request and request.call.state == CallState.PENDING and reader_of(db, card.chat):
        _warn_if_unseen(db, request, one_was_lost=True)


def source_line(chat: Chat) -> list[Span]:
    """The line that tells a person which script a card or a message comes from, if any."""
    if chat.platform not in FOR_SCRIPTS:
        return []
    return [SEAL, Span(_("Through the script “{name}”:", name=chat.name) + "\n", "italic")]


def home_of(db: Db, request: Request) -> Conversation:
    return conversations.get(db, request.call.conversation_id)


def reader_of(db: Db, chat_id: ChatId) -> Person | None:
    """The one person who reads a private chat."""
    person_id = chats.get(db, chat_id).person_id
    return None if person_id is None else people.get(db, person_id)


def _needs_admin(request: Request) -> bool:
    return request.asks_admins and request.call.state == CallState.PENDING


def _pending(siblings: Sequence[Request]) -> list[Request]:
    return [sibling for sibling in siblings if sibling.call.state == CallState.PENDING]


def _warn_if_unseen(db: Db, request: Request, one_was_lost: bool = False) -> None:
    if not _needs_admin(request):
        return
    requester = people.get(db, request.call.requester)
    readers = [requester, *(reader_of(db, card.chat) for card in cards.of_request(db, request.id))]
    deciders = {reader.id for reader in readers if reader and reader.role == Role.ADMIN}
    deciders |= {requester.id} if request.decide == Decide.REQUESTER else set()
    missing = request.needed - len(deciders)
    # After a lost copy, this is said only when the count first falls short.
    if missing == 1 if one_was_lost else missing > 0:
        home = home_of(db, request)
        with speaking(requester.language), signs.on(home.chat.platform):
            words = _(
                "Request {number} needs an admin whom I cannot reach. Please ask one to open a "
                "chat with me and send /pending."
            )
            tell(db, home.place, words.format(number=request.id))


def _message(db: Db, request: Request, card: Card, siblings: Sequence[Request]) -> Message:
    zone = reader.zone if (reader := reader_of(db, card.chat)) else people.default_zone()
    if reader and card.step_id and any(one.call.is_confidential for one in siblings):
        siblings = [one for one in siblings if deciders.may_see(db, one, reader)] or [request]
    waiting, beside = _pending(siblings), 0
    if not card.step_id and len(waiting) > 1 and waiting[-1].id == request.id:
        beside = sum(any(c.chat == card.chat for c in cards.of_request(db, r.id)) for r in waiting)
    with speaking(card.language):
        shown = card_text.message(db, siblings if card.step_id else [request], card, zone, beside)
        source = source_line(home_of(db, request).chat)
    return dataclasses.replace(shown, spans=[*source, *shown.spans])
