"""Reminders, scheduled tasks, and the time zone that they go by."""

import datetime
import itertools
import re
from functools import partial
from typing import Any

from cronsim import CronSimError

from storage import Db, people, reminders
from storage.ids import ConversationId, PersonId
from storage.reminders import Reminder
from tools import Context, Result, ToolError, tool
from tools.interface import Arguments
from tools.support import times
from tools.support.i18n import N_, _

MOST = 50  # For a person in a conversation.
LONGEST = 2000
TASKS_APART = 15 * 60  # Each run of a task costs a turn.
NO_ZONE = "The user's time zone is unknown. Ask for it, never guess, and call set_timezone."
# With a delay and a local time to choose from, a model never has to convert between zones.
DELAY = re.compile(r"(?:in )?(\d+(?:\.\d+)?) ?(second|minute|hour|day|week)s?")
UNIT_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}


def _words(arguments: Arguments) -> str:
    """More often than hourly is nothing that a person's words would stand for unseen."""
    often = arguments["cron"].strip() and not arguments["cron"].split()[0].isdecimal()
    return "" if often else str(arguments["text"])


def _unschedule(db: Db, conversation_id: ConversationId, _person: PersonId, number: int) -> None:
    for reminder in reminders.of(db, conversation_id):
        if reminder.id == number:
            reminders.move(db, reminder, None)


_SCHEDULES: dict[str, Any] = {
    "local": True,
    "untrusted": False,
    "schedules": True,
    "words": _words,
    "undo": _unschedule,
}


@tool(**_SCHEDULES, guests=True, title=N_("Set this reminder?"))
def set_reminder(context: Context, text: str, at: str = "", cron: str = "") -> Result:
    """Remind the user. Give at or cron, not both.

    Args:
        at: Once: the user's time as YYYY-MM-DDTHH:MM, or "in 5 minutes".
        cron: Repeating: five fields.
    """
    return Result(commit=partial(_schedule, context, text, at, cron, False))


@tool(**_SCHEDULES, plants=True, title=N_("Schedule this task?"))
def schedule_task(context: Context, text: str, at: str = "", cron: str = "") -> Result:
    """Like set_reminder, but you carry out the text then."""
    return Result(commit=partial(_schedule, context, text, at, cron, True))


@tool(
    local=True,
    guests=True,
    untrusted=False,
    title=N_("Change your time zone?"),
    words=lambda arguments: arguments["zone"].rpartition("/")[2],
    undo=lambda db, _conversation, person, zone: people.change(db, person, zone=zone),
)
def set_timezone(context: Context, zone: str) -> Result:
    """Save the IANA time zone that the user gave."""
    if not (name := times.find_zone(zone)):
        raise ToolError("Give a name such as Europe/Berlin.")

    def save(db: Db) -> Result:
        before = people.get(db, context.requester.id).zone
        people.change(db, context.requester.id, zone=name)
        words = _(
            "Your time zone is {zone}. It is {time} there.",
            zone=name,
            time=times.moment(db.now, name)[:16],
        )
        return Result(words, receipt=words, undo=before)

    return Result(commit=save)


def described(reminder: Reminder) -> str:
    when = times.moment(reminder.due_at, reminder.zone)
    if reminder.cron:
        when = _("{time}, repeating ({cron})", time=when, cron=reminder.cron)
    words = _("🤖 Task {number}: {when}") if reminder.is_task else _("⏰ Reminder {number}: {when}")
    return f"{words.format(number=reminder.id, when=when)}\n{reminder.text}"


def _schedule(context: Context, text: str, at: str, cron: str, is_task: bool, db: Db) -> Result:
    author = people.get(db, context.requester.id)
    if bool(at) == bool(cron):
        raise ToolError("Call again with either at or cron: at alone, unless it is to repeat.")
    if not 0 < len(text.strip()) <= LONGEST:
        raise ToolError(f"Call again with a text of 1 to {LONGEST} characters.")
    if sum(r.author == author.id for r in reminders.of(db, context.conversation)) >= MOST:
        raise ToolError(f"The user has {MOST} already. /reminders cancels some.")
    zone = author.zone
    if at:
        due_at, zone = _once(at, zone, context.asked_at, db.now)
    else:
        due_at = _first(cron, zone, db.now, is_task)
    new = reminders.add(
        db,
        context.conversation,
        author.id,
        text=text,
        is_task=is_task,
        trusted=context.trusted,
        cron=cron,
        zone=zone,
        due_at=due_at,
    )
    words = described(new)
    said = f"Set, and shown to the user, who can cancel it with /reminders.\n{words}"
    return Result(said, receipt=words, undo=new.id)


def _once(at: str, zone: str, asked_at: float, now: float) -> tuple[float, str]:
    """A time that has passed only since it was asked for is kept, and comes late."""
    if delay := DELAY.fullmatch(at.strip().lower()):
        due_at = asked_at + float(delay[1]) * UNIT_SECONDS[delay[2]]
    else:
        due_at, zone = _by_the_clock(at, zone)
    if not asked_at - 60 < due_at < now + 100 * 365 * 86400:
        raise ToolError(f"That is past, or too far off. It is now {times.moment(now, zone)}.")
    return due_at, zone


def _by_the_clock(at: str, zone: str) -> tuple[float, str]:
    try:
        time = datetime.datetime.fromisoformat(at.strip().upper())
    except ValueError:
        raise ToolError('Write at like 2027-01-31T08:00 or "in 90 minutes".') from None
    if ":" not in at:
        raise ToolError("Give a time of day too. Ask the user for it.")
    if not time.tzinfo and not zone:
        raise ToolError(NO_ZONE)
    due_at = time.replace(tzinfo=time.tzinfo or times.zone(zone)).timestamp()
    return due_at, zone or times.find_zone(time.tzname() or "") or ""


def _first(cron: str, zone: str, now: float, is_task: bool) -> float:
    if not zone:
        raise ToolError(NO_ZONE)
    coming = [now]
    try:
        while (
            len(coming) < 30
            and len(cron.split()) == 5
            and (due := times.next_after(cron, zone, coming[-1]))
        ):
            coming.append(due)
    except CronSimError as error:
        raise ToolError(f"cron is wrong: {error}.") from None
    if len(coming) < 2:
        raise ToolError("cron needs five fields, such as 0 8 * * 1-5, and a time that will come.")
    if is_task and any(b - a < TASKS_APART for a, b in itertools.pairwise(coming[1:])):
        raise ToolError(f"A task's runs must be {TASKS_APART // 60} minutes apart.")
    return coming[1]
