"""Delivers the reminders that are due, and starts the tasks. One that was missed comes once."""

from bot.approval.policy import Policy
from bot.approval.roles import role_of, seat_of, spoken_by
from bot.chat.messages import Button, Message, Span, Verb
from bot.chat.outgoing import tell
from storage import Db, cards, conversations, outbox, people, reminders, turns
from storage.chats import Chat
from storage.conversations import Conversation
from storage.ids import MessageId, TurnId
from storage.people import Person
from storage.reminders import Reminder
from storage.turns import Details
from storage.values import ADMITTED, Passage, Role, TurnKind
from tools.i18n import N_, _, speaking
from tools.i18n.punctuation import labelled
from tools.support import repeat_rules, times

LATE = 60  # Seconds.
# If the clock is set back by more seconds than this, repeating reminders are planned afresh. A
# smaller change only delays them, which is better than having one come twice.
SET_BACK = 3600
SNOOZES = {10: N_("💤 Snooze 10 min"), 60: N_("💤 1 hour")}  # By minutes.


def fire(db: Db, policy: Policy, most: int = 200) -> None:
    """Deliver or start what is due. Scheduled messages get low priority."""
    with outbox.unhurried(db):
        _fire(db, policy, reminders.due(db, most))


def _fire(db: Db, policy: Policy, due: list[Reminder]) -> None:
    for reminder in due:
        author = people.get(db, reminder.author)
        conversation = conversations.get(db, reminder.conversation_id)
        seat = seat_of(db, author, conversation.chat)
        role = seat.role
        lost_the_right = reminder.is_task and role in ADMITTED and not policy.allows_tasks(seat)
        following = None if lost_the_right else next_time(db, reminder)
        if not reminders.move(db, reminder, following) or role not in ADMITTED:
            continue
        if lost_the_right:
            with speaking(author.language):
                words = _("Task {number} is cancelled, since {name} may no longer have tasks.")
            tell(db, conversation.place, words.format(number=reminder.id, name=author.label))
            continue
        if not reminder.is_task or _is_late(db, reminder):
            _announce(db, reminder, conversation, author)
        if reminder.is_task:
            start_task(db, reminder, conversation, author, role)


def start_task(
    db: Db,
    task: Reminder,
    conversation: Conversation,
    author: Person,
    role: Role,
    *brought: Passage,
    tried_by: MessageId | None = None,
) -> None:
    """Queue a run of a task. `tried_by` is the message that started it by hand, if one did."""
    details = spoken_by(author, role) if conversation.chat.is_group else Details()
    details |= {"zone": task.zone, "unattended": True, "trusted": task.trusted, "task": task.id}
    details |= {"message_id": tried_by, "quotes": task.quotes}
    turns.add(db, conversation.id, TurnKind.TASK, author.id, task.text, brought, **details)


def _is_late(db: Db, reminder: Reminder) -> bool:
    return db.now > reminder.due_time + LATE


def _announce(db: Db, reminder: Reminder, conversation: Conversation, author: Person) -> None:
    reader = author if reminder.recipient is None else people.get(db, reminder.recipient)
    spans = [Span("🤖 " if reminder.is_task else "⏰ ")]
    if conversation.chat.is_group and not reminder.for_everybody:
        spans += [_mention(db, reader, conversation.chat), Span(": ")]
    lines = [reminder.text]
    with speaking(reader.language):
        if reminder.for_everybody:
            lines = [labelled(_("Everybody"), reminder.text)]
        if reader.id != author.id or reminder.for_everybody:
            lines.append(_("(From {name}.)", name=author.label))
        if _is_late(db, reminder):
            due = times.moment(reminder.due_time, reminder.zone)
            lines.append(_("(Late: it was due at {time}.)", time=due))
        buttons = [] if reminder.is_task else [_buttons(reminders.note_delivery(db, reminder))]
    cards.mark_not_latest(db, conversation.place)
    tell(db, conversation.place, Message([*spans, Span("\n".join(lines))], buttons=buttons))


def _mention(db: Db, person: Person, chat: Chat) -> Span:
    account = people.accounts(db, person.id).get(chat.platform)
    if account and person.speaks_for is None and role_of(db, person, chat) in ADMITTED:
        return Span(person.label, "mention", account)
    return Span(person.label)


def _buttons(notice: TurnId) -> list[Button]:
    snoozes = (
        Button.of(
            _(label), Verb.SNOOZE, f"{notice}:{minutes}", f"/reminders snooze {notice} {minutes}"
        )
        for minutes, label in SNOOZES.items()
    )
    return [Button.of(_("✅ Done"), Verb.DONE, notice, f"/reminders done {notice}"), *snoozes]


def next_time(db: Db, reminder: Reminder) -> float | None:
    return repeat_rules.due_after(reminder, db.now)


def misplanned(db: Db) -> list[Reminder]:
    """The repeating ones whose next time was worked out by a clock that was ahead."""
    return reminders.planned_after(db, db.now + SET_BACK)


def replan(db: Db) -> None:
    for reminder in misplanned(db):
        reminders.move(db, reminder, next_time(db, reminder))
