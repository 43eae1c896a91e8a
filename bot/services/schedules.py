"""What people do with their reminders and tasks, and with the standing yeses of those tasks."""

from typing import NamedTuple

from bot.agent import tasks
from bot.approval import decisions
from bot.approval.policy import Policy
from bot.approval.roles import seat_of
from bot.services import pause_switch
from bot.services.errors import Refusal
from storage import Db, audit, people, reminders, standings
from storage.audit import Detail
from storage.conversations import Conversation
from storage.ids import MessageId, TurnId
from storage.people import Person
from storage.reminders import Delivered, Reminder
from storage.standings import Standing
from storage.values import DetailKind, Role
from tools.builtin.reminders import MOST
from tools.i18n import _
from tools.resources import confidential


class Answered(NamedTuple):
    """What became of a delivered reminder."""

    delivered: Delivered
    snoozed: Reminder | None  # The new reminder, or None if it was marked as done.


def cancellable(db: Db, conversation: Conversation, person: Person) -> list[Reminder]:
    """Return the reminders that a person set or will receive here. An admin may cancel all."""
    return [
        r
        for r in reminders.of(db, conversation.id)
        if person.id in (r.author, r.recipient) or person.role == Role.ADMIN
    ]


def cancel(
    db: Db, policy: Policy, conversation: Conversation, number: int | None, by: Person
) -> None:
    """Cancel a reminder, task or watch. Requests that its standing yes approved wait again."""
    for reminder in cancellable(db, conversation, by):
        if reminder.id == number and reminders.move(db, reminder, None):
            decisions.reopen_uncovered(db, policy)
            return
    raise Refusal(_("You have no reminder with that number here."))


def run_now(
    db: Db,
    policy: Policy,
    conversation: Conversation,
    number: int | None,
    by: Person,
    asked_in: MessageId,
) -> None:
    """Try out one of a person's own tasks now. `asked_in` is the message that asked for it."""
    own = reminders.by(db, conversation.id, by.id)
    task = next((r for r in own if r.id == number and r.is_task and not r.watch), None)
    if not task:
        raise Refusal(_("You have no task with that number here."))
    seat = seat_of(db, by, conversation.chat)
    if not policy.allows_tasks(seat):
        raise Refusal(_("You may not use that command here."))
    if pause_switch.is_paused(db):
        raise Refusal(_("Sayso is paused until an admin says /resume."))
    tasks.start_task(db, task, conversation, by, seat.role, tried_by=asked_in)


def mark_done(db: Db, conversation: Conversation, notice: TurnId, by: Person) -> Answered:
    """Mark a delivered reminder as done. `notice` is the turn that delivered it."""
    delivered = _unanswered(db, conversation, notice, by)
    reminders.mark_answered(db, delivered)
    return Answered(delivered, None)


def snooze(
    db: Db, conversation: Conversation, notice: TurnId, minutes: int, by: Person
) -> Answered:
    """Have a delivered reminder come again, after one of the delays that its buttons offer."""
    delivered = _unanswered(db, conversation, notice, by)
    if minutes not in tasks.SNOOZES:
        raise Refusal(_("That button no longer works."))
    if len(reminders.by(db, conversation.id, delivered.author)) >= MOST:
        raise Refusal(_("There are too many reminders. /reminders cancels some."))
    again = reminders.add(
        db,
        conversation.id,
        delivered.author,
        text=delivered.text,
        is_task=False,
        trusted=delivered.trusted,
        quotes=delivered.quotes,
        cron="",
        zone=by.zone or people.get(db, delivered.author).zone,
        due_at=db.now + 60 * minutes,
        recipient=delivered.recipient,
        for_everybody=delivered.for_everybody,
    )
    reminders.mark_answered(db, delivered)
    return Answered(delivered, again)


def _unanswered(db: Db, conversation: Conversation, notice: TurnId, by: Person) -> Delivered:
    delivered = reminders.unanswered(db, conversation.id, notice)
    if not delivered:
        raise Refusal(_("That button no longer works."))
    if not delivered.for_everybody and by.id not in (delivered.author, delivered.recipient):
        raise Refusal(_("That reminder is somebody else's."))
    return delivered


def standing_yeses(db: Db, person: Person) -> list[Standing]:
    """Return the standing yeses that a person gave or whose task is theirs. An admin sees all."""

    def is_theirs(one: Standing) -> bool:
        task = reminders.get(db, one.task)
        return person.id == one.giver or (task is not None and person.id == task.author)

    return [one for one in standings.everyones(db) if person.role == Role.ADMIN or is_theirs(one)]


def task_text(db: Db, standing: Standing, reader: Person) -> str:
    """Return the instruction of a standing yes's task.

    One that works with a person's connection may quote their mail, so only its author gets it.
    """
    if not (task := reminders.get(db, standing.task)):
        return ""
    watched = task.watch.connection_id if task.watch else None
    quotes = task.quotes or confidential(standing.sources)
    is_confidential = standing.connection_id or watched or quotes
    return "…" if is_confidential and reader.id != task.author else task.text


def hook_name(db: Db, standing: Standing) -> str | None:
    """Return the name of the hook that a standing yes belongs to, or None if it is a task's."""
    task = reminders.get(db, standing.task)
    return task.hook if task else None


def revoke_standing_yes(db: Db, policy: Policy, number: int | None, by: Person) -> None:
    """Take back a standing yes. Requests that it approved, and that have not run, wait again."""
    found = next((one for one in standing_yeses(db, by) if one.id == number), None)
    if not found:
        raise Refusal(_("You have no standing yes with that number."))
    standings.remove(db, found.id)
    audit.add(db, "revoked", None, by, Detail(DetailKind.STANDING_YES, (found.id,)))
    decisions.reopen_uncovered(db, policy)
