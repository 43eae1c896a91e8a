"""Finds the people and groups that an admin names, and changes their roles."""

from collections.abc import Callable, Iterable

from bot.approval import card_delivery, outcomes
from bot.approval.roles import NAMES, accounts_of
from bot.chat.outgoing import tell
from bot.chat.platform import Named
from bot.chat.written_ids import items
from bot.services import keys, lost_access, strangers
from bot.services.errors import Refusal, require_admin
from storage import Db, Lane, audit, chats, invitations, people, requests, sign_ins
from storage.audit import Detail
from storage.chats import Chat
from storage.people import Person
from storage.values import CallState, DetailKind, Role
from tools.i18n import _, speaking

MOST_AT_ONCE = 100  # The ids that one command may name.
# The audit's event for each new role.
EVENTS: dict[Role, audit.Event] = {
    Role.ADMIN: "promoted",
    Role.MEMBER: "admitted",
    Role.STRANGER: "demoted",
    Role.BLOCKED: "blocked",
}

Identify = Callable[[str], Named | None]  # Reads an id that somebody typed.


class Unknown(Refusal):
    """A typed word is neither an id nor a known @name."""


def named_by(db: Db, word: str, identify: Identify, platforms: Iterable[str]) -> Named | None:
    """Find what a typed id stands for. An @name must be one person's on these platforms."""
    if (named := identify(word)) or not word.startswith("@"):
        return named
    found = {
        person.id: Named(account, is_group=False)
        for platform in platforms
        if (person := people.with_username(db, platform, word[1:]))
        for account in accounts_of(db, person)
        if account.platform == platform
    }
    return next(iter(found.values())) if len(found) == 1 else None


def meet_all(
    db: Db, text: str, identify: Identify, platforms: Iterable[str]
) -> list[Person | Chat]:
    """Return the people and groups that a text names. If one is unknown, add none of them."""
    typed = [text] if identify(text) else list(dict.fromkeys(items(text)))
    if len(typed) > MOST_AT_ONCE:
        raise Refusal(_("Give at most {count} ids at once.", count=MOST_AT_ONCE))
    named = [named_by(db, word, identify, platforms) for word in typed]
    if unknown := [word for word, one in zip(typed, named, strict=True) if not one]:
        name = unknown[0][:64]
        raise Unknown(_("I do not know who {name} is, so nothing has changed.", name=name))
    return [
        chats.meet(db, one.id) if one.is_group else people.meet(db, one.id)
        for one in dict.fromkeys(filter(None, named))
    ]


def when_allowed(role: Role | None) -> Role:
    """Return the role that somebody has once they are allowed. An admin stays one."""
    return Role.ADMIN if role == Role.ADMIN else Role.MEMBER


def is_now(target: Person | Chat, role: Role) -> str:
    return _("{name} is now: {role}.", name=target.label, role=_(NAMES[role]))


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


def has_successor(db: Db, admin: Person) -> bool:
    """Whether another admin has written or signed in. One who has not may be a mistyped id."""
    return any(chats.reachable(db, one.id) for one in people.admins(db) if one.id != admin.id)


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
        tell(db, chats.private_place(db, before.id), words)
