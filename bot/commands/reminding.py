"""/reminders, and the buttons under its list and under a reminder that has come."""

from bot.agent import tasks
from bot.approval import decisions
from bot.chat.messages import Button, Message, Span, Verb
from bot.chat.outgoing import edit
from bot.commands.context import Asking, Buttons, CommandContext, Press, command, number_in, stale
from storage import Db, conversations, flags, people, reminders
from storage.conversations import Conversation
from storage.flags import Flag
from storage.ids import TurnId
from storage.people import Person
from storage.reminders import Delivered, Reminder
from storage.values import Role
from tools.builtin.reminders import MOST, described, when
from tools.i18n import N_, _


class Refusal(Exception):
    """Why a reminder cannot be marked done or snoozed, in words for the person."""


@command(N_("Your reminders"))
def reminders_(context: CommandContext) -> None:
    verb, _space, rest = context.said.text.lower().partition(" ")
    db, conversation, person = context.db, context.conversation, context.person
    number, rest = number_in(rest.strip())
    if verb in ("cancel", "delete"):
        context.reply(_cancel(context, conversation, number))
    elif verb == "run":
        if refusal := _run(context, number):
            context.reply(refusal)
    elif verb in (Verb.DONE, Verb.SNOOZE):
        try:
            context.reply(_answer(db, conversation, person, Verb(verb), number, rest)[1])
        except Refusal as refusal:
            context.reply(str(refusal))
    elif mine := _cancellable(db, conversation, person)[:90]:
        context.reply(_listing(db, mine))
    else:
        context.reply(_("You have no reminders here. Ask me to set one."))


def on_cancel(press: Press) -> str:
    if not (conversation := conversations.find(press.db, press.place)):
        return stale()
    return _cancel(press, conversation, number_in(press.payload)[0])


def on_answer(press: Press) -> str:
    if not (conversation := conversations.find(press.db, press.place)):
        return stale()
    try:
        delivered, words = _answer(
            press.db, conversation, press.person, press.verb, *number_in(press.payload)
        )
    except Refusal as refusal:
        return str(refusal)
    if press.pressed.is_genuine:
        edit(press.db, press.place, press.pressed.message.id, f"⏰ {delivered.text}\n{words}")
    return words


BUTTONS: Buttons = {Verb.CANCEL_REMINDER: on_cancel, Verb.DONE: on_answer, Verb.SNOOZE: on_answer}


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


def _cancellable(db: Db, conversation: Conversation, person: Person) -> list[Reminder]:
    """Nobody has to put up with a reminder that somebody else set for them."""
    return [
        r
        for r in reminders.of(db, conversation.id)
        if person.id in (r.author, r.recipient) or person.role == Role.ADMIN
    ]


def _cancel(by: Asking, conversation: Conversation, number: int | None) -> str:
    for reminder in _cancellable(by.db, conversation, by.person):
        if reminder.id == number and reminders.move(by.db, reminder, None):
            decisions.reopen_uncovered(by.db, by.services.policy)
            return _("Number {number} is cancelled.", number=number)
    return _("You have no reminder with that number here.")


def _run(context: CommandContext, number: int | None) -> str:
    own = reminders.by(context.db, context.conversation.id, context.person.id)
    task = next((r for r in own if r.id == number and r.is_task and not r.watch), None)
    if not task:
        return _("You have no task with that number here.")
    if not context.services.policy.allows_tasks(context.seat):
        return _("You may not use that command here.")
    if flags.get(context.db, Flag.PAUSED):
        return _("Sayso is paused until an admin says /resume.")
    tasks.start_task(
        context.db,
        task,
        context.conversation,
        context.person,
        context.role,
        tried_by=context.said.message.id,
    )
    return ""


def _answer(
    db: Db, conversation: Conversation, person: Person, verb: Verb, notice: int | None, minutes: str
) -> tuple[Delivered, str]:
    """Flag a delivered reminder done, or snooze it. Returns it, and what became of it."""
    delivered = reminders.unanswered(db, conversation.id, TurnId(notice or 0))
    if not delivered:
        raise Refusal(stale())
    if person.id not in (delivered.author, delivered.recipient):
        raise Refusal(_("That reminder is somebody else's."))
    words = _("✅ Done")
    if verb == Verb.SNOOZE:
        delay = number_in(minutes)[0]
        if delay is None or delay not in tasks.SNOOZES:
            raise Refusal(stale())
        if len(reminders.by(db, conversation.id, delivered.author)) >= MOST:
            raise Refusal(_("There are too many reminders. /reminders cancels some."))
        again = reminders.add(
            db,
            conversation.id,
            delivered.author,
            text=delivered.text,
            is_task=False,
            trusted=delivered.trusted,
            cron="",
            zone=person.zone or people.get(db, delivered.author).zone,
            due_at=db.now + 60 * delay,
            recipient=delivered.recipient,
        )
        words = _("💤 Snoozed until {time}", time=when(again))
    reminders.mark_answered(db, delivered)
    return delivered, words
