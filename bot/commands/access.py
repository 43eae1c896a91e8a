"""Admins' commands for who may use the bot."""

import re
from collections.abc import Callable

from bot.approval import outcomes, showing
from bot.approval.roles import NAMES
from bot.chat.messages import Span, Verb
from bot.chat.outgoing import tell
from bot.commands import groups, strangers
from bot.commands.context import Buttons, CommandContext, Press, command, stale
from storage import Db, Lane, audit, cards, chats, people, requests
from storage.chats import Chat
from storage.ids import PersonId, Place
from storage.people import Person
from storage.values import CallState, Role
from tools.support.i18n import N_, _, speaking

EVENTS: dict[Role, audit.Event] = {
    Role.ADMIN: "promoted",
    Role.MEMBER: "admitted",
    Role.BLOCKED: "blocked",
}


@command(N_("Let a person or a group in"), Role.ADMIN)
def allow(context: CommandContext) -> None:
    _change(context, lambda role: Role.ADMIN if role == Role.ADMIN else Role.MEMBER)


@command(N_("Shut a person or a group out"), Role.ADMIN)
def block(context: CommandContext) -> None:
    _change(context, lambda role: Role.BLOCKED)


@command(N_("Make a person an admin"), Role.ADMIN)
def promote(context: CommandContext) -> None:
    _change(context, lambda role: Role.ADMIN)


@command(N_("Take a person one role down"), Role.ADMIN)
def demote(context: CommandContext) -> None:
    _change(
        context, lambda role: {Role.ADMIN: Role.MEMBER, Role.MEMBER: Role.STRANGER}.get(role, role)
    )


@command(N_("Who is in"), Role.ADMIN)
def people_(context: CommandContext) -> None:
    sections: dict[str, list[str]] = {}
    everyone: list[Person | Chat] = [*people.with_roles(context.db), *chats.groups(context.db)]
    for one in sorted(everyone, key=lambda one: (isinstance(one, Chat), one.role or "")):
        if one.role:
            allowed = isinstance(one, Chat) and one.role == Role.MEMBER
            heading = _("group") if allowed else _(NAMES[one.role])
            sections.setdefault(heading, []).append(f"{one.handle} {one.name}".strip())
    spans = []
    for heading, entries in sections.items():
        spans += [Span(heading, "bold"), Span("\n" + "\n".join(entries) + "\n\n")]
    context.reply_privately(spans or _("Nobody is in yet."))


def on_stranger_card(press: Press) -> str:
    if press.person.role != Role.ADMIN:
        return _("An admin must decide.")
    if not re.fullmatch(r"\d{1,18}", press.payload):
        return stale()
    target = people.get(press.db, PersonId(int(press.payload)))
    if target.role or not cards.of_stranger(press.db, target.id):
        return stale()
    role = Role.MEMBER if press.verb == Verb.ALLOW else Role.BLOCKED
    return _give(press.db, target, role, press.person)


BUTTONS: Buttons = dict.fromkeys((Verb.ALLOW, Verb.BLOCK), on_stranger_card)


def _change(context: CommandContext, new_role: Callable[[Role], Role]) -> None:
    target = _target(context)
    role = new_role((target and target.role) or Role.STRANGER)
    if not target or (isinstance(target, Chat) and role == Role.ADMIN):
        words = _("Give a person's numeric id, or reply to one of their messages: /{command} <id>")
        context.reply(words.format(command=context.said.command))
    elif role != Role.ADMIN and people.admins(context.db) == [target]:
        context.reply(_("The last admin cannot be removed. Promote another first."))
    else:
        words = _give(context.db, target, role, context.person)
        if isinstance(target, Chat) and role == Role.MEMBER:
            words = groups.welcome(context.services.platforms.get(target.platform))
        context.reply(words)


def _target(context: CommandContext) -> Person | Chat | None:
    """The person or group that a command names, replies to, or is said in."""
    db, said = context.db, context.said
    if said.text:
        if not (named := context.services.identify(said.text)):
            return None
        return chats.meet(db, named.id) if named.is_group else people.meet(db, named.id)
    if said.answers and (card := cards.shown_as(db, context.chat.id, said.answers)):
        return None if card.stranger is None else people.get(db, card.stranger)
    if (other := said.regarding) and not other.is_chat:
        people.change(db, people.meet(db, other.account).id, name=other.name)
        return people.find(db, other.account)
    if other:
        if other.account == said.address.chat:
            return None  # An anonymous admin, who speaks under the group's own id.
        chats.change(db, chats.meet(db, other.account).id, name=other.name)
        return chats.find(db, other.account)
    if context.chat.is_group and not said.answers and said.command in ("allow", "block"):
        chats.change(db, context.chat.id, name=said.chat_name)
        return chats.get(db, context.chat.id)
    return None


def _give(db: Db, target: Person | Chat, role: Role, by: Person) -> str:
    demoted = target.role == Role.ADMIN and role == Role.MEMBER
    event = "demoted" if demoted else EVENTS.get(role, "demoted")
    audit.add(db, event, None, by, f"{target.handle} {target.name}".strip())
    stored = None if role == Role.STRANGER else role
    if isinstance(target, Chat):
        chats.change(db, target.id, role=stored)
    else:
        people.change(db, target.id, role=stored)
        _tell_person(db, target, role, by)
    for request in requests.waiting(db) if role == Role.BLOCKED else ():
        asker, home = people.get(db, request.call.requester), showing.home_of(db, request).chat
        if target.id in ((home.id, asker.speaks_for) if isinstance(target, Chat) else (asker.id,)):
            outcomes.close(db, request, CallState.WITHDRAWN, by, "The requester was blocked.")
    return _("{name} is now: {role}.", name=target.label, role=_(NAMES[role]))


def _tell_person(db: Db, before: Person, role: Role, by: Person) -> None:
    if Role.ADMIN in (role, before.role):
        db.wake(Lane.MENU, before.id)
    strangers.close_cards(db, before, role, by)
    if before.role is None and before.knocked_at and role in (Role.MEMBER, Role.ADMIN):
        with speaking(before.language):
            words = _("You have been let in. Ask me anything.")
        tell(db, Place(chats.private(db, before.id).id), words)
