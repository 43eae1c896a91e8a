"""/link, which joins one person's accounts on several platforms and separates them again."""

from bot.approval.policy import Policy
from bot.chat.events import Said
from bot.chat.messages import Message, Span
from bot.chat.outgoing import tell
from bot.commands.context import CommandContext, Heading, IsNew, command
from bot.services import linked_accounts
from bot.services.errors import Refusal
from storage import Db, chats, link_codes, people
from storage.ids import Place
from storage.people import Person
from storage.values import Role
from tools.i18n import N_, _


@command(N_("Join your accounts on other platforms"), Heading.SETTINGS, Role.MEMBER)
def link(context: CommandContext) -> None:
    if context.chat.is_group or context.person.id == people.OPERATOR:
        context.reply(_("Write /link in a private chat with me."))
    elif context.text.lower() == "off":
        if not linked_accounts.unlink(context.db, context.person, context.bot.listed):
            context.reply(_("You have no linked accounts."))
    elif context.text:  # `redeem_link_code` has already taken any code that works.
        context.reply(
            _("That code is wrong or too old, or you have tried too many. /link makes a new one.")
        )
    else:
        words = _(
            "Within {count} minutes, send me this code after /link, in a private chat from your "
            "other account. Whoever sends it becomes you, so give it to nobody.",
            count=link_codes.MINUTES,
        )
        code = linked_accounts.new_code(context.db, context.said.sender.account)
        context.reply(Message([Span(f"{words}\n\n"), Span(code, "code")]))


def redeem_link_code(
    db: Db, policy: Policy, sender: Person | None, said: Said, is_new: IsNew
) -> bool:
    """If the message is /link with an open code, deal with it and return True.

    The router calls this before it checks roles, since the new account is often a stranger's.
    """
    if said.command != "link" or said.text.lower() in ("", "off") or not link_codes.hashes(db):
        return False
    may_not_link = sender and (sender.role == Role.BLOCKED or sender.id == people.OPERATOR)
    if said.address.is_group or may_not_link:
        linked_accounts.cancel_code(db, said.text)
        return False
    if not is_new():
        return True
    try:
        return linked_accounts.link(db, policy, said.text, said.sender, said.address) is not None
    except Refusal as refusal:
        tell(db, Place(chats.meet(db, said.address.chat).id, said.address.topic), str(refusal))
        return True
