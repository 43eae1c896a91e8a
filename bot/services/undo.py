"""Takes back a tool's change to Sayso's own data: a note, a reminder, a task or a time zone."""

from bot.approval.policy import Policy
from bot.services import lost_access
from bot.services.errors import Refusal
from storage import Db, calls, conversations
from storage.ids import CallId, Place
from storage.people import Person
from storage.values import Role
from tools.i18n import _


def undo_call(db: Db, policy: Policy, place: Place, call_id: int | None, by: Person) -> None:
    """Undo a call that was made in this place, or the person's latest one if none is named."""
    conversation = conversations.find(db, place)
    if conversation and call_id is None:
        call_id = calls.latest_undoable(db, conversation.id, by.id)
    call = calls.get(db, CallId(call_id)) if call_id else None
    tool = policy.tools.get(call.tool) if call else None
    if (
        not (conversation and call and tool and tool.internal.undo)
        or call.undo is None
        or call.conversation_id != conversation.id
    ):
        raise Refusal(_("There is nothing to undo."))
    if call.requester != by.id and by.role != Role.ADMIN:
        raise Refusal(_("Only the person who asked, or an admin, can undo that."))
    tool.internal.undo(db, conversation.id, call.requester, call.undo)
    calls.move(db, call, call.state, undo=None, result=f"{call.result}\n(The user has undone it.)")
    lost_access.sweep(db, by)  # It may have brought back a watch whose connection is gone.
