"""What a person is in a conversation."""

import json

from storage import Db, people
from storage.conversations import Address
from storage.people import Person, Role
from tools.support.i18n import N_

TRUSTED = (Role.ADMIN, Role.MEMBER)
ADMITTED = (*TRUSTED, Role.GUEST)
NAMES = {
    Role.ADMIN: N_("admin"),
    Role.MEMBER: N_("member"),
    Role.GUEST: N_("guest"),
    Role.STRANGER: N_("stranger"),
    Role.BLOCKED: N_("blocked"),
}


def role_of(db: Db, person: Person, address: Address) -> Role:
    """In a group that is not allowed, everybody is a stranger."""
    if person.role == Role.BLOCKED:
        return Role.BLOCKED
    if not address.is_group:
        return Role(person.role or Role.STRANGER)
    if people.get(db, address.chat).role != Role.MEMBER:
        return Role.STRANGER
    # Behind a negative id, a channel's or an anonymous admin's, there could be anybody.
    return Role(person.role) if person.role and person.id >= 0 else Role.GUEST


def speaker(person: Person, role: Role) -> str:
    """How the model is told who spoke."""
    return f"{json.dumps(person.name, ensure_ascii=False)}, id {person.id}, {role},"
