"""Admins' commands for who may use the bot."""

import re
from collections.abc import Callable

from bot.approval import outcomes
from bot.approval import showing as showing
from bot.approval.roles import NAMES
from bot.chat.messages import Span, tell
from bot.commands import groups, strangers
from bot.commands.context import CommandContext, Press, command, stale
from storage import Db, Lane, audit, cards, people, requests
from storage.calls import State
from storage.conversations import TELEGRAM, Address
from storage.people import PLACEHOLDERS, Person, Role
from tools.support.i18n import N_, _, speaking

EVENTS = {Role.ADMIN: "promoted", Role.MEMBER: "admitted", Role.BLOCKED: "blocked"}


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
    for person in sorted(people.with_roles(context.db), key=lambda p: (p.id < 0, p.role)):
        role = Role(person.role or "")
        heading = _("group") if person.id < 0 and role == Role.MEMBER else _(NAMES[role])
        sections.setdefault(heading, []).append(f"{person.id} {person.name}".strip())
    spans = []
    for heading, entries in sections.items():
        spans += [Span(heading, "bold"), Span("\n" + "\n".join(entries) + "\n\n")]
    context.reply_privately(spans or _("Nobody is in yet."))


def on_door_card(press: Press) -> str:
    db, pressed = press.db, press.pressed
    target = (
        people.get(db, int(press.payload)) if re.fullmatch(r"\d{1,18}", press.payload) else None
    )
    if press.person.role != Role.ADMIN:
        return _("An admin must decide.")
    if not target or target.role or not cards.of_stranger(db, target.id):
        return stale()
    return _give(
        db, target, Role.MEMBER if pressed.data.startswith("allow") else Role.BLOCKED, press.person
    )


BUTTONS = dict.fromkeys(("allow", "block"), on_door_card)


def _change(context: CommandContext, new_role: Callable[[Role], Role]) -> None:
    target_id = _target(context)
    target = people.get(context.db, target_id or 0)
    role = new_role(Role(target.role or Role.STRANGER))
    if not target_id or target_id in PLACEHOLDERS or (target_id < 0 and role == Role.ADMIN):
        words = _("Give a person's numeric id, or reply to one of their messages: /{command} <id>")
        context.reply(words.format(command=context.said.command))
    elif role != Role.ADMIN and people.admins(context.db) == [target]:
        context.reply(_("The last admin cannot be removed. Promote another first."))
    else:
        context.reply(_give(context.db, target, role, context.person))


def _target(context: CommandContext) -> int | None:
    db, said = context.db, context.said
    if said.text:
        typed = said.text.replace("−", "-").replace("–", "-")
        return int(typed) if re.fullmatch(r"-?\d{1,18}", typed) else None
    if said.answers and (card := cards.shown_as(db, said.address.chat, said.answers)):
        return card.stranger
    if other := said.regarding:
        if other.id == said.address.chat < 0:
            return None  # An anonymous admin, who speaks under the group's own id.
        people.change(db, other.id, name=other.name)
        return other.id
    if said.address.is_group and not said.answers and said.command in ("allow", "block"):
        people.change(db, said.address.chat, name=said.chat_name)
        return said.address.chat
    return None


def _give(db: Db, target: Person, role: Role, by: Person) -> str:
    people.change(db, target.id, role=None if role == Role.STRANGER else role)
    demoted = target.role == Role.ADMIN and role == Role.MEMBER
    event = "demoted" if demoted else EVENTS.get(role, "demoted")
    audit.add(db, event, None, by, f"{target.id} {target.name}".strip())
    if Role.ADMIN in (role, target.role):
        db.wake(Lane.MENU, target.id)
    strangers.close_cards(db, target.id, role, by)
    for request in requests.pending(db) if role == Role.BLOCKED else ():
        if target.id in (request.call.requester, showing.home_of(db, request).chat):
            outcomes.close(db, request, State.WITHDRAWN, by, "The requester was blocked.")
    if target.id < 0 and role == Role.MEMBER:
        return groups.welcome(db)
    if target.role is None and target.knocked_at and role in (Role.MEMBER, Role.ADMIN):
        with speaking(target.language):
            tell(db, Address(TELEGRAM, target.id), _("You have been let in. Ask me anything."))
    return _("{name} is now: {role}.", name=target.label, role=_(NAMES[role]))
