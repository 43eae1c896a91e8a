"""Acts on the mail that a watch has found, with a notice or with a turn for its instruction."""

from collections.abc import Sequence

from bot.agent import tasks
from bot.approval.policy import Policy
from bot.approval.roles import seat_of
from bot.chat.messages import Message, Span
from bot.chat.outgoing import tell
from bot.services import mail_loops
from storage import Db, cards, conversations, people, quotas, reminders, turns, watches
from storage.conversations import Conversation
from storage.reminders import Reminder
from storage.values import ADMITTED, Passage, PassageKind, TurnKind
from tools.builtin.mail.arrivals import Arrival, News
from tools.i18n import _, speaking
from tools.resources import MAIL, WATCHES, through

# A watch reports at most so often in so many seconds. Further mail waits, and is reported together.
REPORTS, REPORT_PERIOD = 10, 300
# All of one person's watches together start at most so many turns in so many seconds.
TURNS, TURN_PERIOD = 20, 3600


def handle_news(db: Db, policy: Policy, reminder: Reminder, news: News) -> bool:
    """Save a watch's new cursor, and report its mail or follow its instruction.

    Returns False, with nothing done, if the watch is over its rate limit and has to try later.
    """
    watch = reminder.watch
    if not watch or reminders.get(db, reminder.id) != reminder:  # It was cancelled meanwhile.
        return True
    if news.total and not quotas.take(db, f"watch {reminder.id}", REPORT_PERIOD, REPORTS):
        return False
    watches.save_cursor(db, reminder.id, news.cursor)
    author = people.get(db, reminder.author)
    conversation = conversations.get(db, reminder.conversation_id)
    seat = seat_of(db, author, conversation.chat)
    if not news.total or seat.role not in ADMITTED:
        return True
    with speaking(author.language):
        mail_resource = through(watch.connection_id, MAIL)
        needed = {through(watch.connection_id, WATCHES), mail_resource}
        has_tools = seat.using(watch.connection_id) and needed <= policy.resources(seat)
        if not has_tools or (reminder.is_task and not policy.allows_tasks(seat)):
            reminders.move(db, reminder, None)
            words = _("Watch {number} is cancelled, since {name} may no longer have it.")
            tell(db, conversation.place, words.format(number=reminder.id, name=author.label))
            return True
        only_reported = []
        looping = []
        for mail in news.first:
            may_follow = mail.text and mail.arrived > watch.restored
            if may_follow and mail_loops.would_continue_one(db, reminder, mail):
                looping.append(mail)
            elif may_follow and _take_turn(db, reminder):
                brought = Passage(PassageKind.WATCHED, mail.text, mail.id, resource=mail_resource)
                tasks.start_task(db, reminder, conversation, author, seat.role, brought)
            else:
                only_reported.append(mail)
        if only_reported:
            why = _("I have not followed its instruction for this, so as not to act in a loop.")
            more = news.total - len(news.first)
            _notify(db, reminder, conversation, only_reported, why, more)
        if looping:
            why = _(
                "I have stopped a loop: this watch has answered that sender several times without "
                "asking anybody, and more mail keeps coming. I have not answered this one."
            )
            _notify(db, reminder, conversation, looping, why)
    if watch.once and news.answered:
        reminders.move(db, reminder, None)
    return True


def _take_turn(db: Db, reminder: Reminder) -> bool:
    """Count a turn against the limit of the watch's author. Returns False if none is left."""
    return quotas.take(db, f"watch turns {reminder.author}", TURN_PERIOD, TURNS)


def _notify(
    db: Db,
    reminder: Reminder,
    conversation: Conversation,
    mails: Sequence[Arrival],
    why: str,
    more: int = 0,
) -> None:
    """Report mails in the chat. `why` explains why the instruction, if any, was not followed."""
    spans = [Span(_("📬 New mail for watch {number}:", number=reminder.id))]
    for mail in mails:  # Shown as code, a stranger's words cannot become a link or a command.
        spans += [Span("\n\n"), Span(mail.sender, "code"), Span("\n"), Span(mail.subject, "code")]
    if more:
        spans.append(Span("\n\n" + _("And {count} more.", count=more)))
    if reminder.is_task:
        spans.append(Span(f"\n\n{why}", "italic"))
    conversations.change(db, conversation.id, has_untrusted=True)  # A reply may quote it.
    cards.mark_not_latest(db, conversation.place)
    tell(db, conversation.place, Message(spans))
    listed = [f"id: {mail.id}\nFrom: {mail.sender}\nSubject: {mail.subject}" for mail in mails]
    if more:
        listed.append(f"And {more} more.")
    assert reminder.watch
    resource = through(reminder.watch.connection_id, MAIL)
    told = Passage(PassageKind.WATCHED, "\n\n".join(listed), resource=resource)
    details: turns.Details = {"trusted": True, "zone": reminder.zone}
    turns.add(db, conversation.id, TurnKind.NOTICE, reminder.author, "", [told], **details)
