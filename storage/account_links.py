"""Merges two people's rows when their accounts are linked, and splits them again."""

from sqlalchemy import Column, delete, insert, select, update

from storage import people, tables, usage
from storage.calls import UNDER_WAY
from storage.engine.db import Db
from storage.ids import API, WEB, External, PersonId
from storage.listed_roles import highest
from storage.people import Person
from storage.values import PassageKind, TurnState

# The columns that hold a person's id, in rows that belong to a conversation.
IN_CONVERSATIONS: list[Column[int]] = [
    tables.turns.c.requester,
    tables.turns.c.author,
    tables.calls.c.requester,
    tables.files.c.owner,
    tables.reminders.c.author,
    tables.reminders.c.recipient,
    tables.vouches.c.person_id,
]
# The other columns that hold a person's id. The audit keeps the ids that people had at the time.
ELSEWHERE: list[Column[int]] = [
    tables.accounts.c.person_id,
    tables.chats.c.person_id,
    tables.cards.c.stranger,
    tables.standings.c.giver,
    tables.approvals.c.person_id,
    tables.connections.c.owner,
    tables.shares.c.person_id,
    tables.list_items.c.author,
    tables.list_items.c.recipient,
    tables.library_documents.c.author,
    tables.sign_ins.c.person_id,
    tables.sign_in_links.c.person_id,
]
# These rows end with the person who is merged away. A draft is encrypted under its owner's id.
NOT_CARRIED: list[Column[int]] = [tables.connection_drafts.c.person_id]


def is_at_work(db: Db, person_id: PersonId) -> bool:
    """Whether a turn or a call of theirs is under way, and holds their id in memory."""
    turns, calls = tables.turns.c, tables.calls.c
    writing = select(turns.id).where(turns.state == TurnState.OPEN, turns.requester == person_id)
    running = select(calls.id).where(calls.state.in_(UNDER_WAY), calls.requester == person_id)
    return db.value(writing.union(running)) is not None


def join(db: Db, first: Person, other: Person) -> Person:
    """Merge two people into one, who has the role, handle and preferences of `first`.

    If either has their account's own number as their id, that id stays, since plugins know it.
    """
    kept, gone = (other, first) if other.id >> people.BARE_BITS == 0 else (first, other)
    speaker = other if other.language_chosen and not first.language_chosen else first
    db.run(
        update(tables.people).where(tables.people.c.id == kept.id),
        handle=first.handle,
        name=first.name or other.name,
        language=speaker.language,
        language_chosen=speaker.language_chosen,
        zone=people.own_zone(db, first.id) or people.own_zone(db, other.id),
        mail=first.mail or other.mail,
        signature=first.signature or other.signature,
        role=first.role,
        listed=highest([first.listed, other.listed]),
    )
    _absorb(db, gone.id, kept.id)
    return people.get(db, kept.id)


def part(db: Db, person_id: PersonId, account: External) -> tuple[PersonId, PersonId]:
    """Make an account a person of its own, with its private chats and without a role.

    It takes along the connections that it brought, the shares that it got, and the accounts that
    Sayso made for it.

    Return the id of the person who stays, and the id of the one who left.
    """
    (stored,) = db.run(select(tables.people).where(tables.people.c.id == person_id))
    row = dict(zip(tables.people.c.keys(), stored, strict=True))
    left = PersonId(people.number_for(account))
    if left == person_id:  # The number is the account's, so whoever stays needs another.
        person_id = PersonId(people.number_for(account._replace(is_bare=False)))
        db.run(insert(tables.people), **row | {"id": person_id})
        _absorb(db, left, person_id)
    same = {name: row[name] for name in ("name", "language", "language_chosen", "zone")}
    db.run(insert(tables.people), id=left, handle=account.handle, **same)
    _carry_spending(db, person_id, left)

    chats, conversations = tables.chats.c, tables.conversations.c
    for table in (tables.accounts, tables.chats):
        is_made_for_it = table.c.platform.in_([WEB, API]) & (table.c.external_id == account.handle)
        is_its_own = table.c.platform == account.platform
        if account.platform in (WEB, API):  # The person may have another account there.
            is_its_own &= table.c.external_id == account.id
        going = table.c.person_id == person_id, is_its_own | is_made_for_it
        db.run(update(table).where(*going).values(person_id=left))
    connections, shares = tables.connections.c, tables.shares.c
    brought = connections.owner == person_id, connections.brought_by == account.handle
    db.run(update(tables.connections).where(*brought).values(owner=left))
    got = shares.person_id == person_id, shares.account == account.handle
    db.run(update(tables.shares).where(*got).values(person_id=left))
    private = select(chats.id).where(chats.person_id == left)
    theirs = select(conversations.id).where(conversations.chat.in_(private))
    for column in IN_CONVERSATIONS:
        there = column == person_id, column.table.c.conversation_id.in_(theirs)
        db.run(update(column.table).where(*there).values({column: left}))
    return person_id, left


def _carry_spending(db: Db, stays: PersonId, left: PersonId) -> None:
    """Count today's tokens against both people, so that unlinking does not renew a budget.

    The row has no model and no requests, since it is no further cost.
    """
    today = usage.today(db)
    if tokens := sum(row.input + row.output for row in usage.since(db, today, stays)):
        counts = dict.fromkeys(usage.COUNTS, 0) | {"input": tokens}
        db.run(insert(tables.usage), day=today, person=left, model="", **counts)


def _absorb(db: Db, gone: PersonId, kept: PersonId) -> None:
    """Give all of one person's rows to another, and delete the first."""
    yes = tables.approvals.c
    passages = tables.passages.c
    said_already = select(yes.request_id).where(yes.person_id == kept)
    db.run(delete(tables.approvals).where(yes.person_id == gone, yes.request_id.in_(said_already)))
    for column in IN_CONVERSATIONS + ELSEWHERE:
        db.run(update(column.table).where(column == gone).values({column: kept}))
    reminded = passages.kind == PassageKind.REMINDER, passages.source == str(gone)
    db.run(update(tables.passages).where(*reminded).values(source=str(kept)))
    usage.transfer(db, gone, kept)
    db.run(delete(tables.people).where(tables.people.c.id == gone))
