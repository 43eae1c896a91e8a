"""Changes the role of a person or a group, and does all that follows from the change."""

from bot.approval import card_delivery, outcomes
from bot.chat.outgoing import tell
from bot.services import keys, lost_access, strangers
from bot.services.errors import Refusal, require_admin
from storage import Db, Lane, audit, chats, invitations, people, requests, sign_ins
from storage.audit import Detail
from storage.chats import Chat
from storage.ids import Place
from storage.people import Person
from storage.values import CallState, DetailKind, Role
from tools.i18n import _, speaking

# The audit's event for each new role.
EVENTS: dict[Role, audit.Event] = {
    Role.ADMIN: "promoted",
    Role.MEMBER: "admitted",
    Role.STRANGER: "demoted",
    Role.BLOCKED: "blocked",
}


def set_role(db: Db, target: Person | Chat, role: Role, by: Person) -> None:
    """Give a person or a group a role. A group that is a member is an allowed group."""
    require_admin(by)
    if isinstance(target, Chat) and role == Role.ADMIN:
        raise Refusal(_("Only a person can be an admin."))
    if role != Role.ADMIN and isinstance(target, Person) and _is_last_admin(db, target):
        raise Refusal(_("The last admin cannot be removed. Promote another first."))
    event = "demoted" if target.role == Role.ADMIN and role == Role.MEMBER else EVENTS[role]
    audit.add(db, event, None, by, f"{target.handle} {target.name}".strip(), subject=target.handle)
    stored = None if role == Role.STRANGER else role
    if isinstance(target, Chat):
        chats.change(db, target.id, role=stored)
    else:
        people.change(db, target.id, role=stored)
        _after_change(db, target, role, by)
    if role == Role.BLOCKED:
        _withdraw_requests(db, target, by)
        if isinstance(target, Person):
            keys.revoke_all(db, target, by)
    lost_access.sweep(db, by)


def _is_last_admin(db: Db, person: Person) -> bool:
    return [admin.id for admin in people.admins(db)] == [person.id]


def _withdraw_requests(db: Db, blocked: Person | Chat, by: Person) -> None:
    """Withdraw the waiting requests that a person made, or that were made in or as a group."""
    for request in requests.waiting(db):
        asker = people.get(db, request.call.requester)
        if isinstance(blocked, Chat):
            home = card_delivery.home_of(db, request).chat
            is_theirs = blocked.id in (home.id, asker.speaks_for)
        else:
            is_theirs = blocked.id == asker.id
        if is_theirs:
            why = Detail(DetailKind.REQUESTER_BLOCKED)
            outcomes.close(db, request, CallState.WITHDRAWN, by, why)


def _after_change(db: Db, before: Person, role: Role, by: Person) -> None:
    """Update a person's menu, invitations and cards, and tell them if they were waiting."""
    if Role.ADMIN in (role, before.role):
        db.wake(Lane.MENU, before.id)
    if before.role == Role.ADMIN:
        invitations.prune(db)
    if role not in (Role.MEMBER, Role.ADMIN):
        sign_ins.end(db, before.id)
    if before.role and role == Role.STRANGER:
        invitations.bar(db, [before.id])
    strangers.close_cards(db, before, role, by)
    if before.role is None and before.knocked_at and role in (Role.MEMBER, Role.ADMIN):
        with speaking(before.language):
            words = _("You have been let in. Ask me anything.")
        tell(db, Place(chats.private(db, before.id).id), words)
