"""Taking back a change to Sayso's own rows: a note, a reminder, a task or a time zone."""

from bot.chat.messages import Verb
from bot.chat.outgoing import edit
from bot.commands.context import (
    Asking,
    Buttons,
    CommandContext,
    Press,
    command,
    number_in,
)
from storage import calls, conversations
from storage.ids import CallId
from storage.values import Role
from tools.i18n import N_, _

UNDONE = N_("↩️ Undone.")


def on_undo(press: Press) -> str:
    if objection := _undo(press, press.payload):
        return objection
    if press.pressed.is_genuine:
        edit(press.db, press.place, press.pressed.message.id, _(UNDONE))
    return _(UNDONE)


BUTTONS: Buttons = {Verb.UNDO: on_undo}


@command(N_("Take back a note or a reminder"))
def undo(context: CommandContext) -> None:
    context.reply(_undo(context, context.said.text) or _(UNDONE))


def _undo(by: Asking, number: str) -> str:
    """Returns why not, if it cannot be done. With no number, it is the person's latest change."""
    db, person = by.db, by.person
    conversation, call_id = conversations.find(db, by.place), number_in(number)[0]
    if conversation and call_id is None:
        call_id = calls.latest_undoable(db, conversation.id, person.id)
    call = calls.get(db, CallId(call_id or 0))
    tool = call and by.services.policy.tools.get(call.tool)
    if (
        not (conversation and call and tool and tool.internal.undo)
        or call.undo is None
        or call.conversation_id != conversation.id
    ):
        return _("There is nothing to undo.")
    if call.requester != person.id and person.role != Role.ADMIN:
        return _("Only the person who asked, or an admin, can undo that.")
    tool.internal.undo(db, conversation.id, call.requester, call.undo)
    calls.move(db, call, call.state, undo=None, result=f"{call.result}\n(The user has undone it.)")
    return ""
