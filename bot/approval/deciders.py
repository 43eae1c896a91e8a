"""Who may decide, revise or see a request.

A request is confidential if it uses a person's connection, or may quote what was read from one.
"""

from bot.approval.roles import role_of
from storage import Db, connections, conversations
from storage.people import Person
from storage.requests import Request
from storage.values import ADMITTED, TRUSTED, Decide, Role


def may_decide(db: Db, request: Request, person: Person) -> bool:
    if person.role == Role.ADMIN and (request.asks_admins or not _is_closed_to_admins(db, request)):
        return True
    if request.decide == Decide.ADMIN or person.speaks_for is not None:
        return False
    return is_requester(db, request, person) or _owns_its_connection(db, request, person)


def may_revise(db: Db, request: Request, person: Person) -> bool:
    """A revision runs as the request's asker, so an admin gets none of a confidential request."""
    if is_requester(db, request, person) or _owns_its_connection(db, request, person):
        return True
    return not _is_closed_to_admins(db, request) and may_decide(db, request, person)


def may_see(db: Db, request: Request, person: Person) -> bool:
    """Whether a person may get a request's card and its files, and say no to it."""
    return may_revise(db, request, person) or may_decide(db, request, person)


def may_see_in_private(db: Db, request: Request, person: Person) -> bool:
    """An admin may be no part of a group, so what quotes its connections is shown only there."""
    if request.call.is_confidential and not request.asks_admins:
        return is_requester(db, request, person) or _owns_its_connection(db, request, person)
    return may_see(db, request, person)


def _is_closed_to_admins(db: Db, request: Request) -> bool:
    """In a group, the admins who are there have read all that a call may merely quote."""
    call = request.call
    if call.connection_id is not None or not call.is_confidential:
        return call.is_confidential
    return not conversations.get(db, call.conversation_id).chat.is_group


def _owns_its_connection(db: Db, request: Request, person: Person) -> bool:
    id = request.call.connection_id
    connection = None if id is None else connections.get(db, id)
    return connection is not None and connection.owner == person.id and person.role in TRUSTED


def is_requester(db: Db, request: Request, person: Person) -> bool:
    if person.id != request.call.requester:
        return False
    return role_of(db, person, conversations.get(db, request.call.conversation_id).chat) in ADMITTED
