"""Delivers the reminders that are due, and starts the tasks. One that was missed comes once."""

from bot.approval.policy import Policy
from bot.approval.roles import ADMITTED, seat_of, spoken_by
from bot.chat.outgoing import tell
from storage import Db, cards, conversations, people, reminders, turns
from storage.reminders import Reminder
from storage.turns import Details
from storage.values import TurnKind
from tools.support import times
from tools.support.i18n import _, speaking

LATE = 60  # Seconds.
# A clock set back by less delays a repeating reminder by as much, rather than have it come twice.
SET_BACK = 3600


def fire(db: Db, policy: Policy) -> None:
    for reminder in reminders.due(db):
        author = people.get(db, reminder.author)
        conversation = conversations.get(db, reminder.conversation_id)
        place, in_group = conversation.place, conversation.chat.is_group
        seat = seat_of(db, author, conversation.chat)
        role = seat.role
        forfeit = reminder.is_task and role in ADMITTED and not policy.allows_tasks(seat)
        following = None if forfeit else next_time(db, reminder)
        if not reminders.move(db, reminder, following) or role not in ADMITTED:
            continue
        with speaking(author.language):
            if forfeit:
                words = _("Task {number} is cancelled, since {name} may no longer have tasks.")
                tell(db, place, words.format(number=reminder.id, name=author.label))
                continue
            sign, whose = "🤖" if reminder.is_task else "⏰", f"{author.label}: " * in_group
            lines = [f"{sign} {whose}{reminder.text}"]
            if db.now > reminder.due_at + LATE:
                due = times.moment(reminder.due_at, reminder.zone)
                lines.append(_("(Late: it was due at {time}.)", time=due))
        if not reminder.is_task or lines[1:]:
            cards.bury(db, place)
            tell(db, place, "\n".join(lines))
        if reminder.is_task:
            details = spoken_by(author, role) if in_group else Details()
            details |= {
                "zone": reminder.zone,
                "unattended": True,
                "trusted": reminder.trusted,
                "task": reminder.id,
            }
            turns.add(db, conversation.id, TurnKind.TASK, author.id, reminder.text, **details)


def next_time(db: Db, reminder: Reminder) -> float | None:
    return times.next_after(reminder.cron, reminder.zone, db.now) if reminder.cron else None


def misplanned(db: Db) -> list[Reminder]:
    """The repeating ones whose next time was worked out by a clock that was ahead."""
    return reminders.planned_after(db, db.now + SET_BACK)


def replan(db: Db) -> None:
    for reminder in misplanned(db):
        reminders.move(db, reminder, next_time(db, reminder))
