"""Admins' commands for who may use the bot: roles, allowed groups and invitations."""

import re
from collections.abc import Callable

from bot.approval.roles import NAMES
from bot.chat.events import Said
from bot.chat.messages import Message, Span, Verb
from bot.chat.platform import Named, Platform
from bot.commands.context import Buttons, CommandContext, Heading, IsNew, Press, command, stale
from bot.services import access, groups, invites, strangers
from bot.services.errors import Refusal, require_admin
from storage import Db, cards, chats, invitations, people
from storage.chats import Chat
from storage.ids import PersonId
from storage.people import Person
from storage.values import Role
from tools.i18n import N_, _
from tools.support import times


@command(N_("Let a person or a group in"), Heading.ADMIN, Role.ADMIN)
def allow(context: CommandContext) -> None:
    _change(context, access.when_allowed)


@command(N_("Shut a person or a group out"), Heading.ADMIN, Role.ADMIN)
def block(context: CommandContext) -> None:
    _change(context, lambda role: Role.BLOCKED)


@command(N_("Make a person an admin"), Heading.ADMIN, Role.ADMIN)
def promote(context: CommandContext) -> None:
    _change(context, lambda role: Role.ADMIN)


@command(N_("Take a person one role down"), Heading.ADMIN, Role.ADMIN)
def demote(context: CommandContext) -> None:
    _change(
        context, lambda role: {Role.ADMIN: Role.MEMBER, Role.MEMBER: Role.STRANGER}.get(role, role)
    )


@command(N_("Who is in"), Heading.ADMIN, Role.ADMIN)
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


def _on_stranger_card(press: Press) -> str:
    require_admin(press.person)
    if not re.fullmatch(r"\d{1,18}", press.payload):
        return stale()
    target = people.get(press.db, PersonId(int(press.payload)))
    if target.role or not cards.of_stranger(press.db, target.id):
        return stale()
    role = Role.MEMBER if press.verb == Verb.ALLOW else Role.BLOCKED
    access.set_role(press.db, target, role, press.person)
    return access.is_now(target, role)


BUTTONS: Buttons = dict.fromkeys((Verb.ALLOW, Verb.BLOCK), _on_stranger_card)


def _change(context: CommandContext, new_role: Callable[[Role], Role]) -> None:
    """Change the role of everybody whom the command names. If one id is unknown, change none.

    `new_role` is given each one's present role.
    """
    db, text = context.db, context.text
    try:
        targets = access.meet_all(db, text, context.bot.identify, [context.chat.platform])
    except access.Unknown as unknown:
        context.reply(f"{unknown}\n{_usage(context)}")
        return
    if not text and (meant := _meant(context)):
        targets.append(meant)
    lines = [_change_one(context, target, new_role) for target in targets]
    context.reply("\n".join(dict.fromkeys(lines)) or _usage(context))


def _change_one(
    context: CommandContext, target: Person | Chat, new_role: Callable[[Role], Role]
) -> str:
    role = new_role(target.role or Role.STRANGER)
    if isinstance(target, Chat) and role == Role.ADMIN:
        return _usage(context)
    try:
        access.set_role(context.db, target, role, context.person)
    except Refusal as refusal:  # The others whom the command names are still changed.
        return str(refusal)
    if isinstance(target, Chat) and role == Role.MEMBER:
        return groups.welcome(context.bot.platforms.get(target.platform))
    return access.is_now(target, role)


def _usage(context: CommandContext) -> str:
    return _(
        "After /{command}, give one or more people: a numeric id, an id such as slack:U123, "
        "discord:123 or matrix:@ana:example.org, or the @name of somebody who has written to me. "
        "Or send it in reply to their message, or to their contact that you shared with me.",
        command=context.command,
    )


def named_by(context: CommandContext, word: str) -> Named | None:
    """Find the person or group that a typed id or @name stands for."""
    return access.named_by(context.db, word, context.bot.identify, [context.chat.platform])


def _meant(context: CommandContext) -> Person | Chat | None:
    """Find whom a command without ids means: whoever it replies to, or the group it is in."""
    db = context.db
    if card := context.answered_card:
        return None if card.stranger is None else people.get(db, card.stranger)
    said = context.said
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


@command(N_("Invite people with a link or a code"), Heading.ADMIN, Role.ADMIN)
def invite(context: CommandContext) -> None:
    text = " ".join(context.text.lower().split()) or "1"
    if context.chat.is_group:
        context.reply(_("Write /invite in a private chat with me."))
    elif text == "list":
        _list_invitations(context)
    elif found := re.fullmatch(r"revoke(?: #?(\d{1,9})| all)?", text):
        ended = invites.revoke(context.db, context.person, int(found[1]) if found[1] else None)
        lines = [_("Invitation {number} lets nobody else in.", number=number) for number in ended]
        context.reply("\n".join(lines))
    elif re.fullmatch(r"\d{1,9}", text) and 1 <= int(text) <= invites.MOST_PEOPLE:
        _make_invitation(context, int(text))
    else:
        words = _(
            "/invite 5 invites five people ({most} at most). /invite list shows the open "
            "invitations. /invite revoke <number> ends one, and /invite revoke all ends them all.",
            most=invites.MOST_PEOPLE,
        )
        context.reply(words)


def _make_invitation(context: CommandContext, count: int) -> None:
    if not (platforms := invites.platforms_for(context.bot.platforms.values())):
        raise Refusal(_("No chat platform is set up. Invite people on the console's People page."))
    number, code = invites.create(context.db, context.person, context.said.sender.account, count)
    words = _(
        "Invitation {number} is open for {days} days. Places: {count}. Whoever uses it becomes a "
        "member, so pass it on with care. To end it: /invite revoke {number}",
        number=number,
        days=invites.DAYS,
        count=count,
    )
    spans = [Span(words)]
    for platform in platforms:
        spans.append(Span(f"\n\n{platform.title}\n" if len(platforms) > 1 else "\n\n", "bold"))
        spans += _way_in(platform, code)
    context.reply(Message(spans))


def _way_in(platform: Platform, code: str) -> list[Span]:
    """Say how to use an invitation on one platform: by a link, or by typing its code."""
    way = invites.way_in(platform, code)
    shown = Span(way.text, "link", way.text) if way.is_link else Span(way.text, "code")
    return [Span(f"{way.how}\n"), shown]


def _list_invitations(context: CommandContext) -> None:
    lines = [
        _(
            "Invitation {number}, by {name}, is open until {time}. Places left: {left}.",
            number=one.id,
            name=people.meet(context.db, one.maker).label,
            time=times.moment(one.expires_at, context.person.zone),
            left=one.places_left,
        )
        for one in invitations.still_open(context.db)
    ]
    context.reply("\n".join(lines) or _("No invitation is open."))


def redeem_start_code(db: Db, sender: Person | None, said: Said, is_new: IsNew) -> bool:
    """If the message is /start with an open code, let its sender in and return True.

    The code is either the first admin's or an invitation's. An invitation changes no existing role.
    """
    if said.command != "start" or not said.text or said.address.is_group:
        return False
    if strangers.claim_admin(db, said.text, said.sender, said.address):
        return True
    if sender and sender.role:
        return False
    invitation = invites.find(db, said.text, said.sender.account)
    if invitation and is_new():
        invites.accept(db, invitation, said.sender, said.address)
    return invitation is not None
