"""Reads and deletes a person's conversations in the web chat.

Everything here starts from the person, so no id can lead into somebody else's chat. After /link a
person may have several web chats, one from each account. New conversations begin in the first, and
those of the others are listed with them, each under a name that is made from its chat and topic.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bot.chat.board import Posted
from bot.chat.events import Address
from bot.chat.messages import Span
from bot.services import privacy
from bot.services.errors import Refusal
from bot.services.web_board import StoredBoard
from storage import Db, audit, calls, chats, conversations, outbox, people, turns, web_messages
from storage.chats import Chat
from storage.ids import WEB, Place
from storage.people import Person
from storage.web_messages import File, Topic
from tools.i18n import _

MOST_TOPICS = 100  # The conversations that are listed.


@dataclass(frozen=True)
class View:
    """The last messages of one conversation, and the list of all."""

    topics: Sequence[Topic] = ()  # The one with the latest message is first.
    here: Topic | None = None  # It is None before the first message.
    messages: Sequence[Posted] = ()
    has_earlier: bool = False
    is_working: bool = False
    draft: Span | None = None


def view(
    db: Db, board: StoredBoard, person: Person, name: str, most: int, before: int | None = None
) -> View:
    """Return a conversation's last messages, or the last ones `before` a given message."""
    chat, topic = locate(db, person, name)
    # The work is read first, so that a turn is never seen as ended before its answer is seen.
    is_working = _is_working(db, chat, topic)
    address = Address(chat.external, is_group=False, topic=topic)
    here = web_messages.topic_at(db, Place(chat.id, topic))
    rows = web_messages.latest(db, here, most + 1, before) if here else []
    own, *linked = _chats(db, person)
    topics = web_messages.topics(db, own.id, MOST_TOPICS)
    topics += [replace(one, topic=named) for named, _chat, one in _linked_topics(db, linked)]
    return View(
        sorted(topics, key=lambda one: -one.at)[:MOST_TOPICS],
        here,
        board.as_posted(db, address, rows[-most:]),
        has_earlier=len(rows) > most,
        is_working=is_working,
        draft=board.draft(address) if is_working else None,
    )


def version(db: Db, person: Person, name: str) -> object:
    """Return a value that changes whenever `view` does, apart from the draft."""
    changes = [web_messages.count_changes(db, chat.id) for chat in _chats(db, person)]
    return _is_working(db, *locate(db, person, name)), changes


def locate(db: Db, person: Person, name: str) -> tuple[Chat, str]:
    """Return the chat and the topic of the conversation that goes by this name."""
    own, *linked = _chats(db, person)
    found = ((chat, one.topic) for named, chat, one in _linked_topics(db, linked) if named == name)
    return next(found, (own, name))


def _chats(db: Db, person: Person) -> list[Chat]:
    """Return a person's web chats. The first is the one in which new conversations begin."""
    if not (own := chats.made_for(db, person, WEB)):  # Their accounts were linked a moment ago.
        raise Refusal(_("That has changed meanwhile. Look again."))
    made = (one for one in people.made_accounts(db, person.id) if one.platform == WEB)
    others = (chats.find(db, account) for account in made if account != own.external)
    return [own, *(chat for chat in others if chat and chat.person_id == person.id)]


def _linked_topics(db: Db, linked: Sequence[Chat]) -> Iterator[tuple[str, Chat, Topic]]:
    for chat in linked:
        for one in web_messages.topics(db, chat.id, MOST_TOPICS):
            yield hashlib.sha256(f"{chat.id} {one.topic}".encode()).hexdigest()[:12], chat, one


def _is_working(db: Db, chat: Chat, topic: str) -> bool:
    here = conversations.find(db, Place(chat.id, topic))
    if here and (turns.next_in(db, here.id) or calls.any_under_way(db, here.id)):
        return True
    return any(queued.topic == topic for queued in outbox.waiting(db, chat.id))


def file(db: Db, person: Person, file_id: int) -> File | None:
    """Return a file, if it is in one of this person's own chats."""
    found = (web_messages.file_in(db, chat.id, file_id) for chat in _chats(db, person))
    return next(filter(None, found), None)


def delete(db: Db, person: Person, name: str) -> None:
    """Erase one conversation. Unlike /forget, it leaves the person's settings and connections."""
    chat, topic = locate(db, person, name)
    here = conversations.meet(db, chat, topic)
    privacy.erase_histories(db, [here], person)
    audit.add(db, "erased", None, person, chat.handle, subject=chat.handle)
