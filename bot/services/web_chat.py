"""Reads and deletes a person's conversations in the web chat.

Everything here starts from the person, so no id can lead into somebody else's chat.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.chat.board import Posted
from bot.chat.events import Address
from bot.chat.messages import Span
from bot.services import privacy
from bot.services.web_board import StoredBoard
from storage import Db, audit, calls, chats, conversations, outbox, turns, web_messages
from storage.chats import Chat
from storage.ids import WEB, Place
from storage.people import Person
from storage.web_messages import File, Topic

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
    db: Db, board: StoredBoard, person: Person, topic: str, most: int, before: int | None = None
) -> View:
    """Return a conversation's last messages, or the last ones `before` a given message."""
    if not (chat := chats.made_for(db, person, WEB)):
        return View()
    # The work is read first, so that a turn is never seen as ended before its answer is seen.
    is_working = _is_working(db, chat, topic)
    address = Address(chat.external, is_group=False, topic=topic)
    here = web_messages.topic_at(db, Place(chat.id, topic))
    rows = web_messages.latest(db, here, most + 1, before) if here else []
    return View(
        web_messages.topics(db, chat.id, MOST_TOPICS),
        here,
        board.as_posted(db, address, rows[-most:]),
        has_earlier=len(rows) > most,
        is_working=is_working,
        draft=board.draft(address) if is_working else None,
    )


def version(db: Db, person: Person, topic: str) -> object:
    """Return a value that changes whenever `view` does, apart from the draft."""
    if not (chat := chats.made_for(db, person, WEB)):
        return None
    return _is_working(db, chat, topic), web_messages.count_changes(db, chat.id)


def _is_working(db: Db, chat: Chat, topic: str) -> bool:
    here = conversations.find(db, Place(chat.id, topic))
    if here and (turns.next_in(db, here.id) or calls.any_under_way(db, here.id)):
        return True
    return any(queued.topic == topic for queued in outbox.waiting(db, chat.id))


def file(db: Db, person: Person, file_id: int) -> File | None:
    """Return a file, if it is in this person's own chat."""
    chat = chats.made_for(db, person, WEB)
    return web_messages.file_in(db, chat.id, file_id) if chat else None


def delete(db: Db, person: Person, topic: str) -> None:
    """Erase one conversation. Unlike /forget, it leaves the person's settings and connections."""
    if not (chat := chats.made_for(db, person, WEB)):
        return
    here = conversations.meet(db, chat, topic)
    privacy.erase_histories(db, [here], person)
    audit.add(db, "erased", None, person, chat.handle, subject=chat.handle)
