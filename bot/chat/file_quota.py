"""Stores a person's file, within their quota. No file is ever deleted to make room."""

from bot.chat import signs
from storage import Db, NoRoom, conversations, files
from storage.files import UPLOADED, Provenance, Ready
from storage.ids import ConversationId
from storage.people import Person
from storage.values import Role
from tools import ToolError
from tools.i18n import N_, _

QUOTA, GUEST_QUOTA = 500 << 20, 100 << 20  # Bytes, in all of a person's conversations together.
NO_ROOM = N_("My disk has no room for it. An admin must make some.")


def quota_of(person: Person) -> int:
    """Return how many bytes of files the person may keep."""
    return QUOTA if person.role in (Role.ADMIN, Role.MEMBER) else GUEST_QUOTA


def keep(
    db: Db,
    conversation_id: ConversationId,
    owner: Person,
    file: Ready,
    provenance: Provenance = UPLOADED,
) -> str:
    """Store a file and return the name that it got. Raises a `ToolError` if there is no room."""
    quota = quota_of(owner)
    try:
        return files.add(db, conversation_id, file, owner.id, quota, provenance)
    except NoRoom:
        raise ToolError(_(NO_ROOM)) from None
    except files.OverQuota:
        with signs.on(conversations.get(db, conversation_id).chat.platform):
            words = _(
                "Your files would take more than your {count} MB. /files lets you delete some."
            )
        raise ToolError(words.format(count=quota >> 20)) from None
