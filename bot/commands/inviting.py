"""/invite, which lets people in with no card for each."""

import re

from bot.chat import signs
from bot.chat.events import Said
from bot.chat.messages import Message, Span
from bot.chat.outgoing import tell
from bot.chat.platform import HasStartLink, Platform
from bot.commands import invitation_codes, strangers
from bot.commands.context import CommandContext, IsNew, command
from storage import Db, audit, chats, people
from storage.ids import Place
from storage.people import Person
from storage.values import Role
from tools.i18n import N_, _, speaking
from tools.support import times

MOST_PEOPLE, MOST_OPEN = 500, 50


@command(N_("Invite people with a link or a code"), Role.ADMIN)
def invite(context: CommandContext) -> None:
    text = " ".join(context.said.text.lower().split()) or "1"
    if context.chat.is_group:
        context.reply(_("Write /invite in a private chat with me."))
    elif text == "list":
        _list(context)
    elif found := re.fullmatch(r"revoke(?: #?(\d{1,9})| all)?", text):
        _revoke(context, int(found[1]) if found[1] else None)
    elif re.fullmatch(r"\d{1,9}", text) and 1 <= int(text) <= MOST_PEOPLE:
        _make(context, int(text))
    else:
        words = _(
            "/invite 5 invites five people ({most} at most). /invite list shows the open "
            "invitations. /invite revoke <number> ends one, and /invite revoke all ends them all.",
            most=MOST_PEOPLE,
        )
        context.reply(words)


def redeem(db: Db, sender: Person | None, said: Said, is_new: IsNew) -> bool:
    """Whether a stranger sent an open invitation's code. Anybody with a role keeps that role."""
    if said.command != "start" or not said.text or said.address.is_group:
        return False
    if sender and sender.role:
        return False
    if not (invitation := invitation_codes.find(db, said.text, said.sender.account)):
        return False
    if not is_new():
        return True
    number, left, maker = invitation.number, invitation.left - 1, people.meet(db, invitation.maker)
    invitation_codes.set_left(db, number, left)
    person, place = strangers.record(db, said)
    people.change(db, person.id, role=Role.MEMBER)
    audit.add(db, "admitted", None, maker, f"{person.handle} {person.name}, by invitation {number}")
    strangers.close_cards(db, person, Role.MEMBER, maker)
    tell(db, place, _("You have been let in. Ask me anything."))
    if maker.id == people.OPERATOR:  # Nothing can be sent to the terminal.
        return True
    with speaking(maker.language), signs.on(invitation.maker.platform):
        words = _(
            "{name} (id {id}) has joined by invitation {number}. Places left: {left}.",
            name=person.name,
            id=person.handle,
            number=number,
            left=left,
        )
    tell(db, Place(chats.private(db, maker.id, invitation.maker.platform).id), words)
    return True


def _make(context: CommandContext, count: int) -> None:
    db, platforms = context.db, context.services.platforms.values()
    if len(invitation_codes.open_ones(db)) >= MOST_OPEN:
        context.reply(_("Too many invitations are open. /invite list shows them."))
        return
    number, code = invitation_codes.make(db, context.said.sender.account, count)
    audit.add(db, "invited", None, context.person, f"invitation {number}, for {count}")
    words = _(
        "Invitation {number} is open for {days} days. Places: {count}. Whoever uses it becomes a "
        "member, so pass it on with care. To end it: /invite revoke {number}",
        number=number,
        days=invitation_codes.DAYS,
        count=count,
    )
    spans = [Span(words)]
    for platform in platforms:
        spans.append(Span(f"\n\n{platform.title}\n" if len(platforms) > 1 else "\n\n", "bold"))
        spans += _way_in(platform, code)
    context.reply(Message(spans))


def _way_in(platform: Platform, code: str) -> list[Span]:
    if isinstance(platform, HasStartLink) and (link := platform.start_link(code)):
        return [Span(_("They open this link:") + "\n"), Span(link, "link", link)]
    typed = f"{platform.limits.command_sign}start {code}"
    return [Span(_("They send me this in a private chat:") + "\n"), Span(typed, "code")]


def _list(context: CommandContext) -> None:
    lines = [
        _(
            "Invitation {number}, by {name}, is open until {time}. Places left: {left}.",
            number=one.number,
            name=people.meet(context.db, one.maker).label,
            time=times.moment(one.ends, context.person.zone),
            left=one.left,
        )
        for one in invitation_codes.open_ones(context.db)
    ]
    context.reply("\n".join(lines) or _("No invitation is open."))


def _revoke(context: CommandContext, number: int | None) -> None:
    """Without a number, all of them."""
    db, lines = context.db, []
    for one in invitation_codes.open_ones(db):
        if number in (None, one.number):
            invitation_codes.set_left(db, one.number, 0)
            audit.add(db, "uninvited", None, context.person, f"invitation {one.number}")
            lines.append(_("Invitation {number} lets nobody else in.", number=one.number))
    context.reply("\n".join(lines) or _("No such invitation is open. /invite list shows them."))
