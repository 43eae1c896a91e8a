"""Private chats and groups, on any platform."""

from dataclasses import dataclass
from typing import TypedDict, Unpack

from sqlalchemy import ColumnElement, bindparam, delete, insert, select, update

from storage import outages, people
from storage.engine.db import Db, columns
from storage.engine.prepared import Prepared
from storage.ids import API, WEB, ChatId, External, PersonId, Place
from storage.people import Person
from storage.tables import chats
from storage.values import Role


@dataclass(frozen=True, slots=True)
class Chat:
    id: ChatId
    platform: str
    external_id: str | None  # None for a private chat that the platform is still to open.
    handle: str  # Its id, as people write it.
    is_group: bool
    name: str
    role: Role | None  # An allowed group is a member.
    listed: Role | None  # The role that the settings gave at the last start.
    moved_to: ChatId | None  # The chat that replaced this one.
    person_id: PersonId | None  # Whose private chat it is.
    reachable: bool  # They have written here, and have not blocked Sayso.

    @property
    def label(self) -> str:
        return self.name or self.handle

    @property
    def is_given_up(self) -> bool:
        """Whether a private chat was replaced by another, and has not been written in since."""
        return self.moved_to is not None and not self.reachable

    @property
    def external(self) -> External:
        return External(self.platform, self.external_id or "", self.handle == self.external_id)


class Changes(TypedDict, total=False):
    name: str
    role: Role | None
    listed: Role | None
    moved_to: ChatId | None
    reachable: bool


COLUMNS = columns(chats, Chat)
_BY_ID = Prepared(select(*COLUMNS).where(chats.c.id == bindparam("id")))
_BY_EXTERNAL = Prepared(
    select(*COLUMNS).where(
        chats.c.platform == bindparam("platform"), chats.c.external_id == bindparam("id")
    )
)
_ADD = Prepared(insert(chats).returning(*COLUMNS))
_CHANGE = Prepared(update(chats).where(chats.c.id == bindparam("chat")))


def _find(db: Db, *conditions: ColumnElement[bool]) -> list[Chat]:
    return db.all(Chat, select(*COLUMNS).where(*conditions).order_by(chats.c.id))


def get(db: Db, chat_id: ChatId) -> Chat:
    return db.one(Chat, _BY_ID, id=chat_id)


def find(db: Db, external: External) -> Chat | None:
    return db.first(Chat, _BY_EXTERNAL, platform=external.platform, id=external.id)


def meet(db: Db, external: External, private_to: PersonId | None = None) -> Chat:
    """Return the chat with this id. If it is new, add it as a group or as a private chat."""
    return find(db, external) or _add(db, external, external.id, private_to)


def _add(db: Db, external: External, external_id: str | None, person_id: PersonId | None) -> Chat:
    return db.one(
        Chat,
        _ADD,
        id=people.number_for(external),
        platform=external.platform,
        external_id=external_id,
        handle=external.handle,
        is_group=person_id is None,
        person_id=person_id,
    )


def change(db: Db, chat_id: ChatId, /, **changes: Unpack[Changes]) -> None:
    db.run(_CHANGE, chat=chat_id, **changes)


def groups(db: Db) -> list[Chat]:
    return _find(db, chats.c.is_group.is_(True))


def reachable(db: Db, person_id: PersonId) -> list[Chat]:
    """Return the private chats in which a person is known to read what Sayso writes.

    Nobody reads an API's chat. The web chat notifies nobody, so it counts only if no other does.
    """
    theirs = chats.c.person_id == person_id, chats.c.platform.not_in([WEB, API])
    others = _find(db, *theirs, chats.c.reachable.is_(True))
    if WEB in db.platforms:
        is_enough = any(chat.platform in db.platforms for chat in others)
    else:
        is_enough = bool(others)
    if is_enough or not (web := made_for(db, people.get(db, person_id), WEB)):
        return others
    return [*others, web]


def made_for(db: Db, person: Person, platform: str) -> Chat | None:
    """Return a person's chat on `web` or `api`, if it has been made."""
    chat = find(db, people.account_on(db, person, platform))
    return chat if chat and chat.person_id == person.id else None


def private(db: Db, person_id: PersonId, platform: str = "") -> Chat:
    """Return the private chat in which to write to a person, or a placeholder for one.

    It is never an API's chat, and it is the web chat only if they asked there or have no other.
    """
    accounts = people.accounts(db, person_id)
    if platform == WEB and (web := made_for(db, people.get(db, person_id), WEB)):
        return web
    if platform in ("", WEB, API):
        if web := next((chat for chat in reachable(db, person_id) if chat.platform == WEB), None):
            return web
        platforms = [name for name in accounts if name not in (WEB, API)]
        if not platforms:
            return meet(db, people.account_on(db, people.get(db, person_id), WEB), person_id)
    else:
        platforms = [platform]
    if len(platforms) > 1:
        served = [name for name in platforms if name in db.platforms]
        # Prefer platforms that work now, and then those that are at least set up.
        platforms = sorted({*served} - {*outages.current(db)}) or served or platforms
    known = _find(db, chats.c.person_id == person_id, chats.c.platform.in_(platforms))
    if theirs := [chat for chat in known if not chat.is_given_up]:
        return max(theirs, key=lambda chat: (chat.reachable, chat.external_id is not None))
    return unopened(db, person_id, platforms[0])


def private_place(db: Db, person_id: PersonId, platform: str = "") -> Place:
    """Return where to send a message that is for this person alone."""
    return Place(private(db, person_id, platform).id)


def unopened(db: Db, person_id: PersonId, platform: str) -> Chat:
    """Return a placeholder for a private chat, which delivery will ask the platform to open."""
    theirs = chats.c.person_id == person_id, chats.c.platform == platform
    found = _find(db, *theirs, chats.c.external_id.is_(None), chats.c.moved_to.is_(None))
    return found[0] if found else _add(db, External(platform, ""), None, person_id)


def remove(db: Db, chat_id: ChatId) -> None:
    db.run(delete(chats).where(chats.c.id == chat_id))
