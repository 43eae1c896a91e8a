"""Decides whether a filter may still move mail, and records what it has moved."""

from bot.approval.policy import NEVER, Policy
from bot.approval.roles import Seat, seat_of
from bot.chat.outgoing import tell
from bot.services import pause_switch
from storage import Db, audit, conversations, people, reminders, watches
from storage.audit import Detail
from storage.reminders import Reminder
from storage.values import ADMITTED, DetailKind
from tools.i18n import _, speaking
from tools.resources import FILTERS


def may_move(db: Db, policy: Policy, reminder: Reminder) -> bool:
    """Tell whether a filter may act now. One whose maker has lost the right is cancelled."""
    assert reminder.watch
    if pause_switch.is_paused(db) or reminders.get(db, reminder.id) != reminder:
        return False
    author = people.get(db, reminder.author)
    conversation = conversations.get(db, reminder.conversation_id)
    seat = seat_of(db, author, conversation.chat)
    way = seat.using(reminder.watch.connection_id)
    if way and _may_filter(policy, way):
        return True
    reminders.move(db, reminder, None)
    if seat.role in ADMITTED:
        with speaking(author.language):
            words = _("Filter {number} is cancelled, since {name} may no longer move that mail.")
            tell(db, conversation.place, words.format(number=reminder.id, name=author.label))
    return False


def _may_filter(policy: Policy, seat: Seat) -> bool:
    giving = (tool for tool in policy.tools.values() if tool.resource == FILTERS)
    return any(policy.judge(tool, seat, {}) != NEVER for tool in giving)


def record(db: Db, reminder: Reminder, cursor: str, moved: int) -> None:
    """Save a filter's new cursor. The audit gets the number of mails, and nothing of them."""
    watches.save_cursor(db, reminder.id, cursor)
    if moved:
        detail = Detail(DetailKind.MOVED_BY_FILTER, (reminder.id, moved))
        audit.add(db, "filtered", None, people.get(db, reminder.author), detail)
