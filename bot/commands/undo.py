"""/undo and the Undo button, which take back a note, a reminder, a task or a time zone."""

from bot.chat.messages import Verb
from bot.chat.outgoing import edit
from bot.commands.context import Buttons, CommandContext, Heading, Press, command, number_in
from bot.services.undo import undo_call
from tools.i18n import N_, _

UNDONE = N_("↩️ Undone.")


@command(N_("Take back a note or a reminder"), Heading.REQUESTS)
def undo(context: CommandContext) -> None:
    call_id = number_in(context.text)[0]
    undo_call(context.db, context.bot.policy, context.place, call_id, context.person)
    context.reply(_(UNDONE))


def _on_undo(press: Press) -> str:
    call_id = number_in(press.payload)[0]
    undo_call(press.db, press.bot.policy, press.place, call_id, press.person)
    if press.pressed.is_genuine:
        edit(press.db, press.place, press.pressed.message.id, _(UNDONE))
    return _(UNDONE)


BUTTONS: Buttons = {Verb.UNDO: _on_undo}
