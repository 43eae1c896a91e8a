"""/console and /connect, which give one-time links to the web console."""

from yarl import URL

from bot.commands.context import CommandContext, Heading, command
from bot.services import sign_ins
from bot.services.errors import Refusal
from storage import people
from storage.ids import WEB
from storage.sign_ins import LINK_MINUTES
from storage.values import Role
from tools.connections.login import is_loopback
from tools.i18n import N_, _


@command(N_("Open the web console"), Heading.SETTINGS, Role.MEMBER)
def console(context: CommandContext) -> None:
    _give_link(context, sign_ins.FIRST_PAGE)


@command(N_("Connect your mailbox and calendar"), Heading.SETTINGS, Role.MEMBER)
def connect(context: CommandContext) -> None:
    _give_link(context, "/connections")


def _give_link(context: CommandContext, page: str) -> None:
    if context.chat.is_group:
        raise Refusal(_("Write /{command} in a private chat with me.", command=context.command))
    if context.person.id == people.OPERATOR:
        raise Refusal(_("For a link to the console, run: sayso console"))
    url = sign_ins.console_url(context.db)
    if context.chat.platform == WEB:
        # The web chat keeps its messages in the store, where no link that signs in may stay.
        context.reply(_("You are signed in already:") + f" {url}{page}")
        return
    link = sign_ins.new_link(context.db, url, context.person, page, context.chat.platform)
    words = _(
        "This link signs you in to the console. It works once, within {count} minutes. Whoever "
        "opens it becomes you, so give it to nobody.",
        count=LINK_MINUTES,
    )
    if is_loopback(URL(url).host or ""):
        words += " " + _(
            "It opens only on the computer that I run on. For a phone or another computer, an "
            "admin must set SAYSO_CONSOLE and SAYSO_CONSOLE_URL."
        )
    context.reply(f"{words}\n\n{link}")
