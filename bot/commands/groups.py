"""Joining a group, leaving it, following it to a new id, and listening in it."""

from bot.agent.failures import alert_admins
from bot.approval import showing
from bot.chat.events import Membership, Said
from bot.chat.messages import tell
from bot.commands.context import CommandContext, command
from storage import Db, audit, conversations, marks, overheard, people, requests
from storage.conversations import TELEGRAM, Address, Conversation
from storage.people import Person, Role
from tools.support.i18n import N_, _

PRIVACY = N_(
    "Telegram's privacy mode is on, so in groups I see commands such as /ask and replies to me, "
    "but no @mentions and no other talk. To change that, make me an admin of the group, or send "
    "/setprivacy to @BotFather and then add me again."
)


def note_privacy_mode(db: Db, on: bool) -> None:
    has_groups = any(p.id < 0 and p.role == Role.MEMBER for p in people.with_roles(db))
    marks.put(db, marks.PRIVACY_MODE, on)
    if on and has_groups:
        alert_admins(db, "privacy mode", PRIVACY, within=365 * 86400)


def welcome(db: Db) -> str:
    return _with_privacy(db, _("This group is allowed. Mention me, reply to me, or use /ask."))


def on_membership(db: Db, person: Person, change: Membership) -> None:
    group = people.get(db, change.address.chat)
    if change.inside and person.role == Role.ADMIN:
        people.change(db, group.id, role=Role.MEMBER, name=change.chat_name)
        audit.add(db, "admitted", None, person, f"{group.id} {change.chat_name}")
        tell(db, change.address, welcome(db))
    elif not change.inside and group.role == Role.MEMBER:
        people.change(db, group.id, role=group.listed)  # Whoever adds the bot again needs an admin.


def migrate(db: Db, old_chat: int, new_chat: int) -> None:
    """Telegram tells of this up to three times, and only the first finds anything to move."""
    old, conversation = (
        people.get(db, old_chat),
        conversations.find(db, Address(TELEGRAM, old_chat)),
    )
    if old.role or old.listed:
        people.change(db, new_chat, name=old.name, role=old.role, listed=old.listed)
        people.change(db, old_chat, role=None, listed=None, moved_to=new_chat)
    conversations.migrate(db, old_chat, new_chat)
    for request in requests.pending(db, conversation.id) if conversation else ():
        language = people.get(db, request.call.requester).language
        showing.show(db, request, Address(TELEGRAM, new_chat), language)


def overhear(db: Db, conversation: Conversation, said: Said) -> None:
    if text := said.text or said.context:
        overheard.add(db, conversation.id, said.sender.name, text[:4096])


@command(N_("Keep recent talk, or stop keeping it"), needs=None, in_group=Role.ADMIN)
def listen(context: CommandContext) -> None:
    db, choice = context.db, context.said.text.lower()
    if choice not in ("on", "off"):
        context.reply(_("Write /listen on or /listen off."))
        return
    conversations.change(db, context.conversation.id, listening=choice == "on")
    audit.add(db, f"listen {choice}", None, context.person, str(context.said.address.chat))
    if choice == "on":
        words = _(
            "I am listening now: I keep the last {count} messages here for {hours} hours, and the "
            "model sees them whenever someone asks me something. /listen off deletes them."
        )
        context.reply(
            _with_privacy(db, words.format(count=overheard.MOST, hours=overheard.KEPT // 3600))
        )
    else:
        overheard.erase(db, context.conversation.id)
        context.reply(_("I have stopped listening, and deleted what I heard."))


def _with_privacy(db: Db, words: str) -> str:
    return f"{words}\n\n{_(PRIVACY)}" if marks.get(db, marks.PRIVACY_MODE) else words
