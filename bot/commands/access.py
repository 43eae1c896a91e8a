"""Admins' commands for who may use the bot."""

import re
from collections.abc import Callable

from bot.approval import card_delivery, outcomes
from bot.approval.roles import NAMES, accounts_of
from bot.chat.messages import Span, Verb
from bot.chat.outgoing import tell
from bot.chat.platform import Named
from bot.chat.written_ids import items
from bot.commands import groups, invitation_codes, strangers
from bot.commands.context import Buttons, CommandContext, Press, command, stale
from storage import Db, Lane, audit, cards, chats, people, requests
from storage.chats import Chat
from storage.ids import PersonId, Place
from storage.people import Person
from storage.values import CallState, Role
from tools.i18n import N_, _, speaking

MOST_AT_ONCE = 100
EVENTS: dict[Role, audit.Event] = {
    Role.ADMIN: "promoted",
    Role.MEMBER: "admitted",
    Role.STRANGER: "demoted",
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
    """If any id cannot be made out, nobody's role changes."""
    text = context.said.text
    typed = [text] if context.services.identify(text) else list(dict.fromkeys(items(text)))
    if len(typed) > MOST_AT_ONCE:
        context.reply(_("Give at most {count} ids at once.", count=MOST_AT_ONCE))
        return
    named = [_named(context, word) for word in typed]
    if unknown := [word for word, one in zip(typed, named, strict=True) if not one]:
        words = _("I do not know who {name} is, so nothing has changed.", name=unknown[0][:64])
        context.reply(f"{words}\n{_usage(context)}")
        return
    db, lines = context.db, []
    for one in dict.fromkeys(filter(None, named)):
        target = chats.meet(db, one.id) if one.is_group else people.meet(db, one.id)
        lines.append(_change_one(context, target, new_role))
    if not text and (meant := _meant(context)):
        lines.append(_change_one(context, meant, new_role))
    context.reply("\n".join(dict.fromkeys(lines)) or _usage(context))


def _change_one(
    context: CommandContext, target: Person | Chat, new_role: Callable[[Role], Role]
) -> str:
    role = new_role(target.role or Role.STRANGER)
    if isinstance(target, Chat) and role == Role.ADMIN:
        return _usage(context)
    if role != Role.ADMIN and people.admins(context.db) == [target]:
        return _("The last admin cannot be removed. Promote another first.")
    words = _give(context.db, target, role, context.person)
    if isinstance(target, Chat) and role == Role.MEMBER:
        return groups.welcome(context.services.platforms.get(target.platform))
    return words


def _usage(context: CommandContext) -> str:
    return _(
        "After /{command}, give one or more people: a numeric id, an id such as slack:U123, "
        "discord:123 or matrix:@ana:example.org, or the @name of somebody who has written to me. "
        "Or send it in reply to their message, or to their contact that you shared with me.",
        command=context.said.command,
    )


def _named(context: CommandContext, word: str) -> Named | None:
    """The person or group that a typed id or @name stands for."""
    if (named := context.services.identify(word)) or not word.startswith("@"):
        return named
    db, platform = context.db, context.chat.platform
    person = people.with_username(db, platform, word[1:])
    accounts = accounts_of(db, person) if person else []
    return next((Named(one, is_group=False) for one in accounts if one.platform == platform), None)


def _meant(context: CommandContext) -> Person | Chat | None:
    """The person or group that a command replies to, or is said in."""
    db, said = context.db, context.said
    if card := context.answered_card:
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
        return chats.get(db, context.chat.id)
    return None


def _give(db: Db, target: Person | Chat, role: Role, by: Person) -> str:
    event = "demoted" if target.role == Role.ADMIN and role == Role.MEMBER else EVENTS[role]
    audit.add(db, event, None, by, f"{target.handle} {target.name}".strip())
    stored = None if role == Role.STRANGER else role
    if isinstance(target, Chat):
        chats.change(db, target.id, role=stored)
    else:
        people.change(db, target.id, role=stored)
        _tell_person(db, target, role, by)
    for request in requests.waiting(db) if role == Role.BLOCKED else ():
        asker, home = (
            people.get(db, request.call.requester),
            card_delivery.home_of(db, request).chat,
        )
        if target.id in ((home.id, asker.speaks_for) if isinstance(target, Chat) else (asker.id,)):
            outcomes.close(db, request, CallState.WITHDRAWN, by, "The requester was blocked.")
    return _("{name} is now: {role}.", name=target.label, role=_(NAMES[role]))


def _tell_person(db: Db, before: Person, role: Role, by: Person) -> None:
    if Role.ADMIN in (role, before.role):
        db.wake(Lane.MENU, before.id)
    if before.role == Role.ADMIN:
        invitation_codes.prune(db)
    if before.role and role == Role.STRANGER:
        invitation_codes.bar(db, [before.id])
    strangers.close_cards(db, before, role, by)
    if before.role is None and before.knocked_at and role in (Role.MEMBER, Role.ADMIN):
        with speaking(before.language):
            words = _("You have been let in. Ask me anything.")
        tell(db, Place(chats.private(db, before.id).id), words)
