"""/library, which lists the shared documents, and lets admins add and remove them."""

from bot.commands.context import CommandContext, Heading, command
from bot.services import library as service
from bot.services import privacy
from bot.services.errors import Refusal, require_admin
from storage import library
from storage.library import Document
from storage.values import DocumentState, Role
from tools.i18n import N_, _
from tools.i18n.punctuation import listed

MOST_LISTED = 200
HOW_TO = N_(
    "To add a file, send it with /library add as its caption, or reply to it with that. To remove "
    "one: /library remove <name>"
)


@command(N_("The documents that all members share"), Heading.REMINDERS, Role.MEMBER)
def library_(context: CommandContext) -> None:
    verb, _space, name = context.text.partition(" ")
    if verb.lower() == "add":
        _add(context)
    elif verb.lower() == "remove":
        words = _("Deleted: {names}", names=service.remove(context.db, context.person, name))
        context.reply(privacy.with_copies(context.db, context.bot.home, context.person, words))
    else:
        _list(context)


def _add(context: CommandContext) -> None:
    require_admin(context.person)
    if not context.said.attachments:
        raise Refusal(_(HOW_TO))
    names = [
        service.add(context.db, context.person, context.conversation, attachment)
        for attachment in context.said.attachments
    ]
    context.reply(_("I am reading {names}. /library shows how far I am.", names=listed(names)))


def _list(context: CommandContext) -> None:
    is_admin = context.role == Role.ADMIN
    if not service.may_list(context.bot.policy, context.seat):
        raise Refusal(_("You may not use that command here."))
    lines = [_line(document) for document in library.listing(context.db, 0, MOST_LISTED)]
    if (more := library.count(context.db) - len(lines)) > 0:
        lines.append(f"… (+{more})")
    listing = "\n".join(lines) or _("The library is empty.")
    context.reply(f"{listing}\n\n{_(HOW_TO)}" if is_admin else listing)


def _line(document: Document) -> str:
    if document.state == DocumentState.FAILED:
        return _(service.CANNOT_READ, name=document.name, reason=_(document.fault))
    if document.state == DocumentState.WAITING:
        return _("{name} · being read: {percent}%", name=document.name, percent=document.percent)
    return document.name
