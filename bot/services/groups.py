"""Joins and leaves groups, follows a group to a new id, and listens in one."""

from bot.agent import wording
from bot.approval import card_delivery
from bot.chat.events import Address, Said
from bot.chat.outgoing import alert_admins, tell
from bot.chat.platform import Platform
from bot.services import sharing
from bot.services.errors import require_admin
from storage import (
    Db,
    audit,
    chats,
    connections,
    conversations,
    group_members,
    overheard,
    people,
    quotas,
    requests,
)
from storage.chats import Chat
from storage.conversations import Conversation
from storage.ids import External, Place
from storage.people import Person
from storage.values import Role
from tools.i18n import _

LONGEST_REMARK = 4096  # Characters.


def give_notice(db: Db, platform: Platform) -> None:
    """Tell the admins, once a year, what they must know about their groups on a platform."""
    allowed = (g for g in chats.groups(db) if g.platform == platform.name and g.role == Role.MEMBER)
    if platform.group_notice and any(allowed):
        subject = f"group notice {platform.name}"
        alert_admins(db, subject, platform.group_notice, within=365 * 86400)


def welcome(platform: Platform | None) -> str:
    """Return the greeting for a group that has just been allowed."""
    return with_notice(platform, _("This group is allowed. Mention me, reply to me, or use /ask."))


def ask_for_allow(db: Db, address: Address) -> None:
    """Answer a member who spoke to Sayso in a group that is not allowed."""
    if quotas.take(db, "closed groups", within=3600, most=10):
        place = Place(chats.meet(db, address.chat).id, address.topic)
        tell(db, place, _("An admin of mine must say /allow here first."))


def on_added(db: Db, platform: Platform, address: Address, name: str, by: Person) -> None:
    """Allow and greet a group to which an admin has added Sayso."""
    require_admin(by)
    group = chats.meet(db, address.chat)
    chats.change(db, group.id, role=Role.MEMBER, name=name)
    audit.add(db, "admitted", None, by, f"{group.handle} {name}", subject=group.handle)
    tell(db, Place(group.id, address.topic), welcome(platform))


def on_removed(db: Db, group: Chat) -> None:
    """Stop allowing a group that Sayso was removed from, unless the settings list it.

    Its shares end either way, since other people may be in it by the time that Sayso is back.
    """
    if group.role == Role.MEMBER:
        chats.change(db, group.id, role=group.listed)
    sharing.give_up_all(db, sharing.Receiver(group), None)
    group_members.clear(db, group.id)


def move(db: Db, old_id: External, new_id: External) -> None:
    """Follow a group to its new id. Doing so twice is harmless."""
    if not (old := chats.find(db, old_id)):
        return
    new = chats.meet(db, new_id)
    conversation = conversations.find(db, Place(old.id))
    if old.role or old.listed:
        chats.change(db, new.id, name=old.name, role=old.role, listed=old.listed)
        chats.change(db, old.id, role=None, listed=None, moved_to=new.id)
    conversations.move(db, old.id, new.id)
    group_members.move(db, old.id, new.id)
    connections.move_shares(db, old.id, new.id)
    for request in requests.waiting(db, conversation.id) if conversation else ():
        card_delivery.show(
            db, request, Place(new.id), people.get(db, request.call.requester).language
        )


def overhear(db: Db, conversation: Conversation, said: Said) -> None:
    """Store a message that was not meant for Sayso, in a group that has turned listening on."""
    if text := said.text or wording.passages(said.passages):
        overheard.add(db, conversation.id, said.sender.name, text[:LONGEST_REMARK])


def set_listening(db: Db, conversation: Conversation, on: bool, by: Person) -> None:
    """Start keeping a group's recent messages, or stop and delete those that were kept."""
    require_admin(by)
    conversations.change(db, conversation.id, listening=on)
    handle = conversation.chat.handle
    audit.add(db, "listen on" if on else "listen off", None, by, handle, subject=handle)
    if not on:
        overheard.erase(db, conversation.id)


def with_notice(platform: Platform | None, words: str) -> str:
    """Append the platform's warning about groups to a text, if it has one."""
    return f"{words}\n\n{_(platform.group_notice)}" if platform and platform.group_notice else words
