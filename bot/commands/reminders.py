"""/reminders, and the buttons under its list and under a delivered reminder."""

from bot.chat.messages import Button, Message, Span, Verb
from bot.chat.outgoing import edit
from bot.commands.context import (
    Asking,
    Buttons,
    CommandContext,
    Heading,
    Press,
    command,
    number_in,
    stale,
)
from bot.services import schedules
from storage import Db, conversations
from storage.conversations import Conversation
from storage.ids import TurnId
from storage.reminders import Reminder
from tools.builtin.reminder_words import described, when
from tools.i18n import N_, _

MOST_LISTED = 90


@command(N_("Your reminders"), Heading.REMINDERS)
def reminders(context: CommandContext) -> None:
    db, conversation, person = context.db, context.conversation, context.person
    verb, _space, arguments = context.text.lower().partition(" ")
    arguments = arguments.strip()
    if verb in ("cancel", "delete"):
        context.reply(_cancel(context, conversation, arguments))
    elif verb == "run":
        number = number_in(arguments)[0]
        schedules.run_now(db, context.bot.policy, conversation, number, person, context.message.id)
    elif verb in (Verb.DONE, Verb.SNOOZE):
        context.reply(_outcome(_answer(context, conversation, Verb(verb), arguments)))
    elif mine := schedules.cancellable(db, conversation, person)[:MOST_LISTED]:
        context.reply(_listing(db, mine))
    else:
        context.reply(_("You have no reminders here. Ask me to set one."))


def _on_cancel(press: Press) -> str:
    if not (conversation := conversations.find(press.db, press.place)):
        return stale()
    return _cancel(press, conversation, press.payload)


def _on_answer(press: Press) -> str:
    if not (conversation := conversations.find(press.db, press.place)):
        return stale()
    answered = _answer(press, conversation, press.verb, press.payload)
    words = _outcome(answered)
    if press.pressed.is_genuine:
        edit(
            press.db,
            press.place,
            press.pressed.message.id,
            f"⏰ {answered.delivered.text}\n{words}",
        )
    return words


BUTTONS: Buttons = {
    Verb.CANCEL_REMINDER: _on_cancel,
    Verb.DONE: _on_answer,
    Verb.SNOOZE: _on_answer,
}


def _listing(db: Db, listed: list[Reminder]) -> Message:
    buttons = [
        Button.of(
            _("Cancel {number}", number=r.id),
            Verb.CANCEL_REMINDER,
            r.id,
            f"/reminders cancel {r.id}",
        )
        for r in listed
    ]
    rows = [buttons[start : start + 3] for start in range(0, len(buttons), 3)]
    return Message([Span("\n\n".join(described(db, r, 340) for r in listed))], buttons=rows)


def _cancel(by: Asking, conversation: Conversation, arguments: str) -> str:
    number = number_in(arguments)[0]
    schedules.cancel(by.db, by.bot.policy, conversation, number, by.person)
    return _("Number {number} is cancelled.", number=number)


def _answer(
    by: Asking, conversation: Conversation, verb: Verb, arguments: str
) -> schedules.Answered:
    """Snooze a reminder or mark it as done. The arguments are its notice and any minutes."""
    number, rest = number_in(arguments)
    notice = TurnId(number or 0)
    if verb == Verb.SNOOZE:
        return schedules.snooze(by.db, conversation, notice, number_in(rest)[0] or 0, by.person)
    return schedules.mark_done(by.db, conversation, notice, by.person)


def _outcome(answered: schedules.Answered) -> str:
    if answered.snoozed:
        return _("💤 Snoozed until {time}", time=when(answered.snoozed))
    return _("✅ Done")
