"""Continues a person's private chat in another one, with its history, reminders and cards."""

from bot.approval import card_delivery
from bot.chat import signs
from bot.chat.events import External, Past
from bot.chat.outgoing import tell
from storage import Db, cards, chats, relocation, requests
from storage.cards import Card
from storage.chats import Chat
from storage.ids import Place
from storage.values import TRUSTED, CallState
from tools.i18n import N_, _, speaking

UNFINISHED = (
    CallState.PENDING,
    CallState.SCHEDULED,
    CallState.APPROVED,
    CallState.STARTED,
    CallState.RUNNING,
)
NO_LONGER_PRIVATE = N_(
    "The room in which we talked is no longer private: somebody else has been let into it, or can "
    "get in or read it. I will write nothing private there. Our conversation goes on here, with "
    "your reminders, tasks and requests."
)
WHAT_OTHERS_READ = {
    Past.READABLE: N_(
        "Whoever joins that room can read its past messages. Delete any that they must not see."
    ),
    Past.ENCRYPTED: N_(
        "That room's past messages are encrypted. Whoever joins can read them only if your app "
        "shares the keys, which some apps do when you invite somebody."
    ),
    Past.HIDDEN: N_("Whoever joins that room cannot read its past messages."),
}


def leave_exposed(db: Db, chat_id: External, past: Past) -> bool:
    """Leave a chat that is no longer private, and tell its person once, in a new chat.

    Returns False if there is nobody to follow: no new chat is opened for a stranger.
    """
    old = chats.find(db, chat_id)
    person = card_delivery.reader_of(db, old.id) if old else None
    if not old or not person or person.role not in TRUSTED:
        return False
    # Their other known chats may be exposed too, so the platform picks the new one.
    new = chats.unopened(db, person.id, old.platform)
    if not old.is_given_up:
        with speaking(person.language), signs.on(old.platform):
            tell(db, Place(new.id), f"{_(NO_LONGER_PRIVATE)}\n\n{_(WHAT_OTHERS_READ[past])}")
    _move(db, old, new)
    return True


def follow(db: Db, chat: Chat, new_id: External) -> None:
    """Move to the private chat that the platform has named as this one's replacement."""
    old = chats.get(db, chat.id)
    # A turn that is under way may still write to its conversation's former chat.
    is_still_needed = old.external_id or old.moved_to or relocation.conversations_in(db, old.id)
    _move(db, old, chats.meet(db, new_id, old.person_id))
    if not is_still_needed:
        chats.remove(db, old.id)


def _move(db: Db, old: Chat, new: Chat) -> None:
    unfinished = _unfinished_cards(db, old)
    relocation.move_conversations(db, old.id, new.id)
    relocation.move_messages(db, old.id, new.id)
    chats.change(db, old.id, moved_to=new.id, reachable=False)
    chats.change(db, new.id, moved_to=None, reachable=old.reachable or new.reachable)
    for card in unfinished:
        request = requests.get(db, card.request_id) if card.request_id else None
        if request and all(copy.chat != new.id for copy in cards.of_request(db, request.id)):
            card_delivery.show(db, request, Place(new.id), card.language, card.step_id is not None)


def _unfinished_cards(db: Db, chat: Chat) -> list[Card]:
    """Return the cards in a chat that wait for a decision or have yet to show an outcome."""
    outdated = relocation.cards_awaiting_edits(db, chat.id)

    def is_unfinished(card: Card) -> bool:
        if card.is_prompt or not card.request_id:
            return False
        request = requests.get(db, card.request_id)
        shown = requests.of_step(db, card.step_id) if card.step_id else [request]
        return card.id in outdated or any(one and one.call.state in UNFINISHED for one in shown)

    return list(filter(is_unfinished, relocation.delivered_cards(db, chat.id)))
