"""Delivers the reminders that are due, and starts the tasks. One that was missed comes once."""

from bot.agent.roles import ADMITTED, role_of, speaker
from bot.messages import tell
from storage import Db, conversations, people, reminders, turns
from storage.turns import Kind
from tools import times
from tools.words import _, speaking

LATE = 60  # Seconds.
NOTE = "(This is a task that the user scheduled earlier. Its time has come: carry it out now.)"


def fire(db: Db, platform: str) -> None:
    for reminder in reminders.due(db, platform):
        author = people.get(db, reminder.author)
        address = conversations.get(db, reminder.conversation_id).address
        role = role_of(db, author, address)
        following = (
            times.next_after(reminder.cron, reminder.zone, db.now) if reminder.cron else None
        )
        if not reminders.move(db, reminder, following) or role not in ADMITTED:
            continue
        sign, whose = "🤖" if reminder.is_task else "⏰", f"{author.label}: " * address.is_group
        lines = [f"{sign} {whose}{reminder.text}"]
        if db.now > reminder.due_at + LATE:
            with speaking(author.language):
                lines.append(
                    _(
                        "(Late: it was due at {time}.)",
                        time=times.moment(reminder.due_at, reminder.zone),
                    )
                )
        if not reminder.is_task or lines[1:]:
            tell(db, address, "\n".join(lines))
        if reminder.is_task:
            who = speaker(author, role) if address.is_group else ""
            more = {"context": NOTE, "speaker": who, "zone": reminder.zone, "unattended": True}
            turns.add(db, reminder.conversation_id, Kind.TASK, author.id, reminder.text, **more)
