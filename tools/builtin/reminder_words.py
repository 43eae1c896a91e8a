"""Describes reminders, tasks, watches and filters for people."""

from storage import Db, connections, people
from storage.reminders import Reminder
from tools.i18n import _
from tools.i18n.calendar_words import worded
from tools.i18n.punctuation import labelled
from tools.support import repeat_rules, times

LONGEST = 2000  # Characters of a reminder's text.


def when(reminder: Reminder) -> str:
    """Say when a reminder or a task is due, or which mail sets off a watch."""
    if watch := reminder.watch:
        words = _("with {text} in the subject") if watch.folder else _("with the words {text}")
        parts = [
            _("the next new mail") if watch.once else _("every new mail"),
            watch.sender and _("from {sender}", sender=watch.sender),
            watch.text and words.format(text=watch.text),
            watch.folder and _("moved to {folder}", folder=watch.folder),
        ]
        return ", ".join(filter(None, parts))
    words = worded(times.moment(reminder.due_time, reminder.zone), "time")
    if not reminder.repeats:
        return words
    return _("{schedule}. Next: {time}", schedule=how_often(reminder), time=words)


def how_often(reminder: Reminder) -> str:
    """Describe how a reminder or a task repeats, in its own zone. It is empty for a single time."""
    if reminder.repeat_rule:
        return worded(repeat_rules.rule_of(reminder.repeat_rule), "rule")
    return reminder.cron and worded(reminder.cron, "cron")


def described(db: Db, reminder: Reminder, longest: int = LONGEST) -> str:
    """Describe a reminder for a person: its number, time, recipient and text."""
    whose = "" if reminder.recipient is None else f"{people.get(db, reminder.recipient).label}: "
    if reminder.for_everybody:
        whose = labelled(_("Everybody"), "")
    lines = [
        heading(reminder),
        *_watched_connection(db, reminder),
        whose + reminder.text[:longest],
    ]
    return "\n".join(lines).rstrip()


def _watched_connection(db: Db, reminder: Reminder) -> list[str]:
    """The line that names a watch's connection, if that is not `main`."""
    id = reminder.watch.connection_id if reminder.watch else None
    connection = None if id is None else connections.get(db, id)
    return [labelled(_("Connection"), connection.name)] if connection else []


def heading(reminder: Reminder) -> str:
    words = _("🤖 Task {number}: {when}") if reminder.is_task else _("⏰ Reminder {number}: {when}")
    words = _("📬 Watch {number}: {when}") if reminder.watch else words
    words = _("🗂 Filter {number}: {when}") if reminder.is_filter else words
    return words.format(number=reminder.id, when=when(reminder))
