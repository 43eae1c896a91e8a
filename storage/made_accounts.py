"""The accounts that Sayso makes itself, through which the web chat and the API speak for a person.

Such an account is named after the person's handle: `web:123` or `api:slack:U123`. Nobody logs in
with it, so `people.accounts` leaves it out, and it plays no part in linking. When accounts are
separated again, it goes with the account that it is named after.
"""

from sqlalchemy import update

from storage import chats, people, tables
from storage.chats import Chat
from storage.engine.db import Db, upsert
from storage.ids import WEB, External
from storage.people import Person

# The first admin of a Sayso that was set up in a browser has no other account to be known by. This
# one is therefore their own, and can be linked like any other.
OWNER = External(WEB, "owner")


def chat_of(db: Db, person: Person, platform: str) -> Chat:
    """Return a person's chat on `web` or `api`, making it and its account on first use.

    The chat and the account have the same id, which is `Chat.external`.
    """
    if chat := chats.made_for(db, person, platform):
        return chat
    account = people.account_on(db, person, platform)
    row = {"platform": platform, "external_id": account.id, "person_id": person.id}
    upsert(db, tables.accounts, row)
    chat = chats.meet(db, account, person.id)
    db.run(update(tables.chats).where(tables.chats.c.id == chat.id), person_id=person.id)
    return chats.get(db, chat.id)
