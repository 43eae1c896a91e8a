"""Joining a group, leaving it, following it to a new id, and listening in it."""

from bot.agent import wording
from bot.approval import card_delivery
from bot.chat.events import Address, Exposed, External, Membership, Said
from bot.chat.outgoing import alert_admins, tell
from bot.chat.platform import Platform
from bot.commands import relocation
from bot.commands.context import CommandContext, IsNew, Services, command
from storage import Db, audit, chats, conversations, overheard, people, quotas, requests
from storage.conversations import Conversation
from storage.ids import Place
from storage.people import Person
from storage.values import Role
from tools.i18n import N_, _

LONGEST_REMARK = 4096  # Characters.


def give_notice(db: Db, platform: Platform) -> None:
    """Tell the admins, once a year, what they must know about their groups on a platform."""
    allowed = (g for g in chats.groups(db) if g.platform == platform.name and g.role == Role.MEMBER)
    if platform.group_notice and any(allowed):
        subject = f"group notice {platform.name}"
        alert_admins(db, subject, platform.group_notice, within=365 * 86400)


def welcome(platform: Platform | None) -> str:
    return _with_notice(platform, _("This group is allowed. Mention me, reply to me, or use /ask."))


def ask_for_allow(db: Db, address: Address) -> None:
    """Answer a member who spoke to Sayso in a group that is not allowed."""
    if quotas.take(db, "closed groups", within=3600, most=10):
        place = Place(chats.meet(db, address.chat).id, address.topic)
        tell(db, place, _("An admin of mine must say /allow here first."))


def on_membership(
    db: Db, services: Services, by: Person | None, change: Membership, is_new: IsNew
) -> None:
    if isinstance(change, Exposed):
        relocation.leave_exposed(db, change.address.chat, change.past)
    elif not change.inside:
        group = chats.find(db, change.address.chat)
        if group and is_new() and group.role == Role.MEMBER:
            chats.change(db, group.id, role=group.listed)  # Adding Sayso again takes an admin.
    elif by and by.role == Role.ADMIN and is_new():
        group = chats.meet(db, change.address.chat)
        chats.change(db, group.id, role=Role.MEMBER, name=change.chat_name)
        audit.add(db, "admitted", None, by, f"{group.handle} {change.chat_name}")
        tell(db, Place(group.id, change.address.topic), welcome(services.platforms[group.platform]))


def move(db: Db, old_id: External, new_id: External) -> None:
    """Follow a group to its new id. Being told of that again finds nothing more to move."""
    if not (old := chats.find(db, old_id)):
        return
    new, conversation = chats.meet(db, new_id), conversations.find(db, Place(old.id))
    if old.role or old.listed:
        chats.change(db, new.id, name=old.name, role=old.role, listed=old.listed)
        chats.change(db, old.id, role=None, listed=None, moved_to=new.id)
    conversations.move(db, old.id, new.id)
    for request in requests.waiting(db, conversation.id) if conversation else ():
        card_delivery.show(
            db, request, Place(new.id), people.get(db, request.call.requester).language
        )


def overhear(db: Db, conversation: Conversation, said: Said) -> None:
    if text := said.text or wording.passages(said.passages):
        overheard.add(db, conversation.id, said.sender.name, text[:LONGEST_REMARK])


@command(N_("Keep recent talk, or stop keeping it"), needs=None, in_group=Role.ADMIN)
def listen(context: CommandContext) -> None:
    db, choice = context.db, context.said.text.lower()
    if choice not in ("on", "off"):
        context.reply(_("Write /listen on or /listen off."))
        return
    conversations.change(db, context.conversation.id, listening=choice == "on")
    event: audit.Event = "listen on" if choice == "on" else "listen off"
    audit.add(db, event, None, context.person, context.chat.handle)
    if choice == "on":
        words = _(
            "I am listening now: I keep the last {count} messages here for {hours} hours, and the "
            "model sees them whenever someone asks me something. /listen off deletes them."
        )
        words = words.format(count=overheard.MOST, hours=overheard.KEPT // 3600)
        context.reply(_with_notice(context.platform, words))
    else:
        overheard.erase(db, context.conversation.id)
        context.reply(_("I have stopped listening, and deleted what I heard."))


def _with_notice(platform: Platform | None, words: str) -> str:
    return f"{words}\n\n{_(platform.group_notice)}" if platform and platform.group_notice else words
