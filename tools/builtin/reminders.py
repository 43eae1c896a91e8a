"""Tools for reminders and scheduled tasks, and for setting the user's time zone."""

import dataclasses
from functools import partial
from typing import Any

from storage import Db, conversations, people, reminders, standings, turns
from storage.ids import ConversationId, PersonId
from storage.reminders import Reminder
from storage.values import Role
from tools import Context, Field, Internal, Plan, Result, ToolError, resources, tool
from tools.builtin.reminder_times import Timing, first_run, may_run_more_often
from tools.builtin.reminder_words import LONGEST, described, heading, when
from tools.i18n import N_, _, speaking
from tools.interface import Arguments
from tools.support import repeat_rules, times
from tools.support.text import fold

MOST = 50  # One person may have this many in a conversation.
EXCERPT = 200  # Lists and receipts show this many characters of a reminder's text.
EVERYBODY = ("everybody", "everyone", "all")  # As a `person`, these mean the whole group.


def _words(arguments: Arguments) -> str:
    """Return the text that needs no yes if the person said it themselves.

    A schedule that runs more than hourly never counts as the person's own words.
    """
    often = arguments["cron"].strip() and not arguments["cron"].split()[0].isdecimal()
    often = often or repeat_rules.is_more_than_hourly(arguments.get("repeat", ""))
    return "" if often else f"{arguments['text']} {arguments.get('person', '')}"


def _card(arguments: Arguments) -> list[Field]:
    fields = [
        Field(N_("When"), arguments["at"], format="time"),
        Field(N_("When"), arguments["cron"], format="cron"),
        Field(N_("Repeats"), arguments.get("repeat", ""), format="rule"),
        Field(N_("For"), arguments.get("person", "")),
        Field("", arguments.get("text", ""), block=True),
    ]
    return [field for field in fields if field.value]


def unschedule(db: Db, conversation_id: ConversationId, _person: PersonId, number: int) -> None:
    """Delete a reminder or task that was just made. This is what its Undo button does."""
    for reminder in reminders.of(db, conversation_id):
        if reminder.id == number:
            reminders.move(db, reminder, None)


_SCHEDULES = Internal(local=True, schedules=True, words=_words, undo=unschedule)


@tool(
    guests=True,
    untrusted=False,
    title=N_("Set this reminder?"),
    card=_card,
    internal=dataclasses.replace(_SCHEDULES, example=N_("Remind me in 10 minutes to take a break")),
)
def set_reminder(
    context: Context, text: str, at: str = "", cron: str = "", person: str = "", repeat: str = ""
) -> Result:
    """Set a reminder for the user or for somebody else in this chat. Give either at or cron.

    Args:
        text: This is sent as it is.
        at: Give local time as YYYY-MM-DDTHH:MM with no Z, or a delay such as "in 2 hours".
        cron: To repeat, give five cron fields in local time, such as 0 8 * * 1-5.
        person: Leave this out for the user, or give a name, or everybody.
        repeat: To repeat from at onwards, give an RRULE, such as FREQ=WEEKLY;INTERVAL=2.
    """
    return Result(commit=partial(_schedule, context, text, Timing(at, cron, repeat), person, False))


@tool(
    plants=True,
    untrusted=False,
    title=N_("Schedule this task?"),
    card=_card,
    internal=dataclasses.replace(_SCHEDULES, resource=resources.TASKS, rare=True),
)
def schedule_task(
    context: Context, text: str, at: str = "", cron: str = "", repeat: str = ""
) -> Result:
    """Schedule a task for the assistant to carry out later, once or repeatedly. Give either at or
    cron.

    Args:
        text: Write the instruction to yourself. Its runs do not see this chat, so include every
            address, name and detail.
        at: Give local time as YYYY-MM-DDTHH:MM with no Z, or a delay such as "in 2 hours".
        cron: To repeat, give five cron fields in local time.
        repeat: To repeat from at onwards, give an RRULE.
    """
    return Result(commit=partial(_schedule, context, text, Timing(at, cron, repeat), "", True))


@tool(read_only=True, inside=True, guests=True, untrusted=False)
async def list_reminders(context: Context) -> Result:
    """List the user's reminders, tasks, watches and filters in this chat. It gives the numbers
    by which to move or cancel them. In a group, an admin gets everybody's.
    """

    @speaking(context.requester.language)
    def listing(db: Db) -> Result:
        told = []
        shown = []
        quotes: set[str] = set()
        for reminder in _listed_for(db, context):
            is_own = reminder.author == context.requester.id
            whose = "" if is_own else f" (set by id {reminder.author})"
            if not set(reminder.quotes or ()) <= set(context.all_resources):
                told.append(f"{heading(reminder)}{whose}\n{turns.WITHHELD}")
            # This result counts as trusted, so it brings no untrusted text into a clean prompt.
            elif context.trusted and not reminder.trusted:
                kind = "Filter" if reminder.is_filter else "Watch"
                title = f"{kind} {reminder.id}" if reminder.watch else heading(reminder)
                told.append(f"{title}{whose}\n(Its text is shown to the user.)")
                shown.append(described(db, reminder, EXCERPT))
            else:
                told.append(f"{heading(reminder)}{whose}\n{reminder.text[:EXCERPT]}")
                quotes.update(reminder.quotes or ())
        text = "\n\n".join(told) or "The user has none here."
        return Result(text, receipt="\n\n".join(shown), is_listing=True, quotes=sorted(quotes))

    return await context.store.read(listing)


def _listed_for(db: Db, context: Context) -> list[Reminder]:
    """The requester's own, and for an admin in a group also the others' reminders and tasks."""
    sees_all = context.in_group and context.requester.role == Role.ADMIN
    return [
        reminder
        for reminder in reminders.of(db, context.conversation)
        if reminder.author == context.requester.id or (sees_all and not reminder.watch)
    ]


async def _plan_change(context: Context, arguments: Arguments) -> Plan:
    """Look up the reminder, so that the card shows its time and text instead of its number."""
    reminder = await context.store.read(_own, context, arguments["number"])
    fields = [
        Field(N_("When"), when(reminder))
        if reminder.watch
        else Field(N_("Set for"), times.moment(reminder.due_time, reminder.zone), format="time"),
        Field(N_("Repeats"), reminder.cron, format="cron"),
        Field(N_("Repeats"), repeat_rules.rule_of(reminder.repeat_rule), format="rule"),
        Field("", reminder.text, block=True),
    ]
    return Plan(
        fields=[field for field in fields if field.value],
        worded=["number"],
        quotes=reminder.quotes or (),
    )


def _restore(db: Db, _conversation: ConversationId, _person: PersonId, row: Arguments) -> None:
    reminders.restore(db, _resumed(db, Reminder.load(row)))


def _move_back(db: Db, _conversation: ConversationId, _person: PersonId, row: Arguments) -> None:
    if present := reminders.get(db, row["id"]):
        _reschedule(db, present, _resumed(db, Reminder.load(row)))


# These tools set `plants` and no `words`, so any untrusted content in the prompt makes them ask.
_CHANGES: dict[str, Any] = {
    "untrusted": False,
    "guests": True,
    "plants": True,
    "plan": _plan_change,
}


@tool(**_CHANGES, internal=Internal(local=True, undo=_restore), title=N_("Cancel this?"))
def cancel_reminder(context: Context, number: int) -> Result:
    """Cancel a reminder, task, watch or filter by its number."""

    def cancel(db: Db) -> Result:
        reminder = _own(db, context, number)
        reminders.move(db, reminder, None)
        words = _("Number {number} is cancelled.", number=number)
        receipt = f"{words}\n{(reminder.text or when(reminder))[:EXCERPT]}"
        return Result(words, receipt=receipt, undo=dataclasses.asdict(reminder))

    return Result(commit=cancel)


@tool(
    **_CHANGES,
    card=_card,
    title=N_("Move this?"),
    internal=Internal(
        local=True,
        schedules=True,
        undo=_move_back,
        rare=True,
    ),
)
def move_reminder(
    context: Context, number: int, at: str = "", cron: str = "", repeat: str = ""
) -> Result:
    """Move a reminder or task to another time. One that repeats needs cron (five fields), or at
    with repeat (an RRULE).

    Args:
        at: Give local time as YYYY-MM-DDTHH:MM with no Z, or a delay such as "in 2 hours".
    """

    def move(db: Db) -> Result:
        old = _own(db, context, number)
        if old.watch:
            raise ToolError("A watch or a filter has no time. Cancel it, and make another.")
        if old.repeats and not (cron or repeat):
            how = f"({old.cron}), so give cron"
            if old.repeat_rule:
                how = f"({repeat_rules.rule_of(old.repeat_rule)}), so give repeat too"
            raise ToolError(f"It repeats {how}. For one time, set a new one.")
        due_at, zone, rule = first_run(db, context, Timing(at, cron, repeat), old.is_task)
        new = dataclasses.replace(old, cron=cron, repeat_rule=rule, zone=zone, due_at=due_at)
        yeses_ended = _reschedule(db, old, new)
        more = " It runs more often, so it asks again before it acts." if yeses_ended else ""
        said = f"Moved, and shown to the user.{more}\n{heading(new)}"
        return Result(said, receipt=described(db, new), undo=dataclasses.asdict(old))

    return Result(commit=move)


@tool(
    guests=True,
    untrusted=False,
    title=N_("Change your time zone?"),
    internal=Internal(
        local=True,
        labels={"zone": N_("Time zone")},
        words=lambda arguments: arguments["zone"].rpartition("/")[2],
        undo=lambda db, _conversation, person, zone: people.change(db, person, zone=zone),
        rare=True,
    ),
)
def set_timezone(context: Context, zone: str) -> Result:
    """Save the user's time zone for reminders and times. Give the IANA name, such as Europe/Berlin,
    of a zone or place that the user gave. Never guess.
    """
    if not (name := times.find_zone(zone)):
        raise ToolError("Give a name such as Europe/Berlin.")

    def save(db: Db) -> Result:
        before = people.own_zone(db, context.requester.id)
        people.change(db, context.requester.id, zone=name)
        words = _(
            "Your time zone is {zone}. It is {time} there.",
            zone=name,
            time=times.moment(db.now, name)[:16],
        )
        return Result(words, receipt=words, undo=before)

    return Result(commit=save)


def _own(db: Db, context: Context, number: int) -> Reminder:
    """Return the requester's reminder with this number, or raise `ToolError`."""
    for reminder in reminders.by(db, context.conversation, context.requester.id):
        if reminder.id == number:
            return reminder
    raise ToolError("The user has none with that number here. list_reminders gives the numbers.")


def _schedule(
    context: Context, text: str, timing: Timing, person: str, is_task: bool, db: Db
) -> Result:
    author = context.requester.id
    due_at, zone, rule = first_run(db, context, timing, is_task)
    if not 0 < len(text.strip()) <= LONGEST:
        raise ToolError(f"Call again with a text of 1 to {LONGEST} characters.")
    if len(reminders.by(db, context.conversation, author)) >= MOST:
        raise ToolError(f"The user has {MOST} already. /reminders cancels some.")
    is_for_all = person.strip(" @").lower() in EVERYBODY
    is_for_one = person.strip() and not is_for_all
    reader = _named(db, context.conversation, person) if is_for_one else author
    new = reminders.add(
        db,
        context.conversation,
        author,
        text=text,
        is_task=is_task,
        trusted=context.trusted,
        quotes=context.quotes,
        cron=timing.cron,
        repeat_rule=rule,
        for_everybody=is_for_all and context.in_group,
        zone=zone,
        due_at=due_at,
        recipient=None if reader == author else reader,
    )
    said = f"Set, and shown to the user.\n{heading(new)}\n{text}"
    return Result(said, receipt=described(db, new), undo=new.id)


def _named(db: Db, conversation_id: ConversationId, name: str) -> PersonId:
    """Find the one person in this chat who has this id, or these words in their name."""
    chat = conversations.get(db, conversation_id).chat
    wanted = _name_parts(name)
    here = [p for p in reminders.possible_recipients(db, chat.id) if p.role != Role.BLOCKED]
    meant = [p for p in here if name.strip(" @") == str(p.id)] or [
        p for p in here if wanted and wanted <= _name_parts(p.name)
    ]
    if not meant:
        raise ToolError(
            "Nobody of that name has written to you in this chat; they must do so first. "
            "For the user's own reminder, leave person out."
        )
    if len(meant) > 1:
        ids = ", ".join(str(p.id) for p in meant)
        raise ToolError(f"Several people here have that name (ids {ids}). Ask the user which.")
    return meant[0].id


def _name_parts(name: str) -> set[str]:
    """Split a name into words without case, accents or symbols, unless it is only symbols."""
    return set(map(fold, name.split())) - {""} or set(name.split())


def _resumed(db: Db, reminder: Reminder) -> Reminder:
    """Prepare a reminder for being restored. A repeating one skips the times that it missed."""
    due_at = repeat_rules.due_after(reminder, db.now)
    return dataclasses.replace(reminder, due_at=due_at or reminder.due_at)


def _reschedule(db: Db, old: Reminder, new: Reminder) -> bool:
    """Store the new time, and return whether that ended any standing yes.

    A standing yes was given for the old schedule, so it ends if the task now runs more often.
    """
    reminders.reschedule(db, new)
    given = standings.of_task(db, old.id)
    ended = given if given and may_run_more_often(new, old) else []
    for standing in ended:
        standings.remove(db, standing.id)
    return bool(ended)
